"""Compares a gradient with finite differences."""

from __future__ import annotations

import contextlib
import functools
import numbers
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adcompiler.api import rules
from adcompiler.api.differences import Line, Vector
from adcompiler.api.flattening import flatten, flattened
from adcompiler.api.transforms import ValueAndPullback, ValueAndPushforward
from adcompiler.driver.arguments import as_floats, bind
from adcompiler.driver.options import Wrt, checked_wrt
from adcompiler.driver.recorded import bare_leaves, definition_site
from adcompiler.dynamic.semantics import values
from adcompiler.runtime import trees
from adcompiler.runtime.errors import ArgumentError, NonDifferentiableError, Obstacle
from adcompiler.singular.state import Saved

_MOST_ENTRIES = 200
_MOST_GROUPS = 8  # of the entries of the value, by size
_SEED = 0.5  # not one, which would let a rule pass that ignores its adjoint

Slopes = Callable[[Vector], Vector]  # along a direction, for each row of weights


class Comparison(NamedTuple):
    entry: str
    derivative: float
    estimate: float
    misfit: float  # in units of the tolerance

    def __str__(self) -> str:
        got, want = self.derivative, self.estimate
        return f"the derivative by {self.entry} is {got!r}, but finite differences give {want!r}"


def check_gradient(
    fn: Any, /, *args: Any, wrt: Wrt = 0, backend: str = "auto", rtol: float = 1e-5, **kwargs: Any
) -> None:
    """Raise `AssertionError`, naming the worst entry, where finite differences disagree.

    A value that is not a scalar is summed with fixed random weights. Of a large argument, 200
    entries are checked, and one random direction through all of them.
    """
    if not isinstance(rtol, numbers.Real) or not rtol >= 0:
        raise ArgumentError(f"rtol must be a number that is not negative, not {rtol!r}")
    failed = [row for row in comparisons(fn, args, kwargs, wrt, backend, rtol) if row.misfit > 1]
    if failed:
        raise AssertionError(str(max(failed, key=lambda row: row.misfit)))


def comparisons(
    fn: Any, args: Any, kwargs: dict[str, Any], wrt: Wrt, backend: str, rtol: float = 1e-5
) -> Iterator[Comparison]:
    subject = _Subject(fn, args, kwargs, checked_wrt(wrt))
    names = list(subject.names())
    point, rng = subject.point, np.random.default_rng(0)
    scales = np.where(np.isfinite(point), np.where(point == 0, 1.0, np.abs(point)), 0.0)
    entries = np.sort(rng.permutation(np.flatnonzero(scales))[:_MOST_ENTRIES])
    across = scales * rng.choice([-1.0, 1.0], len(point))
    floors = np.full(len(subject.weights), np.finfo(float).tiny)
    try:
        gradients = subject.gradients(backend)
    except NonDifferentiableError:
        if not subject.has_forward_mode():
            raise
        slopes: Slopes = subject.tangents
    else:
        slopes = functools.partial(_along, gradients)
        # An entry that should be zero has the rounding errors of the others.
        sizes = np.abs(np.where(np.isfinite(gradients), gradients, 0.0)) * scales
        floors += subject.precisions.max(initial=0.0) ** 0.75 * sizes.max(1, initial=0.0)

    def compared(name: str, slopes: Slopes, k: int | None = None) -> Comparison:
        direction = across if k is None else 1.0 * (np.arange(len(point)) == k)
        start, unit = (1.0, 1.0) if k is None else (point[k], max(scales[k], 1.0))
        along = functools.cache(lambda distance: subject.moved(distance * direction))
        line = Line(along, subject.weights, start, subject.precisions[direction != 0].max())
        got = slopes(direction)
        with np.errstate(all="ignore"):
            misfits, wanted = line.judged(got, rtol, floors / unit)
        row = np.argmax(misfits)
        return Comparison(name, float(got[row]), float(wanted[row]), float(misfits[row]))

    yield from (compared(names[k], slopes, k) for k in entries)
    if np.count_nonzero(scales) > _MOST_ENTRIES:
        yield compared("a random direction", slopes)
    if entries.size and slopes != subject.tangents and subject.has_forward_mode():
        yield compared("a random direction in forward mode", subject.tangents)


def _along(gradients: Vector, direction: Vector) -> Vector:
    return gradients[:, direction != 0] @ direction[direction != 0]


class _Subject:
    """A call as a function between vectors. Each evaluation finds the same state."""

    def __init__(self, fn: Any, args: Any, kwargs: dict[str, Any], wrt: Wrt) -> None:
        self.fn, self.forward = fn, ValueAndPushforward(fn, wrt)
        self.arguments = bind(fn, wrt, args, kwargs)
        self.chosen = list(map(as_floats, self.arguments.chosen(), self.arguments.keys))
        # One by one, since two of them may be the same list.
        vectors, self._unflatten = zip(*map(flatten, self.chosen), strict=True)
        self.point, self._ends = np.concatenate(vectors), np.cumsum(list(map(len, vectors)))[:-1]
        self._saved = Saved()
        self._saved.add([args, kwargs, fn])
        if type(own := getattr(fn, "__func__", fn)) is types.FunctionType:
            self._saved.add_function(own)

        with self._call_at(self.point) as (args, kwargs):
            self.value = _as_floats(trees.mapped(fn(*args, **kwargs), _copied))
        if not bare_leaves(self.value):
            what = f"the function returned a {type(self.value).__name__} with no numbers in it"
            raise ArgumentError(Obstacle(what, definition_site(fn), "there is nothing to compare."))
        outputs, self._like_value = flattened(self.value, trees.mirror)
        self._seeds = _weights(outputs)
        weights = np.array([_entries(self._like_value(row)) for row in self._seeds])
        self._is_compared = weights.any(0)
        self.weights = weights[:, self._is_compared]
        precisions = np.concatenate(list(map(_precisions, self.chosen)))
        self.precisions = np.maximum(precisions, _precisions(self.value).max(initial=0.0))

    @contextlib.contextmanager
    def _call_at(self, vector: Vector) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        parts = zip(self._unflatten, np.split(vector, self._ends), strict=True)
        try:
            yield self.arguments.with_chosen([unflatten(part) for unflatten, part in parts])
        finally:
            self._saved.restore()

    @contextlib.contextmanager
    def _call_as_given(self) -> Iterator[tuple[list[Any], dict[str, Any]]]:
        try:
            yield self.arguments.with_chosen(self.arguments.chosen())
        finally:
            self._saved.restore()

    def moved(self, move: Vector) -> Vector:
        """The value at another point, or NaN if it fails there or has another size."""
        try:
            with self._call_at(self.point + move) as (args, kwargs):
                return _entries(self.fn(*args, **kwargs))[self._is_compared]
        except Exception:
            return np.full(self.weights.shape[1], np.nan)

    def gradients(self, backend: str) -> Vector:
        derivative = ValueAndPullback(self.fn, self.forward.wrt, backend=backend)
        with self._call_as_given() as (args, kwargs):
            value, pullback = derivative(*args, **kwargs)
            with pullback:
                seeds = (self._like_value(_SEED * row) for row in self._seeds)
                found = [pullback(seed if bare_leaves(value) else None) for seed in seeds]
        return np.array([flattened(gradient, trees.mirror)[0] for gradient in found]) / _SEED

    def tangents(self, direction: Vector) -> Vector:
        pairs = zip(self.chosen, np.split(_SEED * direction, self._ends), strict=True)
        tangent = self.forward.per_wrt(tuple(flattened(x, trees.mirror)[1](d) for x, d in pairs))
        with self._call_as_given() as (args, kwargs):
            found = self.forward(*args, **kwargs, tangent=tangent)[1]
        return self.weights @ _entries(found)[self._is_compared] / _SEED

    def has_forward_mode(self) -> bool:
        """Whether a user may have given it rules for that, and none is missing."""
        if rules.has_forward_rules:
            with contextlib.suppress(NonDifferentiableError):
                self.tangents(np.ones(len(self.point)))
                return True
        return False

    def names(self) -> Iterator[str]:
        for key, value in zip(self.arguments.keys, self.chosen, strict=True):
            yield from _entry_names(f"argument {key!r}", value)


def _copied(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _as_floats(value: Any) -> Any:
    """A function may return an integer on a path where it is flat."""
    return value * 1.0 if values.kind_of(value) in "iu" else value


def _entries(value: Any) -> Vector:
    """As a pullback counts them: twice, in a list that the value holds twice."""
    pairs = trees.aligned(_as_floats(value), None, "the value", repeats=True)
    return flattened([leaf for leaf, _ in pairs], trees.mirror)[0]


def _weights(outputs: Vector) -> Vector:
    """A row for each group of entries of like size, so that large ones do not hide the others."""
    if outputs.size <= 1 or not (is_finite := np.isfinite(outputs)).any():
        return np.ones((1, outputs.size))
    sizes = np.abs(np.where(is_finite, outputs, 0.0))
    with np.errstate(all="ignore"):
        groups = np.fmin(np.log10(sizes.max() / sizes) // 3, _MOST_GROUPS - 1)
    weights = np.random.default_rng(0).uniform(0.5, 1.5, outputs.size) * is_finite
    return weights * (groups == np.unique(groups[is_finite])[:, None])


def _precisions(value: Any) -> Vector:
    """Of each entry, in the order of `flatten`."""
    leaves = list(map(np.asarray, bare_leaves(value)))
    each = [max(float(np.finfo(leaf.dtype).eps), np.finfo(float).eps) for leaf in leaves]
    return np.repeat(each, [leaf.size * (1 + np.iscomplexobj(leaf)) for leaf in leaves])


def _entry_names(name: str, value: Any) -> Iterator[str]:
    """In the order of `flatten`."""
    waiting, seen = [(name, value)], set()
    while waiting:
        name, value = waiting.pop()
        if trees.is_float(value):
            for part in (".real", ".imag") if np.iscomplexobj(value) else ("",):
                for index in np.ndindex(np.shape(value)):
                    yield f"{name}{list(index) or ''}{part}"
        elif isinstance(value, tuple) or id(value) not in seen:
            seen.add(id(value))
            form = "{}[{!r}]" if isinstance(value, dict | list | tuple) else "{}.{}"
            waiting += [(form.format(name, k), v) for k, v in reversed(trees.children(value) or [])]
