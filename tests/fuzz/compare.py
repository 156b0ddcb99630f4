"""Judges one program: every way of differentiating it must agree with the oracle."""

from __future__ import annotations

import contextlib
import functools
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np

import adcompiler as ad
from adcompiler.api.derivative import Derivative
from adcompiler.driver.choosing import paths
from adcompiler.dynamic.regions import Offload

from . import oracle
from .loading import loaded, quiet

EXTRAS = "dynamic unoptimised forward second checkpoints pullback regions columns rows".split()
POINTS = 3  # one compilation serves them all, and each takes other branches
LARGEST = 1e6


@dataclass
class Verdict:
    wrong: str = ""  # the comparison that failed
    internal: str = ""  # the comparison in which the compiler raised, and where
    detail: str = ""
    compared: int = 0  # points at which the oracle has a slope
    refusals: list[str] = field(default_factory=list)  # of the typed path, for the gradient

    @property
    def fault(self) -> str:
        return self.wrong or self.internal


class Mismatch(Exception):
    pass


def extras_by_lot(text: str, one_in: int) -> list[str]:
    rng = np.random.default_rng(zlib.crc32(text.encode()))
    return [extra for extra in EXTRAS if not rng.integers(one_in)]


def judge(text: str, backend: str = "numpy", extras: Sequence[str] = EXTRAS) -> Verdict:
    verdict = Verdict()
    with loaded(text) as module, quiet():
        points = [Point(module, seed) for seed in range(POINTS)]
        verdict.compared = sum(point.has_slope for point in points)
        for name in ("gradient", *extras):
            try:
                with _refusals(verdict.refusals if name == "gradient" else []):
                    _compare(name, module, points, backend)
            except Mismatch as mismatch:
                verdict.wrong, verdict.detail = name, str(mismatch)
            except Exception as error:
                if backend == "numba" and isinstance(error, ad.UnsupportedError):
                    continue
                place = traceback.extract_tb(error.__traceback__)[-1].name
                verdict.internal = f"{name}: {type(error).__name__} in {place}"
                verdict.detail = "".join(traceback.format_exception(error, limit=-5))
            if verdict.fault:
                break
    return verdict


class Point:
    """One set of arguments, two directions, and what the plain call does there."""

    def __init__(self, module: ModuleType, seed: int) -> None:
        self.f, self.wrt, self.seed = module.f, module.WRT, seed
        self.arguments = lambda: module.arguments(np.random.default_rng(seed))
        self.args, rng = self.arguments(), np.random.default_rng(seed + POINTS)
        self.along, self.across = (
            tuple(rng.uniform(-1, 1, np.shape(self.args[k]) or None) for k in self.wrt)
            for _ in range(2)
        )
        self.raises: type[Exception] | None = None
        self.is_tame = True
        with ad.track_allocations() as heap, np.errstate(all="raise", under="ignore"):
            try:
                self.value = self.f(*self.arguments())
                self.is_tame = isinstance(self.value, float) and abs(self.value) < LARGEST
            except ArithmeticError:
                self.is_tame = False
            except Exception as error:
                self.raises = type(error)
        self.leaks = len(heap.leaks)

    @functools.cached_property
    def slope(self) -> float:
        try:
            return oracle.slope(self.f, self.args, self.wrt, self.along)
        except Exception:  # complex numbers broke a tie the other way; `is_smooth` says so too
            return np.nan

    @property
    def has_slope(self) -> bool:
        return self.is_tame and not self.raises and bool(np.isfinite(self.slope))

    def call(self, derivative: Callable[..., Any], **keywords: Any) -> Any:
        """The result, or None where the plain call raises."""
        args = self.arguments()
        with ad.track_allocations() as heap:
            try:
                result = derivative(*args, **keywords)
            except Exception as error:
                if type(error) is not self.raises:
                    raise
                result = None
        if result is not None and self.raises:
            raise Mismatch(f"point {self.seed}: no {self.raises.__name__}")
        if not all(map(np.array_equal, args, self.args)):
            raise Mismatch(f"point {self.seed}: an argument was changed")
        if len(heap.leaks) != self.leaks:
            raise Mismatch(f"point {self.seed}: {len(heap.leaks)} leaks, not {self.leaks}")
        return result

    def expect(self, what: str, found: float, wanted: float, tolerance: float = 1e-7) -> None:
        if abs(found - wanted) <= tolerance * (1 + abs(wanted)):
            return
        if all(oracle.is_smooth(self.f, self.args, self.wrt, v) for v in (self.along, self.across)):
            raise Mismatch(f"point {self.seed}: the {what} is {found}, not {wanted}")

    def dot(self, gradient: Sequence[Any], direction: Sequence[Any]) -> float:
        if list(map(np.shape, gradient)) != list(map(np.shape, direction)):
            raise Mismatch(f"point {self.seed}: the gradient has the wrong shape")
        return sum(np.vdot(d, v) for d, v in zip(gradient, direction, strict=True))

    def check_reverse(self, derivative: Any) -> None:
        if result := self.call(derivative):
            self.expect("value", result[0], self.value)
            self.expect("slope", self.dot(result[1], self.along), self.slope)

    def check_forward(self, derivative: Any) -> None:
        if result := self.call(derivative, tangent=self.along):
            self.expect("value", result[0], self.value)
            self.expect("tangent", result[1], self.slope)

    def check_jacobian(self, derivative: Any) -> None:
        if blocks := self.call(derivative):
            self.expect("slope", self.dot(blocks, self.along), self.slope)

    def check_second(self, derivative: Any) -> None:
        if (product := self.call(derivative, tangent=self.along)) and self.has_slope:
            coarse, fine = (
                oracle.curvature(self.f, self.args, self.wrt, self.along, self.across, step)
                for step in (1e-6, 1e-7)
            )
            if abs(coarse - fine) < 1e-6 * (1 + abs(fine)):
                self.expect("curvature", self.dot(product, self.across), fine, 1e-4)


def _compare(name: str, module: ModuleType, points: list[Point], backend: str) -> None:
    options: dict[str, Any] = {"wrt": module.WRT, "backend": backend}
    transform, check = ad.value_and_gradient, Point.check_reverse
    with contextlib.ExitStack() as stack:
        match name:
            case "forward":
                transform, check = ad.value_and_pushforward, Point.check_forward
            case "second":
                transform, check = ad.hvp, Point.check_second
            case "columns" | "rows":
                transform, check = ad.jacobian, Point.check_jacobian
                options["mode"] = "forward" if name == "columns" else "reverse"
            case "pullback":
                transform = _twice_pulled_back
            case "dynamic":
                options["backend"] = "numpy"
            case "checkpoints":
                options["memory_limit"] = 64
            case "regions":
                # On NumPy only a limit turns regions on. These loops are too short to pay.
                options |= {"memory_limit": "1GB"} if backend == "numpy" else {"backend": "auto"}
                stack.enter_context(mock.patch.object(module, "opaque", repr, create=True))
                stack.enter_context(mock.patch.object(Offload, "_pays", return_value=True))
        stack.enter_context(paths(typed=name != "dynamic", optimised=name != "unoptimised"))
        derivative = transform(module.f, **options)
        for point in points:
            if point.is_tame:
                check(point, derivative)


def _twice_pulled_back(f: Any, **options: Any) -> Callable[..., Any]:
    derivative = ad.value_and_pullback(f, **options)

    def value_and_gradient(*args: Any) -> tuple[Any, Any]:
        value, pullback = derivative(*args)
        with pullback:
            pullback(3.0)
            return value, pullback(1.0)

    return value_and_gradient


@contextlib.contextmanager
def _refusals(found: list[str]) -> Iterator[None]:
    """Note why calls that succeed were left to the dynamic path."""
    otherwise = Derivative._otherwise

    def noting(self: Derivative, refusals: list[Exception], *rest: Any) -> Any:
        reasons = [f"{type(r).__name__}: {_first_line(r)}" for r in refusals]
        found.extend(reasons[-1:])
        try:
            return otherwise(self, refusals, *rest)
        except Exception as error:
            if reasons and not isinstance(error, ad.UnsupportedError):
                found.pop()
            raise

    with mock.patch.object(Derivative, "_otherwise", noting):
        yield


def _first_line(refusal: Exception) -> str:
    return refusal.obstacle.what if hasattr(refusal, "obstacle") else str(refusal)
