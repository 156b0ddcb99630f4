"""`@kernel`: compiles a function of scalar loops with Numba, and runs it in an arena."""

from __future__ import annotations

import ast
import contextlib
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.core.cgutils import ir
from numba.extending import intrinsic

from adcompiler.runtime.failures import OverBudget
from adcompiler.runtime.native import arena, words
from adcompiler.runtime.native.arithmetic import I64, Value
from adcompiler.runtime.native.translate import (
    OUT_OF_MEMORY,
    Array,
    Translator,
    register_type,
    stored_type,
)

Failures = Sequence[tuple[type[BaseException], str]]
SCALARS = {
    "float": (float, numba.float64),
    "int": (int, numba.int64),
    "bool": (bool, numba.boolean),
}
NO_LIMIT = 1 << 62
MOST_KEPT = 1 << 29  # bytes that a thread keeps between calls, to save faulting them in again


class _Memory(threading.local):
    def __init__(self) -> None:
        self.buffer = np.empty(1 << 13, np.int64)
        self.limit = NO_LIMIT


memory = _Memory()


@contextlib.contextmanager
def limited(limit: int) -> Iterator[None]:
    """Kernels that this thread runs meanwhile raise `OverBudget`, rather than take more bytes."""
    memory.limit = max(limit, 1 << 12)
    try:
        yield
    finally:
        memory.limit = NO_LIMIT


def kernel(failures: Failures) -> Callable[[Any], Kernel]:
    return lambda fn: Kernel(fn, failures)


class Kernel:
    def __init__(self, fn: Any, failures: Failures) -> None:
        self.failures, self.scope = failures, fn.__globals__
        self.tree = ast.parse(inspect.getsource(fn)).body[0]
        self.params = [_parameter_type(p.annotation) for p in self.tree.args.args]  # type: ignore[attr-defined]
        self.compiled = self._compile(fn)

    def __call__(self, *args: Any) -> Any:
        buffer, limit = memory.buffer, memory.limit
        try:
            status, extra, results = self.compiled(buffer, limit, *args)
        except TypeError:
            fitted = map(_fitted, args, self.params)
            status, extra, results = self.compiled(buffer, limit, *fitted)
        if extra and not status and buffer.nbytes < min(MOST_KEPT, limit):
            memory.buffer = np.empty(min(buffer.nbytes + extra, MOST_KEPT, limit) // 8, np.int64)
        if not status:
            return results
        if status == OUT_OF_MEMORY:
            raise (
                OverBudget if limit != NO_LIMIT else MemoryError("the derivative ran out of memory")
            )
        error, message = self.failures[status - 1]
        raise error(message)

    def jitted(self) -> Any:
        """The kernel as a function that other Numba code can call."""
        rows = [
            "def run(*args):",
            "    status, _, results = compiled(np.empty(1 << 10, np.int64), NO_LIMIT, *args)",
        ]
        scope = {"compiled": self.compiled, "np": np, "NO_LIMIT": NO_LIMIT}
        for status, (error, message) in [
            (OUT_OF_MEMORY, (MemoryError, "out of memory")),
            *enumerate(self.failures, 1),
        ]:
            scope[f"error{status + 1}"], scope[f"message{status + 1}"] = error, message
            rows.append(f"    if status == {status}: raise error{status + 1}(message{status + 1})")
        exec("\n".join([*rows, "    return results"]), scope)
        return numba.njit(scope["run"])

    def _compile(self, fn: Any) -> Any:
        """Numba sees a one-line function, filed under the kernel's own name for its cache."""
        names = ", ".join(f"a{k}" for k in range(len(self.params)))
        text = f"def {fn.__name__}(buffer, limit, {names}): return body(buffer, limit, ({names}{',' * bool(names)}))"
        scope = {"__name__": fn.__module__, "body": intrinsic(self._typed)}
        exec(compile(text, fn.__code__.co_filename, "exec"), scope)
        signature = (numba.int64[::1], numba.int64, *self.params)
        options = {"nogil": True, "no_cfunc_wrapper": True, "no_rewrites": True}
        if self.scope.get("__cached_on_disk__", True):
            # A damaged or unwritable cache is no reason to fail.
            for _ in range(2):
                with contextlib.suppress(Exception):
                    cached = numba.njit(cache=True, **options)(scope[fn.__name__])
                    try:
                        cached.compile(signature)
                    except Exception:
                        cached._cache.flush()
                        raise
                    cached.disable_compile()
                    return cached
        return numba.njit([signature], **options)(scope[fn.__name__])

    @property
    def _typed(self) -> Any:
        def body(typing_context: Any, buffer: Any, limit: Any, args: Any) -> Any:
            results = self._translate(ir.Module())[1]
            kinds = [
                numba.types.Array(numba.from_dtype(r.dtype), len(r.shape), "C")
                if isinstance(r, Array)
                else SCALARS[r.type.__name__][1]
                for r in results
            ]
            returns = numba.types.Tuple([numba.int64, numba.int64, numba.types.Tuple(kinds)])
            return returns(buffer, limit, args), self._generate

        return body

    def _translate(self, module: Any) -> tuple[Any, list[Any]]:
        """`status = body(arena, results, *arguments)`, which writes its results as words."""
        kinds = [I64.as_pointer(), I64.as_pointer()]
        for param in self.params:
            if isinstance(param, numba.types.Array):
                kinds += [stored_type(_element(param)).as_pointer(), *[I64] * param.ndim]
            else:
                kinds.append(register_type(_scalar(param)))
        function = ir.Function(module, ir.FunctionType(I64, kinds), module.get_unique_name("body"))
        function.linkage = "internal"
        function.attributes.add("noinline")
        for arg in function.args:
            if isinstance(arg.type, ir.PointerType):
                arg.add_attribute("noalias")  # those that are written are copies of our own
        t, args = Translator(function, self.scope), iter(function.args)
        t.arena, out = Value(next(args), words.pointer(np.int64)), next(args)
        for node, param in zip(self.tree.args.args, self.params, strict=True):  # type: ignore[attr-defined]
            if isinstance(param, numba.types.Array):
                data = Value(next(args), words.pointer(_element(param)))
                t.bind(
                    node.arg, Array(data, None, [Value(next(args), int) for _ in range(param.ndim)])
                )
            else:
                t.bind(node.arg, Value(next(args), _scalar(param)))
        t.run(self.tree.body)  # type: ignore[attr-defined]
        results = [r if isinstance(r, Array) else t.as_value(r) for r in t.returned]
        for k, value in enumerate(_words(results)):
            t.b.store(value.ir, t.b.bitcast(t.b.gep(out, [I64(k)]), value.ir.type.as_pointer()))
        t.b.ret(I64(0))
        t.finish()
        return function, results

    def _generate(self, context: Any, b: Any, signature: Any, args: Any) -> Any:
        function, results = self._translate(b.module)
        buffer = context.make_array(signature.args[0])(context, b, args[0])
        state, start = buffer.data, b.ptrtoint(buffer.data, I64)
        size = b.mul(buffer.nitems, I64(8))
        size = b.select(b.icmp_signed("<", args[1], size), args[1], size)
        first = {
            arena.CURSOR: b.add(start, I64(8 * arena.HEADER_WORDS)),
            arena.END: b.add(start, size),
        }
        first |= {
            arena.CHUNKS: I64(0),
            arena.EXTRA: I64(0),
            arena.PEAK: I64(0),
            arena.BUDGET: b.sub(args[1], size),
        }
        for k, value in first.items():
            b.store(value, b.gep(state, [I64(k)]))
        given = []
        for value, kind, param in zip(
            cgutils.unpack_tuple(b, args[2]), signature.args[2], self.params, strict=True
        ):
            if isinstance(param, numba.types.Array):
                array = context.make_array(kind)(context, b, value)
                given += [b.bitcast(array.data, stored_type(_element(param)).as_pointer())]
                given += cgutils.unpack_tuple(b, array.shape)
            else:
                given.append(value)
        count = len(_words(results))
        out = b.bitcast(
            cgutils.alloca_once(b, ir.ArrayType(I64, count), zfill=True), I64.as_pointer()
        )
        status = b.call(function, [state, out, *given])
        read = iter(
            b.load(b.bitcast(b.gep(out, [I64(k)]), word.ir.type.as_pointer()))
            for k, word in enumerate(_words(results))
        )
        kinds = signature.return_type[2]
        values = [
            _exported(context, b, kind, read, status)
            if isinstance(kind, numba.types.Array)
            else next(read)
            for kind in kinds
        ]
        peak = b.load(b.gep(state, [I64(arena.PEAK)]))
        caller = Translator.__new__(Translator)
        caller.function, caller.b = b.function, b
        caller.call(
            arena.rewind, [Value(state, words.pointer(np.int64)), *[Value(I64(0), int)] * 4]
        )
        inner = context.make_tuple(b, kinds, values)
        return context.make_tuple(b, signature.return_type, [status, peak, inner])


def _words(results: list[Any]) -> list[Value]:
    return [v for r in results for v in ([r.data, *r.shape] if isinstance(r, Array) else [r])]


def _exported(context: Any, b: Any, kind: Any, read: Any, status: Any) -> Any:
    """A new array with a copy of a result. After a failure it is empty."""
    source, shape = next(read), [next(read) for _ in range(kind.ndim)]
    dtype, shape_type = (
        kind.dtype,
        numba.types.UniTuple(numba.intp, kind.ndim) if shape else numba.types.Tuple([]),
    )
    lengths = context.make_tuple(b, shape_type, shape)
    value = context.compile_internal(
        b, lambda shape: np.empty(shape, dtype), kind(shape_type), [lengths]
    )
    array = context.make_array(kind)(context, b, value)
    with b.if_then(b.icmp_signed("==", status, I64(0))):
        cgutils.raw_memcpy(b, array.data, source, array.nitems, array.itemsize)
    return value


def _parameter_type(annotation: Any) -> Any:
    if isinstance(annotation, ast.Name):
        return SCALARS[annotation.id][1]
    dtype, _, axes = annotation.value.partition("[")
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), axes.count(":"), "C", readonly=True)


def _scalar(param: Any) -> type:
    return next(kind for kind, in_numba in SCALARS.values() if in_numba == param)


def _element(param: Any) -> Any:
    dtype = numba.np.numpy_support.as_dtype(param.dtype)
    return np.float64 if dtype.kind == "c" else dtype.type


def _fitted(value: Any, param: Any) -> Any:
    """An argument of a saved module, in the layout and type that its kernel was written for."""
    if isinstance(param, numba.types.Array):
        dtype = numba.np.numpy_support.as_dtype(param.dtype)
        return np.asarray(value).astype(dtype, order="C", casting="safe", copy=False)
    return _scalar(param)(value)
