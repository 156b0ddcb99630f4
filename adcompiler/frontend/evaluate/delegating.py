"""Keeps a call to a library function as one call, in a module that is printed for a reader.

The definition is evaluated as ever, which gives the types of the results and shows what it does to
memory. If that is more than a short formula, it is taken back, and the real call stands in its
place. Its derivative is then a call too: see `export/delegates.py`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.analysis.aliases import Aliases, is_memory
from adcompiler.frontend.evaluate import primitives
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.python import natures
from adcompiler.frontend.state.machine import Machine, RareCase
from adcompiler.frontend.state.values import Items, Value, is_constant, is_list
from adcompiler.ir.library_calls import PACKAGES, Delegated, Listed, Operand, is_ours, spelled_call
from adcompiler.ir.nodes import Block, NotTyped, Op, Var, free, walk
from adcompiler.ir.operations import Derivative, Effect
from adcompiler.ir.types import OBJECT, Array, Type
from adcompiler.library.layouts import is_in_c_order

LONGEST_FORMULA = 5  # operations
PASS_CALLS_ON = prelude.joined, prelude.reduced


def is_wanted(m: Machine, fn: Any) -> bool:
    """Not inside a definition, which is judged whole, or where a derivative is spliced in."""
    if not m.target.delegates or not m.scope or m.inner_derivatives:
        return False
    is_users = not m.scope.is_library or m.scope.function in PASS_CALLS_ON
    owner = fn.__self__ if isinstance(getattr(fn, "__self__", None), np.ufunc) else fn
    return is_users and natures.module_of(owner).partition(".")[0] in PACKAGES


def delegated(
    m: Machine, since: Any, fn: Any, args: Sequence[Value], kwargs: dict[str, Value], result: Value
) -> Value:
    """`result`, which has been evaluated `since` that mark, or else the real call's."""
    parts = result if isinstance(result, tuple) else (result,)
    made = Block([], m.evaluated_since(since), [x for x in parts if not is_constant(x)])
    if is_ours(fn) or not _is_long(made) or not _is_pure(made) or m.has_changed_since(since):
        return result
    names = [*primitives.parameter_names(fn, len(args))[: len(args)], *kwargs]
    if any(map(natures.IMPURE_KEYWORDS.match, names)):  # the real one may spoil an argument
        return result
    operands: list[Var] = []
    try:
        given = tuple(_template(m, value, operands) for value in args)
        named = tuple((key, _template(m, value, operands)) for key, value in kwargs.items())
        text = spelled_call(fn, given, named)
    except NotTyped:
        return result
    m.undo(since)
    group = type(result) if isinstance(result, tuple) else None
    call = Delegated(text, fn=fn, args=given, keywords=named, group=group)
    kinds = [OBJECT if is_constant(x) else _real_type(fn, x.type) for x in parts]
    results = tuple(Var(kind, hint=fn.__name__) for kind in kinds)
    m.b.add(Op("primitive", tuple(operands), results, call, (), m.b.source, m.b.derived))
    if any(op.name == "check" and op.attr.error is RareCase for op in walk(made)):
        for var in results:
            primitives.require_kind(m, var)
    if any(op.name == "unwritten" and op.args for op in walk(made)):  # it may give a view
        m.b.effect("unwritten", list(filter(is_memory, (*operands, *results))))
    return call.grouped([x if is_constant(x) else y for x, y in zip(parts, results, strict=True)])


def _is_long(made: Block) -> bool:
    ops = [op for op in walk(made) if op.name not in ("dim", "unwritten")]
    has_rule = any(op.declared.derivative is Derivative.RULE and not op.attr.inert for op in ops)
    longest = LONGEST_FORMULA if free(made) else 1  # there is no adjoint to read, of a constant
    return has_rule or any(op.name == "setitem" for op in ops) or len(ops) > longest


def _is_pure(made: Block) -> bool:
    """Whether it only makes new numbers and arrays, which share no memory."""
    if not made.yields or not all(isinstance(y, Var) for y in made.yields):
        return False
    for op in walk(made):
        if op.declared.effect is Effect.OUTSIDE or op.name in ("draw", "seed", "rule", "distinct"):
            return False
    made.params = free(made)
    aliases = Aliases(made)
    sites = [site for y in made.yields for site in aliases.sites(y)]
    is_own = len(sites) == len(set(sites)) and set(sites).isdisjoint(made.params)
    return is_own and aliases.writes.keys().isdisjoint(made.params)


def _template(m: Machine, value: Value, operands: list[Var]) -> Any:
    if isinstance(value, Var):
        operands.append(value)
        return Operand(len(operands) - 1)
    if is_list(value) and isinstance(items := m.read(value), Items):
        return Listed(_template(m, item, operands) for item in items)
    if type(value) is tuple:
        return tuple(_template(m, item, operands) for item in value)
    return value if is_constant(value) else m.refuse("such an argument")


def _real_type(fn: Any, kind: Type) -> Type:
    if isinstance(kind, Array) and len(kind.shape) > 1 and not is_in_c_order(fn):
        return replace(kind, layout="any")
    return kind
