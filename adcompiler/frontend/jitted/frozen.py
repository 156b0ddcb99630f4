"""The globals and captured values of a Numba function, as they were when it was compiled.

Numba keeps the objects that it read, but not what an array or a module held at the time. Those
are taken as they are when we first look, once they are shown to give the same machine code.
"""

from __future__ import annotations

import dis
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from adcompiler.frontend.jitted import internals
from adcompiler.frontend.source import nested_codes
from adcompiler.runtime.trees import is_foreign

_MISSING = object()
_DEFAULT = ("default",)  # in place of a chain of attributes
_NUMBERS = int, float, complex, np.generic


def names_read(fn: types.FunctionType) -> dict[str, list[tuple[str, ...]]]:
    """Each global and captured name, with the chains of attributes that are read from it."""
    found: dict[str, list[tuple[str, ...]]] = {}
    for code in nested_codes(fn.__code__):
        chains: list[tuple[str, ...]] | None = None
        for step in dis.get_instructions(code):
            is_free = step.opname == "LOAD_DEREF" and step.argval in fn.__code__.co_freevars
            if step.opname == "LOAD_GLOBAL" or is_free:
                chains = found.setdefault(step.argval, [])
                chains.append(())
            elif chains and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chains[-1] += (step.argval,)
            elif step.opname != "EXTENDED_ARG":
                chains = None
    return found


def current(fn: types.FunctionType, name: str) -> Any:
    if name not in fn.__code__.co_freevars:
        return fn.__globals__.get(name, _MISSING)
    try:
        return (fn.__closure__ or ())[fn.__code__.co_freevars.index(name)].cell_contents
    except ValueError:
        return _MISSING


def _is_users(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and not is_foreign(value.__name__)


def _through_modules(value: Any, chain: Sequence[str]) -> Any:
    for name in chain:
        value = getattr(value, name, _MISSING) if _is_users(value) else value
    return value


def is_data(value: Any) -> bool:
    return isinstance(value, (*_NUMBERS, str, tuple, np.ndarray))


def is_copied(array: np.ndarray[Any, Any]) -> bool:
    return array.flags.forc and array.nbytes <= internals.LARGEST_COPIED


def arrays_in(value: Any) -> list[np.ndarray[Any, Any]]:
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) else []


def _snapshot(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_snapshot, value))
    return value.copy("A") if isinstance(value, np.ndarray) and is_copied(value) else value


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if isinstance(a, np.ndarray):
        alike = is_copied(a) and (a.dtype, a.shape) == (b.dtype, b.shape)
        return alike and a.tobytes() == b.tobytes()
    return is_data(a) and bool(a == b)


class Outside:
    """What one function reads from outside itself."""

    def __init__(self, fn: types.FunctionType, defaults: dict[str, Any] | None = None) -> None:
        self.fn, self.names = fn, names_read(fn)
        self.defaults = {name: v for name, v in (defaults or {}).items() if arrays_in(v)}

    def values(self) -> Iterator[tuple[str, tuple[str, ...], Any]]:
        """Each name, chain of attributes of the user's modules, and what that now is."""
        for name, chains in self.names.items():
            value = current(self.fn, name)
            for chain in dict.fromkeys(chains) if _is_users(value) else [()]:
                yield name, chain, _through_modules(value, chain)
        for name, value in self.defaults.items():
            yield name, _DEFAULT, value

    def data(self) -> dict[str, Any]:
        """Without the defaults."""
        found = (entry for entry in self.values() if entry[0] in self.names)
        return {".".join((n, *chain)): value for n, chain, value in found if is_data(value)}

    def with_values(self, values: dict[str, Any], code: Any = None) -> types.FunctionType:
        fn = self.fn
        code = code or fn.__code__
        cells = tuple(types.CellType(values.get(n, current(fn, n))) for n in code.co_freevars)
        return types.FunctionType(code, fn.__globals__ | values, None, fn.__defaults__, cells)


@dataclass(eq=False)
class Frozen:
    """What one compilation has of a function's globals."""

    outside: Outside
    values: dict[tuple[str, tuple[str, ...]], Any] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)  # some of these have changed, we know not how

    def changed(self) -> tuple[str, ...]:
        """The names that no longer have these values."""
        now = {(name, chain): value for name, chain, value in self.outside.values()}
        keys = [key for key, old in self.values.items() if not _is_same(old, now.get(key))]
        return (*self.unknown, *(".".join((name, *chain)) for name, chain in keys))

    def replacements(self, every_array: bool = False) -> dict[str, Any]:
        changed = self.changed()
        return {
            name: old
            for (name, chain), old in self.values.items()
            if not chain and (name in changed or (every_array and arrays_in(old)))
        }

    def lost(self) -> list[str]:
        return [name for name in self.changed() if name in self.unknown or "." in name]


def recovered(dispatcher: Any, compilation: Any, outside: Outside) -> Frozen:
    """`outside` is that of the dispatcher's own function, or of one that Numba inlined in it."""
    read, file = internals.globals_in(compilation), outside.fn.__code__.co_filename
    frozen, doubts, objects = Frozen(outside), {}, {}
    for name, chain, value in outside.values():
        if name in outside.defaults:
            if not internals.has_default(compilation, value):
                continue
        elif read is not None and (file, name) not in read:
            continue  # it is in a branch that Numba has dropped
        if read is not None and not chain:
            value = objects[name] = read[file, name]
        is_function = internals.is_compiled(value) or isinstance(value, types.FunctionType)
        if not is_data(value) and (not is_function or is_foreign(value.__module__)):
            continue
        frozen.values[name, chain] = _snapshot(value)
        is_known = not chain and (
            read is not None or internals.lists_global(compilation, name, value)
        )
        if is_data(value) and (not is_known or any(map(is_copied, arrays_in(value)))):
            doubts[".".join((name, *chain))] = value
    if doubts:
        code = internals.machine_code(compilation)
        frozen.unknown = [name for name, value in doubts.items() if not _is_in(code, value)]
    if frozen.unknown:
        own = outside if outside.fn is dispatcher.py_func else Outside(dispatcher.py_func)
        fn = own.with_values(objects if own is outside else {})
        fresh = internals.compiled_afresh(dispatcher, fn, compilation)
        constants = fresh and internals.constants_in(internals.machine_code(fresh))
        if constants == internals.constants_in(code):
            frozen.unknown = []
    return frozen


def _is_in(code: str, value: Any) -> bool:
    return isinstance(value, np.ndarray) and (
        not is_copied(value) or internals.holds_copy(code, value)
    )
