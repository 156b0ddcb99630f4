"""Calls of what `@vectorize` and `@guvectorize` have made: a kernel, broadcast over arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler.frontend.jitted import internals, loops
from adcompiler.frontend.jitted.arithmetic import converted, in_order, overlaps
from adcompiler.frontend.jitted.path import Kind, Path, Step, Value

Kernel = Callable[..., Value]  # `kernel(path, compilation, *entries)`


def called(
    path: Path,
    fn: Any,
    kernel: Kernel,
    result_of: Callable[[tuple[Any, ...]], Kind],
    args: Sequence[Value],
    kwargs: dict[str, Value],
    is_from_python: bool,
) -> Value:
    """`result_of` gives the kernel's result for types that it has not been compiled for.

    Called from Python, NumPy copies what overlaps an output. Called from Numba, nothing does.
    """
    if kwargs.keys() - {"out"}:
        cause = f"Numba's ufunc has a derivative only with no keyword but `out`: {[*kwargs]}."
        path.refuse(f"this call to `{fn.__name__}`", cause, "leave the keywords out.")
    given = [x if path.kind(x) else path.call(np.asarray, x) for x in (*args, *kwargs.values())]
    if not all(map(path.kind, given)):
        cause = "one of its arguments is not an array of numbers."
        path.refuse(f"this call to `{fn.__name__}`", cause, "pass plain arrays.")
    if internals.is_gufunc(fn):
        return _generalized(path, fn, kernel, given, is_from_python)
    count = internals.dispatcher_of(fn).py_func.__code__.co_argcount
    inputs, outs = given[:count], given[count:]
    if len(inputs) < count or len(outs) > 1:
        path.fail(TypeError, f"{fn.__name__}() takes {count} arguments")
    kinds: Any = list(map(path.kind, inputs))
    if (compilation := _loop_for(path, fn, inputs)) is None:
        dtype = result_of(tuple(internals.type_from(Kind(kind.dtype)) for kind in kinds)).dtype
    else:
        dtype = internals.kind_from(compilation.signature.return_type).dtype
    entry = Step(lambda path, *x: converted(path, kernel(path, compilation, *x), dtype))
    if outs and not is_from_python and overlaps(path, outs[0], inputs):
        return in_order(path, entry, outs[0], inputs)
    if not any(kind.ndim for kind in kinds):
        numbers = [x if k.ndim is None else _entry(path, x, ()) for x, k in zip(inputs, kinds)]  # noqa: B905
        result = path.call(dtype.type, entry.run(path, *numbers))
    else:
        result = path.call(loops.vectorized, entry, dtype, tuple(inputs))
    for out in outs:
        path.store(out, ..., result)
    return outs[0] if outs else result


def _entry(path: Path, array: Value, index: Any) -> Value:
    return path.call(operator.getitem, array, index)


def _loop_for(path: Path, fn: Any, inputs: Sequence[Value]) -> Any:
    """The first compilation that NumPy would pick, or None if Numba would make another."""
    options = internals.compilations(internals.dispatcher_of(fn))
    dtypes = [path.kind(x).dtype for x in inputs]  # type: ignore[union-attr]
    if options:
        weak = [path.python_class(x) or dtype for x, dtype in zip(inputs, dtypes, strict=True)]
        try:
            dtypes = list(fn.ufunc.resolve_dtypes((*weak, *[None] * fn.ufunc.nout)))[: len(inputs)]
        except TypeError as error:
            if internals.has_fixed_signatures(fn):
                path.fail(TypeError, str(error))
    for compilation in options:
        kinds = map(internals.kind_from, compilation.signature.args[: len(inputs)])
        if [kind.dtype for kind in kinds] == dtypes:
            return compilation
    return None


def _is_copied(path: Path, x: Value, outs: Sequence[Value], has_cores: bool) -> bool:
    """An input that is itself the output is copied only if the kernel sees whole axes of it."""
    return any(has_cores if x is out else overlaps(path, out, [x]) for out in outs)


def _generalized(path: Path, fn: Any, kernel: Kernel, given: list[Value], copies: bool) -> Value:
    axes_in, axes_out = internals.core_axes(fn)
    inputs, outs = given[: len(axes_in)], given[len(axes_in) :]
    if len(inputs) < len(axes_in) or len(outs) not in (0, len(axes_out)):
        path.fail(TypeError, f"{fn.__name__}() takes {len(axes_in)} inputs")
    compilation = _loop_for(path, fn, inputs) if fn.ufunc is not None else None
    if not axes_out or (compilation is None and not outs):
        cause = "it has no outputs, or their types are not declared."
        path.refuse(f"this call to `{fn.__name__}`", cause, "give it signatures with outputs.")
    cores = [*axes_in, *axes_out]
    if compilation is None:
        kinds = [Kind(path.kind(x).dtype, len(c) or None) for x, c in zip(given, cores)]  # type: ignore[union-attr]  # noqa: B905
    else:
        kinds = list(map(internals.kind_from, compilation.signature.args))
    lengths: dict[str, Value] = {}
    outers = []
    for x, core in zip(given, cores, strict=False):
        shape = path.call(np.shape, x)
        if len(shape) < len(core):
            path.fail(ValueError, f"an operand of {fn.__name__} does not have enough dimensions")
        outers.append(shape[: len(shape) - len(core)])
        for name, length in zip(core, shape[len(shape) - len(core) :], strict=True):
            path.call(loops.require_equal, lengths.setdefault(name, length), length)
    outer = path.call(np.broadcast_shapes, *outers)
    shapes = [(*outer, *(lengths[name] for name in core)) for core in cores]
    made = [
        path.call(np.empty, shape, kind.dtype)
        for shape, kind in list(zip(shapes, kinds, strict=True))[len(given) :]
    ]
    operands = []
    for k, (x, shape, core, kind) in enumerate(zip(given + made, shapes, cores, kinds)):  # noqa: B905
        is_input = k < len(inputs)
        if is_input and copies and _is_copied(path, x, outs, any(cores)):
            x = path.call(np.copy, x)
        if is_input and outer:
            x = path.call(np.broadcast_to, x, shape)
        elif not is_input and path.kind(x).dtype != kind.dtype:  # type: ignore[union-attr]
            path.refuse(
                f"this output of `{fn.__name__}`", f"it is not {kind.dtype}.", "convert it."
            )
        x = converted(path, x, kind.dtype)
        # A number is written, and may be read, as an array of one entry.
        is_boxed = not core and (kind.ndim is not None or not is_input)
        operands.append(_entry(path, path.call(np.asarray, x), (..., None)) if is_boxed else x)
    each = Step(lambda path, *parts: kernel(path, compilation, *parts))
    path.call(loops.core_by_core, each, len(outer), tuple(operands))
    results = [x if path.kind(x).ndim else _entry(path, x, ()) for x in made] or outs  # type: ignore[union-attr]
    return results[0] if len(results) == 1 else tuple(results)
