"""Imports generated text as a real module, so that tracebacks, debuggers and Numba can read it."""

from __future__ import annotations

import importlib.machinery
import linecache
import sys
from types import ModuleType

from adcompiler.cache.storage import entry_name, store
from adcompiler.runtime import forking

_importing = forking.Lock()


def load(text: str, name: str) -> ModuleType:
    """The module whose source is `text`. Its `__cached_on_disk__` says whether it has a file."""
    key = entry_name(text, name)
    with forking.postponed(), _importing:
        if key in sys.modules:
            return sys.modules[key]
        file = store(text, name)
        origin = f"<{key}>" if file is None else str(file)
        linecache.cache[origin] = (len(text), None, text.splitlines(keepends=True), origin)
        module = sys.modules[key] = ModuleType(key)
        module.__spec__ = importlib.machinery.ModuleSpec(key, None, origin=origin)
        vars(module).update(__file__=origin, __cached_on_disk__=file is not None)
        try:
            # From the text in hand: the file could change between its check and its import.
            exec(compile(text, origin, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[key]
            raise
        return module
