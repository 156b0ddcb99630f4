"""Numbers such as `max(x, 0)`, which are held in another type but may be Python's integers.

NumPy would then make an array of integers, and cut off what is stored in it later. Their class
would differ too, and they would not wrap as a narrow integer does.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases
from adcompiler.frontend.state.machine import Machine
from adcompiler.ir.attributes import Failure
from adcompiler.ir.nodes import Atom, Op, Var, type_of, walk
from adcompiler.ir.types import BOOL, INT, Scalar

_KEEP_INTEGERS = operator.add, operator.sub, operator.mul, operator.neg, abs
DEEPEST = 4  # operations through which such a number is followed


def _is_integer(atom: Atom) -> bool:
    return type_of(atom).dtype.kind in "iub"


def _is_pythons(atom: Atom) -> bool:
    return type_of(atom) in (INT, BOOL)


def _may_be_whole(
    m: Machine, atoms: Sequence[Atom], is_whole: Callable[[Atom], bool], depth: int = 0
) -> Atom:
    """Whether all of these may be integers. Those for which `is_whole` holds always are."""
    holds: Atom = True
    for atom in itertools.filterfalse(is_whole, atoms):
        op = m.b.definitions.get(atom) if isinstance(atom, Var) else None
        if isinstance(atom, Var) and atom in m.wholes:
            known = sorted(k for k in m.wholes[atom] if k is not None)
            options = [m.b.map(np.floor, atom)] if None in m.wholes[atom] else known
            tests = (m.b.map(operator.eq, atom, option) for option in options)
            test = functools.reduce(functools.partial(m.b.map, operator.or_), tests)
        elif op and op.name == "map" and op.attr in _KEEP_INTEGERS and depth < DEEPEST:
            test = _may_be_whole(m, op.args, is_whole, depth + 1)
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
        is_whole = _may_be_whole(m, entries, _is_integer)
        holds = m.b.map(operator.not_, is_whole)
        m.b.derived = derived
        if isinstance(holds, Var):
            failure = Failure(NotImplementedError, "a store in an array that may hold integers")
            m.maybe_whole[m.b.add(Op("check", (holds,), (), failure, (), m.b.source))] = array
        else:
            m.b.undo(mark)
    return array


def note_arithmetic(m: Machine, fn: Any, operands: Sequence[Atom], result: Atom) -> None:
    """After `result = fn(*operands)`."""
    kind = type_of(result)
    if fn not in (*_KEEP_INTEGERS, operator.pow, operator.lshift):
        return
    if not isinstance(kind, Scalar):
        of_entries(m, result, operands)
    elif kind.dtype.kind == "i" and kind.dtype.itemsize < 8:
        _require_no_wrap(m, fn, operands, result)


def _require_no_wrap(m: Machine, fn: Any, operands: Sequence[Atom], result: Atom) -> None:
    mark = m.b.mark()
    if not isinstance(may_be := _may_be_whole(m, operands, _is_pythons), Var):
        m.b.undo(mark)
        return
    exact = m.b.map(fn, *(m.b.cast(x, INT) for x in operands))
    wraps = m.b.map(operator.and_, may_be, m.b.map(operator.ne, m.b.cast(result, INT), exact))
    what = "an overflow of an integer that is narrow on only some paths"
    m.check(m.b.map(operator.not_, wraps), NotImplementedError, what)


def require_true_class(m: Machine, number: Atom) -> None:
    """Before Python is asked for its class."""
    is_whole = _is_pythons if _is_integer(number) else _is_integer
    if isinstance(may_be := _may_be_whole(m, [number], is_whole), Var):
        what = "the class of a number that may be an integer"
        m.check(m.b.map(operator.not_, may_be), NotImplementedError, what)


def drop_needless_checks(m: Machine) -> None:
    """Those of arrays that are never written."""
    if m.maybe_whole:
        writes = Aliases(m.inputs.finished(m, [])).writes
        needless = {op for op, array in m.maybe_whole.items() if not writes.get(array)}
        for block in [m.b.block, *(inner for op in walk(m.b.block) for inner in op.blocks)]:
            block.ops = [op for op in block.ops if op not in needless]
