"""Runs the user's function again without a trace: its output is muted, and its state put back."""

from __future__ import annotations

import builtins
import collections
import contextlib
import functools
import io
import os
import re
import types
from collections.abc import Iterator
from typing import Any

from adcompiler.dynamic.record.obstacles import is_users
from adcompiler.dynamic.record.substitutes import Function
from adcompiler.dynamic.semantics.opaque import module_of, name_of
from adcompiler.rules.registry import Primitive, rule_of
from adcompiler.runtime import memory, trees
from adcompiler.runtime.effects import Log, Made, outcome
from adcompiler.singular.quiet import quiet
from adcompiler.singular.state import Saved

Drawn = dict[int, tuple[Any, list[Any]]]  # iterators by id, each with the items that it has given

_ALL_MUTED = frozenset(
    "subprocess _posixsubprocess socket _socket ssl http urllib smtplib ftplib webbrowser sqlite3 "
    "_sqlite3 shelve dbm multiprocessing signal _signal".split()
)
_FILES = "os posix nt shutil pathlib"
_MUTED_NAMES = {
    package: re.compile(names)
    for packages, names in {
        "builtins": "print|input|breakpoint",
        "logging": "debug|info|warn(ing)?|error|exception|critical|fatal|log|add.*|set.*|basic.*",
        "warnings _warnings": "warn.*",
        "pprint traceback": "pp|pprint|print.*",
        "time": "sleep",
        "queue _queue": "put.*|task_done",
        "csv _csv": "write(row|rows|header)",
        "json pickle _pickle marshal": "dump",
        "numpy scipy": "save.*|tofile|mmwrite",
        "pandas": "to_(csv|pickle|json|excel|parquet|feather|hdf|sql)",
        _FILES: "write.*|(make|mk|rm|remove|ch)dirs?|remove|unlink|rename|replace|system|touch"
        "|copy.*|move|rmtree|fsync|kill|popen|.*link(_to)?|chmod",
    }.items()
    for package in packages.split()
}


class Unrepeatable(BaseException):
    """The function would leave a trace. This is no `Exception`, so that it does not catch it."""


class Replaying(Log):
    """The log of a typed call, for a run at another point. It calls nothing.

    That run may take other branches, so each function's results are handed out in their own order.
    A call beyond those gives None, which stops the run if it is read.
    """

    __slots__ = ("_results",)

    def __init__(self, frames: Any = (), made: Any = None) -> None:
        super().__init__(frames, made)
        self.at(0)

    def at(self, place: int) -> Log:
        """Checkpoints go back to an earlier place, and get the same results from there on."""
        if not place:
            self._results: tuple[dict[Any, Any], list[Made]] = collections.defaultdict(list), []
            for entry in reversed(self.made):
                self._results[0][_key(*entry[:2])].append(entry)
        return super().at(place)

    def _once(self, fn: Any, subject: Any, run: Any, args: Any, kwargs: Any) -> Any:
        waiting, given = self._results
        if self.place == len(given):
            left = waiting[_key(fn, subject)]
            if not left and fn is Log.advance:
                raise NotImplementedError("more items from an iterator than the call took")
            given.append(left.pop() if left else (fn, subject, None, None))
        self.place += 1
        return outcome(given[self.place - 1])


def _key(fn: Any, subject: Any) -> Any:
    """A bound method is a new object each time, and its owner may be too."""
    return getattr(fn, "__qualname__", None) or id(fn), type(subject)


class Rehearsal:
    def __init__(self, roots: list[Any], drawn: Drawn) -> None:
        self.roots, self.drawn = roots, drawn
        self._saved: Saved | None = None
        self._buffers: list[Any] = []
        self._replays: dict[int, Iterator[Any]] = {}

    @property
    def saved(self) -> Saved:
        """Typed code seldom changes anything, so nothing is saved until it is needed."""
        if self._saved is None:
            self._saved = Saved()
        return self._saved

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._replays = {key: iter(items) for key, (_, items) in self.drawn.items()}
        try:
            with quiet():  # a user's rule runs as written, so its `print` cannot be taken out
                yield
        finally:
            if self._saved is not None:
                self._saved.restore()
            while self._buffers:
                self._buffers.pop().allocation.release()

    def before_recording(self) -> None:
        self.saved.add(self.roots)
        self._require_replays()

    def _require_replays(self) -> None:
        if any(id(iterator) not in self.drawn for iterator in self.saved.iterators):
            raise Unrepeatable("it can reach an iterator, which cannot be wound back")

    def callee(self, fn: Any, known: Function) -> Function:
        """What runs in place of `fn`, where an ordinary call would run `known`."""
        module, name = module_of(fn), name_of(fn)
        if isinstance(rule := rule_of(fn), Primitive) and rule.from_user:
            for half in rule.tangent, rule.pullback:
                if type(half) is types.FunctionType:
                    self.saved.add_function(half)
        if name in ("write", "writelines", "truncate"):
            known = functools.partial(_unless_to_a_file, known)
        if type(fn) is types.FunctionType and is_users(fn.__globals__.get("__name__")):
            self.saved.add_function(fn)
            self._require_replays()
        elif fn is builtins.next:
            return functools.partial(self._next, known)
        elif fn in (memory.malloc, memory.calloc, memory.realloc):
            return functools.partial(self._allocated, known)
        elif trees.is_foreign(module):
            return _muted(fn, module.partition(".")[0], name) or known
        return known

    def _next(self, known: Function, iterator: Any, /, *default: Any) -> Any:
        """An iterator from outside gives the items that it gave to the real call."""
        if (replay := self._replays.get(id(iterator))) is None:
            return known(iterator, *default)
        for item in replay:
            return item
        raise Unrepeatable("it draws more items from an iterator than the call did")

    def _allocated(self, known: Function, /, *args: Any, **kwargs: Any) -> Any:
        self._buffers.append(buffer := known(*args, **kwargs))
        return buffer


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _muted(fn: Any, package: str, name: str) -> Function | None:
    if package == "tqdm":
        return functools.partial(_without_a_bar, fn) if name in ("tqdm", "trange") else None
    if package in _ALL_MUTED or package in trees.DISPLAYS:
        return _nothing
    if name == "open" and package in ("io", "_io", "builtins", "pathlib", "gzip"):
        return functools.partial(_opened, fn)
    names = _MUTED_NAMES.get(package)
    return _nothing if names and names.fullmatch(name) else None


def _without_a_bar(make: Any, /, *args: Any, **kwargs: Any) -> Any:
    return make(*args, **kwargs | {"disable": True})


def _opened(opener: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if set(mode) & set("wax+"):
        return open(os.devnull, "wb" if "b" in mode else "w")  # noqa: SIM115
    return opener(file, mode, *args, **kwargs)


def _unless_to_a_file(known: Function, /, *args: Any, **kwargs: Any) -> Any:
    return 0 if args and isinstance(args[0], io.IOBase) else known(*args, **kwargs)
