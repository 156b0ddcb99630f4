"""Carries a value to a process that has neither the user's files nor a shared disk."""

from __future__ import annotations

import functools
import io
import os
import pickle
import site
import sys
import sysconfig
import types
from typing import Any

import cloudpickle
from distributed import Future

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.runtime import forking

_registering = forking.Lock()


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
            return _pickled(value)
        except (TypeError, pickle.PicklingError):
            pass  # a global such as a lock or an open file, which only an import can make again
        finally:
            for module in ours:
                cloudpickle.unregister_pickle_by_value(module)
        return _pickled(value)


def _pickled(value: Any) -> Parcel:
    buffers: list[pickle.PickleBuffer] = []
    pickler = _Pickler(header := io.BytesIO(), buffers)
    pickler.dump(value)
    return Parcel(header.getvalue(), [bytearray(b.raw()) for b in buffers], pickler.futures)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, buffers: list[pickle.PickleBuffer]) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffers.append)
        self.futures: list[Future] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, Future):
            return None
        self.futures.append(value)
        return len(self.futures) - 1


class _Unpickler(pickle.Unpickler):
    def __init__(self, parcel: Parcel, results: list[Any]) -> None:
        super().__init__(io.BytesIO(parcel.header), buffers=parcel.buffers)
        self.results = results

    def persistent_load(self, position: int) -> Any:
        return self.results[position]
