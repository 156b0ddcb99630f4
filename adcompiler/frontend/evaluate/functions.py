"""A helper that is evaluated once for each signature, and then called.

The numbers and arrays among its arguments become parameters. Objects, closures and all that they
lead to stay as they are: they are part of the signature, and the helper may not change them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import gast

from adcompiler.analysis.activity import dependence
from adcompiler.analysis.aliases import Aliases
from adcompiler.analysis.assumptions import discharge
from adcompiler.frontend.state import forms
from adcompiler.frontend.state.control import RESULT, Arm, speculate
from adcompiler.frontend.state.forms import Form
from adcompiler.frontend.state.machine import Machine, Raises
from adcompiler.frontend.state.values import (
    Builtin,
    Closure,
    Counted,
    Maybe,
    Partial,
    Ref,
    Rows,
    Stream,
    Super,
    Value,
    is_numeric,
)
from adcompiler.frontend.state.values import Iterator as Consumable
from adcompiler.ir import types
from adcompiler.ir.attributes import Function
from adcompiler.ir.functions import calls_in, can_cross, can_move
from adcompiler.ir.nodes import (
    Atom,
    NotTyped,
    Var,
    copied,
    defined,
    free,
    same,
    type_of,
    walk,
)
from adcompiler.optimize.simplify import simplify

MOST_SIGNATURES, MOST_PASSES = 16, 8
LEAF = object()  # in a snapshot, the place of a parameter


class Unfit(Exception):
    """This helper does something that cannot cross a call."""


class _Widen(Exception):
    """A recursive call has passed wider types than the helper was being evaluated for."""


@dataclass(eq=False)
class Signature:
    snapshot: list[Any]
    kinds: list[types.Type]
    function: Function
    result: Form | None = None  # None until some path has returned
    captured: list[Var] = field(default_factory=list)  # passed after the parameters
    unwritten: list[int] = field(default_factory=list)  # arguments and results, as it assumes
    recurses: bool = False


@dataclass
class Helper:
    steps: int = 0  # that all its inlined calls have taken
    last: int = 0
    signatures: list[Signature] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return any(signature.function.body is None for signature in self.signatures)


def are_possible(m: Machine) -> bool:
    """An inner derivative is differentiated again, which the record of a call cannot be."""
    return m.keeps_functions and not any(hasattr(fn, "wrt") for fn, _ in m.calls)


def invoked(
    m: Machine,
    helper: Helper,
    fn: Any,
    node: Any,
    values: dict[str, Value],
    run: Callable[[], Value],
) -> Value:
    leaves: list[Atom] = []
    pattern = _with_leaves(tuple(values.values()), lambda atom: leaves.append(atom) or LEAF)  # type: ignore[func-returns-value]
    changed = [ref for ref, _, _ in m.journal if ref in m.inputs.objects]
    changed += [ref for ref, _ in m.inputs.variables.values()]
    snapshot = list(_snapshot((fn, pattern, *dict.fromkeys(changed)), set()))
    kinds = list(map(type_of, leaves))
    signature = next((s for s in helper.signatures if _takes(m, s, snapshot, kinds)), None)
    if signature is None:
        if len(helper.signatures) >= MOST_SIGNATURES:
            raise Unfit
        signature = Signature(snapshot, kinds, Function(getattr(node, "name", "function")))
        helper.signatures.append(signature)
        try:
            _compile(m, signature, values, run)
        except BaseException as error:
            helper.signatures.remove(signature)
            if isinstance(error, NotTyped | Raises):
                raise Unfit from None
            raise
    if signature.result is None:
        m.fail(RecursionError, "the recursion does not end")
    results = [Var(kind) for kind in forms.leaf_types(signature.result)]
    ends = [*leaves, *signature.captured, *results]
    m.b.invoke(signature.function, [*leaves, *signature.captured], results)
    if signature.unwritten:
        m.b.effect("unwritten", [ends[k] for k in signature.unwritten])
    return forms.build(m, signature.result, iter(results), set(forms.originals(signature.result)))


def _with_leaves(value: Value, change: Callable[[Atom], Any]) -> Value:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_with_leaves(part, change) for part in value])
    return change(value) if is_numeric(value) else value


def _snapshot(value: Value, seen: set[Any]) -> Iterator[Any]:
    """All that evaluation could learn from a value."""
    if isinstance(value, Builtin | Counted | Stream | Consumable | Super):
        raise Unfit
    parts: Any
    if isinstance(value, tuple | dict):
        yield from (type(value), len(value))
        parts = [*value.items()] if isinstance(value, dict) else value
    elif isinstance(value, slice):
        parts = value.start, value.stop, value.step
    elif isinstance(value, Partial):
        parts = value.function, value.args, value.kwargs
    elif isinstance(value, Maybe):
        parts = value.flag, value.value
    elif isinstance(value, Closure):  # which is made afresh by each run of its definition
        yield from (value.node, value.scope.function)
        parts = () if value in seen else (value.defaults, *_captured(value))
        seen.add(value)
    else:
        yield value
        if not isinstance(value, Ref | Rows) or value in seen:
            return
        seen.add(value)
        parts = [value.fields] if isinstance(value, Ref) else value.columns
    for part in parts:
        yield from _snapshot(part, seen)


def _captured(closure: Closure) -> Iterator[Value]:
    if not hasattr(node := closure.node, "words"):
        node.words = dict.fromkeys(n.id for n in gast.walk(node) if isinstance(n, gast.Name))
    for name in node.words:
        scope: Any = closure.scope
        while scope is not None and name not in scope.names:
            scope = scope.parent
        yield scope and scope.frame.fields.get(name)


def _takes(m: Machine, signature: Signature, snapshot: list[Any], kinds: list[types.Type]) -> bool:
    def alike(a: Any, b: Any) -> bool:
        return a is b or (isinstance(a, str | int | float) and same(a, b))

    if len(snapshot) != len(signature.snapshot) or not all(
        map(alike, snapshot, signature.snapshot)
    ):
        return False
    if not all(map(types.fits, kinds, signature.kinds)):
        return False
    joined: Any = list(map(types.join, kinds, signature.kinds))
    if signature.function.body is not None:
        return bool(joined == signature.kinds)
    if signature is not m.signatures[-1]:
        raise Unfit  # the function between the two calls is inlined, so that only one recurses
    signature.recurses = True
    if joined != signature.kinds:
        signature.kinds = joined
        raise _Widen
    return True


def _compile(
    m: Machine, signature: Signature, values: dict[str, Value], run: Callable[[], Value]
) -> None:
    """What a recursive call returns is learnt from the paths that return without one."""
    given, assumed = dict(values), len(m.inputs.unwritten)
    m.signatures.append(signature)
    try:
        for _ in range(MOST_PASSES):
            params, born = [Var(kind) for kind in signature.kinds], next(m.clock)
            rest = iter(params)
            values.update({k: _with_leaves(v, lambda _, r=rest: next(r)) for k, v in given.items()})  # type: ignore[misc]
            try:
                arm = _evaluated(m, run, born)
            except _Widen:
                continue
            before, seen = signature.result, arm.seen[RESULT]
            result = seen if before is None else forms.join(before, seen, born)
            signature.result = forms.general(result, born)
            if not signature.recurses or signature.result == before:
                break
        else:
            raise Unfit
    finally:
        m.signatures.pop()
        values.update(given)
    arm.block.params = params
    inside = defined(arm.block)
    fixed = [*(entry[0] for entry in m.inputs.unwritten[assumed:]), *forms.shared_copies(m)]
    if any(var in inside for var in fixed):
        raise Unfit  # that could no longer be checked
    _finish(m, signature, arm, born)
    m.has_loop |= signature.recurses


def _evaluated(m: Machine, run: Callable[[], Value], born: int) -> Arm:
    with m.b.apart(), m.restoring():
        m.b.source = m.b.source and replace(m.b.source, call=None)
        arm = speculate(m, run, born)
    for (ref, key), value in arm.values.items():
        if ref is not None and not same(value, ref.fields.get(key)):
            raise Unfit
    return arm


def _finish(m: Machine, signature: Signature, arm: Arm, born: int) -> None:
    body, function, seen, result = arm.block, signature.function, arm.seen[RESULT], signature.result
    assert result is not None
    objects = Counter(forms.originals(forms.general(seen, born)))
    if any(n > 1 or ref.frozen for ref, n in objects.items()) or _clashes(result):
        raise Unfit
    with m.b.apart(), m.b.inside(body):
        body.yields = forms.flatten(m, seen, result)
    signature.captured = free(body)
    body.params += signature.captured
    for op in calls_in(body):
        op.args += tuple(signature.captured) * (op.attr is function)
    if not all(can_cross(type_of(atom)) for atom in (*body.params, *body.yields)):
        raise Unfit
    if not all(can_move(op) or op.name == "unwritten" for op in walk(body)):
        raise Unfit
    function.body = body
    _pass_on_assumptions(signature)
    function.body = simplify(copied(body))
    function.facts.clear()
    dependence(function)  # now, so that threads only read what is known of it


def _clashes(form: Form) -> bool:
    if isinstance(form, forms.Group):
        return form.ref is None and any(map(_clashes, form.parts))
    return (
        _clashes(form.inner) if isinstance(form, forms.Optional) else isinstance(form, forms.Clash)
    )


def _pass_on_assumptions(signature: Signature) -> None:
    """What the function takes to be unwritten must stay so after the call as well."""
    body = signature.function.body
    aliases = Aliases(body)
    fixed = aliases.all_sites(x for op in walk(body) if op.name == "unwritten" for x in op.args)
    ends = enumerate((*body.params, *body.yields))
    signature.unwritten = [k for k, atom in ends if not fixed.isdisjoint(aliases.sites(atom))]
    if discharge(body) and signature.unwritten or signature.recurses and signature.unwritten:
        raise Unfit
