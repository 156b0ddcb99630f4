"""Lists, tuples and dicts. They exist at run time only where a list's length or index varies."""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from adcompiler.analysis.aliases import Aliases
from adcompiler.frontend.evaluate import attributes, calls, identity, iteration, subscripts
from adcompiler.frontend.inlined import mappings, prelude, sequences
from adcompiler.frontend.inlined.models import Model
from adcompiler.frontend.python import lasting
from adcompiler.frontend.state import forms, pools
from adcompiler.frontend.state.control import branch
from adcompiler.frontend.state.machine import (
    WRITTEN_OUT,
    Curable,
    Machine,
    Restart,
    handles,
    intrinsic,
)
from adcompiler.frontend.state.values import (
    Items,
    Ref,
    Rows,
    Value,
    is_constant,
    is_dict,
    is_list,
    is_record,
    is_scalar,
)
from adcompiler.ir.attributes import Python
from adcompiler.ir.nodes import Atom, NotTyped, Var, type_of
from adcompiler.ir.types import INT, Array

METHODS: dict[tuple[type, str], Callable[..., Value]] = {}
MOST_COMPARED = 32  # keys that are tried one by one
LONGEST_REPEAT = 16  # a longer `[0.0] * n` is a list at run time


def method(cls: type, *names: str) -> Any:
    return handles(METHODS, *((cls, name) for name in names))


def as_rows(m: Machine, items: Sequence[Value]) -> Rows:
    seen = forms.form_of(Items(items))
    table = forms.table_for(seen)
    if isinstance(table, forms.Clash):
        m.refuse(table.reason)
    rows = forms.build(m, table, iter(forms.flatten(m, seen, table)))
    for value in items:
        m.note_wholes(rows.columns, forms.numbers(forms.form_of(value), rows.element))
    return rows


def new_list(m: Machine, items: Sequence[Value], site: Any) -> Ref:
    """It is one of the IR from the start, if an earlier trace has found what it comes to hold."""
    site = site, id(m.node) if m.scope_is_library else None
    made = m.new_list(items)
    made.sites = (site,)
    if (element := m.hints.get(("items", site))) is not None:
        columns = tuple(map(m.b.new_list, forms.leaf_types(element)))
        made.fields["items"] = Rows(element, columns)
        for item in items:
            append(m, made, item)
    return made


def _refuse_item(m: Machine, sequence: Ref, value: Value, reason: str) -> NoReturn:
    content = sequence.fields["items"]
    element: Any = content.element if isinstance(content, Rows) else forms.UNREAD
    for item in (value,) if isinstance(content, Rows) else (*content, value):
        element = element and forms.widened(element, forms.form_of(item))
    is_possible = element is not None and forms.is_storable(element)
    cures = [(("items", site), element) for site in sequence.sites] * is_possible
    raise Curable(reason, m.where, [*cures, *forms.pools_for(forms.form_of(value))])


def require_copies_unchanged(m: Machine) -> None:
    """Where paths meet, a list of known length may be copied. A change must reach the original."""
    if not (copies := forms.shared_copies(m)):
        return
    writes = Aliases(m.inputs.finished(m, [])).writes
    if changed := [m.list_copies[column] for column in copies if writes.get(column)]:
        wider = [(ref, forms.widened(forms.UNREAD, element)) for ref, element in changed]
        cures = [(("items", site), form) for ref, form in wider if form for site in ref.sites]
        raise Curable("a change to a list that only some paths share", m.where, cures)


def row_count(m: Machine, rows: Rows) -> Atom:
    if table := m.inputs.tables.get(rows.columns[0]):
        return m.b.dim(table[0], 0)
    return m.b.emit("length", rows.columns[:1], INT)


def row(m: Machine, rows: Rows, index: Atom) -> Value:
    if table := m.inputs.tables.get(rows.columns[0]):
        array, kinds = table
        return tuple(m.b.cast(m.b.getitem(array, [index, k]), kind) for k, kind in enumerate(kinds))
    atoms = [m.b.getitem(column, [index]) for column in rows.columns]
    m.note_wholes(atoms, rows.columns)
    return forms.build(m, rows.element, iter(atoms))


def _from_front(m: Machine, rows: Rows, index: Atom) -> Atom:
    """An index that will name the same item when the list has grown."""
    if not isinstance(index, Var) and index >= 0:
        return index
    if not m.target.native and isinstance(index, Var):
        place = Python("range(_0)[_1]", inert=True)
        return m.b.pure("evaluate", [row_count(m, rows), index], INT, place)
    index = m.b.plus(index, m.b.product(m.b.map(operator.lt, index, 0), row_count(m, rows)))
    m.check(m.b.map(operator.ge, index, 0), IndexError, "list index out of range")
    return index


def _as_row(m: Machine, sequence: Ref, rows: Rows, value: Value) -> list[Atom]:
    seen = forms.form_of(value)
    wider = forms.as_element(forms.join(rows.element, forms.as_element(seen), -1))
    if wider != rows.element and forms.is_stored_alike(wider, rows.element) and not sequence.frozen:
        m.write(sequence, "items", rows := Rows(wider, rows.columns))
    if wider != rows.element:
        _refuse_item(m, sequence, value, "a list of unknown length whose items differ in kind")
    return forms.stored(m, seen, rows.element)


def _known_items(m: Machine, sequence: Value) -> Items:
    content = m.definite(m.read(sequence))
    if isinstance(content, Rows):
        m.refuse("this operation on a list whose length shows only at run time")
    return content


def item(m: Machine, sequence: Value, index: Value) -> Value:
    content = m.definite(m.read(sequence)) if is_list(sequence) else sequence
    if isinstance(index, slice):
        if isinstance(content, Rows) or is_list(sequence) and not is_constant(index):
            step = m.constant(1 if index.step is None else index.step, "a step")
            return calls.call(m, prelude.sliced, [sequence, index.start, index.stop, step])
        part = content[slice(*m.constant((index.start, index.stop, index.step), "a slice"))]
        return new_list(m, part, ("slice", id(m.node))) if is_list(sequence) else part
    index = iteration.integer(m, index)
    if isinstance(content, Rows):
        return row(m, content, _from_front(m, content, index))
    m.check(len(content) > 0, IndexError, "there are no items")
    if isinstance(index, Var) and len(content) == 1:
        is_first, is_last = (m.b.map(operator.eq, index, k) for k in (0, -1))
        m.check(m.b.map(operator.or_, is_first, is_last), IndexError, "index out of range")
        return content[0]
    if isinstance(index, Var):
        m.prefer_constant(index)
        table = forms.table_for(forms.form_of(Items(content)))
        if isinstance(table, forms.Table) and not forms.originals(table.element):
            return identity.picked(m, _picked(m, content, table.element, index), content, index)
        if index not in m.inputs.samples and (
            cures := forms.pools_for(forms.form_of(Items(content)))
        ):
            raise Curable("an index into objects that is known only at run time", m.where, cures)
        index = m.constant(index, "an index into items of different kinds")
    m.check(-len(content) <= index < len(content), IndexError, "index out of range")
    return content[index]


def _picked(m: Machine, items: Sequence[Value], element: Any, index: Var) -> Value:
    if not all(map(is_scalar, items)):
        return row(m, rows := as_rows(m, items), _from_front(m, rows, index))
    table = m.b.emit("pack", items, Array(element.type.dtype, (len(items),)))
    in_python = all(type_of(value).origin == "python" for value in items)
    origin = "python" if in_python else element.type.origin
    chosen = m.b.cast(m.b.getitem(table, [index]), type(element.type)(element.type.dtype, origin))
    m.note_wholes([chosen] * len(items), items)
    return chosen


def set_item(m: Machine, sequence: Ref, index: Value, value: Value) -> None:
    if isinstance(index, slice):
        before, given = _known_items(m, sequence), iteration.unpacked(m, value)
        if m.read(sequence) is not before:
            m.refuse("a list that changes while a slice of it is assigned")
        items = list(before)
        span = slice(*m.constant((index.start, index.stop, index.step), "a slice"))
        _edit(m, sequence, items, lambda: items.__setitem__(span, given))
        return
    index, content = iteration.integer(m, index), m.definite(m.read(sequence))
    if not isinstance(content, Rows):
        if sequence.frozen:
            _refuse_item(m, sequence, value, "a change to a list that only some paths share")
        if not isinstance(index, Var):
            items = list(content)
            _edit(m, sequence, items, lambda: items.__setitem__(index, value))
            return
        m.prefer_constant(index)
        seen = forms.form_of(content)
        table = forms.table_for(seen, forms.form_of(Items([value])))
        content = m.definite(forms.build(m, table, iter(forms.flatten(m, seen, table))))
        m.write(sequence, "items", content)
    index = _from_front(m, content, index)
    for column, atom in zip(content.columns, _as_row(m, sequence, content, value), strict=True):
        m.b.store(column, [index], atom)


def _edit(m: Machine, container: Ref, content: Any, change: Callable[[], Value]) -> Value:
    """Apply Python's own operation to a copy of the content, which then replaces it."""
    try:
        result = change()
    except (LookupError, ValueError) as error:
        m.fail(type(error), "no such item")
    m.write(container, "items", Items(content) if is_list(container) else content)
    return result


@method(list, "append")
def append(m: Machine, sequence: Ref, value: Value) -> None:
    lasting.prefer_grown(m, sequence)
    content = m.definite(m.read(sequence))
    if sequence.frozen and not isinstance(content, Rows):
        _refuse_item(m, sequence, value, "a change to a list that only some paths share")
    if isinstance(content, Rows):
        for column, atom in zip(content.columns, _as_row(m, sequence, content, value), strict=True):
            m.b.effect("append", [column, atom])
    else:
        m.write(sequence, "items", Items((*content, value)))


@method(list, "extend")
def extend(m: Machine, sequence: Ref, iterable: Value) -> None:
    content = m.read(iterable) if is_list(iterable) else iterable
    if isinstance(content, tuple):
        iterable = iteration.of_values(content)

    def add(value: Value) -> bool:
        append(m, sequence, value)
        return True

    iteration.each(m, iterable, add, eager=True)


def _edits_list(name: str, constants: int, body: Any = None) -> None:
    @method(list, name)
    def edit(m: Machine, sequence: Ref, *args: Value) -> Value:
        if body and isinstance(m.read(sequence), Rows):  # the IR's lists only grow
            changed, result = calls.call(m, body, [sequence, *args])
            m.write(sequence, "items", m.read(changed))
            return result
        items = list(_known_items(m, sequence))
        args = (*m.constant(args[:constants], "a position in a list"), *args[constants:])
        return _edit(m, sequence, items, lambda: getattr(items, name)(*args))


_edits_list("pop", 1, prelude.popped)
_edits_list("insert", 1, prelude.inserted)
_edits_list("reverse", 0, prelude.turned)
_edits_list("clear", 0)


@method(list, "index")
@method(tuple, "index")
def _index(m: Machine, sequence: Value, wanted: Value) -> Atom:
    items = m.read(sequence) if is_list(sequence) else sequence
    if not isinstance(items, tuple) or not is_constant((items, wanted := m.definite(wanted))):
        return calls.call(m, sequences.position, [sequence, wanted])
    m.check(wanted in items, ValueError, "no such item", certain=True)
    return items.index(wanted)


@method(list, "count")
@method(tuple, "count")
def _count(m: Machine, sequence: Value, wanted: Value) -> Atom:
    return calls.call(m, sequences.occurrences, [sequence, wanted])


@method(list, "remove")
def _remove(m: Machine, sequence: Ref, wanted: Value) -> None:
    if isinstance(place := _index(m, sequence, wanted), Var) and isinstance(
        m.read(sequence), Items
    ):
        m.write(sequence, "items", as_rows(m, m.read(sequence)))
    METHODS[list, "pop"](m, sequence, place)


@method(tuple, "_replace")
def _replace(m: Machine, record: Any, **changes: Value) -> Value:
    m.check(set(changes) <= set(record._fields), ValueError, "no such field")
    fields = dict(zip(record._fields, record, strict=True)) | changes
    return identity.new_tuple(m, tuple.__new__(type(record), fields.values()))


@intrinsic(list)
@method(list, "copy")
def _list(m: Machine, iterable: Value = (), /) -> Ref:
    return to_list(m, iterable, site=("list", id(m.node)))


def to_list(m: Machine, iterable: Value = (), /, site: Any = None) -> Ref:
    result = m.new_list() if site is None else new_list(m, (), site)
    if (
        isinstance(iterable, iteration.Counted)
        and is_constant((iterable.start, iterable.stop))
        and iteration.length(m, iterable) <= LONGEST_REPEAT
    ):
        iterable = iteration.of_values(iteration.unpacked(m, iterable))
    extend(m, result, m.present(iterable))
    return result


@intrinsic(tuple)
def to_tuple(m: Machine, iterable: Value = ()) -> Value:
    if is_record(iterable) and iterable.cls is sequences.LongTuple:
        return iterable
    mark = m.mark()
    try:
        return tuple(iteration.unpacked(m, iterable))
    except NotTyped:
        m.undo(mark)
        if m.scope_is_library or not isinstance(m.read(items := to_list(m, iterable)), Rows):
            raise
        return calls.call(m, sequences.LongTuple, [items])


def concatenated(m: Machine, left: Value, right: Value) -> Value:
    if isinstance(left, tuple):
        m.check(isinstance(right, tuple), TypeError, "only a tuple can be added to a tuple")
        return (*left, *right)
    extend(m, result := to_list(m, left, site=("sum", id(m.node))), right)
    return result


def repeated(m: Machine, sequence: Value, times: Value) -> Value:
    if type_of(times := m.definite(times)).origin != "python":
        m.refuse("a sequence times a NumPy number")
    if isinstance(sequence, tuple):
        return tuple(sequence) * m.constant(iteration.integer(m, times), "a number of repeats")
    content, times = m.read(sequence), iteration.integer(m, times)
    if isinstance(content, Items) and not isinstance(times, Var) and times <= LONGEST_REPEAT:
        return new_list(m, tuple(content) * times, id(m.node))
    return to_list(m, calls.call(m, prelude.repeated, [sequence, times]), site=id(m.node))


def _prefer_keyed(m: Machine, mapping: Ref, name: Value) -> None:
    """Start again, with a model of the dict that takes its keys at run time."""
    parts = name if type(name) is tuple else (name,)
    numbers = [x for x in parts if isinstance(x, Var) and is_scalar(x) and x.type.dtype.kind == "i"]
    for number in numbers:
        m.prefer_constant(number)
    is_open = any(number not in m.inputs.samples for number in numbers)
    if is_open and mapping.sites and WRITTEN_OUT not in m.hints:
        if any(("keyed", site) not in m.hints for site in mapping.sites):
            m.hints.update((("keyed", site), True) for site in mapping.sites)
            raise Restart


def _looked_up(m: Machine, mapping: Ref, name: Value) -> tuple[Atom, Callable[[], Value]] | None:
    """Whether a short table has an integer key that shows only at run time, and its entry."""
    is_number = isinstance(name, Var) and is_scalar(name) and name.type.dtype.kind == "i"
    if (
        not is_number
        or name in m.inputs.samples
        or len(content := entries(m, mapping)) > MOST_COMPARED
    ):
        return None
    if not content or not all(type(k) is int for k in content):
        return None
    m.prefer_constant(name)
    place: Atom = -1
    for k, other in enumerate(content):
        place = m.b.plus(place, m.b.product(m.b.map(operator.eq, name, other), k + 1))
    return m.b.map(operator.ge, place, 0), lambda: item(m, tuple(content.values()), place)


def key(m: Machine, value: Value, mapping: Ref | None = None) -> Any:
    if mapping is not None:
        _prefer_keyed(m, mapping, value)
    m.check(not is_list(value), TypeError, "a list cannot be a key")
    found = m.constant(value, "a dict's key")
    is_plain = isinstance(found, tuple | str | int | float | enum.Enum | None)
    if not is_plain or not is_constant(found):
        m.refuse("a dict with such keys")
    return found


def entries(m: Machine, mapping: Ref) -> dict[Any, Value]:
    return m.definite(m.read(mapping))


def contains(m: Machine, mapping: Ref, name: Value) -> Atom:
    if found := _looked_up(m, mapping, name):
        return found[0]
    return key(m, name, mapping) in entries(m, mapping)


def entry(m: Machine, mapping: Ref, name: Value) -> Value:
    if found := _looked_up(m, mapping, name):
        m.check(found[0], KeyError, "no such key")
        return found[1]()
    name = key(m, name, mapping)
    m.check(name in entries(m, mapping), KeyError, repr(name), certain=True)
    return entries(m, mapping)[name]


def _dict_site(m: Machine) -> Any:
    return id(m.node), id(m.scope.source) if m.scope_is_library else None


def new_dict(m: Machine, content: dict[Any, Value]) -> Ref:
    site = _dict_site(m)
    if ("keyed", site) in m.hints:
        return calls.call(m, mappings.Keyed, [tuple(content.items()), new_list(m, (), site)])
    return pools.made(m, m.new_dict(content), site)


def set_entry(m: Machine, mapping: Ref, name: Value, value: Value) -> None:
    m.write(mapping, "items", entries(m, mapping) | {key(m, name, mapping): value})


@method(dict, "update")
def _update(m: Machine, mapping: Ref, source: Value = (), /, **more: Value) -> None:
    def add(pair: Value) -> bool:
        name, value = iteration.unpacked(m, pair, 2)
        subscripts.write(m, mapping, name, lambda a, k: subscripts.store(m, a, k, value))
        return True

    source = m.definite(source)
    if (
        is_dict(source)
        or is_record(source)
        and issubclass(getattr(source.cls, "original", int), dict)
    ):
        source = calls.call(m, attributes.load(m, source, "items"), [])
    elif is_record(source) or isinstance(source, tuple):
        source = _pairs_of(m, source)
    iteration.each(m, source, add)
    iteration.each(m, iteration.of_values(list(more.items())), add)


def _pairs_of(m: Machine, source: Value) -> Value:
    """To `update`, anything with `keys` is a mapping."""
    cls = attributes.class_of(source)
    if issubclass(cls, Model) or not calls.call(m, hasattr, [source, "keys"]):
        return source
    is_inherited = m.inputs.found(cls, "keys") is Mapping.keys
    keys = source if is_inherited else calls.call(m, attributes.load(m, source, "keys"), [])
    return calls.call(m, prelude.entries_of, [source, keys])


@intrinsic(dict)
@method(dict, "copy")
def to_dict(m: Machine, source: Value = (), /, **more: Value) -> Ref:
    result, site = m.new_dict({}), _dict_site(m)
    result.sites = (site,)
    if ("keyed", site) in m.hints:
        result = new_dict(m, {})
    _update(m, result, source, **more)
    return pools.made(m, result, site) if is_dict(result) else result


@intrinsic(dict.fromkeys)
def _from_keys(m: Machine, keys: Value, value: Value = None) -> Ref:
    return to_dict(m, calls.call(m, prelude.paired, [keys, value]))


@method(dict, "get")
def _get(m: Machine, mapping: Ref, name: Value, default: Value = None) -> Value:
    if found := _looked_up(m, mapping, name):
        return branch(m, found[0], found[1], lambda: default)
    return entries(m, mapping).get(key(m, name, mapping), default)


def _edits_dict(name: str, m: Machine, mapping: Ref, at: Value, *default: Value) -> Value:
    content, at = dict(entries(m, mapping)), key(m, at, mapping)
    return _edit(m, mapping, content, lambda: getattr(content, name)(at, *default))


def _view(name: str, m: Machine, mapping: Ref) -> Value:
    content = entries(m, mapping)

    def require_same_keys() -> None:
        if entries(m, mapping).keys() != content.keys():
            m.refuse("a dict whose keys change while a loop or view reads it")

    def item(k: int) -> Value:
        require_same_keys()
        return list(getattr(entries(m, mapping), name)())[k]

    return iteration.Counted(0, len(content), 1, item, unroll=True, after=require_same_keys)


METHODS.update({(dict, n): functools.partial(_edits_dict, n) for n in ("pop", "setdefault")})
METHODS.update({(dict, n): functools.partial(_view, n) for n in ("keys", "values", "items")})
