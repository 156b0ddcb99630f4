"""`@kernel`: compiles a function of scalar loops with Numba, and runs it in an arena."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import os
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from adcompiler.runtime.failures import OverBudget
from adcompiler.runtime.native import arena, foreign, internals, machine_code, outlines, words
from adcompiler.runtime.native.arena import OUT_OF_MEMORY, RAISED, TOO_DEEP
from adcompiler.runtime.native.arithmetic import I64, REGISTERS, Value, as_value, converted
from adcompiler.runtime.native.callbacks import Callback, Run
from adcompiler.runtime.native.internals import ir
from adcompiler.runtime.native.sources import statements_in, tree_of
from adcompiler.runtime.native.storage import WORDS, Array, stored_type
from adcompiler.runtime.native.subroutines import Inner
from adcompiler.runtime.native.translate import Translator

SCALARS = {float: numba.float64, int: numba.int64, bool: numba.boolean}
NO_LIMIT = 1 << 62
FIRST_WORDS = 1 << 13
MOST_KEPT = 1 << 29  # bytes that a thread keeps between calls, to save faulting them in again
THREADS = internals.thread_count()


def _ceiling() -> int:
    """The most that a run may take: three quarters of the machine's memory, or the container's.

    A loop that never ends then raises `MemoryError`, before the system runs out.
    """
    sizes = [NO_LIMIT]
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, ValueError):
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(size for size in sizes if size > 0) // 4 * 3


CEILING = _ceiling()


class _Memory(threading.local):
    def __init__(self) -> None:
        self.buffer: Any = np.empty(FIRST_WORDS, np.int64)  # None while a kernel has it
        self.limit = NO_LIMIT


memory = _Memory()
_running: list[None] = []  # an item for each kernel
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)


@contextlib.contextmanager
def limited(limit: int) -> Iterator[None]:
    """Kernels that this thread runs meanwhile raise `OverBudget`, rather than take more bytes."""
    memory.limit = max(limit, 1 << 12)
    try:
        yield
    finally:
        memory.limit = NO_LIMIT


class Kernel:
    """Each parameter and result is annotated: `float`, `int`, `bool`, `object`, `"int8[:, :]"`."""

    def __init__(self, fn: Any) -> None:
        self.fn = fn
        *params, results = fn.__annotations__.values()
        self.params = [_numba_type(kind, readonly=True) for kind in params]
        self.results = numba.types.Tuple([_numba_type(kind, readonly=False) for kind in results])
        self.objects = [[k for k, x in enumerate(xs) if x is object] for xs in (params, results)]
        self.callbacks = [x for x in fn.__globals__.values() if isinstance(x, Callback)]
        self.needs_python = bool(self.callbacks or any(self.objects))
        foreign.link()
        self.compiled = self._compile()

    @functools.cached_property
    def failures(self) -> list[tuple[type[BaseException], str]]:
        """What each check raises. The kernel returns its position here, plus one."""
        scope = vars(builtins) | self.fn.__globals__
        functions = self.fn, *(x.fn for x in scope.values() if isinstance(x, Inner))
        statements = (node for fn in functions for node in statements_in(tree_of(fn).body))
        calls: list[Any] = [node.value for node in statements if isinstance(node, ast.Expr)]
        checks = [c.args for c in calls if outlines.called(c) in ("require", "expect")]
        return list(dict.fromkeys((scope[error.id], text.value) for _, error, text in checks))

    def __call__(self, *args: Any) -> Any:
        if not self.needs_python:
            return self._launch(0, args)
        run, (takes, gives) = Run(self.callbacks), self.objects
        given = [run.handle(x) if k in takes else x for k, x in enumerate(args)]
        results = self._launch(id(run), given)
        return tuple(run.objects[x] if k in gives else x for k, x in enumerate(results))

    def _launch(self, run: int, args: Any) -> Any:
        buffer, limit = memory.buffer, memory.limit
        if buffer is None:  # this run is inside a callback of another
            buffer = np.empty(FIRST_WORDS, np.int64)
        # Where the user's own threads run kernels side by side, each keeps to one core.
        header = buffer, min(limit, CEILING), 1 if _running else THREADS, run
        _running.append(None)
        memory.buffer, memory.limit, buffer[arena.THREADS] = None, NO_LIMIT, 0
        try:
            status, extra, results = self.compiled(*header, *args)
        except TypeError:
            if buffer[arena.THREADS]:
                raise  # the kernel has started, so this is a callback's
            fitted = map(_fitted, args, self.params)
            status, extra, results = self.compiled(*header, *fitted)
        finally:
            del _running[-1:]
            memory.buffer, memory.limit = buffer, limit
        if not status:
            if extra and buffer.nbytes < (most := min(MOST_KEPT, limit)):
                memory.buffer = np.empty(min(buffer.nbytes + extra, most) // 8, np.int64)
            return results
        if status == TOO_DEEP:
            raise RecursionError("the calls of a kernel nest too deeply")
        if status != OUT_OF_MEMORY:
            error, message = self.failures[status - 1]
            raise error(message)
        raise MemoryError("the derivative ran out of memory") if limit == NO_LIMIT else OverBudget

    def jitted(self) -> Any:
        """The kernel as a function that other Numba code can call."""
        if any(self.objects):
            raise TypeError("Numba code cannot pass Python objects to a kernel")
        scope = {"compiled": self.compiled, "np": np, "NO_LIMIT": NO_LIMIT, "THREADS": THREADS}
        scope["RUN"] = id(scope.setdefault("kept", Run(self.callbacks)))
        rows = [
            "def run(*args):",
            "    buffer = np.empty(1 << 10, np.int64)",
            "    status, _, results = compiled(buffer, NO_LIMIT, THREADS, RUN, *args)",
            f"    if status == {OUT_OF_MEMORY}: raise MemoryError",
            f"    if status == {TOO_DEEP}: raise RecursionError",
        ]
        for k, (error, message) in enumerate(self.failures, 1):
            scope[f"error{k}"], scope[f"message{k}"] = error, message
            rows.append(f"    if status == {k}: raise error{k}(message{k})")
        exec("\n".join([*rows, "    return results"]), scope)
        return numba.njit(scope["run"])

    def _compile(self) -> Any:
        """Numba sees a one-line function, filed under the kernel's own name for its cache."""

        def body(typing_context: Any, buffer: Any, header: Any, args: Any) -> Any:
            returns = numba.types.Tuple([numba.int64, numba.int64, self.results])
            return returns(buffer, header, args), self._generate

        name = f"{self.fn.__name__}_{_edition():08x}"
        args = "".join(f"a{k}, " for k in range(len(self.params)))
        header = "limit, threads, run"
        text = f"def {name}(buffer, {header}, {args}): return body(buffer, ({header}), ({args}))"
        scope: dict[str, Any] = {"__name__": self.fn.__module__, "body": intrinsic(body)}
        exec(compile(text, self.fn.__code__.co_filename, "exec"), scope)
        signature = (numba.int64[::1], *[numba.int64] * 3, *self.params)
        may_cache = self.fn.__globals__.get("__cached_on_disk__", True)
        return machine_code.compiled(scope[name], signature, internals.OPTIONS, may_cache)

    def _body(self, module: Any) -> Any:
        """`status = body(arena, results, *arguments)`, which writes its results as words."""
        kinds = [I64.as_pointer(), I64.as_pointer()]
        kinds += [kind for param in self.params for kind in _word_types(param)]
        function = ir.Function(module, ir.FunctionType(I64, kinds), module.get_unique_name("body"))
        function.linkage = "internal"
        function.attributes.add("noinline")
        for arg in function.args[1:]:
            if isinstance(arg.type, ir.PointerType):
                arg.add_attribute("noalias")  # those that are written are new arrays of our own
        t, args = Translator(function), iter(function.args)
        t.is_kernel, t.arena, out = True, Value(next(args), WORDS), next(args)
        given: dict[str, Any] = {}
        for name, param in zip(self.fn.__annotations__, self.params, strict=False):
            if isinstance(param, numba.types.Array):
                data = Value(next(args), words.pointer(_element(param)))
                given[name] = Array(data, [Value(next(args), int) for _ in range(param.ndim)])
            else:
                given[name] = Value(next(args), _scalar(param))
        t.statuses = {failure: k for k, failure in enumerate(self.failures, 1)}
        t.callbacks = self.callbacks
        t.translate(tree_of(self.fn).body, self.fn.__globals__, given)
        values = []
        for result, kind in zip(t.returned, self.results, strict=True):
            is_array = isinstance(result, Array)
            values += (
                [result.data, *result.shape]
                if is_array
                else [converted(t.b, as_value(result), _scalar(kind))]
            )
        for k, value in enumerate(values):
            t.b.store(value.ir, t.b.bitcast(t.b.gep(out, [I64(k)]), value.ir.type.as_pointer()))
        t.b.ret(I64(0))
        t.finish()
        return function

    def _generate(self, context: Any, b: Any, signature: Any, args: Any) -> Any:
        buffer = internals.array_fields(context, b, signature.args[0], args[0])
        state = _opened(b, buffer, *internals.unpacked(b, args[1]))
        given = []
        for value, kind in zip(internals.unpacked(b, args[2]), self.params, strict=True):
            if isinstance(kind, numba.types.Array):
                array = internals.array_fields(context, b, kind, value)
                given += [b.bitcast(array.data, _word_types(kind)[0])]
                given += internals.unpacked(b, array.shape)
            else:
                given.append(value)
        kinds = [kind for result in self.results for kind in _word_types(result)]
        out = internals.zeroed_slot(b, ir.ArrayType(I64, len(kinds)))
        out = b.bitcast(out, I64.as_pointer())
        status = b.call(self._body(b.module), [state, out, *given])
        # Small matrices are filled entry by entry, and a vector load would wait for such stores.
        internals.optimise_only_once(context, any("product.m_" in f for f in b.module.globals))
        close = _closing(b.module)
        with b.if_then(b.icmp_signed("==", status, I64(RAISED)), likely=False):
            b.call(close, [state])
            internals.return_raised(context, b)
        places = (
            b.bitcast(b.gep(out, [I64(k)]), kind.as_pointer()) for k, kind in enumerate(kinds)
        )
        read = map(b.load, places)
        values = [
            _exported(context, b, kind, read, status)
            if isinstance(kind, numba.types.Array)
            else next(read)
            for kind in self.results
        ]
        peak = b.load(b.gep(state, [I64(arena.PEAK)]))
        b.call(close, [state])
        results = internals.packed(context, b, self.results, values)
        return internals.packed(context, b, signature.return_type, [status, peak, results])


def kernel(fn: Any) -> Kernel:
    return Kernel(fn)


@functools.cache
def _edition() -> int:
    """A saved module outlives an upgrade, but the machine code that Numba keeps of it must not."""
    here = Path(globals().get("__file__", ""))  # a standalone module has all this in itself
    files = sorted(here.parent.glob("*.py")) if here.name == "launch.py" else []
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


def _opened(b: Any, buffer: Any, limit: Any, threads: Any, run: Any) -> Any:
    """An empty arena in a buffer."""
    start, size = b.ptrtoint(buffer.data, I64), b.mul(buffer.nitems, I64(8))
    size = b.select(b.icmp_signed("<", limit, size), limit, size)
    header = {
        arena.CURSOR: b.add(start, I64(8 * arena.HEADER_WORDS)),
        arena.END: b.add(start, size),
        arena.BUDGET: b.sub(limit, size),
        arena.THREADS: threads,
        arena.RUN: run,
        arena.LEFT: I64(1),
        arena.COUNT: I64(1),
        arena.STACK: b.ptrtoint(internals.zeroed_slot(b, I64), I64),
    }
    for k in range(arena.HEADER_WORDS):
        b.store(header.get(k, I64(0)), b.gep(buffer.data, [I64(k)]))
    return buffer.data


def _closing(module: Any) -> Any:
    """The function that frees all of an arena's chunks."""
    kind = ir.FunctionType(ir.VoidType(), [I64.as_pointer()])
    function = ir.Function(module, kind, module.get_unique_name("close"))
    function.linkage = "internal"
    t = Translator(function)
    t.call(arena.rewind, [Value(function.args[0], WORDS), 0, 0, 0, 0])
    t.b.ret_void()
    t.finish()
    return function


def _exported(context: Any, b: Any, kind: Any, read: Any, status: Any) -> Any:
    """A new array with a copy of a result. After a failure its lengths are zero."""
    source, shape = next(read), [next(read) for _ in range(kind.ndim)]
    value = internals.new_array(context, b, kind, shape)
    array = internals.array_fields(context, b, kind, value)
    with b.if_then(b.icmp_signed("==", status, I64(0))):
        internals.copy_into(b, array, source)
    return value


def _numba_type(annotation: Any, readonly: bool) -> Any:
    if annotation is object:
        return numba.int64  # its handle
    for in_python, in_numba in SCALARS.items():
        if annotation in (in_python, in_python.__name__):
            return in_numba
    dtype, _, axes = annotation.partition("[")
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), axes.count(":"), "C", readonly)


def _word_types(kind: Any) -> list[Any]:
    """A scalar is passed as itself, and an array as its address and lengths."""
    if isinstance(kind, numba.types.Array):
        return [stored_type(_element(kind)).as_pointer(), *[I64] * kind.ndim]
    return [REGISTERS[_scalar(kind)]]


def _scalar(kind: Any) -> type:
    return next(in_python for in_python, in_numba in SCALARS.items() if in_numba == kind)


def _element(kind: Any) -> Any:
    dtype = internals.dtype_of(kind.dtype)
    return np.float64 if dtype.kind == "c" else dtype.type


def _fitted(value: Any, kind: Any) -> Any:
    """An argument of a saved module, in the layout and type that its kernel was written for."""
    if isinstance(kind, numba.types.Array):
        dtype = internals.dtype_of(kind.dtype)
        return np.asarray(value).astype(dtype, order="C", casting="safe", copy=False)
    return _scalar(kind)(value)
