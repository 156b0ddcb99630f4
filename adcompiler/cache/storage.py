"""The cache folder. It holds code, so it is used only if nobody else can write to it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

MOST_BYTES = 512 * 2**20
MOST_ENTRIES = 4096
_WRITES_BETWEEN_PRUNINGS = 64

_ENTRY = re.compile(r"ad_\w+_[0-9a-f]{32}")
_writes = itertools.count()


@dataclass(frozen=True)
class Info:
    folder: Path
    entries: int
    bytes: int
    is_shared: bool  # with other users, and so not used


def folder() -> Path:
    chosen = os.environ.get("ADCOMPILER_CACHE") or platformdirs.user_cache_dir("adcompiler")
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def entry_name(text: str, name: str) -> str:
    """The name of the entry's folder, and of the module in it."""
    digest = hashlib.sha256(_compiler_fingerprint() + text.encode()).hexdigest()
    return f"ad_{re.sub('[^0-9A-Za-z_]', '', name)[:40] or 'module'}_{digest[:32]}"


@functools.cache
def _compiler_fingerprint() -> bytes:
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        with contextlib.suppress(OSError):
            digest.update(file.read_bytes())
    return digest.digest()


def store(text: str, name: str) -> Path | None:
    """A file that holds exactly `text`, or None if the cache cannot be used."""
    root, content = folder(), text.encode()
    entry = root / entry_name(text, name)
    file = entry / "module.py"
    try:
        for directory in (root, entry):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(directory):
                return None
        if file.exists():
            if file.read_bytes() == content:
                os.utime(entry)  # marks it as used; Numba watches the time of the file itself
                return file
            shutil.rmtree(entry / "__pycache__", ignore_errors=True)
        _write_atomically(file, content)
    except OSError:
        return None
    if next(_writes) % _WRITES_BETWEEN_PRUNINGS == 0:
        prune(keep=entry)
    return file


def _is_private(directory: Path) -> bool:
    if not hasattr(os, "getuid"):  # Windows guards the user's folders with access lists
        return True
    status = directory.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


def _write_atomically(file: Path, content: bytes) -> None:
    handle, temporary = tempfile.mkstemp(dir=file.parent, suffix=".tmp")
    try:
        with os.fdopen(handle, "wb") as stream:
            stream.write(content)
        os.replace(temporary, file)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _entries() -> list[tuple[float, int, Path]]:
    """The last use, size and folder of each entry, most recent first."""
    found = []
    with contextlib.suppress(OSError):
        for entry in folder().iterdir():
            if _ENTRY.fullmatch(entry.name) and entry.is_dir() and not entry.is_symlink():
                with contextlib.suppress(OSError):  # another process may be removing it
                    size = sum(file.stat().st_size for file in entry.rglob("*") if file.is_file())
                    found.append((entry.stat().st_mtime, size, entry))
    return sorted(found, reverse=True)


def prune(keep: Path | None = None) -> None:
    """Remove the entries that were used longest ago, until the cache is within its bounds."""
    total = 0
    for count, (_, size, entry) in enumerate(_entries(), start=1):
        total += size
        if (total > MOST_BYTES or count > MOST_ENTRIES) and entry != keep:
            shutil.rmtree(entry, ignore_errors=True)


def info() -> Info:
    root, entries = folder(), _entries()
    is_shared = os.path.isdir(root) and not _is_private(root)
    return Info(root, len(entries), sum(size for _, size, _ in entries), is_shared)


def clear() -> int:
    """Remove every entry, and nothing else in the folder. Returns how many there were."""
    entries = _entries()
    for _, _, entry in entries:
        shutil.rmtree(entry, ignore_errors=True)
    return len(entries)
