"""Iterables, and the choice between a loop in the IR and writing out each trip."""

from __future__ import annotations

import contextlib
import enum
import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler.analysis.assumptions import GROWN
from adcompiler.frontend.evaluate import attributes, calls, containers, identity, subscripts
from adcompiler.frontend.inlined import prelude
from adcompiler.frontend.inputs.gathering import is_library
from adcompiler.frontend.python import columns
from adcompiler.frontend.state import forms
from adcompiler.frontend.state.control import ChangesKind, branch, repeat, unless_entered
from adcompiler.frontend.state.machine import (
    Machine,
    Raises,
    Unroll,
    intrinsic,
)
from adcompiler.frontend.state.values import (
    Builtin,
    Counted,
    Iterator,
    Missing,
    Opaque,
    Rows,
    Stream,
    Value,
    is_array,
    is_constant,
    is_dict,
    is_list,
    is_record,
    is_scalar,
)
from adcompiler.ir.attributes import Trips
from adcompiler.ir.nodes import Atom, NotTyped, Var, type_of, variables
from adcompiler.ir.types import INT, Scalar
from adcompiler.runtime import trees

SHORT = 8  # so many items are written out, where that keeps a container out of the run time
FEWEST_RECORDS = 2
MOST_UNROLLED = 256
_NUMPYS_BOOL = Scalar(np.dtype(bool))


def once(m: Machine, items: Counted | Stream) -> Iterator:
    if isinstance(items, Counted):
        return Iterator(
            replace(items, is_range=False), next(m.clock), taken=m.new(object, {"count": 0})
        )
    return Iterator(items, next(m.clock))


def advanced(m: Machine, iterator: Iterator, default: Sequence[Value]) -> Value:
    """`next(iterator, *default)`, where its items can be counted."""
    items, taken = iterator.items, iterator.taken
    if taken is None or not isinstance(items, Counted):
        m.refuse("`next` of this kind of iterator")
    k = m.read(taken, "count")
    items.after()

    def item() -> Value:
        m.write(taken, "count", m.b.plus(k, 1))
        return nth(m, items, m.constant(k, "a place in a sequence") if items.unroll else k)

    def ended() -> Value:
        return default[0] if default else m.fail(NotImplementedError, "`next` of no items")

    return branch(m, m.b.map(operator.lt, k, _count(m, items)), item, ended)


def of_values(values: Sequence[Value]) -> Counted:
    return Counted(0, len(values), 1, values.__getitem__, unroll=True)


def items_of(m: Machine, value: Value) -> Counted | Stream:
    if isinstance(value := m.present(value), Opaque) and not trees.is_record(value.cls):
        return columns.items_of(m, value)
    value = m.definite(value)
    if isinstance(value, Iterator):
        if value.used or (m.nested_since and value.age < m.nested_since[-1]):
            m.refuse("an iterator that is used more than once, or on only some paths")
        value.used = True
        m.used_up.append(value)
        if value.taken is None or not isinstance(items := value.items, Counted):
            return value.items
        return replace(
            items,
            start=m.b.plus(items.start, m.b.product(m.read(value.taken, "count"), items.step)),
        )
    if isinstance(value, Counted | Stream):
        return value
    if method := attributes.special(m, value, "__iter__"):
        return items_of(m, calls.call(m, method, []))
    if isinstance(value, range):
        return _range(m, value.start, value.stop, value.step)
    if isinstance(value, tuple | str):
        return _of_sequence(m, value, value)
    if is_list(value):
        content = m.read(value)
        if isinstance(content, Rows):
            return _of_rows(m, content, value)
        return _of_sequence(m, value, m.definite(content))
    if is_dict(value):
        return containers.METHODS[dict, "keys"](m, value)
    if is_array(value):
        return Counted(0, length(m, value), 1, lambda i: subscripts.load(m, value, i))
    m.check(
        not is_scalar(value) and value is not None, TypeError, "this has no items", certain=True
    )
    if isinstance(value, enum.EnumType):
        return of_values(list(value))
    return m.refuse("a loop over this kind of value")


def _of_sequence(m: Machine, sequence: Value, items: Sequence[Value]) -> Counted:
    # A partial is traced after lowering, when it is too late for a list.
    is_long = (len(items) > SHORT or _is_data(m, items)) and not m.is_building_a_rule
    element = forms.table_for(forms.form_of(containers.Items(items))) if is_long else None
    is_names = m.scope_is_library and any(isinstance(item, str) for item in items)
    if isinstance(element, forms.Table) and not forms.originals(element.element) and not is_names:
        rows = containers.as_rows(m, items)
    else:
        rows = None

    def require_unchanged() -> None:
        if is_list(sequence) and m.read(sequence) is not items:
            m.refuse("a list that changes while a loop runs over it")

    def item(i: Atom) -> Value:
        require_unchanged()
        if rows and isinstance(i, Var):
            return identity.picked(m, containers.row(m, rows, i), items, i)
        return items[i]

    return Counted(0, len(items), 1, item, unroll=rows is None, after=require_unchanged)


def _is_data(m: Machine, items: Sequence[Value]) -> bool:
    """A reader expects a loop over a few records to stay a loop. A refusal takes that back."""
    if not m.target.is_for_a_reader or m.scope_is_library or len(items) <= FEWEST_RECORDS:
        return False
    atoms = variables(forms.atoms_in(forms.form_of(tuple(items))))
    roots = {m.inputs.root_of(var) for var in atoms}
    is_given = bool(atoms) and roots.isdisjoint({None, *m.inputs.varied})
    return is_given and bool(m.hints.setdefault(("short loops",), True))


def _of_rows(m: Machine, rows: Rows, sequence: Value = None) -> Counted:
    count = containers.row_count(m, rows)

    def after() -> None:
        if sequence and getattr(m.read(sequence), "columns", None) != rows.columns:
            m.refuse("a list that changes while a loop runs over it")
        unchanged = m.b.map(operator.eq, containers.row_count(m, rows), count)
        m.check(unchanged, GROWN.error, GROWN.message)

    return Counted(0, count, 1, lambda i: containers.row(m, rows, i), after=after)


def length(m: Machine, value: Value) -> Atom:
    value = m.definite(value)
    if method := attributes.special(m, value, "__len__"):
        return calls.call(m, method, [])
    if is_array(value):
        m.check(bool(value.type.shape), TypeError, "an array of rank 0 has no length", certain=True)
        return m.b.dim(value, 0)
    if is_list(value) or is_dict(value):
        content = m.definite(m.read(value))
        return containers.row_count(m, content) if isinstance(content, Rows) else len(content)
    if isinstance(value, Counted):
        value.after()
        return _count(m, value)
    m.check(not is_scalar(value) and value is not None, TypeError, "it has no length", certain=True)
    if not isinstance(value, tuple | str | range):
        m.refuse("the length of this kind of value")
    return len(value)


def _count(m: Machine, items: Counted) -> Atom:
    return m.b.trip_count(items.start, items.stop, items.step)


def nth(m: Machine, items: Counted, k: Atom) -> Value:
    return items.item(m.b.plus(items.start, m.b.product(k, items.step)))


def expect_a_trip(m: Machine, going: Atom) -> None:
    m.check(going, NotImplementedError, "a loop that changes a variable's type made no trip")


def each(
    m: Machine,
    iterable: Value,
    body: Callable[[Value], Atom],
    stops: bool = False,
    eager: bool = False,
) -> None:
    """Run `body` on each item. With `stops`, it returns whether to go on.

    With `eager`, a short loop is written out, so that a list that it fills has a known length.
    """
    items = items_of(m, iterable)
    if isinstance(items, Stream):
        items.run(body, stops)
        return
    count = _count(m, items)
    if not isinstance(count, Var) and (items.unroll or count <= 1 or (eager and count <= SHORT)):
        _unrolled(m, items, count, body)
    elif items.unroll:
        _unrolled(m, items, m.constant(count, "a number of trips"), body)
    else:
        _rolled_if_possible(m, items, count, body, stops)
    items.after()


def _rolled_if_possible(
    m: Machine, items: Counted, count: Atom, body: Callable[[Value], Atom], stops: bool
) -> None:
    """Written out, each trip has constants that may make its code compile, or compile better."""
    is_short = not isinstance(count, Var) and count <= (
        SHORT * 4 if items.is_range else MOST_UNROLLED
    )
    mark, before, site = m.mark(), len(m.detours), ("unrolled", m.site(), id(m.scope.names))
    if not is_short or not m.hints.get(site):
        try:
            _rolled(m, items, count, body, stops)
        except (NotTyped, Unroll) as refusal:
            if not is_short or isinstance(refusal, Unroll) and refusal.index is not None:
                raise
            if count > SHORT and m.has_a_better_layout(refusal):
                raise
        else:
            if not is_short or site in m.hints or not (rolled := set(m.detours[before:])):
                return
            m.undo(mark)
            m.hints[site] = False
            with contextlib.suppress(NotTyped, Raises):
                _unrolled(m, items, 1, body)
                m.hints[site] = len(set(m.detours[before:])) < len(rolled)
            m.undo(mark)
            _rolled_if_possible(m, items, count, body, stops)
            return
        m.undo(mark)
    _unrolled(m, items, count, body)


def _unrolled(m: Machine, items: Counted, count: int, body: Callable[[Value], Atom]) -> None:
    going, outer = True, m.context

    def trip(k: int) -> Atom:
        m.context = (*outer, k)
        return body(nth(m, items, k))

    for k in range(count):
        m.step()
        with m.restoring():
            going = branch(m, going, functools.partial(trip, k), lambda: False)


def _rolled(
    m: Machine,
    items: Counted,
    count: Atom,
    body: Callable[[Value], Atom],
    stops: bool,
    may_peel: bool = True,
    going: Atom = True,
) -> None:
    indices: list[Var] = []

    def trip(index: Var) -> Atom:
        indices.append(index)
        if not isinstance(count, Var) and count <= SHORT:
            m.short_loops.add(index)
        if not stops:
            return body(items.item(index))
        more = m.b.map(operator.lt, m.b.plus(index, 1), count)
        return m.b.map(operator.and_, body(nth(m, items, index)), more)

    any_trip = m.b.map(operator.gt, count, 0)
    try:
        if stops:
            repeat(m, [m.b.map(operator.and_, any_trip, going)], None, trip, may_peel)
        else:
            trips = Trips(items.step, parallel=items.parallel)
            repeat(m, [items.start, items.stop], trips, trip, may_peel)
    except Unroll as wish:
        raise Unroll(None if wish.index in indices else wish.index) from None
    except Raises as raised:
        unless_entered(m, any_trip, raised)
    except ChangesKind:
        expect_a_trip(m, any_trip)
        with m.restoring():
            m.context = (*m.context, "first trip")
            going = body(items.item(items.start))
        rest = replace(items, start=m.b.plus(items.start, items.step))
        _rolled(m, rest, _count(m, rest), body, stops, False, going)
    finally:
        m.short_loops.difference_update(indices)


def unpacked(m: Machine, value: Value, count: int | None = None) -> list[Value]:
    """The items of an iterable, whose number must be known if it is not given."""
    value = m.present(value)
    if type(value) is tuple:
        items = of_values(value)
    elif isinstance(found := items_of(m, value), Stream):
        content = m.read(containers.to_list(m, found))
        items = (
            _of_rows(m, content) if isinstance(content, Rows) else of_values(m.definite(content))
        )
    else:
        items = found
        if isinstance(value, Iterator | Counted):  # its source may have changed since
            items.after()
    if count is None:
        count = m.constant(_count(m, items), "a number of items")
        if count > MOST_UNROLLED:
            m.refuse(f"unpacking more than {MOST_UNROLLED} items")
    fits = m.b.map(operator.eq, _count(m, items), count)
    m.check(fits, ValueError, f"there are not {count} values to unpack")
    return [nth(m, items, k) for k in range(count)]


def integer(m: Machine, value: Value) -> Atom:
    """`operator.index(value)`."""
    value = m.definite(value)
    whole = (is_scalar(value) or is_array(value) and not value.type.shape) and (
        type_of(value).dtype.kind in "iub"
    )
    if not whole:
        m.refuse("a value that is not known to be an integer, where one is needed")
    if type_of(value) == _NUMPYS_BOOL and not m.scope_is_library:
        if not hasattr(np.bool_, "__index__"):
            m.refuse("one of NumPy's truth values, where an integer is needed")
    return m.b.cast(value, INT)


@intrinsic(range)
def _range(m: Machine, *bounds: Value) -> Counted:
    m.check(1 <= len(bounds) <= 3, TypeError, "`range` takes one to three arguments")
    given = [integer(m, bound) for bound in bounds]
    start, stop, step = (0, given[0], 1) if len(given) == 1 else (*given, 1)[:3]
    m.check(m.b.map(operator.ne, step, 0), ValueError, "the step of a range must not be zero")
    if not isinstance(step, Var):
        return Counted(start, stop, step, lambda i: i, is_range=True, is_plain=True)
    ceiling = m.b.map(operator.floordiv, m.b.minus(start, stop), step)
    count = m.b.map(operator.neg, ceiling)
    return Counted(0, count, 1, lambda k: m.b.plus(start, m.b.product(k, step)), is_range=True)


def parallel_range(fn: Any) -> Builtin | None:
    if fn is not getattr(sys.modules.get("numba"), "prange", None):
        return None
    return Builtin(lambda m, *b: replace(_range(m, *b), parallel=m.scope.function in m.threaded))


def _derived(m: Machine, sources: list[Counted], count: Atom, item: Callable[..., Value]) -> Value:
    def after() -> None:
        for source in sources:
            source.after()

    unroll = any(source.unroll for source in sources)
    return once(m, Counted(0, count, 1, item, unroll=unroll, after=after))


@intrinsic(zip)
def _zip(m: Machine, *iterables: Value, strict: Value = False) -> Value:
    found = [items_of(m, iterable) for iterable in iterables]
    sources = [items for items in found if isinstance(items, Counted)]
    if sources and len(sources) == len(found) - 1 and strict is False:
        return _zip_with_generator(m, found)
    if len(found) == 1 and not sources:
        return calls.call(m, prelude.mapped, [Builtin(lambda m, item: (item,)), found[0]])
    if len(sources) < len(found) or not found:
        m.refuse("`zip` of several generators")
    counts = [_count(m, items) for items in sources]
    fixed = [n for n, items in zip(counts, sources, strict=True) if items.unroll]
    if m.constant(strict, "`strict`"):  # any of them will do
        fixed = fixed or [n for n in counts if not isinstance(n, Var)] or counts[:1]
    count = (
        fixed[0]
        if len(fixed) == 1
        else min(fixed)
        if fixed
        else functools.reduce(functools.partial(m.b.map, min), counts)
    )
    for other in counts:
        if m.constant(strict, "`strict`"):
            m.check(m.b.map(operator.eq, other, count), ValueError, "`zip` of unequal lengths")
        elif fixed and isinstance(other, Var):
            m.check(m.b.map(operator.ge, other, count), NotImplementedError, "`zip` stops early")
        elif fixed:
            count = min(count, other)
    return _derived(m, sources, count, lambda k: tuple(nth(m, items, k) for items in sources))


def _zip_with_generator(m: Machine, found: list[Counted | Stream]) -> Value:
    """The generator leads. If it comes first, Python takes one item more from it than is used."""
    stream = next(items for items in found if isinstance(items, Stream))
    sources = [items for items in found if isinstance(items, Counted)]
    count = functools.reduce(functools.partial(m.b.map, min), [_count(m, x) for x in sources])

    # These are read before the generator runs, which may write to them.
    early = [x for x in sources[: found.index(stream)] if not x.unroll]

    def run(take: Callable[[Value], Any], may_stop: bool) -> None:
        state = m.new(object, {"place": 0, **{id(x): Missing.UNREAD for x in early}})

        def read_early(k: Atom) -> None:
            for items in early:
                m.write(state, id(items), nth(m, items, k))

        def start() -> None:
            read_early(0)
            stream.run(pair, True)

        def pair(made: Value) -> Atom:
            k = m.read(state, "place")
            m.write(state, "place", m.b.plus(k, 1))

            def give() -> Atom:
                at = m.constant(k, "an index") if any(items.unroll for items in sources) else k
                given = {stream: made} | {x: m.read(state, id(x)) for x in early}
                going = take(tuple(given[x] if x in given else nth(m, x, at) for x in found))  # type: ignore[arg-type, index]
                more = found[0] is stream or m.b.map(operator.lt, m.b.plus(k, 1), count)
                going = m.b.map(operator.and_, going if may_stop else True, more)
                if early:
                    branch(m, going, lambda: read_early(m.b.plus(k, 1)), lambda: None)
                return going

            return branch(m, m.b.map(operator.lt, k, count), give, lambda: False)

        starts = found[0] is stream or m.b.map(operator.gt, count, 0)
        branch(m, starts, start, lambda: None)
        for items in sources:
            items.after()

    return once(m, Stream(run))


@intrinsic(enumerate)
def _enumerate(m: Machine, iterable: Value, start: Value = 0) -> Value:
    items, first = items_of(m, iterable), integer(m, start)
    if isinstance(items, Stream):
        return calls.call(m, prelude.numbered, [items, first])
    return _derived(m, [items], _count(m, items), lambda k: (m.b.plus(first, k), nth(m, items, k)))


@intrinsic(reversed)
def _reversed(m: Machine, sequence: Value) -> Value:
    m.check(not isinstance(sequence, Iterator), TypeError, "an iterator cannot be reversed")
    is_users = is_record(sequence) and not is_library(sequence.cls.__module__)
    if is_users or isinstance(sequence, tuple):
        hook = m.inputs.found(attributes.class_of(sequence), "__reversed__")
        if hook is not Missing.UNBOUND and hook is not Sequence.__reversed__:
            return calls.call(m, attributes.load(m, sequence, "__reversed__"), [])
        if is_users:
            last = m.b.minus(length(m, sequence), 1)
            return once(m, Counted(last, -1, -1, functools.partial(subscripts.load, m, sequence)))
    items = items_of(m, sequence)
    if isinstance(items, Stream):
        m.refuse("`reversed` of this kind of value")
    if items.step == 1:
        start, stop = m.b.minus(items.stop, 1), m.b.minus(items.start, 1)
        return once(m, replace(items, start=start, stop=stop, step=-1))
    count = _count(m, items)
    return _derived(m, [items], count, lambda k: nth(m, items, m.b.minus(m.b.minus(count, 1), k)))


@intrinsic(map)
def _map(m: Machine, function: Value, *iterables: Value) -> Value:
    if len(iterables) == 1:
        return calls.call(m, prelude.mapped, [function, iterables[0]])
    return calls.call(m, prelude.starred, [function, _zip(m, *iterables)])


@intrinsic(iter)
def _iter(m: Machine, iterable: Value) -> Value:
    return once(m, items_of(m, iterable))


@intrinsic(itertools.product)
def _product(m: Machine, *iterables: Value, repeat: Value = 1) -> Value:
    pools = [
        v if isinstance(v, Counted) and v.is_range or is_constant(v) else containers.to_list(m, v)
        for v in iterables
    ]
    pools *= m.constant(repeat, "`repeat`")
    counts = [length(m, pool) for pool in pools]
    is_long = is_constant(tuple(counts)) and math.prod(counts) > 4 * SHORT
    return calls.call(m, prelude.long_product if is_long else prelude.product, [tuple(pools)])


def _of_arrangements(fn: Any) -> None:
    @intrinsic(fn)
    def arranged(m: Machine, iterable: Value, *size: Value) -> Value:
        found = fn(unpacked(m, iterable), *m.constant(size, "a size"))
        chosen = list(itertools.islice(found, MOST_UNROLLED + 1))
        if len(chosen) > MOST_UNROLLED:
            m.refuse(f"more than {MOST_UNROLLED} combinations")
        return once(m, of_values(chosen))


for _name in ("combinations", "combinations_with_replacement", "permutations"):
    _of_arrangements(getattr(itertools, _name))


@intrinsic(itertools.pairwise)
def _pairwise(m: Machine, iterable: Value) -> Value:
    """Each item is read once, when it is due."""
    if isinstance(items := items_of(m, iterable), Stream):
        return calls.call(m, prelude.neighbours, [items])
    if (count := m.constant(_count(m, items), "a number of items")) > MOST_UNROLLED:
        m.refuse(f"more than {MOST_UNROLLED} pairs")
    state = m.new(object, {"last": Missing.UNREAD})

    def pair(k: int) -> Value:
        first = m.read(state, "last") if k else nth(m, items, 0)
        m.write(state, "last", second := nth(m, items, k + 1))
        return first, second

    return once(m, Counted(0, max(count - 1, 0), 1, pair, unroll=True, after=items.after))
