"""Forward mode along many directions, in as few runs of a typed program as it and memory allow."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler.driver import jacobians
from adcompiler.driver.choosing import Call
from adcompiler.ir.nodes import NotTyped
from adcompiler.runtime.failures import OverBudget
from adcompiler.typed.pipeline import Mode, Request
from adcompiler.typed.program import Program

MOST_COPIES, MOST_OPERATIONS = 16, 4000  # where each direction is a copy of the tangent code
MOST_BYTES = 1 << 30  # that one run takes for its tangents
MOST_ENTRIES = 1 << 24  # of the seeds or the results of one run

Results = tuple[Sequence[Any], list[Any]]  # the outputs, and a matrix for each float one


def widest(program: Program, mode: Mode) -> int:
    """How many copies of its tangent code a program can hold."""
    size = max(program.size * (4 if mode == "hvp" else 1), 1)
    return max(1, min(MOST_COPIES, MOST_OPERATIONS // size)) if program.target.native else 1


def stacking(call: Call, mode: Mode) -> Request | None:
    """The request for any number of directions in one run, if the program has such code."""
    if not call.program.target.native or call.limit is not None:
        return None
    request = Request(mode, call.wrt, 0, stacked=True)
    try:
        call.program.prepare(request)
    except NotTyped:
        return None
    return request


def along(call: Call, mode: Mode, seeds: list[Any]) -> Results:
    """The last axis of each seed runs over the directions, as the columns of each matrix do."""
    request = stacking(call, mode)
    return _in_copies(call, mode, seeds) if request is None else _stacked(call, request, seeds)


def _stacked(call: Call, request: Request, seeds: list[Any]) -> Results:
    from adcompiler.runtime.native.launch import limited

    count = seeds[0].shape[-1]
    try:
        with limited(MOST_BYTES) if count > 4 else contextlib.nullcontext():
            outputs, found = call.program.run(request, call.leaves, seeds)
    except OverBudget:
        halves = zip(*(np.array_split(seed, 2, axis=-1) for seed in seeds), strict=True)
        runs = [_stacked(call, request, list(map(np.ascontiguousarray, half))) for half in halves]
        return runs[0][0], list(map(np.hstack, zip(runs[0][1], runs[1][1], strict=True)))
    return outputs, [matrix.reshape(-1, count) for matrix in found]


def _in_copies(call: Call, mode: Mode, seeds: list[Any]) -> Results:
    count, width = seeds[0].shape[-1], min(widest(call.program, mode), 4)
    columns: list[Sequence[Any]] = []
    for first in range(0, count, width):
        lanes = (min(k, count - 1) for k in range(first, first + width))
        batch = [_direction(seed, k) for k in lanes for seed in seeds]
        outputs, found = call.run(mode, batch, width)
        each = len(found) // width
        columns += [found[k * each : (k + 1) * each] for k in range(min(width, count - first))]
    return outputs, [np.stack(list(map(np.ravel, part)), 1) for part in zip(*columns, strict=True)]


def _direction(seed: Any, k: int) -> Any:
    return float(seed[k]) if seed.ndim == 1 else seed[..., k].copy()


def every(call: Call, mode: Mode, ins: list[Any], height: int) -> Results:
    """Along each entry of `ins`. `height` is the number of entries in the value, if known."""
    count = sum(map(np.size, ins))
    jacobians.require_room(height, count)
    matrices: list[Any] = []
    first = 0
    while first < count:
        last = min(first + max(4, MOST_ENTRIES // max(count, height)), count)
        outputs, found = along(call, mode, _units(ins, first, last))
        if not first:
            if last == count:
                return outputs, found
            jacobians.require_room(height := sum(map(len, found)), count)
            matrices = [np.empty((len(part), count), part.dtype) for part in found]
        for matrix, part in zip(matrices, found, strict=True):
            matrix[:, first:last] = part
        first = last
    return outputs, matrices


def _units(ins: list[Any], first: int, last: int) -> list[Any]:
    seeds, start = [], 0
    for leaf in ins:
        dtype = leaf.dtype if isinstance(leaf, np.ndarray) else float
        seed = np.eye(np.size(leaf), last - first, start - first, dtype)
        seeds.append(seed.reshape(*np.shape(leaf), last - first))
        start += np.size(leaf)
    return seeds
