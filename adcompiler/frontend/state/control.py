"""Branches and loops on run-time conditions: each side is evaluated, and their effects merged."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from adcompiler.frontend.state import forms
from adcompiler.frontend.state.forms import Form, Leaf, form_of
from adcompiler.frontend.state.machine import Curable, Exit, Machine, Raises, Unobserved
from adcompiler.frontend.state.values import Missing, Ref, Value
from adcompiler.ir.attributes import Trips
from adcompiler.ir.nodes import Atom, Block, NotTyped, Var
from adcompiler.ir.types import BOOL, INT

Place = tuple[Ref, Any]
RESULT: Any = (None, None)  # the place of a conditional expression's value


class ChangesKind(Exception):
    """A loop's first trip changes the kind of a variable, as when a float becomes an array."""


@dataclass
class Arm:
    """What evaluating a block did. Its changes to older objects have been undone."""

    block: Block
    values: dict[Place, Value]
    seen: dict[Place, Form]

    def form_at(self, place: Place) -> Form:
        return self.seen.get(place) or _now(place)


def speculate(m: Machine, run: Callable[[], Value], born: int) -> Arm:
    mark = len(m.journal)
    m.nested_since.append(born)
    try:
        with m.b.inside() as block, m.restoring():
            result = run()
        values = {(r, key): r.fields[key] for r, key, _ in m.journal[mark:] if r.age < born}
        values[RESULT] = result
        return Arm(block, values, {place: form_of(value) for place, value in values.items()})
    except Unobserved as stop:
        stop.block = block
        stop.end(block)
        raise
    finally:
        m.nested_since.pop()
        for ref, key, old in reversed(m.journal[mark:]):
            if ref.age < born:
                ref.fields[key] = old
        del m.journal[mark:]


def _now(place: Place) -> Form:
    ref, key = place
    return form_of(ref.fields.get(key, Missing.UNBOUND))


def _variables(joined: dict[Place, Form]) -> list[Var]:
    def name(ref: Ref, key: Any) -> str | None:
        if key == "items":
            return ref.name
        return key.lstrip("$") if isinstance(key, str) else None

    return [
        Var(kind, name(*place), "test" if kind.dtype.kind == "b" else "chosen")
        for place, form in joined.items()
        for kind in forms.leaf_types(form)
    ]


def _yields(m: Machine, seen: dict[Place, Form], joined: dict[Place, Form]) -> list[Atom]:
    pairs = ((seen.get(place) or _now(place), form) for place, form in joined.items())
    return [atom for pair in pairs for atom in forms.flatten(m, *pair)]


def _enter(m: Machine, joined: dict[Place, Form], atoms: list[Var], born: int) -> Value:
    """Give each place its merged value, and return the one that has no place."""
    counts = Counter(ref for form in joined.values() for ref in forms.originals(form))
    private = {r for r, n in counts.items() if n == 1 and r.age >= born and not r.frozen}
    rest = iter(atoms)
    return _commit(m, {p: forms.build(m, form, rest, private) for p, form in joined.items()})


def _commit(m: Machine, values: dict[Place, Value]) -> Value:
    for (ref, key), value in values.items():
        if ref is not None:
            m.write(ref, key, value)
    return values.get(RESULT)


def branch(
    m: Machine, condition: Atom, then: Callable[[], Value], otherwise: Callable[[], Value]
) -> Value:
    if not isinstance(condition, Var):
        return then() if condition else otherwise()
    born, site = next(m.clock), (m.site(), id(m.node), len(m.nested_since))
    try:
        first = speculate(m, lambda: _side(m, condition, True, then, site), born)
    except Raises as raised:
        _stop_if(m, condition, True, raised)
        try:
            return otherwise()
        except Raises as later:
            if isinstance(raised, Exit) and not isinstance(later, Unobserved):
                raise raised.refusal from None  # no path is left
            raise
    try:
        second = speculate(m, lambda: _side(m, condition, False, otherwise, site), born)
    except Raises as raised:
        _stop_if(m, condition, False, raised)
        m.b.block.ops += first.block.ops
        return _commit(m, first.values)
    joined = {
        place: forms.join(first.form_at(place), second.form_at(place), born)
        for place in first.seen | second.seen
    }
    for place, form in joined.items():
        exits = [(("exit", (site, place in first.seen)), getattr(form, "reason", ""))]
        joined[place] = _with_cures(place, form, [] if m.scope_is_library else exits)
    for arm in (first, second):
        with m.b.inside(arm.block):
            arm.block.yields = _yields(m, arm.seen, joined)
    results = _variables(joined)
    m.b.structure("if", [condition], results, [first.block, second.block])
    for arm in (first, second):
        _note_wholes(m, results, arm.seen, joined)
    return _enter(m, joined, results, born)


def _note_wholes(
    m: Machine, merged: list[Var], seen: dict[Place, Form], joined: dict[Place, Form]
) -> None:
    given = [x for p, form in joined.items() for x in forms.numbers(seen.get(p) or _now(p), form)]
    m.note_wholes(merged, given)


def _with_cures(place: Place, form: Form, last: list[Any]) -> Form:
    """If there is no one form for a place, what a later trace could do about that."""
    if not isinstance(form, forms.Clash) or form.cures:
        return form
    ref, cures = place[0], []
    if ref is not None and ref.cls is dict:
        cures = [(("keyed", site), True) for site in ref.sites]
    elif ref is not None and ref.cls is list and form.element is not None:
        cures = [(("items", site), form.element) for site in ref.sites]
    return forms.Clash(form.reason, (*cures, *form.pools, *last))


def _side(m: Machine, condition: Var, holds: bool, run: Callable[[], Value], site: Any) -> Value:
    m.conditions.append((condition, holds))
    try:
        return _or_exit(m, run, (site, holds))
    finally:
        m.conditions.pop()


def _or_exit(m: Machine, run: Callable[[], Value], side: Any) -> Value:
    """A side of one of the user's branches that cannot be compiled is an exit."""
    if m.scope_is_library or not m.target.repeats:  # a saved module has nothing to fall back on
        return run()
    m.sides += 1
    try:
        if (reason := m.hints.get(("exit", side))) is not None:
            m.refuse(reason)
        return run()
    except NotTyped as refusal:
        if refusal.obstacle.where is None:
            refusal = NotTyped(refusal.obstacle.what, m.where)
        raise Exit(refusal) from None
    finally:
        m.sides -= 1


def _stop_if(m: Machine, condition: Var, side: bool, raised: Raises) -> None:
    if isinstance(raised, Unobserved) and raised.block:
        blocks = [raised.block, Block()] if side else [Block(), raised.block]
        m.b.structure("if", [condition], [], blocks)
        if raised.ends_trace:
            raise raised
    elif isinstance(raised, Exit):
        m.exits.append(raised.refusal.obstacle)
        m.detours.append(raised.where)
        m.curable += [raised.refusal] if isinstance(raised.refusal, Curable) else []
    holds = m.b.map(operator.not_, condition) if side else condition
    m.b.check(holds, raised.failure.error, raised.failure.message)


def unless_entered(m: Machine, going: Atom, raised: Raises) -> None:
    """A loop whose every trip raises must make none."""
    raised.certain = False  # what that trip did first has been undone
    if going is True or isinstance(raised, Unobserved) and raised.ends_trace:
        raise raised
    m.check(m.b.map(operator.not_, going), raised.failure.error, raised.failure.message)


def repeat(
    m: Machine,
    head: list[Atom],
    trips: Trips | None,
    body: Callable[[Var], Atom],
    may_peel: bool = False,
) -> None:
    """A `for` loop over `head = [start, stop]`, or with no `trips` a `while` loop on `head[0]`.

    The body is evaluated until the forms of what it changes stop widening. It takes the index,
    or the number of the trip; in a `while` loop it returns whether to go on.
    """
    born, frame, key = next(m.clock), m.scope.frame, (m.context, id(m.node), id(m.scope.names))
    # What an earlier pass over an enclosing loop found saves going through all the passes again.
    joined = {
        (frame, name): forms.join(_now((frame, name)), form, born)
        for name, form in m.loop_forms.get(key, {}).items()
    }
    exits, detours = len(m.exits), len(m.detours)
    while True:
        index, params = Var(INT, hint="i"), _variables(joined)
        _note_wholes(m, params, {}, joined)

        def trip(index: Var = index, params: list[Var] = params, joined: Any = joined) -> Atom:
            _enter(m, joined, params, born)
            return body(index)

        del m.exits[exits:], m.detours[detours:]
        try:
            arm = speculate(m, trip, born)
        except Unobserved as stop:
            assert stop.block is not None
            stop.block.params, stop.block.yields = [index, *params], [False] * (not trips) + params
            _add_loop(m, head, trips, stop.block, joined)
            raise
        going = arm.values.pop(RESULT)
        widened = {
            place: forms.after_a_trip(
                forms.join(joined.get(place) or _now(place), arm.seen[place], born), born
            )
            for place in arm.values
        }
        if may_peel and any(_changes_rank(_now(place), arm.seen[place]) for place in widened):
            raise ChangesKind
        before = {place: joined.get(place) or _now(place) for place in widened}
        if widened == before and _sharing(widened, born) == _sharing(before, born):
            break
        joined = {place: _with_cures(place, form, []) for place, form in widened.items()}
    m.loop_forms[key] = {
        name: form for (ref, name), form in joined.items() if ref is frame and _is_plain(form)
    }
    with m.b.inside(arm.block):
        arm.block.params = [index, *params]
        arm.block.yields = [going] * (trips is None) + _yields(m, arm.seen, joined)
    m.has_loop |= not m.scope.is_library
    results = _add_loop(m, head, trips, arm.block, joined)
    for seen in [arm.seen] if m.scope.is_library else [arm.seen, {}]:
        _note_wholes(m, results, seen, joined)
    _enter(m, joined, results, born)


def _sharing(joined: dict[Place, Form], born: int) -> list[tuple[bool, set[Ref]]]:
    """For each object that a loop carries, whether others hold it, and which older ones it may be.

    A later trip may be the first to share an object, though its form stays the same.
    """
    groups = [set(group.originals) for form in joined.values() for group in forms.stand_ins(form)]
    counts = Counter(ref for group in groups for ref in group)
    shared = {ref for ref, n in counts.items() if n > 1 or ref.frozen and not ref.originals}
    return [(bool(group & shared), {ref for ref in group if ref.age < born}) for group in groups]


def _add_loop(
    m: Machine, head: list[Atom], trips: Trips | None, body: Block, joined: dict[Place, Form]
) -> list[Var]:
    results = _variables(joined)
    count = [] if trips else [Var(INT, "trips")]
    args = [*head, *_yields(m, {}, joined)]
    m.b.structure("for" if trips else "while", args, [*count, *results], [body], trips)
    return results


def _is_plain(form: Form) -> bool:
    """Whether `form` mentions no variable or object of the pass that found it."""
    if isinstance(form, forms.Optional):
        return form.flag == Leaf(BOOL) and _is_plain(form.inner)
    return isinstance(form, Leaf) and form.atom is None


def _changes_rank(before: Form, after: Form) -> bool:
    both = isinstance(before, Leaf) and isinstance(after, Leaf)
    return both and isinstance(forms.join(before, after, -1), forms.Clash)
