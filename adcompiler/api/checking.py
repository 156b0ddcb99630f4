"""Compares a gradient with finite differences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from adcompiler.api.flattening import flatten, flattened
from adcompiler.api.transforms import ValueAndPullback
from adcompiler.driver.arguments import as_floats, bind
from adcompiler.driver.options import Wrt
from adcompiler.dynamic.snapshot import Snapshot
from adcompiler.runtime import trees

_MOST_ENTRIES = 200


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
    failed = [row for row in comparisons(fn, args, kwargs, wrt, backend, rtol) if row.misfit > 1]
    if failed:
        raise AssertionError(str(max(failed, key=lambda row: row.misfit)))


def comparisons(
    fn: Any, args: Any, kwargs: dict[str, Any], wrt: Wrt, backend: str, rtol: float = 1e-5
) -> Iterator[Comparison]:
    derivative = ValueAndPullback(fn, wrt, backend=backend, persistent=False)
    arguments = bind(fn, derivative.wrt, args, kwargs)
    chosen = list(map(as_floats, arguments.chosen(), arguments.keys))
    point, unflatten = flatten(chosen)
    rng = np.random.default_rng(0)

    value, pullback = derivative(*args, **kwargs)
    outputs, like_value = flattened(value, trees.substituted)
    weights = rng.uniform(0.5, 1.5, outputs.size) if outputs.size > 1 else np.ones(outputs.size)
    gradient = flatten(pullback(like_value(weights)))[0]

    def plain(vector: np.ndarray) -> float:
        args, kwargs = arguments.with_chosen(unflatten(vector))
        before = Snapshot((args, kwargs))
        try:
            result = fn(*args, **kwargs)
            entries = flatten(result)[0]  # none, if it is an integer on this path
            return float(weights @ entries if entries.size else np.sum(result))
        finally:
            before.restore(before.changed())

    leaves = [np.asarray(leaf) for leaf in trees.leaves([chosen, value])]
    precision = max([float(np.finfo(leaf.dtype).eps) for leaf in leaves], default=0.0)
    scales = np.where(point == 0, 1.0, np.abs(point))
    names = list(_entry_names(chosen, arguments.keys))
    for name, direction in _directions(names, rng):
        got = float(gradient[direction != 0] @ direction[direction != 0])
        size = float(np.max(scales[direction != 0]))
        misfit, want = _best_difference(plain, point, direction, size, got, precision, rtol)
        yield Comparison(name, got, want, misfit)


def _directions(names: list[str], rng: Any) -> Iterator[tuple[str, np.ndarray]]:
    count = len(names)
    for k in np.sort(rng.permutation(count)[:_MOST_ENTRIES]):
        yield names[k], 1.0 * (np.arange(count) == k)
    if count > _MOST_ENTRIES:
        yield "a random direction", rng.choice([-1.0, 1.0], count)


def _best_difference(
    plain: Any, point: Any, direction: Any, size: float, got: float, precision: float, rtol: float
) -> tuple[float, float]:
    """The least misfit over a few step lengths, in units of the tolerance, and that estimate."""
    estimates, refuting = [], np.nan
    for step in size * precision**0.25 * np.array([1.0, 1e-1, 1e-2]):
        near, back, far, far_back = (plain(point + k * step * direction) for k in (1, -1, 2, -2))
        want = float((8 * (near - back) - (far - far_back)) / (12 * step))
        rounding = 8 * precision * max(abs(near), abs(back)) / step
        tolerance = max(rtol, precision**0.5) * abs(want) + rounding + 1e-300
        misfit = abs(got - want) / tolerance
        if misfit <= 1 and abs(refuting - want) <= tolerance:
            break  # this step is too short to tell the derivative from what a longer one found
        estimates.append((misfit if misfit == misfit else np.inf, want))
        if misfit <= 1:
            break
        # More than curvature, or a kink within the step, can have added to the estimate.
        doubt = abs(near - back - (far - far_back) / 2) + abs(near + back - far - far_back)
        if abs(got - want) > tolerance + doubt / step:
            refuting = want
    return min(estimates, key=lambda estimate: estimate[0])


def _entry_names(chosen: list[Any], keys: list[Any]) -> Iterator[str]:
    """In the order of `flatten`."""
    waiting = [(f"argument {key!r}", value) for key, value in zip(keys, chosen, strict=True)][::-1]
    seen = set()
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
