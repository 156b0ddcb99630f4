"""Judges one program: every way of differentiating it must agree with the oracle."""

from __future__ import annotations

import contextlib
import functools
import io
import traceback
import warnings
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
from adcompiler.dynamic.economy import History
from adcompiler.frontend.evaluate import helpers
from adcompiler.runtime import overlap
from adcompiler.transforms import outlining

from . import oracle, trees
from .loading import loaded, quiet

EXTRAS = "dynamic unoptimised forward second checkpoints pullback regions columns rows".split()
EXTRAS += ["functions"]
JACOBIANS = "columns", "rows"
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
        has_matrix = not {"structure", "complex"} & {*getattr(module, "KINDS", ())}
        for name in ("gradient", *(e for e in extras if has_matrix or e not in JACOBIANS)):
            try:
                with _refusals(verdict.refusals if name == "gradient" else []):
                    _compare(name, module, points, backend)
            except Mismatch as mismatch:
                verdict.wrong, verdict.detail = name, str(mismatch)
            except Exception as error:
                if backend == "numba" and isinstance(error, ad.UnsupportedError):
                    continue
                if isinstance(error, ad.ADError) and overlap.MESSAGE in str(error):
                    break  # a fair refusal, which `test_overlap.py` holds to NumPy's own stores
                place = traceback.extract_tb(error.__traceback__)[-1].name
                verdict.internal = f"{name}: {type(error).__name__} in {place}"
                verdict.detail = "".join(traceback.format_exception(error, limit=-5))
            if verdict.fault:
                break
    return verdict


class Point:
    """One set of arguments, two directions, and what the plain call does there."""

    def __init__(self, module: ModuleType, seed: int) -> None:
        self.module, self.f, self.wrt, self.seed = module, module.f, module.WRT, seed
        self.args, rng = self.arguments(), np.random.default_rng(seed + POINTS)
        self.along, self.across = (
            tuple(trees.mapped(functools.partial(_direction, rng), self.args[k]) for k in self.wrt)
            for _ in range(2)
        )
        kinds = getattr(module, "KINDS", ())
        self.is_differenced = oracle.Program(self.f, self.arguments).is_differenced
        self.coarseness = 1e9 if "float32" in kinds else 1.0
        self.tolerance = 2e-3 if "float32" in kinds else 1e-5 if self.is_differenced else 1e-7
        self.raises: type[Exception] | None = None
        self.is_tame = True
        overflow = "ignore" if "integers" in kinds else "raise"
        with (
            ad.track_allocations() as heap,
            np.errstate(all="raise", under="ignore", over=overflow),
            self.watched() as self.effects,
        ):
            try:
                args = self.arguments()
                self.value = oracle.rebound(self.f, {})(*args)
                is_real = isinstance(self.value, float | np.float32)
                self.is_tame = is_real and abs(self.value) < LARGEST
            except ArithmeticError:
                self.is_tame = False
            except Exception as error:
                self.raises = type(error)
        self.leaks = len(heap.leaks)

    def arguments(self) -> list[Any]:
        """This also sets the program's globals."""
        return self.module.arguments(np.random.default_rng(self.seed))

    @contextlib.contextmanager
    def watched(self) -> Iterator[list[Any]]:
        """What is printed, what is logged, and what is warned of, each in order."""
        effects: list[Any] = []
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            warnings.catch_warnings(record=True) as warned,
        ):
            warnings.filterwarnings("always", "rare")
            yield effects
        effects += [printed.getvalue(), *getattr(self.module, "LOG", ())]
        effects += [str(warning.message) for warning in warned]

    def ask(self, question: Callable[..., Any], *rest: Any) -> Any:
        """The oracle's answer. Each run of the program starts from this point's globals."""
        return question(oracle.Program(self.f, self.arguments), self.args, self.wrt, *rest)

    @functools.cached_property
    def slope(self) -> float:
        try:
            return self.ask(oracle.slope, self.along)
        except Exception:  # complex numbers broke a tie the other way; `is_smooth` says so too
            return np.nan

    @property
    def has_slope(self) -> bool:
        return self.is_tame and not self.raises and bool(np.isfinite(self.slope))

    @functools.cached_property
    def is_smooth(self) -> bool:
        directions = self.along, self.across
        return all(self.ask(oracle.is_smooth, v, self.coarseness) for v in directions)

    def call(self, derivative: Callable[..., Any], **keywords: Any) -> Any:
        """The result, or None where the plain call raises."""
        args = self.arguments()
        with ad.track_allocations() as heap, self.watched() as effects:
            try:
                result = derivative(*args, **keywords)
            except Exception as error:
                if type(error) is not self.raises:
                    raise
                result = None
        if result is not None and self.raises:
            raise Mismatch(f"point {self.seed}: no {self.raises.__name__}")
        if not all(np.array_equal(*pair) for pair in trees.leaves(self.args, args)):
            raise Mismatch(f"point {self.seed}: an argument was changed")
        if len(heap.leaks) != self.leaks:
            raise Mismatch(f"point {self.seed}: {len(heap.leaks)} leaks, not {self.leaks}")
        if effects != self.effects and self.coarseness == 1 and (self.raises or self.is_smooth):
            found, wanted = (repr(e)[:400] for e in (effects, self.effects))
            raise Mismatch(f"point {self.seed}: the effects are {found}, not {wanted}")
        return result

    def expect(self, what: str, found: float, wanted: float, least: float = 0.0) -> None:
        tolerance = max(self.tolerance, least)
        if not abs(found - wanted) <= tolerance * (1 + abs(wanted)) and self.is_smooth:
            raise Mismatch(f"point {self.seed}: the {what} is {found}, not {wanted}")

    def dot(self, gradient: Sequence[Any], direction: Sequence[Any]) -> float:
        total = 0.0
        for v, d in trees.leaves(tuple(direction), tuple(gradient)):
            if (d is None) != (v is None) or np.shape(d) != np.shape(v):
                raise Mismatch(f"point {self.seed}: the gradient has the wrong shape")
            if v is not None:
                if np.result_type(d) != np.result_type(v):
                    raise Mismatch(f"point {self.seed}: the gradient has the wrong dtype")
                total += np.vdot(np.add(d, np.float64(0)), v).real
        return total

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
            alike = trees.mapped(lambda v, b: np.asarray(b, np.result_type(v)), self.along, blocks)
            self.expect("slope", self.dot(alike, self.along), self.slope)

    def check_second(self, derivative: Any) -> None:
        if (product := self.call(derivative, tangent=self.along)) and self.has_slope:
            steps = (2e-3, 1e-3) if self.is_differenced else (1e-6, 1e-7)
            coarse, fine = (self.ask(oracle.curvature, self.along, self.across, h) for h in steps)
            if abs(coarse - fine) < max(steps[1] / 100, 1e-6) * (1 + abs(fine)):
                self.expect("curvature", self.dot(product, self.across), fine, 1e-4)


def _direction(rng: np.random.Generator, like: Any) -> Any:
    if not trees.is_float(like):
        return None
    real, imag = rng.uniform(-1, 1, (2, *np.shape(like)))
    found = np.astype(
        np.asarray(real + 1j * imag if np.iscomplexobj(like) else real), np.result_type(like)
    )
    return found if np.ndim(like) else type(like)(found)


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
                for name in ("is_worth_tracing", "pays"):
                    stack.enter_context(mock.patch.object(History, name, return_value=True))
            case "functions":
                stack.enter_context(_every_helper_a_function())
        stack.enter_context(paths(typed=name != "dynamic", optimised=name != "unoptimised"))
        derivative = transform(module.f, **options)
        for point in points:
            if point.is_tame:
                check(point, derivative)


@contextlib.contextmanager
def _every_helper_a_function() -> Iterator[None]:
    """These helpers are too small to stay functions, or to be evaluated only once."""
    fewest = {"FEWEST_ALONE": 1, "FEWEST_REPEATED": 1, "FEWEST_IN_LIBRARY": 3, "FEWEST_NATIVE": 0}
    with (
        mock.patch.multiple(outlining, **fewest, _too_costly=_all_of),
        mock.patch.multiple(helpers, FEWEST_STEPS=0, MOST_STEPS=0),
    ):
        yield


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


def _all_of(sizes: Any, looping: Any) -> set[Any]:
    return {*filter(None, sizes)}
