"""Where paths meet, each value is split into what they agree on and IR variables for the rest.

A form describes a value. Parts that it still knows (`atom`, `ref`, `columns`) are the same on
every path; each other leaf becomes a variable of the branch or loop.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from adcompiler.frontend.state.machine import Machine
from adcompiler.frontend.state.spelling import as_object, held
from adcompiler.frontend.state.values import (
    Choice,
    Items,
    Label,
    Maybe,
    Missing,
    Opaque,
    Poison,
    Ref,
    Rows,
    Value,
    is_constant,
    is_numeric,
)
from adcompiler.ir import types
from adcompiler.ir.nodes import Atom, Var, same, type_of
from adcompiler.ir.types import BOOL, INT, OBJECT, Array, ListOf, Scalar, Type

DEEPEST = 8
MOST_OPTIONS = 32


@dataclass(frozen=True, eq=False)
class Leaf:
    type: Type
    atom: Atom = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Leaf) and self.type == other.type and same(self.atom, other.atom)


@dataclass(frozen=True, eq=False)
class Fixed:
    """A value with no parts that could vary: a string, a function, None."""

    value: Value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Fixed) or type(self.value) is not type(other.value):
            return False
        plain = isinstance(self.value, str | np.dtype)
        return self.value is other.value or (plain and self.value == other.value)


@dataclass(frozen=True)
class Group:
    """A tuple, slice or content of a container; with `is_object`, the fields of a `Ref`."""

    cls: type
    keys: tuple[Any, ...]
    parts: tuple[Form, ...]
    is_object: bool = False
    ref: Ref | None = None
    originals: tuple[Ref, ...] = field(default=(), compare=False)
    sites: tuple[Any, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Optional:
    flag: Leaf
    inner: Form
    absent: Any


@dataclass(frozen=True)
class Table:
    element: Form
    columns: tuple[Var, ...] | None = None


@dataclass(frozen=True)
class Clash:
    reason: str = field(compare=False)
    cures: tuple[Any, ...] = field(default=(), compare=False)
    element: Any = field(default=None, compare=False)  # that a list would do with from the start
    pools: tuple[Any, ...] = field(default=(), compare=False)  # cures, for the objects in it


@dataclass(frozen=True)
class Row:
    """An object in the pool of this site."""

    site: Any
    index: Leaf


@dataclass(frozen=True, eq=False)
class OneOf:
    """A choice among constants. Its number is a leaf, unless all paths have the same `value`."""

    options: tuple[Fixed, ...]
    value: Choice | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, OneOf) or self.value is not other.value:
            return False
        return len(self.options) == len(other.options) == len(_united(self, other))


@dataclass(frozen=True)
class Held:
    """An opaque object. Its leaf holds it, or its place in the list `column` that `gather` has."""

    cls: type
    column: str | None = None
    value: Opaque | None = None
    sample: Any = field(default=Missing.UNBOUND, compare=False)


Form = Leaf | Fixed | Group | Optional | Table | Clash | OneOf | Held | Row
UNREAD = Fixed(Missing.UNREAD)
_NO_ITEMS = Group(Items, (), ())
_SEVERAL_GENERATORS = Clash("a random generator that is kept beyond the trip that made it")


def form_of(value: Value, inside: tuple[Ref, ...] = ()) -> Form:
    """A snapshot of `value`."""
    if is_numeric(value):
        return Leaf(type_of(value), value)
    if isinstance(value, Maybe):
        return Optional(Leaf(BOOL, value.flag), form_of(value.value, inside), value.absent)
    if isinstance(value, Rows):
        return Table(value.element, value.columns)
    if isinstance(value, Poison):
        return Clash(value.reason, value.cures)
    if isinstance(value, Choice):
        return OneOf(tuple(map(Fixed, value.options)), value)
    if isinstance(value, Opaque):
        return Held(value.cls, None if value.index is None else value.ahead, value, value.sample)
    if isinstance(value, Ref):
        if value.pool is not None:
            return Row(value.pool.site, Leaf(INT, value.index))
        if value in inside or len(inside) > DEEPEST or value.stale:
            return Fixed(value)
        fields = {k: v for k, v in value.fields.items() if v is not Missing.UNBOUND}
        parts = tuple(form_of(part, (*inside, value)) for part in fields.values())
        originals = (value, *value.originals)
        return Group(value.cls, tuple(fields), parts, True, value, originals, value.sites)
    if isinstance(value, slice):
        items: Any = dict(enumerate((value.start, value.stop, value.step)))
    elif isinstance(value, tuple | dict):
        items = value if isinstance(value, dict) else dict(enumerate(value))
    else:
        return Fixed(value)
    return Group(type(value), tuple(items), tuple(form_of(v, inside) for v in items.values()))


def general(form: Form, born: int) -> Form:
    """`form` without what belongs to a block that began at time `born`."""
    match form:
        case Leaf(kind, Var()):
            return Leaf(kind)
        case Fixed(value) if not is_constant(value) and getattr(value, "age", born) >= born:
            return Clash("a function or iterator that only some paths define")
        case Group(ref=ref) if ref is None or ref.age >= born:
            return replace(form, parts=tuple(general(p, born) for p in form.parts), ref=None)
        case Optional(_, inner, absent):
            return Optional(Leaf(BOOL), general(inner, born), absent)
        case Table():
            return replace(form, columns=None)
        case Row(site):
            return Row(site, Leaf(INT))
        case OneOf():
            return replace(form, value=None)
        case Held(value=Opaque() as value) if value.spell or value.index is not None:
            return replace(form, value=None)
    return form


def after_a_trip(form: Form, born: int) -> Form:
    """`form` without the generators that a loop has made, whose names the next trip takes over."""
    match form:
        case Group(ref=None):
            return replace(form, parts=tuple(after_a_trip(part, born) for part in form.parts))
        case Optional(flag, inner, absent):
            return Optional(flag, after_a_trip(inner, born), absent)
    is_new = (isinstance(x.value, Label) and x.value.age >= born for x in _options(form))
    return _SEVERAL_GENERATORS if any(is_new) else form


def as_element(form: Form) -> Form:
    """The form that a list gives its items, wide enough for those that follow."""
    match form:
        case Leaf(Scalar(dtype, _) as kind) if dtype.kind == "b":
            return Leaf(kind)  # Python's add and invert as integers do, and NumPy's do not
        case Leaf(Scalar(dtype, _)):
            return Leaf(Scalar(dtype, "either" if dtype.itemsize >= 8 else "numpy"))
        case Leaf(Array(dtype, shape, _)):
            return Leaf(Array(dtype, (None,) * len(shape), "any"))
        case Group(cls, _, ()) if cls is Items:
            return Table(UNREAD)  # a later trace will know what it comes to hold
        case Group():
            return replace(form, parts=tuple(map(as_element, form.parts)), ref=None)
        case Optional(_, inner, absent):
            return Optional(Leaf(BOOL), as_element(inner), absent)
        case Fixed(None):
            return Optional(Leaf(BOOL), UNREAD, None)
        case Fixed(Label()):
            return _SEVERAL_GENERATORS
        case Fixed(str()):
            return OneOf((form,))
    return general(form, -1)


def _present(form: Form, absent: Any) -> tuple[Form | None, bool]:
    """What `form` holds where it is not `absent`, and whether it can be absent."""
    if isinstance(form, Fixed) and form.value is absent:
        return None, True
    if isinstance(form, Optional) and form.absent is absent:
        return form.inner, True
    return form, False


def join(a: Form, b: Form, born: int) -> Form:
    if isinstance(a, Group) and isinstance(b, Group) and a.ref is not None and a.ref is b.ref:
        return a
    if not isinstance(a, Group) and a == b:
        return a
    for absent in (Missing.UNREAD, Missing.UNBOUND, None):
        (x, a_lacks), (y, b_lacks) = _present(a, absent), _present(b, absent)
        if a_lacks or b_lacks:
            inner = join(x, y, born) if x and y else general(x or y or UNREAD, born)
            return inner if absent is Missing.UNREAD else Optional(Leaf(BOOL), inner, absent)
    if isinstance(a, Leaf) and isinstance(b, Leaf):
        kind = types.join(a.type, b.type) or _absorbing(a, b) or _absorbing(b, a)
        return Leaf(kind) if kind else Clash(f"a variable that is a {a.type} or a {b.type}")
    if isinstance(a, Group) and isinstance(b, Group) and _have_like_keys(a, b):
        parts = tuple(join(x, y, born) for x, y in zip(a.parts, b.parts, strict=True))
        originals, sites = (*a.originals, *b.originals), tuple(dict.fromkeys((*a.sites, *b.sites)))
        return Group(a.cls, a.keys, parts, a.is_object, None, originals, sites)
    if isinstance(a, Row) and isinstance(b, Row) and a.site == b.site:
        return Row(a.site, Leaf(INT))
    if _is_list_content(a) and _is_list_content(b):
        return table_for(a, b)
    if _options(a) and _options(b) and len(options := _united(a, b)) <= MOST_OPTIONS:
        return OneOf(options)
    if isinstance(a, Held) and isinstance(b, Held):
        column = a.column if a.column == b.column else None
        return Held(a.cls if a.cls is b.cls else object, column, None, a.sample)
    if _is_text(a) and _is_text(b):
        return Held(str, sample="text")
    return next(
        (form for form in (a, b) if isinstance(form, Clash)),
        Clash("a variable whose kind differs from path to path"),
    )


def _have_like_keys(a: Group, b: Group) -> bool:
    """To a dict, 1 and True are one key, but it gives back the one that it was given."""
    return (a.cls, a.keys, *map(type, a.keys)) == (b.cls, b.keys, *map(type, b.keys))


def _options(form: Form) -> tuple[Fixed, ...]:
    if isinstance(form, Fixed) and is_constant(form.value) and not isinstance(form.value, Missing):
        return (form,)
    return form.options if isinstance(form, OneOf) else ()


def _united(a: Form, b: Form) -> tuple[Fixed, ...]:
    return *_options(a), *(option for option in _options(b) if option not in _options(a))


def _is_text(form: Form) -> bool:
    if isinstance(form, Held):
        return form.cls is str
    return bool(options := _options(form)) and all(type(x.value) is str for x in options)


def is_stored_alike(a: Form, b: Form) -> bool:
    """Whether they differ at most in which constants a choice may be, or whose a truth value is."""
    if isinstance(a, Leaf) and isinstance(b, Leaf) and a.type.dtype.kind == "b":
        return types.fits(a.type, b.type)
    if isinstance(a, Group) and isinstance(b, Group) and a.ref is None is b.ref:
        same_shape = (a.cls, a.keys, a.is_object) == (b.cls, b.keys, b.is_object)
        return same_shape and all(map(is_stored_alike, a.parts, b.parts))
    if isinstance(a, Optional) and isinstance(b, Optional):
        return a.absent is b.absent and is_stored_alike(a.inner, b.inner)
    return a == b or isinstance(a, OneOf) and isinstance(b, OneOf)


def _absorbing(narrow: Leaf, other: Leaf) -> Type | None:
    """A Python constant, as in `total = 0.0`, takes a narrower type that holds it exactly."""
    kind, number = narrow.type, other.atom
    if isinstance(kind, Scalar) and kind.dtype.kind in "if" and type(number) in (int, float):
        with np.errstate(all="ignore"):
            return kind if float(np.array(number).astype(kind.dtype)) == number else None
    return None


def _is_list_content(form: Form) -> bool:
    return isinstance(form, Table) or (isinstance(form, Group) and form.cls is Items)


def table_for(*contents: Form) -> Form:
    """The form of a list of unknown length that could hold any of these contents."""
    tables = [form for form in contents if isinstance(form, Table)]
    if all(getattr(form, "element", None) == UNREAD or form == _NO_ITEMS for form in contents):
        return Table(UNREAD)
    element = tables[0].element if tables else UNREAD
    for form in contents:
        for part in [form.element] if isinstance(form, Table) else form.parts:  # type: ignore[union-attr]
            element = as_element(join(element, as_element(part), -1))
    if any(not is_stored_alike(table.element, element) for table in tables) or not is_storable(
        element
    ):
        reason = "a list of unknown length whose items differ in kind"
        parts = (getattr(form, "element", form) for form in contents)
        return Clash(reason, (), widened(UNREAD, element), pools_for(*parts))
    return Table(element)


def _outgrown(element: Form, item: Form) -> Form:
    """As `join`, but the lists inside may be stored in a wider way too."""
    if isinstance(element, Table) and isinstance(item, Table):
        return Table(as_element(_outgrown(element.element, item.element)))
    if isinstance(element, Group) and isinstance(item, Group) and element.cls is not Items:
        if (element.cls, element.keys) == (item.cls, item.keys):
            parts = tuple(map(_outgrown, element.parts, item.parts))
            return replace(element, parts=parts, sites=tuple({*element.sites, *item.sites}))
    return join(element, item, -1)


def pools_for(*forms: Form) -> tuple[Any, ...]:
    """The hints that would keep the records and dicts in these forms in pools."""
    groups = (group for form in forms for group in groups_in(form) if group.cls is not list)
    return tuple((("pool", site), {}) for group in groups for site in group.sites)


def widened(element: Form, item: Form) -> Form | None:
    """A form for both that a later trace can use, as it names nothing of this one. None if none."""

    def portable(form: Form) -> Form:
        match form:
            case Group():
                return replace(form, parts=tuple(map(portable, form.parts)), originals=())
            case Optional(flag, inner, absent):
                return Optional(flag, portable(inner), absent)
            case Table(inner):
                return Table(portable(inner))
            case Held(cls, column, value) if column or value:
                return Held(cls)
        return form

    wide = portable(as_element(_outgrown(element, as_element(item))))
    is_lost = (isinstance(f, Fixed) and not is_constant(f.value) for f in _within(wide))
    return None if any(is_lost) or any(isinstance(f, Clash) for f in _within(wide)) else wide


def is_storable(element: Form) -> bool:
    return bool(leaf_types(element)) and not any(isinstance(f, Clash) for f in _within(element))


def _within(form: Form) -> Iterator[Form]:
    """`form`, and those of its parts that differ from path to path."""
    yield form
    if isinstance(form, Group) and form.ref is None:
        for part in form.parts:
            yield from _within(part)
    elif isinstance(form, Optional):
        yield form.flag
        yield from _within(form.inner)
    elif isinstance(form, Row):
        yield form.index


def leaf_types(form: Form) -> list[Type]:
    found: list[Type] = []
    for part in _within(form):
        if isinstance(part, Leaf) and part.atom is None:
            found.append(part.type)
        elif isinstance(part, Table) and part.columns is None:
            found += map(ListOf, leaf_types(part.element) or [BOOL])
        elif isinstance(part, OneOf | Held) and part.value is None:
            found.append(OBJECT if isinstance(part, Held) and not part.column else INT)
    return found


def groups_in(form: Form) -> Iterator[Group]:
    if isinstance(form, Group):
        yield form
        for part in form.parts:
            yield from groups_in(part)


def atoms_in(form: Form) -> Iterator[Atom]:
    """Those that a snapshot holds."""
    match form:
        case Leaf(_, atom) if atom is not None:
            yield atom
        case Table(_, columns):
            yield from columns or ()
        case Optional(_, inner, _):
            yield from atoms_in(inner)
        case Group(parts=parts):
            for part in parts:
                yield from atoms_in(part)


def stand_ins(form: Form) -> list[Group]:
    """The parts that are another object on each path."""
    return [f for f in _within(form) if isinstance(f, Group) and f.is_object and f.ref is None]


def originals(form: Form) -> list[Ref]:
    """The objects that a value of this form stands in for."""
    return [ref for group in stand_ins(form) for ref in group.originals]


def numbers(seen: Form, form: Form) -> list[Atom | None]:
    """For each leaf of `form`, the number that `seen` has there, before any cast."""
    if isinstance(seen, Leaf) and isinstance(form, Leaf):
        return [seen.atom] * (form.atom is None)
    if isinstance(form, Optional):
        inner = _present(seen, form.absent)[0] or UNREAD
        return [None] * (form.flag.atom is None) + numbers(inner, form.inner)
    if isinstance(seen, Group) and isinstance(form, Group) and form.ref is None:
        return [x for pair in zip(seen.parts, form.parts, strict=True) for x in numbers(*pair)]
    return [None] * len(leaf_types(form))


def flatten(m: Machine, seen: Form, form: Form) -> list[Atom]:
    """The atoms of the snapshot `seen` for the leaves of `form`, which is at least as wide."""
    if not (kinds := leaf_types(form)):
        return []
    if seen == UNREAD:
        return [m.b.undefined(kind) for kind in kinds]
    if isinstance(form, Optional):
        inner, lacks = _present(seen, form.absent)
        flag = seen.flag.atom if lacks and isinstance(seen, Optional) else not lacks
        return [flag] * (form.flag.atom is None) + flatten(m, inner or UNREAD, form.inner)
    if isinstance(form, Leaf):
        assert isinstance(seen, Leaf)
        if isinstance(form.type, Scalar) and seen.type.dtype != form.type.dtype:
            return [m.b.cast(seen.atom, form.type)]
        return [seen.atom]
    if isinstance(form, Row):
        return [seen.index.atom]  # type: ignore[union-attr]
    if isinstance(form, OneOf | Held):
        return [_standing_for(m, seen.value, form)]  # type: ignore[union-attr]
    if isinstance(seen, Table):
        return list(seen.columns or ())
    assert isinstance(seen, Group) and isinstance(form, Group | Table)
    if isinstance(form, Table):
        rows = [stored(m, part, form.element) for part in seen.parts]
        columns = enumerate(leaf_types(form.element) or [BOOL])
        return [m.b.new_list(kind, [row[k] for row in rows]) for k, kind in columns]
    pairs = zip(seen.parts, form.parts, strict=True)
    atoms = [atom for part, wide in pairs for atom in flatten(m, part, wide)]
    if seen.cls is list and isinstance(seen.parts[0], Group) and isinstance(form.parts[0], Table):
        m.list_copies[atoms[0]] = seen.ref, form.parts[0].element
    return atoms


def shared_copies(m: Machine) -> list[Var]:
    """The lists of the IR that stand for a list of known length which others may still reach."""
    return [column for column, (ref, _) in m.list_copies.items() if ref.frozen or ref.stand_ins]


def _standing_for(m: Machine, value: Value, form: OneOf | Held) -> Atom:
    if isinstance(form, OneOf):
        return value.number if isinstance(value, Choice) else m.number_of(value)
    return value.index if form.column else as_object(m, value)


def stored(m: Machine, seen: Form, element: Form) -> list[Atom]:
    """The atoms of a list's new item. It holds a copy of any object, which must not change."""
    for ref in originals(as_element(seen)):
        ref.frozen = True
    return flatten(m, seen, element)


def build(m: Machine, form: Form, atoms: Iterator[Atom], private: Any = ()) -> Value:
    """This form with these leaves. Only a stand-in for `private` objects may change."""
    match form:
        case Leaf(_, atom):
            return next(atoms) if atom is None else atom
        case Fixed(value):
            return value
        case Clash(reason, cures):
            return Poison(reason, cures)
        case Row(site, index):
            return m.pools[site].row(m, build(m, index, atoms))
        case OneOf(options, value):
            return value or Choice(
                next(atoms), tuple(option.value for option in options), next(m.clock)
            )
        case Held(cls, column, None, sample):
            place = next(atoms)
            return Opaque(cls, None, sample, column, place) if column else held(cls, place, sample)
        case Held(value=value):
            return value
        case Optional(flag, inner, absent):
            return Maybe(build(m, flag, atoms), build(m, inner, atoms, private), absent)
        case Table(element, columns):
            return Rows(element, columns or tuple(next(atoms) for _ in leaf_types(Table(element))))
    if form.ref is not None:
        return form.ref
    parts = [build(m, part, atoms, private) for part in form.parts]
    if form.is_object:
        ref = m.new(form.cls, dict(zip(form.keys, parts, strict=True)))
        ref.sites = form.sites
        if not form.originals or not all(original in private for original in form.originals):
            ref.frozen, ref.originals = True, tuple(dict.fromkeys(form.originals))
            for original in ref.originals:
                original.stand_ins.append(ref)
        return ref
    if form.cls is dict:
        return dict(zip(form.keys, parts, strict=True))
    return slice(*parts) if form.cls is slice else tuple.__new__(form.cls, parts)
