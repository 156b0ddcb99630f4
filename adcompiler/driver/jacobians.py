"""A Jacobian from one recording: a sweep for each row, or for each column."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler.driver.arguments import is_array_in_lists
from adcompiler.driver.recorded import Run, bare_leaves
from adcompiler.dynamic import call
from adcompiler.dynamic.semantics import values
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError


def as_one_array(value: Any) -> Any:
    """A list of numbers as the array that it stands for, and integers as floats."""
    if is_array_in_lists(value):
        value = values.as_array(value)
    return value * 1.0 if values.kind_of(value) in "biu" else value


def require_room(rows: int, columns: int) -> None:
    """Pages are handed out lazily, so a matrix that cannot fit would fail only much later."""
    if (nbytes := 8 * rows * columns) > _MEMORY:
        raise MemoryError(
            f"a dense {rows} by {columns} matrix of derivatives takes {nbytes / 1e9:.0f} GB, which "
            "is more than this machine has. If most entries are zero, pass `sparse=True`."
        )


def _physical_memory() -> int:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return 1 << 36


_MEMORY = _physical_memory()


def jacobian(run: Run, mode: str, per_wrt: Callable[[tuple[Any, ...]], Any]) -> Any:
    """The structure of the value, around that of the arguments, around blocks of the matrix."""
    recording, outs = run.recording, bare_leaves(run.value)
    ins = [leaf for argument in run.inputs for leaf in bare_leaves(argument)]
    if any(map(np.iscomplexobj, ins)) and any(map(np.iscomplexobj, outs)):
        raise ArgumentError(
            "a Jacobian from complex numbers to complex numbers is not one array: "
            "return the real and imaginary parts"
        )
    require_room(sum(map(np.size, outs)), sum(map(np.size, ins)))
    if mode == "auto":
        is_tall = sum(map(np.size, ins)) <= sum(map(np.size, outs))
        can_go_forward, can_go_back = map(recording.has_rules_for, ("forward", "backward"))
        mode = "forward" if can_go_forward and (is_tall or not can_go_back) else "reverse"
    if mode == "reverse":
        blocks = _blocks(recording.pullback, outs, ins)
    else:
        columns = _blocks(recording.pushforward, ins, outs)
        blocks = [[column[k].T for column in columns] for k in range(len(outs))]
    return arranged(run.value, run.inputs, blocks, per_wrt)


def arranged(value: Any, inputs: list[Any], blocks: list[list[Any]], per_wrt: Any) -> Any:
    """`blocks` has a matrix for each leaf of the value and each leaf of the inputs."""
    rows = []
    for y, row in zip(bare_leaves(value), blocks, strict=True):
        remaining = iter(row)
        rows.append(per_wrt(tuple(_arranged(y, x, remaining) for x in inputs)))
    return trees.mirror(value, rows)


def _blocks(sweep: Any, starts: list[Any], ends: list[Any]) -> list[list[Any]]:
    """For each start and each end, the matrix of a row for each entry of the start."""
    blocks = []
    for k, start in enumerate(starts):
        rows = []
        for entry in range(np.size(start)):
            results = sweep(_unit(starts, k, entry, 1.0))
            if np.iscomplexobj(start):
                across = sweep(_unit(starts, k, entry, 1j))
                results = [call(_joined, *pair) for pair in zip(results, across, strict=True)]
            rows.append(results)
        matrices = [values.as_array([row[j] for row in rows]) for j in range(len(ends))]
        shapes = [(np.size(start), np.size(end)) for end in ends]
        blocks.append([call(np.reshape, *pair) for pair in zip(matrices, shapes, strict=True)])
    return blocks


def _joined(real: Any, imag: Any) -> Any:
    return real + 1j * imag


def _unit(leaves: list[Any], k: int, entry: int, one: complex) -> list[Any]:
    seed = np.zeros(np.shape(leaves[k]), np.result_type(leaves[k]))
    seed.flat[entry] = one
    return [seed[()] if j == k else None for j in range(len(leaves))]


def _arranged(y: Any, argument: Any, blocks: Any) -> Any:
    """The derivative of `y` by one argument, from the next few of `blocks`."""
    leaves = bare_leaves(argument)
    parts = [next(blocks) for _ in leaves]
    if is_array_in_lists(argument) and sum(map(np.size, leaves)) == np.size(argument) > 0:
        return call(_shaped, call(np.hstack, parts), np.shape(y) + np.shape(argument))
    shapes = [np.shape(y) + np.shape(leaf) for leaf in leaves]
    return trees.mirror(
        argument, [call(_shaped, *pair) for pair in zip(parts, shapes, strict=True)]
    )


def _shaped(block: Any, shape: tuple[int, ...]) -> Any:
    return np.ascontiguousarray(block).reshape(shape)[()]
