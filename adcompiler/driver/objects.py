"""Copies an argument with other floats in it, so that what it has made from them follows suit.

A bound method or closure among its fields is bound to the copy. What a lazy property or
`__post_init__` has computed is computed again. Where neither can be done, the field is *stale*.
"""

from __future__ import annotations

import collections
import dataclasses
import dis
import functools
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from adcompiler.driver.dependence import dependence_in, getter_of
from adcompiler.dynamic.record.obstacles import Reason, is_users
from adcompiler.dynamic.record.reach import ATOMS, held_by, varied_refs
from adcompiler.dynamic.record.substitutes import as_is
from adcompiler.dynamic.record.tape import current, root_of
from adcompiler.dynamic.semantics import calls, identity, opaque, values
from adcompiler.dynamic.semantics.protocols import lookup
from adcompiler.dynamic.semantics.wrappers import MEMOIZED
from adcompiler.library.stand_ins import StandIn
from adcompiler.rules.registry import definition_of
from adcompiler.runtime import trees

_DEEPEST = 16  # closures within closures; what lies deeper is stale
_ROUTINES = (types.FunctionType, types.MethodType, types.BuiltinMethodType, functools.partial)
_LEADING_BACK = (weakref.ref, *weakref.ProxyTypes, types.MethodType)
_WEAK_TABLES = (weakref.WeakValueDictionary, weakref.WeakKeyDictionary)
_BOUND_IN_C = (types.BuiltinMethodType, types.MethodWrapperType)


def needs_care(value: Any) -> bool:
    """Whether some part of an argument was made from its floats, and is not a float of its own."""
    walk = list(_containers(value))
    if _has_hidden(walk):
        copy = _Copy(value, map(_another, trees.leaves(value)))
        if copy.has_rebound or any(copy.stale()):
            return True
    return any(_derived(record, items) for record, is_record, items in walk if is_record)


def _another(leaf: Any) -> Any:
    return leaf.view() if isinstance(leaf, np.ndarray) else leaf * 1


@as_is
def relinked(value: Any, floats: Iterable[Any]) -> Any:
    """A copy with these floats, whose methods and closures lead to itself."""
    return _Copy(value, floats).value


@as_is
def with_floats(value: Any, floats: Iterable[Any]) -> Any:
    """`value` as it would be with these floats."""
    copy = _Copy(value, floats)
    for record, name, fresh in copy.recomputed():
        if fresh is not None:
            _put(record, name, fresh)
    return copy.value


def as_input(value: Any, floats: Iterable[Any]) -> Any:
    """As `with_floats`, for varied copies of its own floats. What is stale is tainted."""
    if trees.is_float(value):
        return next(iter(floats))
    copy, tape = _Copy(value, floats), current()
    for original, is_record, _ in _containers(value):
        if is_record and id(original) in copy.made:
            identity.note(tape, original, copy.made[id(original)])
    for container, key, part in list(copy.stale()):
        sources = varied_refs(tape, [new for _, new in copy.pairs])
        if isinstance(part, _ROUTINES) and not isinstance(container, tuple):
            _put(container, key, part := functools.partial(part))  # the original may be shared
        tape.obstruct([tape.mark(part)], sources, _stale(key))
        if values.is_sparse(part) or type(part) is types.MappingProxyType:  # read past the mark
            opaque.spoil(list(filter(trees.is_float, held_by(part, {}))), sources, _stale(key))
    for record, name, fresh in copy.recomputed():
        stored = dict(trees.children(record) or ())[name]
        if fresh is not None and _agree(stored, fresh):
            _put(record, name, fresh)
        elif not _was_set_by_hand(record, name, stored, fresh):
            sources = varied_refs(tape, (record,))
            opaque.spoil(list(trees.leaves(stored)), sources, _stale(name))
    return copy.value


def _was_set_by_hand(record: Any, name: str, stored: Any, fresh: Any) -> bool:
    """Whether a method only gives this public attribute a default, which it does not have now."""
    is_default = name[0] != "_" and name in dependence_in(type(record)).filled
    return is_default and trees.is_float(stored) and trees.is_float(fresh)


def _stale(key: Any) -> Reason:
    return Reason(
        f"cannot differentiate through `{key}`, a part of this argument",
        "it was computed from the argument's floats before the call, and the result needs it.",
        "build the object inside the function that is differentiated, make that a property, or "
        "if it is a cache, empty it first.",
    )


def _containers(value: Any) -> Iterator[tuple[Any, bool, trees.Items]]:
    """Each container in `value`, whether it is a record, and its items."""
    waiting, seen = [value], set()
    while waiting:
        if id(part := waiting.pop()) not in seen and (items := trees.children(part)) is not None:
            seen.add(id(part))
            yield part, not isinstance(part, list | tuple | dict), [*items, *_extras(part).items()]
            waiting += [v for _, v in items if type(v) not in ATOMS and type(v) is not np.ndarray]


def _extras(container: Any) -> dict[str, Any]:
    """The routines that a dict or a list has as attributes, beside its items."""
    if type(container) in (dict, list) or not isinstance(container, dict | list):
        return {}
    found = dict(own) if (own := getattr(container, "__dict__", {})) is not container else {}
    if isinstance(container, collections.defaultdict):
        found["default_factory"] = container.default_factory
    return {name: part for name, part in found.items() if isinstance(part, _ROUTINES)}


def _has_hidden(walk: list[tuple[Any, bool, trees.Items]]) -> bool:
    pairs = (pair for _, _, items in walk for pair in items)
    return any(type(key) not in ATOMS or _is_hidden(part) for key, part in pairs)


def _is_hidden(part: Any) -> bool:
    """Whether it may hold floats where the structure of a gradient has no place for them."""
    if type(part) in ATOMS or isinstance(part, type | types.ModuleType | np.ufunc):
        return False
    if isinstance(part, np.ndarray):
        return part.dtype.kind == "O"
    if type(part) is types.FunctionType:
        return bool(part.__closure__ or part.__defaults__ or part.__kwdefaults__ or vars(part))
    return not trees.is_float(part) and trees.children(part) is None


def _may_hold_floats(value: Any) -> bool:
    """Whether it is a float, or a compiled object, such as a factorisation, that shows no parts."""
    if trees.is_float(value):
        return True
    module = str(type(value).__module__)
    if type(value) in ATOMS or callable(value):
        return False
    if module == "builtins":  # as some of SciPy's classes claim to be
        return any(map(definition_of, filter(callable, vars(type(value)).values())))
    is_compiled = trees.children(value) is None and not hasattr(value, "__dict__")
    return is_compiled and (module.startswith("scipy.") or not trees.is_foreign(module))


def _with_floats_in(items: trees.Items) -> set[str]:
    return {key for key, part in items if next(trees.leaves(part), None) is not None}


def _is_lazy(member: Any) -> bool:
    """Whether it is a descriptor, such as `cached_property`, that keeps what it has computed."""
    is_plain = isinstance(member, types.FunctionType | types.MemberDescriptorType)
    return not is_plain and hasattr(type(member), "__get__") and getter_of(member) is not None


@trees.per_class
def _may_fill_attributes(cls: type) -> bool:
    """A quick look, which spares most classes the reading of their source."""
    members = [
        (name, getter_of(member))
        for base in cls.__mro__
        if is_users(base.__module__)
        for name, member in vars(base).items()
    ]
    return any(
        step.opname in ("STORE_ATTR", "STORE_SUBSCR")
        for name, fn in members
        if fn is not None and name != "__init__"
        for step in dis.get_instructions(fn)
    )


def _floats_behind(value: Any) -> list[Any]:
    """Its leaves or, if it is a spline, a closure or the like, the floats that it hides."""
    if not _is_hidden(value):
        return list(trees.leaves(value))
    real = value._real if issubclass(type(value), StandIn) else value
    return list(filter(trees.is_float, held_by(real, {})))


def _derived(record: Any, items: trees.Items) -> dict[str, str]:
    """Each attribute that holds what a method has computed from the others, with that method."""
    cls = type(record)
    made = {key: key for key, _ in items if _is_lazy(lookup(cls, key))}
    if _may_fill_attributes(cls):
        made |= {key: name for key, _ in items if (name := dependence_in(cls).kept_by.get(key))}
    if dataclasses.is_dataclass(cls) and hasattr(cls, "__post_init__"):
        if extra := {key for key, _ in items} - {f.name for f in dataclasses.fields(cls)}:
            written = dependence_in(cls).written_by("__post_init__")
            made = {key: "__post_init__" for key, _ in items if key in extra & written} | made
    if not made:
        return {}
    floats, dependence = _with_floats_in(items), dependence_in(cls)
    floats |= {key for key, part in items if key in made and _floats_behind(part)}
    given = (floats | {key for key, part in items if type(part) in _LEADING_BACK}) - made.keys()
    return {k: method for k, method in made.items() if k in floats and dependence.follows(k, given)}


def _agree(stored: Any, fresh: Any) -> bool:
    old, new = _floats_behind(stored), _floats_behind(fresh)
    return list(map(np.shape, old)) == list(map(np.shape, new)) and all(
        np.allclose(b, a, 1e-12, 1e-14 * np.max(np.abs(np.nan_to_num(a)), initial=0), True)
        for a, b in zip(map(np.asarray, old), map(np.asarray, new), strict=True)
    )


def _put(container: Any, key: Any, part: Any) -> None:
    if key in _extras(container):
        object.__setattr__(container, key, part)
        return
    items = trees.children(container) or []
    trees.refill(container, [(k, part if k is key or k == key else v) for k, v in items])


class _Copy:
    def __init__(self, original: Any, floats: Iterable[Any]) -> None:
        self.pairs: list[tuple[Any, Any]] = []  # each float, and what takes its place
        self.made: dict[int, Any] = {}
        self.has_rebound, remaining = False, iter(floats)

        def replace(leaf: Any) -> Any:
            self.pairs.append((leaf, next(remaining)))
            return self.pairs[-1][1]

        self.value = trees.mapped(original, replace, only_floats=True, made=self.made)
        self.walk = list(_containers(self.value))
        self.has_hidden = _has_hidden(self.walk)
        if self.has_hidden:
            self._rebind_all()

    def _rebind_all(self) -> None:
        copies, self._seen = list(self.made.values()), list[Any]()
        arrays = {id(old): new for old, new in self.pairs if not np.isscalar(old)}
        self.own = {id(part): part for part in (*copies, *(new for _, new in self.pairs))}
        self._bound, self._originals = arrays | self.made | self.own, {*arrays, *self.made}
        for copy in copies:
            for name, part in _extras(copy).items():
                _put(copy, name, self._rebound(part))
            items = trees.children(copy) or []
            keys = [self._rebound(key) for key, _ in items]
            self.has_rebound |= any(
                new is not old for new, (old, _) in zip(keys, items, strict=True)
            )
            trees.refill(
                copy, [(key, self._rebound(v)) for key, (_, v) in zip(keys, items, strict=True)]
            )
        self.value = self._rebound(self.value)
        self.walk = list(_containers(self.value))

    def _rebound(self, value: Any, depth: int = 0) -> Any:
        """`value`, or a twin that leads to the copy wherever it leads to the original."""
        if id(value) in self._bound:
            return self._bound[id(value)]
        if type(value) in ATOMS or depth > _DEEPEST:
            return value
        if type(value) is types.FunctionType:
            return self._function(value, depth)
        self._bound[id(value)] = value  # for what refers to itself
        self._seen.append(value)  # its id must stay taken
        old = _parts(value)
        new = [self._rebound(part, depth + 1) for part in old]
        if any(a is not b for a, b in zip(old, new, strict=True)):
            self._bound[id(value)], self.has_rebound = _twin(value, new), True
        return self._bound[id(value)]

    def _leads_back(self, value: Any) -> bool:
        return not self._originals.isdisjoint(map(id, held_by(value, self.own)))

    def _function(self, fn: Any, depth: int) -> Any:
        """The twin exists before its variables are filled, as they may lead to it or be shared."""
        self._bound[id(fn)] = fn
        if not self._leads_back(fn):
            return fn
        closure = fn.__closure__ or ()
        new = [cell for cell in closure if id(cell) not in self._bound and self._leads_back(cell)]
        self._bound |= {id(cell): types.CellType() for cell in new}
        cells = tuple(self._bound.get(id(cell), cell) for cell in closure)
        twin = self._bound[id(fn)] = types.FunctionType(
            fn.__code__, fn.__globals__, None, None, cells
        )
        for cell in new:
            self._bound[id(cell)].cell_contents = self._rebound(cell.cell_contents, depth + 1)
        twin.__defaults__ = self._rebound(fn.__defaults__, depth + 1)
        twin.__kwdefaults__ = self._rebound(fn.__kwdefaults__, depth + 1)
        vars(twin).update(self._rebound(vars(fn), depth + 1))
        self.has_rebound = True
        return twin

    def stale(self) -> Iterator[tuple[Any, Any, Any]]:
        """The container, key and value of each part that hides what came from the floats."""
        computed: set[int] = set()  # lists and dicts that hold only such parts
        for container, is_record, items in self.walk if self.has_hidden else ():
            for key, part in filter(lambda item: type(item[1]) not in ATOMS, items):
                is_bare = type(part) in (list, tuple, dict) and not _with_floats_in([(key, part)])
                if not is_bare and not _is_hidden(part):
                    continue
                is_computed = id(container) in computed or (
                    is_record
                    and dependence_in(type(container)).follows(key, _with_floats_in(items))
                )
                if is_bare:
                    computed.update([id(part)] * is_computed)
                    continue
                inside = list(held_by(part, self.own))
                floats = [v for v in inside if trees.is_float(v)]
                is_computed = is_computed and any(map(_may_hold_floats, inside))
                if is_computed or self._are_originals(inside, floats):
                    yield container, key, part

    def _are_originals(self, inside: list[Any], floats: list[Any]) -> bool:
        """Whether some are parts of the original, or have most of the entries of an array of it."""
        olds = [old for old, _ in self.pairs]
        arrays = [old for old in olds if isinstance(old, np.ndarray)]
        telling = [old for old in olds if np.isscalar(old) and old not in (0, 1)]
        originals = {*self.made, *map(id, telling), *(id(root_of(a)) for a in arrays)}
        if not originals.isdisjoint(map(id, inside)):
            return True
        entries = np.concatenate([np.zeros(0), *(np.ravel(v) for v in floats if np.ndim(v))])
        distinct = (np.setdiff1d(a, [0, 1]) for a in arrays if entries.size)
        return any(a.size > 1 and np.isin(a, entries).mean() > 0.6 for a in distinct)

    def recomputed(self) -> Iterator[tuple[Any, str, Any]]:
        """Each derived attribute, innermost first, with its value now if that is safe to get."""
        for record, is_record, items in reversed(self.walk):
            derived = _derived(record, items) if is_record else {}
            if not derived:
                continue
            kept = [(key, part) for key, part in trees.children(record) or () if key not in derived]
            scratch, dependence = trees.new_record(type(record)), dependence_in(type(record))
            trees.refill(scratch, kept)
            for method in sorted(set(derived.values()), key=lambda m: (m != "__post_init__", m)):
                if dependence.can_repeat(method, _with_floats_in(kept)):
                    _fill(scratch, method, [k for k in derived if derived[k] == method])
            fresh = dict(trees.children(scratch) or ())
            yield from (
                (record, k, fresh[k] if _floats_behind(fresh.get(k)) else None) for k in derived
            )


def _fill(record: Any, method: str, names: list[str]) -> None:
    """Have a method compute these attributes, from the state in which it first found them."""
    dependence = dependence_in(type(record))
    if dependence.kept_by.get(names[0]) != method:
        return _run(record, method, names[0])
    reset = {*names, *dependence.flags[method]}
    items = dict(trees.children(record) or ())
    items |= {name: first for name, first in dependence.at_first().items() if name in reset}
    for start in (items, dict.fromkeys(names) | items):  # what is not there yet may be None
        trees.refill(record, list(start.items()))
        _run(record, method, names[0])
        if _floats_behind(dict(trees.children(record) or ()).get(names[0])):
            break
    return None


def _run(record: Any, method: str, name: str) -> None:
    try:
        found = calls.call(getattr, record, name if method == "__getattr__" else method)
        if type(lookup(type(record), method)) is types.FunctionType and method != "__getattr__":
            calls.call(found)
    except (ArithmeticError, AssertionError, AttributeError, TypeError, ValueError):
        return  # what it has not computed is stale


def _parts(value: Any) -> list[Any]:
    if type(value) is MEMOIZED:
        return [value.__wrapped__]
    if type(value) in _WEAK_TABLES:
        return [part for pair in value.items() for part in pair]
    if type(value) is functools.partial:
        return [value.func, value.args, value.keywords]
    if type(value) in (types.MethodType, *_BOUND_IN_C):
        return [value.__self__]
    if type(value) is np.vectorize:
        return [value.pyfunc]
    if type(value) in (set, frozenset, weakref.WeakSet) or (
        type(value) is np.ndarray and value.dtype.kind == "O"
    ):
        return list(getattr(value, "flat", value))
    if type(value) in (weakref.ref, weakref.WeakMethod):
        return [value()]
    if type(value) in (*weakref.ProxyTypes, types.MappingProxyType):
        return list(held_by(value, {}, 2))[1:]
    return [*(part for _, part in trees.children(value) or ()), *_extras(value).values()]


def _twin(value: Any, parts: list[Any]) -> Any:
    """What is like `value`, but has these `_parts`."""
    if type(value) is MEMOIZED:
        return functools.lru_cache(**value.cache_parameters())(parts[0])
    if type(value) in (*_WEAK_TABLES, weakref.WeakSet):
        is_set = type(value) is weakref.WeakSet
        twin = type(value)(parts if is_set else zip(parts[::2], parts[1::2], strict=True))
        twin.members = parts  # which keeps alive the twins that nothing else holds
        return twin
    if type(value) is functools.partial:
        return functools.partial(parts[0], *parts[1], **parts[2])
    if type(value) is types.MethodType:
        return types.MethodType(value.__func__, parts[0])
    if type(value) in _BOUND_IN_C:
        return getattr(parts[0], value.__name__)
    if type(value) is np.vectorize:
        options = {key: getattr(value, key) for key in ("otypes", "excluded", "signature")}
        return np.vectorize(parts[0], **options)
    if type(value) in (set, frozenset):
        return type(value)(parts)
    if type(value) is np.ndarray:
        return np.fromiter(parts, object, len(parts)).reshape(value.shape)
    if type(value) in (weakref.ref, weakref.WeakMethod, *weakref.ProxyTypes):
        make: Any = weakref.proxy if type(value) in weakref.ProxyTypes else type(value)
        return make(parts[0], lambda _: parts)  # which keeps alive a twin that nothing else holds
    if type(value) is types.MappingProxyType:
        return types.MappingProxyType(parts[0])
    names = list(_extras(value))
    count = len(parts) - len(names)
    rebuilt = trees.rebuild(value, parts[:count])
    for name, part in zip(names, parts[count:], strict=True):
        _put(rebuilt, name, part)
    return rebuilt
