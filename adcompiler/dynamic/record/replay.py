"""Compiled code may give up after it has called Python. Those calls are not made a second time.

The code as written then runs from its start, and takes the results that the log has kept.
"""

from __future__ import annotations

import collections
import contextlib
import types
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from adcompiler.runtime.effects import END, Log, Made, outcome

_pending: ContextVar[Replay | None] = ContextVar("adcompiler.replay", default=None)


def _key(fn: Any, subject: Any = None) -> Any:
    """A bound method is a new object each time."""
    owner = getattr(fn, "__self__", None)
    is_bound = not isinstance(owner, types.ModuleType | None)
    return (id(owner), fn.__name__) if is_bound else (id(fn), id(subject))


class Replay:
    def __init__(self, made: Sequence[Made] = ()) -> None:
        self._waiting: dict[Any, collections.deque[Made]] = {}
        self.add(made)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, made: Sequence[Made]) -> None:
        for entry in (entry for entry in made if entry[0] is not Log.later):
            self._waiting.setdefault(_key(*entry[:2]), collections.deque()).append(entry)

    def _take(self, fn: Any, subject: Any = None) -> Made | None:
        if (queue := self._waiting.get(key := _key(fn, subject))) is None:
            return None
        if len(queue) == 1:
            del self._waiting[key]
        return queue.popleft()

    def knows(self, fn: Any) -> bool:
        return fn is next or fn is iter or _key(fn) in self._waiting

    def callee(self, fn: Any, afresh: Callable[[], Any], account: Callable[..., Any]) -> Any:
        """What to call for `fn`. `account(fn, run, args, kwargs)` notes what a made call took."""

        def call(*args: Any, **kwargs: Any) -> Any:
            subject = args[0] if args and (fn is next or fn is iter) else None
            if (made := self._take(fn, subject)) is None:
                return afresh()(*args, **kwargs)
            return account(fn, lambda: outcome(made), args, kwargs)

        return call

    def items(self, iterable: Any, each: Callable[[Any], Any]) -> Iterator[Any] | None:
        """Those of a loop that compiled code had begun."""
        if (made := self._take(iter, iterable)) is None:
            return None
        return self._resumed(outcome(made), each)

    def _resumed(self, iterator: Any, each: Callable[[Any], Any]) -> Iterator[Any]:
        while (made := self._take(Log.advance, iterator)) is not None:
            if (item := outcome(made)) is END:
                return
            yield item
        yield from each(iterator)

    def manager(self, manager: Any) -> Any:
        """It, or if compiled code has entered it, something that does only what is left."""
        if (made := self._take(Log.enter, manager)) is None:
            return manager
        return _Entered(manager, made, self._take(Log.leave, manager))


class _Entered:
    def __init__(self, manager: Any, entry: Made, end: Made | None) -> None:
        self.manager, self.entry, self.end = manager, entry, end

    def __enter__(self) -> Any:
        return outcome(self.entry)

    def __exit__(self, *error: Any) -> Any:
        return outcome(self.end) if self.end else self.manager.__exit__(*error)


@contextlib.contextmanager
def after(made: Sequence[Made]) -> Iterator[None]:
    """The next record that starts in here replays these calls."""
    token = _pending.set(Replay(made))
    try:
        yield
    finally:
        _pending.reset(token)


def taken() -> Replay:
    """What a record that starts now has to replay."""
    replay = _pending.get()
    if not replay:
        return Replay()
    _pending.set(None)
    return replay
