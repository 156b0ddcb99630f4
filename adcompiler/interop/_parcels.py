"""Carries a value to a process that has neither the user's files nor a shared disk."""

from __future__ import annotations

import functools
import os
import pickle
import site
import sys
import sysconfig
import types
from typing import Any

import cloudpickle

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
    """A value as bytes, opened once in each process that reads `content`.

    Dask does not look inside, so it cannot take a tuple for a task, or text for a key.
    """

    def __init__(self, header: bytes, buffers: list[bytearray]) -> None:
        self.header, self.buffers = header, buffers

    @functools.cached_property
    def content(self) -> Any:
        return pickle.loads(self.header, buffers=self.buffers)  # arrays are views of the buffers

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
    header = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return Parcel(header, [bytearray(buffer.raw()) for buffer in buffers])
