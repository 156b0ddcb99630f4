"""The way in: from a function and its arguments to IR."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from adcompiler.analysis.aliases import Aliases
from adcompiler.frontend import vocabulary
from adcompiler.frontend.evaluate import calls, containers, identity, integers
from adcompiler.frontend.inlined.models import Model
from adcompiler.frontend.inputs.gathering import Path
from adcompiler.frontend.inputs.reading import Inputs
from adcompiler.frontend.intrinsics import draws
from adcompiler.frontend.python import ahead, lasting, routes
from adcompiler.frontend.state import forms, pools
from adcompiler.frontend.state.machine import (
    WRITTEN_OUT,
    AlwaysRaises,
    Curable,
    Exit,
    Machine,
    Raises,
    Restart,
    Target,
    Unhandled,
    Unobserved,
    is_news,
)
from adcompiler.frontend.state.values import Value, is_array
from adcompiler.ir.builder import Builder
from adcompiler.ir.indexing import Mismatch
from adcompiler.ir.nodes import Atom, NotTyped
from adcompiler.runtime import versions
from adcompiler.runtime.recursion import deep_recursion

T = TypeVar("T")
MOST_CURES = 24  # each is one more trace
LAYOUTS = ("keyed", "items", "pool", "grown", "table")

vocabulary.install()


class Tracer:
    """Evaluates one call. After a refusal, `inputs` still says for which arguments it holds."""

    def __init__(
        self,
        target: Target,
        machine: type[Machine] = Machine,
        varied: Collection[Any] = (0,),
        observed: dict[Any, list[Any]] | None = None,
        reader: Callable[[Target, Collection[Any]], Inputs] = Inputs,
    ) -> None:
        """`varied` is a guess at the positions and keywords of `wrt`, which may be wrong."""
        self.observed = observed or {}
        self.target, self.varied, self.inputs = target, varied, reader(target, varied)
        self.machine, self.reader = machine, reader

    def run(
        self,
        fn: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        finish: Callable[[Machine, Value], T],
        trial: Callable[[Machine], T] | None = None,
    ) -> T:
        """`finish(machine, fn(*args, **kwargs))`.

        It is `trial(machine)` if the trace ends at a result whose kind only a run can tell.
        """
        hints: dict[Any, Any] = {}
        while True:
            m = self.machine(Builder(derived=False), self.target, self.inputs)
            m.hints, m.observed, self.inputs.hints = hints, self.observed, hints
            self.inputs.is_region = getattr(fn, "is_region", False) is True
            m.worked_out = functools.partial(ahead.short_length, m)
            pools.prepare(m)
            try:
                with deep_recursion:
                    try:
                        value = _call(m, fn, args, kwargs, _parameter_names(fn, len(args)))
                    except Unobserved as stop:
                        if trial is None:
                            raise NotTyped(stop.failure.message, stop.where) from None
                        stop.end(m.b.block)
                        _settle(m, None)
                        return trial(m)
                    _settle(m, value)
                    return finish(m, value)
            except Restart:
                self.inputs = self.reader(self.target, self.varied)
            except Exit as stop:
                raise stop.refusal from None
            except Raises as raised:
                if _has_another_way(m, None):
                    self.inputs = self.reader(self.target, self.varied)
                    continue
                what = f"code that raises {raised.failure.error.__name__}: {raised.failure.message}"
                raise AlwaysRaises(what, raised.where) from None
            except NotTyped as refusal:
                if _has_another_way(m, refusal):
                    self.inputs = self.reader(self.target, self.varied)
                    continue
                if refusal.obstacle.where is None:
                    m.refuse(refusal.obstacle.what)
                raise
            except Mismatch as mismatch:
                raise AlwaysRaises(str(mismatch), m.where) from None
            except (RecursionError, Unhandled):
                m.refuse("code that nests too deeply, or a call with these arguments")


def _has_another_way(m: Machine, refusal: NotTyped | None) -> bool:
    """Whether a trace with other hints may succeed. If so, this changes them."""
    hints = m.hints
    if doubtful := {("no callback", site) for site in m.doubtful} - hints.keys():
        hints.update(dict.fromkeys(doubtful, True))
        return True
    if isinstance(refusal, Curable) and _takes_a_cure(hints, refusal.cures):
        return True
    layouts = [key for key in hints if type(key) is tuple and key[0] in LAYOUTS]
    if layouts and WRITTEN_OUT not in hints:  # writing out the loops may yet do
        for key in layouts:
            del hints[key]
        hints[WRITTEN_OUT] = True
        return True
    if wishes := [key for key in (("named constants",), ("short loops",)) if hints.get(key)]:
        hints.update(dict.fromkeys(wishes, False))
    return bool(wishes)


def _takes_a_cure(hints: dict[Any, Any], cures: Sequence[tuple[Any, Any]]) -> bool:
    hints["cures"] = hints.get("cures", 0) + 1
    allowed = [cure for cure in cures if cure[0][0] == "exit" or WRITTEN_OUT not in hints]
    new = [(key, value) for key, value in allowed if is_news(hints, key, value)]
    hints.update([cure for cure in new if cure[0][0] == new[0][0][0]])
    return bool(new) and hints["cures"] <= MOST_CURES


def _settle(m: Machine, value: Value) -> None:
    """Check what could not be checked before all the code had been seen."""
    if any([_takes_a_cure(m.hints, refusal.layouts) for refusal in m.curable if refusal.layouts]):  # noqa: C419
        raise Restart
    if filled := [*m.inputs.tables, *m.inputs.ragged]:
        writes = Aliases(m.inputs.finished(m, [])).writes
        if any(len(writes[column]) > 1 for column in filled):
            m.refuse("a change to a list of rows")
    containers.require_copies_unchanged(m)
    identity.require_real_views(m)
    integers.drop_needless_checks(m)
    lasting.note_variables(m)
    changed = {ref for ref, _, _ in m.journal if ref in m.inputs.objects}
    if _holds_a_model(forms.form_of((value, *changed))):
        m.refuse("a buffer, deque, generator or dict of numbered items that outlives the call")
    no_leak = m.b.map(operator.eq, m.read(m.state, "buffers"), 0)
    if no_leak is False:
        m.refuse("a buffer that is never freed")
    m.check(no_leak, NotImplementedError, "a buffer is never freed")
    draws.schedule(m, m.b.block)
    ahead.require_unwritten(m)
    routes.avoid(m, forms.atoms_in(forms.form_of((value, *changed))))


def _holds_a_model(form: forms.Form) -> bool:
    match form:
        case forms.Group(cls, _, parts):
            return issubclass(cls, Model) or any(map(_holds_a_model, parts))
        case forms.Optional(_, inner, _) | forms.Table(inner, _):
            return _holds_a_model(inner)
    return False


def _parameter_names(fn: Any, count: int) -> list[str]:
    try:
        parameters = versions.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return [f"arg{k}" for k in range(count)]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [names[k] if k < len(names) else f"arg{k}" for k in range(count)]


def _call(
    m: Machine, fn: Any, args: Sequence[Any], kwargs: dict[str, Any], names: Sequence[str]
) -> Value:
    inputs = m.inputs
    inputs.guard(f"len(args) == {len(args)} and tuple(kwargs) == {inputs.named(tuple(kwargs))}")
    given = [inputs.load(f"args[{k}]", arg, Path(k, name=names[k])) for k, arg in enumerate(args)]
    named = {
        key: inputs.load(f"kwargs[{inputs.named(key)}]", value, Path(key, name=key))
        for key, value in kwargs.items()
    }
    return calls.call(m, inputs.load_function(fn), given, named)


def inline(b: Builder, fn: Any, args: Sequence[Atom], native: bool) -> Atom:
    """Build a call to one of the compiler's own Python functions, such as a partial derivative."""
    inputs = Inputs(Target(native))
    m = Machine(b, inputs.target, inputs)
    m.caller, m.is_building_a_rule = b.source.where if b.source else None, True
    try:
        value = m.definite(calls.call(m, fn, args))
    except Raises:
        m.refuse("this derivative")
    if inputs.leaves:
        m.refuse("a derivative that needs a table")
    return b.getitem(value, []) if is_array(value) and not value.type.shape else value
