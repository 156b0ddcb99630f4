"""What a solver's callback captures: which of it is varied, and what calling it changes."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Collection
from typing import Any

import numpy as np

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.reach import ATOMS, named_in, names_in, reachable
from adcompiler.dynamic.record.tape import current, root_of
from adcompiler.runtime import trees

_FUNCTION_IN = {
    property: "fget",
    functools.cached_property: "func",
    staticmethod: "__func__",
    classmethod: "__func__",
}
_BUILT_IN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_EMPTY = object()  # the content of a cell or a global that has no value


def varied_in(value: Any) -> list[Any]:
    """The varied scalars, root arrays and tainted objects that `value` leads to."""
    table = current().table
    return [found for found in reachable((value,)) if id(found) in table]


def _globals_named(fn: types.FunctionType) -> list[str]:
    scope = fn.__globals__
    return sorted(names_in(fn.__code__) & scope.keys()) if is_users(scope.get("__name__")) else []


def _parts(value: Any) -> list[Any]:
    """Of a function, a container or a record. A library's own objects have none."""
    if type(value) is types.FunctionType:
        named = map(value.__globals__.get, _globals_named(value))
        cells = map(_content, value.__closure__ or ())
        return [value.__defaults__, value.__kwdefaults__, *named, *cells]
    if type(value) is types.MethodType:
        return [value.__func__, value.__self__]
    if type(value) is functools.partial:
        return [value.func, value.args, value.keywords]
    return [part for _, part in trees.children(value) or ()]


def _reached(value: Any) -> dict[int, Any]:
    found: dict[int, Any] = {}
    waiting = [value]
    while waiting:
        if id(part := waiting.pop()) in found:
            continue
        found[id(part)] = part
        if isinstance(part, np.ndarray):
            waiting.append(root_of(part))
        elif type(part) in _BUILT_IN_METHODS:  # such as `history.append`
            waiting.append(part.__self__)
        elif type(part) not in ATOMS:
            waiting += _parts(part)
            waiting += _namespaces(part)
            if type(part) is types.FunctionType and _globals_named(part):
                waiting += named_in(part.__globals__, names_in(part.__code__))  # in modules too
            elif _is_namespace(part) and isinstance(part, type):
                waiting += _members(part)
    return found


def _is_namespace(value: Any) -> bool:
    """Whether it is a class or a module of the user's own. A package's would lead to all of it."""
    if not issubclass(type(value), type | types.ModuleType):
        return False
    home = value.__module__ if isinstance(value, type) else value.__name__
    return is_users(home) and not trees.is_installed(home)


def _namespaces(value: Any) -> list[Any]:
    cls = value if issubclass(type(value), type) else type(value)
    return list(filter(_is_namespace, cls.__mro__))


def _members(cls: type) -> list[Any]:
    members = vars(cls).values()
    return [getattr(m, _FUNCTION_IN[type(m)]) if type(m) in _FUNCTION_IN else m for m in members]


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _EMPTY


class State:
    """All that a callback could change, as it is now."""

    def __init__(self, value: Any) -> None:
        self.reached = _reached(value)
        self.arrays: list[tuple[Any, bytes]] = []
        self.containers: list[tuple[Any, trees.Items]] = []
        self.cells: list[tuple[types.CellType, Any]] = []
        self.namespaces: list[tuple[Any, dict[str, Any]]] = []
        self.names: set[str] = set()  # that its functions use
        self.globals: list[tuple[dict[str, Any], str, Any]] = []
        for found in self.reached.values():
            if type(found) is types.FunctionType:
                scope = found.__globals__
                self.names |= names_in(found.__code__)
                self.cells += [(cell, _content(cell)) for cell in found.__closure__ or ()]
                self.globals += [(scope, n, scope[n]) for n in _globals_named(found)]
            elif _is_namespace(found):
                self.namespaces.append((found, dict(vars(found))))
            elif isinstance(found, np.ndarray):
                if found.flags.writeable and not found.dtype.hasobject and root_of(found) is found:
                    self.arrays.append((found, found.tobytes()))
            elif not isinstance(found, float | int | str | tuple):
                if (items := trees.children(found)) is not None:
                    self.containers.append((found, items))

    def written(self) -> list[Any]:
        """The arrays whose content has changed since."""
        return [array for array, content in self.arrays if array.tobytes() != content]

    def has_changed(self) -> bool:
        return bool(self.written() or any(self._changed()) or self._rebound())

    def _changed(self) -> tuple[list[Any], list[Any], list[Any]]:
        return (
            [pair for pair in self.containers if not _holds_the_same(*pair)],
            [(cell, old) for cell, old in self.cells if _content(cell) is not old],
            [(scope, n, old) for scope, n, old in self.globals if scope.get(n) is not old],
        )

    def _rebound(self) -> list[tuple[Any, str, Any]]:
        return [
            (owner, name, old.get(name, _EMPTY))
            for owner, old in self.namespaces
            for name in self.names
            if (now := vars(owner).get(name, _EMPTY)) is not old.get(name, _EMPTY)
            and type(now) is not types.ModuleType  # an import cannot be taken back
        ]

    def restore(self) -> list[Any]:
        """Put everything back. Returns the arrays that had been written."""
        written = [(array, content) for array, content in self.arrays if array.tobytes() != content]
        for array, content in written:
            array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)
        containers, cells, names = self._changed()
        for container, items in containers:
            trees.refill(container, items)
        for cell, old in cells:
            if old is _EMPTY:
                del cell.cell_contents
            else:
                cell.cell_contents = old
        for scope, name, old in names:
            scope[name] = old
        for owner, name, old in self._rebound():
            if old is _EMPTY:
                delattr(owner, name)
            else:
                setattr(owner, name, old)
        return [array for array, _ in written]


def _holds_the_same(container: Any, items: trees.Items) -> bool:
    now = trees.children(container) or []
    return len(now) == len(items) and all(a[1] is b[1] for a, b in zip(now, items, strict=True))


def nudged(value: Any, chosen: Collection[Any], share: float) -> Any:
    """A copy of `value` in which each of the `chosen` floats has moved by about that share.

    It is None if one of them is out of reach, as inside a library's object.
    """
    keys, rng = {id(leaf) for leaf in chosen}, np.random.default_rng(0)
    copies: dict[int, Any] = {}

    def moved(leaf: Any) -> Any:
        size = np.where(leaf == 0, 1.0, np.abs(leaf))
        result = leaf + share * size * rng.uniform(0.5, 1.5, np.shape(leaf))
        return np.asarray(result) if isinstance(leaf, np.ndarray) else result.item()

    def copy(part: Any) -> Any:
        if id(part) not in copies:
            copies[id(part)] = part  # until its copy is ready, which ends a cycle
            is_chosen = id(root_of(part) if isinstance(part, np.ndarray) else part) in keys
            is_number = is_chosen and trees.is_float(part)
            copies[id(part)] = moved(part) if is_number else _with_parts(part, copy)
        return copies[id(part)]

    with contextlib.suppress(RecursionError):
        result = copy(value)
        if not any(id(found) in keys for found in reachable((result,))):
            return result
    return None


def _with_parts(value: Any, copy: Any) -> Any:
    """`value` with `copy` of each part, or itself if that changes none."""
    parts = _parts(value)
    new = list(map(copy, parts))
    if all(a is b for a, b in zip(new, parts, strict=True)):
        return value
    if type(value) is types.FunctionType:
        return _function_like(value, _globals_named(value), new)
    if type(value) is types.MethodType:
        return types.MethodType(*new)
    if type(value) is functools.partial:
        return functools.partial(new[0], *new[1], **new[2])
    return trees.rebuild(value, new)


def _function_like(fn: types.FunctionType, names: list[str], parts: list[Any]) -> Any:
    defaults, by_keyword, *rest = parts
    scope = fn.__globals__ | dict(zip(names, rest, strict=False))
    cells = [types.CellType(*[part][: part is not _EMPTY]) for part in rest[len(names) :]]
    result = types.FunctionType(fn.__code__, scope, fn.__name__, defaults, tuple(cells))
    result.__kwdefaults__ = by_keyword
    return result
