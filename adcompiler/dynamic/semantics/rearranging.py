"""Functions that only move entries. Run on numbered entries, they tell us where each one goes."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.dynamic.record.reach import NUMBERS, holds
from adcompiler.dynamic.record.steps import Gather
from adcompiler.dynamic.record.tape import Ref, Tape, current, root_of
from adcompiler.dynamic.semantics import opaque, values


def apply(fn: Any, data: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`fn(*args, **kwargs)`. `data` holds the positions and keywords of what it rearranges."""
    tape = current()
    if args and type(first := args[0]) is np.ndarray and data[0] == 0 and 1 not in data:
        result = fn(*args, **kwargs)
        if type(result) is np.ndarray and root_of(result) is root_of(first):
            return result
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    moved = [key for key in given if key in data]
    operands: list[Any] = []
    for key in moved:
        given[key] = _listed(given[key], operands)
    if any(isinstance(v, np.ndarray) and v.dtype.kind not in "fciub" for v in operands):
        is_objects = all(values.kind_of(v) == "O" or not holds(tape, (v,)) for v in operands)
        if is_objects:
            return fn(*args, **kwargs)
        if any(values.kind_of(v) not in "fciubO" for v in operands):
            return opaque.run(fn, args, kwargs)
    result = _call(fn, given)
    if type(result) is np.ndarray and result.dtype.kind == "O":
        return _call(fn, given | {key: _as_objects(given[key]) for key in moved})
    if any(isinstance(v, np.ndarray) and v.dtype.kind == "O" for v in operands):
        return opaque.run(fn, args, kwargs)
    is_several = isinstance(result, list | tuple)
    outs = list(result) if is_several else [result]
    roots = {id(root_of(v)) for v in operands if isinstance(v, np.ndarray)}
    new = [
        k
        for k, v in enumerate(outs)
        if not isinstance(v, np.ndarray) or id(root_of(v)) not in roots
    ]
    numbering = _Numbering(tape)
    if new:
        given.update({key: numbering.of(given[key]) for key in moved})
    if numbering.sources:
        numbers = _call(fn, {k: v for k, v in given.items() if k not in ("dtype", "casting")})
        for k in new:
            outs[k] = numbering.record(outs[k], numbers[k] if is_several else numbers, operands)
    return type(result)(outs) if is_several else outs[0]


def _call(fn: Any, given: dict[Any, Any]) -> Any:
    args = [value for key, value in given.items() if type(key) is int]
    return fn(*args, **{key: value for key, value in given.items() if type(key) is str})


def _listed(value: Any, operands: list[Any]) -> Any:
    """`value` as nested lists and tuples, whose arrays and scalars go to `operands`."""
    if type(value) is not np.ndarray and not isinstance(value, list | tuple):
        value = values.nested_arrays(value)
    if isinstance(value, list | tuple):
        parts = [_listed(part, operands) for part in value]
        return parts if isinstance(value, list) else tuple(parts)
    if type(value) not in NUMBERS and not isinstance(value, str | None):
        value = np.asarray(value)
    operands.append(value)
    return value


def _as_objects(value: Any) -> Any:
    """NumPy would make new floats for an array of objects. These it only has to move."""
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_as_objects, value))
    return values.converted(np.asarray, value, object) if holds(current(), (value,)) else value


class _Numbering:
    """Numbers the varied entries from 1. All others are 0."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.sources: list[tuple[Ref, Any]] = []
        self.size = 1

    def of(self, value: Any) -> Any:
        if type(value) is list or type(value) is tuple:
            return type(value)(map(self.of, value))
        if isinstance(value, str | None):
            return value
        ref, start = self.tape.ref(value), self.size
        if type(value) is not np.ndarray:
            if ref is not None:
                self.sources.append((ref, start))
                self.size += 1
            return np.intp(0 if ref is None else start)
        if ref is None:
            return np.zeros_like(value, np.intp)
        self.size += value.size
        self.sources.append((ref, slice(start, self.size)))
        numbers = np.arange(start, self.size).reshape(value.shape)
        if value.flags.c_contiguous:
            return numbers
        # With order="K" or "A" the layout decides. Gaps keep a strided array from looking dense.
        gaps = 1 if value.flags.f_contiguous else 2
        like = np.empty_like(value, np.intp)
        strides = [gaps * stride for stride in like.strides]
        like = np.ndarray(value.shape, np.intp, np.empty(gaps * value.size, np.intp), 0, strides)
        like[...] = numbers
        return like

    def record(self, out: Any, numbers: Any, operands: list[Any]) -> Any:
        if values.kind_of(out) not in "fc":
            return values.pass_taint(self.tape, out, operands)
        if not isinstance(out, np.ndarray) or out.size != root_of(out).size:
            out = values.detached(out)  # an operand itself, or a broadcast of a temporary
        if (ref := self.tape.result(out)) is not None:
            index = np.array(np.real(numbers), np.intp)
            dtype = np.result_type(out, np.float64)
            self.tape.steps.append(Gather(ref, self.sources, index, self.size, dtype))
        return out
