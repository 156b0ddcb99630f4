"""Compiles a function with Numba, and trusts Numba's cache only where a checksum vouches for it.

Numba runs whatever its cache files hold, so one flipped bit would give a wrong result for good.
Each file therefore gets a seal beside it: a hash of its bytes, and of all that they were made from.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import sys
from pathlib import Path
from typing import Any

import numba


def compiled(fn: Any, signature: Any, options: dict[str, Any], may_cache: bool) -> Any:
    """`fn` as a Numba function of this one signature. Its cache is filed under its source file."""
    if may_cache:
        try:
            dispatcher = numba.njit(cache=True, **options)(fn)
        except RuntimeError:  # it has no file, or no folder to cache in
            pass
        else:
            with contextlib.suppress(OSError):  # a full disk, for one
                return _through_cache(dispatcher, signature)
    return numba.njit([signature], **options)(fn)


def _through_cache(dispatcher: Any, signature: Any) -> Any:
    fn, folder = dispatcher.py_func, Path(dispatcher.stats.cache_path)
    source = Path(fn.__code__.co_filename)
    versions = sys.version, *(sys.modules[p].__version__ for p in ("numba", "llvmlite", "numpy"))
    origin = repr(versions).encode() + source.read_bytes()
    python = f"py{sys.version_info.major}{sys.version_info.minor}"
    pattern = glob.escape(f"{source.stem}.{fn.__qualname__}") + f"-*.{python}*.nb[ic]"

    for file in folder.glob(pattern):
        if not _is_sealed(file, origin):
            file.unlink(missing_ok=True)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    if dispatcher.stats.cache_misses:
        for file in folder.glob(pattern):
            with contextlib.suppress(OSError):  # without its seal, it is only compiled again
                _seal_of(file).write_bytes(_checksum(file, origin))
    return dispatcher


def _seal_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.sha256")


def _checksum(file: Path, origin: bytes) -> bytes:
    return hashlib.sha256(origin + file.read_bytes()).hexdigest().encode()


def _is_sealed(file: Path, origin: bytes) -> bool:
    try:
        return _seal_of(file).read_bytes() == _checksum(file, origin)
    except OSError:
        return False
