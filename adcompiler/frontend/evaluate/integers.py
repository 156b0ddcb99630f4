"""Arrays of numbers such as `max(x, 0)`, which are held as floats but may be integers.

NumPy would then make an array of integers, and cut off what is stored in it later.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from adcompiler.analysis.aliases import Aliases
from adcompiler.frontend.state.machine import Machine
from adcompiler.ir.attributes import Failure
from adcompiler.ir.nodes import Atom, Op, Var, type_of, walk

_KEEP_INTEGERS = operator.add, operator.sub, operator.mul, operator.neg, abs
DEEPEST = 4  # operations through which such a number is followed


def _may_be_whole(m: Machine, atoms: Sequence[Atom], depth: int = 0) -> Atom:
    """Whether all of these may be integers."""
    holds: Atom = True
    for atom in (atom for atom in atoms if type_of(atom).dtype.kind not in "iub"):
        op = m.b.definitions.get(atom) if isinstance(atom, Var) else None
        if op and atom in m.wholes:
            known = sorted(k for k in m.wholes[atom] if k is not None)
            options = [m.b.map(np.floor, atom)] if None in m.wholes[atom] else known
            tests = (m.b.map(operator.eq, atom, option) for option in options)
            test = functools.reduce(functools.partial(m.b.map, operator.or_), tests)
        elif op and op.name == "map" and op.attr in _KEEP_INTEGERS and depth < DEEPEST:
            test = _may_be_whole(m, op.args, depth + 1)
        else:
            return False
        if test is False:
            return False
        holds = test if holds is True else m.b.map(operator.and_, holds, test)
    return holds


def of_entries(m: Machine, array: Var, entries: Sequence[Atom]) -> Var:
    """`array`, which has taken its dtype from `entries`."""
    if m.wholes and entries and array.type.dtype.kind == "f" and not m.signatures:
        mark, derived = m.b.mark(), m.b.derived
        m.b.derived = True  # so that the tests go with their check
        is_whole = _may_be_whole(m, entries)
        holds = m.b.map(operator.not_, is_whole)
        m.b.derived = derived
        if isinstance(holds, Var):
            failure = Failure(NotImplementedError, "a store in an array that may hold integers")
            m.maybe_whole[m.b.add(Op("check", (holds,), (), failure, (), m.b.source))] = array
        else:
            m.b.undo(mark)
    return array


def drop_needless_checks(m: Machine) -> None:
    """Those of arrays that are never written."""
    if m.maybe_whole:
        writes = Aliases(m.inputs.finished(m, [])).writes
        needless = {op for op, array in m.maybe_whole.items() if not writes.get(array)}
        for block in [m.b.block, *(inner for op in walk(m.b.block) for inner in op.blocks)]:
            block.ops = [op for op in block.ops if op not in needless]
