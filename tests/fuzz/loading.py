"""Runs a program's text as a module that leaves nothing behind."""

from __future__ import annotations

import contextlib
import io
import linecache
import os
import sys
import warnings
import zlib
from collections.abc import Iterator
from types import ModuleType
from unittest import mock


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


@contextlib.contextmanager
def loaded(text: str) -> Iterator[ModuleType]:
    """The program as a module. Neither it nor the code made from it is kept, or put on disk."""
    name = f"fuzzed_{zlib.crc32(text.encode()):08x}"
    file, before, files = f"<{name}>", set(sys.modules), set(linecache.cache)
    module = sys.modules[name] = ModuleType(name)
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    settings = {"ADCOMPILER_DEBUG": "1", "ADCOMPILER_CACHE": os.devnull}
    try:
        with mock.patch.dict(os.environ, settings):
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))
            yield module
    finally:
        for key in set(sys.modules) - before:
            if key.startswith(("ad_", "fuzzed_")):
                del sys.modules[key]
        for key in set(linecache.cache) - files:
            del linecache.cache[key]
