"""Keeps the compiler usable in the child of a fork, where only the forking thread lives on.

A fork first waits for other threads to finish compiling, since half an import or half a call of
LLVM cannot be repaired. Any lock that another thread still holds is then replaced in the child.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

PATIENCE = 60.0  # seconds: the compiling thread may itself be waiting for the one that forks


class Lock:
    """A re-entrant lock that is free in the child, unless the forking thread holds it."""

    def __init__(self) -> None:
        self._inner = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._inner.acquire()

    def __exit__(self, *_: object) -> None:
        self._inner.release()

    def _renew(self) -> None:
        if self._inner.acquire(blocking=False):
            self._inner.release()
        else:
            self._inner = threading.RLock()


_locks: weakref.WeakSet[Lock] = weakref.WeakSet()
_compiling: set[int] = set()  # the threads that are inside `postponed`
_gate = threading.RLock()  # held by a thread that is about to fork, so that no more get inside
_held: list[Any] = []  # what that thread has taken, in order


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """Other threads do not fork while this one is inside."""
    if (thread := threading.get_ident()) in _compiling:
        yield
        return
    try:
        has_passed = _gate.acquire(timeout=PATIENCE)
        _compiling.add(thread)
        if has_passed:
            _gate.release()
        yield
    finally:
        _compiling.discard(thread)


def numba_locks() -> list[Any]:
    """Those of Numba's compiler and of LLVM, outer one first, if they have been imported."""
    compiler = getattr(sys.modules.get("numba.core.compiler_lock"), "global_compiler_lock", None)
    llvm = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    return [lock for lock in (compiler, getattr(llvm, "_lock", None)) if lock is not None]


def _take(lock: Any) -> None:
    lock.__enter__()
    _held.append(lock)


def _before() -> None:
    _take(_gate)
    deadline = time.monotonic() + PATIENCE
    while _compiling - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.005)
    for lock in numba_locks():
        _take(lock)


def _release() -> None:
    for lock in reversed([_held.pop(0) for _ in range(len(_held))]):
        lock.__exit__(None, None, None)


def _in_child() -> None:
    _compiling.intersection_update({threading.get_ident()})
    for lock in _locks:
        lock._renew()
    if sys.version_info < (3, 12):  # until then, each of these holds a lock as it computes
        for member in _members_of_our_classes():
            if type(member) is functools.cached_property:
                vars(member)["lock"] = threading.RLock()
    _release()


def _members_of_our_classes() -> Iterator[Any]:
    for name, module in list(sys.modules.items()):
        if name.startswith("adcompiler.") and module is not None:
            for value in vars(module).values():
                if issubclass(type(value), type) and value.__module__ == name:
                    yield from vars(value).values()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_release, after_in_child=_in_child)
