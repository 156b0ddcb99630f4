"""Carries a value to a process that has neither the user's files nor a shared disk."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import os
import pickle
import site
import sys
import sysconfig
import types
from collections import deque
from typing import Any

import cloudpickle
import numpy as np
from distributed import Future

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.runtime import forking, trees
from adcompiler.runtime.errors import ArgumentError

_registering = forking.Lock()

Home = tuple[Any, ...]  # the name of a module, and the keys that lead from its globals to a value


def local_modules() -> list[types.ModuleType]:
    """The user's own Python modules: those that are imported, but not installed."""
    folders = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), *site.getsitepackages()]
    installed = tuple(os.path.join(folder, "") for folder in [*folders, site.getusersitepackages()])
    found = []
    for name, module in list(sys.modules.items()):
        if type(module) is types.ModuleType and module.__name__ == name and is_users(name):
            file = vars(module).get("__file__") or ""
            if file.endswith(".py") and not file.startswith(installed):
                found.append(module)
    return found


class Parcel:
    """A value as bytes, opened once in each process that needs it.

    Dask does not look inside, so it cannot take a tuple for a task, or text for a key. The
    `futures` that the value held stay with the sender, who passes them to a task beside it.
    """

    def __init__(self, header: bytes, buffers: list[bytearray], futures: Any = ()) -> None:
        self.header, self.buffers, self.futures = header, buffers, list(futures)

    def content(self, results: list[Any]) -> Any:
        """The value, with `results` in place of its futures. Arrays are views of the buffers."""
        # Results are not kept: they may be large, and Dask could no longer spill them.
        return _Unpickler(self, results).load() if results else self._whole

    @functools.cached_property
    def _whole(self) -> Any:
        return _Unpickler(self, []).load()

    def __reduce__(self) -> Any:
        return Parcel, (self.header, self.buffers)

    def __sizeof__(self) -> int:  # by which Dask moves the task to the data, and spills
        return len(self.header) + sum(map(len, self.buffers))


def packed(value: Any, modules: list[types.ModuleType]) -> Parcel:
    """The functions and classes of `modules` go as code, and all others by name."""
    with _registering:
        already = cloudpickle.list_registry_pickle_by_value()
        ours = [
            m for m in modules if m.__name__ not in already and sys.modules.get(m.__name__) is m
        ]
        for module in ours:
            cloudpickle.register_pickle_by_value(module)
        try:
            with contextlib.suppress(Exception):
                return _pickled(value, None)
            return _pickled(value, _Immovables(modules))
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError) as error:
            raise ArgumentError(
                f"the function, a shard or the parameters cannot be sent to the workers: {error}. "
                "Make that object inside the function, or a global of a module that they can import"
            ) from None
        finally:
            for module in ours:
                cloudpickle.unregister_pickle_by_value(module)


class _Immovables:
    """The globals, such as a lock or an open file, that only an import can make again.

    All around them still goes by value, since the user may have changed it after the import.
    """

    def __init__(self, modules: list[types.ModuleType]) -> None:
        self.untried: dict[int, Home] = {}
        self.failed: dict[int, Home] = {}
        waiting: deque[tuple[Home, Any]]
        waiting = deque(((m.__name__,), vars(m)) for m in modules if m.__name__ != "__main__")
        seen = set()
        while waiting:
            home, value = waiting.popleft()
            if id(value) not in seen and not isinstance(value, int | float | str | np.ndarray):
                seen.add(id(value))
                if (items := trees.children(value)) is None:
                    self.untried[id(value)] = home
                waiting += [((*home, k), x) for k, x in items or () if type(k) in (int, str)]

    def home_of(self, value: Any) -> Home | None:
        if (home := self.untried.pop(id(value), None)) is not None:
            try:
                _pickled(value, self)
            except Exception:
                self.failed[id(value)] = home
        return self.failed.get(id(value))


def _pickled(value: Any, immovables: _Immovables | None) -> Parcel:
    buffers: list[pickle.PickleBuffer] = []
    pickler = _Pickler(header := io.BytesIO(), buffers, immovables)
    pickler.dump(value)
    return Parcel(header.getvalue(), [bytearray(b.raw()) for b in buffers], pickler.futures)


class _Pickler(cloudpickle.Pickler):
    def __init__(
        self, file: io.BytesIO, buffers: list[pickle.PickleBuffer], immovables: _Immovables | None
    ) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffers.append)
        self.futures: list[Future] = []
        self.immovables = immovables

    def persistent_id(self, value: Any) -> int | Home | None:
        if not isinstance(value, Future):
            return self.immovables.home_of(value) if self.immovables else None
        self.futures.append(value)
        return len(self.futures) - 1


class _Unpickler(pickle.Unpickler):
    def __init__(self, parcel: Parcel, results: list[Any]) -> None:
        super().__init__(io.BytesIO(parcel.header), buffers=parcel.buffers)
        self.results = results

    def persistent_load(self, place: int | Home) -> Any:
        if isinstance(place, int):
            return self.results[place]
        found: Any = vars(importlib.import_module(place[0]))
        for key in place[1:]:
            found = dict(trees.children(found) or ())[key]
        return found
