"""Varied values that leave by a file, a pipe, another process or a compiled library's own state.

Each such *channel* gets a slot, in `Tape.files`, which taints what later calls read from it. The
calls are known by what they are handed. An audit hook would see more, but it can never be
removed, and Python would call it for every `id`, of which each step takes several.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from typing import Any

from adcompiler.dynamic.record.reach import NUMERIC, held_by
from adcompiler.dynamic.record.tape import Ref, Tape
from adcompiler.runtime.trees import is_foreign

OTHERS = "<other processes>"

_CONNECTS = re.compile(
    r"_?(subprocess|socket|ssl|multiprocessing|sqlite3|dbm|gdbm|shelve|mmap|urllib|http|xmlrpc"
    r"|asyncio|concurrent\.futures\.process|pty)\b"
    r"|(os|posix|nt)\.(system|popen|spawn|posix_spawn|exec|fork|p?read|p?write|\w+env|_Environ)"
)
_WRITES = re.compile(r"save|write|dump|to_?[a-z]")
_COARSEST_CLOCK = 2 * 10**9  # of a file system, in nanoseconds
_LONGEST_PATH = 1024
_MOST_PATHS = 16  # in a list
_DEEPEST = 5  # references from an argument to a stream, as from a `csv.writer` to its file
_COMPILED = ("builtin_function_or_method", "fortran", "cython_function_or_method")


class Contact:
    """What one call may touch outside the program's memory."""

    def __init__(self, tape: Tape, handed: list[Any], module: str) -> None:
        self.tape, self.handed = tape, [v for v in handed[1:] if type(v) not in NUMERIC]
        fn = handed[0]
        self.name = getattr(fn, "__qualname__", None) or type(fn).__name__
        found = (part for value in (fn, *self.handed) for part in held_by(value, {}, _DEEPEST))
        self.streams = [v for v in found if issubclass(type(v), io.IOBase) and not _is_screen(v)]
        self.connects = bool(_CONNECTS.match(f"{module}.{self.name}")) or any(
            map(_is_pipe, self.streams)
        )
        package = module.partition(".")[0]
        is_compiled = package in ("ctypes", "_cffi_backend") or type(fn).__name__ in _COMPILED
        self.library = (
            f"<{package}>"
            if is_compiled and (package == "ctypes" or not is_foreign(module))
            else None
        )

    def paths(self) -> Iterator[str]:
        listed = (v for items in self.handed if type(items) in (list, tuple) for v in items)
        names = (getattr(stream, "name", None) for stream in self.streams)
        for path in [*self.handed, *itertools.islice(listed, _MOST_PATHS), *names]:
            if isinstance(path, str | bytes | os.PathLike):
                name = os.fsdecode(path[:_LONGEST_PATH] if type(path) is bytes else path)
                endings = ("", ".npy", ".npz", ".mat") if len(name) < _LONGEST_PATH else ()
                for candidate in filter(os.path.isfile, (name + ending for ending in endings)):
                    yield os.path.realpath(candidate)

    def sources(self) -> list[Ref]:
        """The slots of the channels that it may read."""
        tape, files = self.tape, self.tape.files
        if self.connects:  # another process can read any file
            tape.own_files.clear()
            return list(files.values())
        paths = set(self.paths())
        if any(map(self._is_written_by_others, paths - files.keys() - tape.own_files)):
            return list(files.values())
        return [files[key] for key in (*paths, self.library) if key in files]

    def _is_written_by_others(self, path: str) -> bool:
        if self._only_writes():
            return False
        slack = _COARSEST_CLOCK if OTHERS in self.tape.files else 0
        return os.stat(path).st_mtime_ns + slack > self.tape.first_left

    def _only_writes(self) -> bool:
        modes = [v for v in self.handed if type(v) is str and re.fullmatch(r"[wxa][bt]?", v)]
        return bool(_WRITES.match(self.name.rpartition(".")[2]) or ("open" in self.name and modes))

    def note_constants(self) -> None:
        """After a call with nothing varied: what it has written is not another process's doing."""
        if self._only_writes():
            self.tape.own_files.update(self.paths())

    def tainted(self, result: Any) -> list[Ref]:
        """After a call that was handed something varied: new slots for all that it may keep."""
        tape, keys = self.tape, [*self.paths(), *[OTHERS] * self.connects]
        if not keys and self._only_writes() and any(map(_is_in_a_folder, self.handed)):
            keys.append(OTHERS)  # it has made a file whose name we cannot tell
        if any(map(_is_nameless_file, self.streams)):
            keys.append(OTHERS)
        if self.library and (result is None or type(result) is int):  # called for its effect
            keys.append(self.library)
        if keys and not tape.files:
            tape.first_left = time.time_ns()
        earlier = [tape.files[key] for key in keys if key in tape.files]
        slots = {key: tape.mark(object()) for key in keys}
        tape.obstruct(list(slots.values()), earlier, None)  # what was there may still be
        tape.files |= slots
        return [*slots.values(), *map(tape.mark, self.streams)]


def can_be_read_back(stream: Any) -> bool:
    name = getattr(stream, "name", None)
    return isinstance(stream, io.StringIO) or (type(name) is str and os.path.isfile(name))


def _is_in_a_folder(path: Any) -> bool:
    return isinstance(path, str | os.PathLike) and os.path.isdir(os.path.dirname(str(path)))


def _is_nameless_file(stream: Any) -> bool:
    """Whether it was opened by its number, though others can open it by a name."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return type(stream.name) is int and stream.writable() and os.fstat(stream.name).st_nlink > 0
    return False


def _is_screen(stream: Any) -> bool:
    if stream is sys.__stdout__ or stream is sys.__stderr__:
        return True
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return stream.fileno() in (1, 2)
    return False


def _is_pipe(stream: Any) -> bool:
    """Or a socket, or a device."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        return not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    return False
