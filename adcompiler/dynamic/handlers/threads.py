"""Other threads record nothing, so work on varied values stays in this one, or is refused."""

from __future__ import annotations

import queue
import threading
import types
from concurrent import futures
from typing import Any

from adcompiler.dynamic.record.obstacles import Reason, here, is_users
from adcompiler.dynamic.record.reach import holds, reachable, varied_refs
from adcompiler.dynamic.record.substitutes import all_as_is, handles, handles_each, handles_named
from adcompiler.dynamic.record.tape import IDLE, current
from adcompiler.dynamic.rewrite import functions
from adcompiler.dynamic.semantics import calls, opaque
from adcompiler.dynamic.semantics.iteration import each
from adcompiler.runtime import versions
from adcompiler.runtime.errors import ADError, NonDifferentiableError
from adcompiler.runtime.trees import is_float

_HANDED_OVER = Reason(
    "cannot differentiate what another thread computes",
    "a varied value is handed to one here, and its results could turn up anywhere.",
    "call the function directly or through a `ThreadPoolExecutor`, or hand over "
    "`adcompiler.stop_gradient(...)` of the value.",
)

all_as_is(futures.as_completed, futures.wait, futures.Future.done)


@handles(futures.Executor.map)
def _map(executor: Any, fn: Any, *iterables: Any, **options: Any) -> Any:
    lists = [list(each(iterable)) for iterable in iterables]
    if not holds(current(), (fn, lists)):
        return futures.Executor.map(executor, fn, *lists, **options)
    return iter(list(map(calls.callee(fn), *lists)))


@handles_named("concurrent.futures.thread.ThreadPoolExecutor.submit")
def _submit(submit: Any, executor: Any, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not holds(current(), (fn, args, kwargs)):
        return _watched(submit(executor, fn, *args, **kwargs), (fn, args, kwargs))
    future: futures.Future[Any] = futures.Future()
    try:
        future.set_result(calls.call(fn, *args, **kwargs))
    except ADError:
        raise
    except Exception as error:
        future.set_exception(error)
    return future


@handles_each(futures.Future.result, futures.Future.exception)
def _outcome(get: Any, future: Any, timeout: Any = None) -> Any:
    is_tainted = id(future) in current().table
    return _collected(
        future, opaque.call(get, future, timeout) if is_tainted else get(future, timeout)
    )


@handles(threading.Thread.start)
def _start(thread: Any) -> None:
    if holds(current(), (thread,)):
        raise NonDifferentiableError(_HANDED_OVER.at(here()))
    threading.Thread.start(_watched(thread, [*vars(thread).values(), type(thread)]))


@handles(threading.Thread.join)
def _join(thread: Any, timeout: Any = None) -> None:
    threading.Thread.join(thread, timeout)
    _collected(thread, None)


def _watched(worker: Any, work: Any) -> Any:
    """Its work is constant for now, but may come to reach a varied value while it runs."""
    if (tape := current()) is not IDLE:
        tape.workers[id(worker)] = worker, work, {id(v): v for v in reachable(work)}
    return worker


def _collected(worker: Any, result: Any) -> Any:
    """`result`. If the work can by now reach a varied value, what it may have made is tainted."""
    tape = current()
    _, work, before = tape.workers.get(id(worker), (None, (), {}))
    if sources := varied_refs(tape, work):
        new = (v for v in reachable((work, result)) if id(v) not in before and is_float(v))
        opaque.spoil([v for v in new if not holds(tape, (v,))], sources, _HANDED_OVER)
    return result


@handles_named("queue.Queue.put")
@handles_each(queue.SimpleQueue.put, queue.SimpleQueue.put_nowait)
def _put(put: Any, channel: Any, item: Any, *args: Any, **kwargs: Any) -> None:
    others = [t for t in threading.enumerate() if t is not threading.current_thread()]
    workers = [t for t in others if is_users(getattr(_work_of(t), "__module__", "threading"))]
    is_shared = any(found is channel for found in reachable(workers))
    if type(put) is types.FunctionType:  # a subclass may compute, or compare its items
        put = functions.rewritten(put)
    put(channel, item, *args, **kwargs)  # in any case, or a worker would wait for ever
    if is_shared and holds(current(), (item,)):
        raise NonDifferentiableError(_HANDED_OVER.at(here()))


def _work_of(thread: Any) -> Any:
    return versions.target_of(thread) or type(thread)
