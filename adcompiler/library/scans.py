"""Scans and searches in a few whole-array steps, for typed code that runs on NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.library.sorting import orderable, place_in
from adcompiler.rules.axes import Array, Axes, countable, entries_of, gathered, kept
from adcompiler.rules.registry import array_form


def _scanned(combine: Any, a: Array, axis: int | None) -> Array:
    """After each step, an entry covers twice as many of those before it."""
    if axis is None:
        return _scanned(combine, entries_of(a), 0)
    lines, reach = np.swapaxes(countable(a), axis, -1).copy(), 1
    while reach < lines.shape[-1]:
        later = combine(lines[..., reach:], lines[..., :-reach])
        lines, reach = np.concatenate((lines[..., :reach], later), -1), 2 * reach
    return np.swapaxes(lines, axis, -1)


@array_form(np.cumsum)
def _cumsum(a: Array, axis: int | None = None) -> Array:
    return _scanned(np.add, a, axis)


@array_form(np.cumprod)
def _cumprod(a: Array, axis: int | None = None) -> Array:
    return _scanned(np.multiply, a, axis)


@array_form(np.prod)
def _prod(a: Array, axis: Axes = None, *, keepdims: bool = False) -> Array:
    lines = gathered(countable(a), axis).copy()
    while lines.shape[-1] > 1:
        pairs = lines[..., :-1:2] * lines[..., 1::2]
        lines = np.concatenate((pairs, lines[..., 2 * pairs.shape[-1] :]), -1)
    result = np.sum(lines, axis=-1) + (lines.shape[-1] == 0)
    return kept(result, axis, np.ndim(a)) if keepdims else result


def _define_place_of(extreme: Any, function: Any) -> None:
    @array_form(function)
    def place_of_extreme(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        lines = gathered(orderable(a), axis)
        hits = (lines == extreme(lines, axis=-1, keepdims=True)) | (lines != lines)
        result = np.min(np.where(hits, np.arange(lines.shape[-1]), lines.shape[-1]), axis=-1)
        return kept(result, axis, np.ndim(a)) if keepdims else result


_define_place_of(np.max, np.argmax)
_define_place_of(np.min, np.argmin)


@array_form(np.searchsorted)
def _searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    if side not in ("left", "right"):
        raise ValueError("side must be 'left' or 'right'")
    table, v = orderable(a), orderable(v)
    if v.ndim == 0:
        return np.int64(place_in(table, v[()], side == "right"))
    low, span = np.zeros(v.shape, np.int64), len(table)
    while span > 0:  # the place is between low and low + span
        x = table[low + span // 2]
        passed = ((x <= v) | (v != v)) if side == "right" else ((x < v) | ((v != v) & (x == x)))
        low, span = low + passed * (span - span // 2), span // 2
    return low


@array_form(np.flatnonzero)
def _flatnonzero(a: Array) -> Array:
    return np.nonzero(entries_of(a))[0]
