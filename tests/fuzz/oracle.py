"""Slopes by the complex step: Im f(x + ihv) / h has no cancellation, so h can be 1e-30.

The program's own text runs, in double precision, with stand-ins for what would drop or refuse an
imaginary part. NumPy orders complex numbers by their real parts first, so branches go as they do
for reals. A program with complex numbers of its own, or library calls, gets central differences.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import adcompiler as ad

from . import trees
from .kinds import DIFFERENCED

STEP = 1e-30
REAL_STEP = 2e-6


def _of_complex(make: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(make, dtype=complex)


_MAKERS = {
    name: _of_complex(getattr(np, name)) for name in ("zeros", "ones", "full", "array", "eye")
}
_OWN = {
    "var": lambda a: np.mean((a - np.mean(a)) ** 2),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
    "float32": np.complex128,
}
STAND_INS = {
    "np": SimpleNamespace(**{**vars(np), **_MAKERS, **_OWN}),
    "math": np,
    "abs": lambda a: a * np.sign(np.real(a)),
    "ad": SimpleNamespace(calloc=_of_complex(ad.calloc), realloc=ad.realloc, free=ad.free),
}
_IN_DOUBLE = {"np": SimpleNamespace(**{**vars(np), "float32": np.float64})}


class Program(NamedTuple):
    f: Any
    reset: Callable[[], Any]  # sets the globals

    @property
    def is_differenced(self) -> bool:
        return not DIFFERENCED.isdisjoint(self.f.__globals__.get("KINDS", ()))

    def run(self, args: Sequence[Any], stand_ins: dict[str, Any]) -> Any:
        self.reset()
        return rebound(self.f, stand_ins)(*args)


def rebound(f: Any, stand_ins: dict[str, Any]) -> Any:
    """`f` in a copy of its module that has these names, and no function compiled by Numba."""
    scope = {**f.__globals__, **stand_ins}
    for name, value in scope.items():
        fn = getattr(value, "py_func", value) if callable(value) else None
        if isinstance(fn, FunctionType) and fn.__globals__ is f.__globals__:
            scope[name] = FunctionType(fn.__code__, scope, name, fn.__defaults__, fn.__closure__)
    return scope[f.__name__]


def moved(args: Sequence[Any], wrt: Sequence[int], along: Sequence[Any], step: Any) -> list[Any]:
    """`args + step * along`, laid out as `args` are: that decides whether a reshape copies."""

    def leaf(arg: Any, direction: Any = 0.0) -> Any:
        if not trees.is_float(arg):
            return arg.copy() if isinstance(arg, np.ndarray) else arg
        value = np.add(arg, np.float64(0.0)) + step * np.add(direction, np.float64(0.0))
        return _laid_out(value, arg) if np.ndim(arg) else value

    return [
        trees.mapped(leaf, arg, *[along[wrt.index(k)] for _ in range(k in wrt)])
        for k, arg in enumerate(args)
    ]


def _laid_out(value: Any, like: Any) -> Any:
    strides = [stride // like.itemsize * value.itemsize for stride in like.strides]
    room = np.zeros(4 * value.size + 2, value.dtype)
    copy = np.ndarray(like.shape, value.dtype, room, room.nbytes // 2, strides)
    copy[...] = value
    return copy


def value(f: Program, args: Any, wrt: Any, along: Any, step: float) -> float:
    return f.run(moved(args, wrt, along, step), _IN_DOUBLE)


def slope(f: Program, args: Any, wrt: Any, along: Any, step: float = STEP) -> float:
    if f.is_differenced:
        h = REAL_STEP if step > 0 else 3 * REAL_STEP  # a second opinion
        return (value(f, args, wrt, along, h) - value(f, args, wrt, along, -h)) / (2 * h)
    work = {"WORK": f.f.__globals__.get("WORK", 0.0) + 0j}
    return float(np.imag(f.run(moved(args, wrt, along, 1j * step), STAND_INS | work)) / step)


def narrow_slope(f: Program, args: Any, wrt: Any, along: Any) -> float:
    """With single precision where the arguments have it, whose rounding may take another course."""

    def narrowed(wide: Any, given: Any) -> Any:
        is_single = trees.is_float(given) and np.result_type(given) == np.float32
        return _laid_out(np.complex64(wide), given) if is_single and np.ndim(given) else wide

    stepped = moved(args, wrt, along, 1e-15j)
    narrow = [trees.mapped(narrowed, *pair) for pair in zip(stepped, args, strict=True)]
    work = {"WORK": f.f.__globals__.get("WORK", 0.0) + 0j}
    return float(np.imag(f.run(narrow, STAND_INS | work)) / 1e-15)


def curvature(f: Program, args: Any, wrt: Any, along: Any, across: Any, step: float) -> float:
    """`across . H . along`, as a central difference of slopes."""
    ahead, behind = (slope(f, moved(args, wrt, along, h), wrt, across) for h in (step, -step))
    return (ahead - behind) / (2 * step)


def is_smooth(f: Program, args: Any, wrt: Any, along: Any, coarseness: float = 1.0) -> bool:
    """Whether no branch changes nearby, and rounding errors are not amplified.

    `coarseness` is how many times larger those errors are than in double precision.
    """
    try:
        exact, here = slope(f, args, wrt, along), value(f, args, wrt, along, 0.0)
        scale = 1 + abs(exact)
        everything = range(len(args))  # rounding is also amplified by what is not in `wrt`
        jostle = [
            trees.mapped(lambda a: trees.is_float(a) and np.sin(1e3 * a.real), a) for a in args
        ]
        rounding = min(1e-13 * coarseness, 3e-7)
        jostled, allowed = moved(args, everything, jostle, rounding), min(1e6 * rounding, 1e-4)
        if not abs(value(f, jostled, wrt, along, 0.0) - here) < allowed * (1 + abs(here)):
            return False
        if coarseness > 1 and not abs(slope(f, jostled, wrt, along) - exact) < allowed * scale:
            return False
        if coarseness > 1 and not f.is_differenced:
            if not abs(narrow_slope(f, args, wrt, along) - exact) < 1e-2 * scale:
                return False
        size = 1e-7 if coarseness == 1 and not f.is_differenced else 1e-5
        for step in (size, -size):
            if not abs(slope(f, moved(args, wrt, along, step), wrt, along) - exact) < 1e-3 * scale:
                return False
            if not abs((value(f, args, wrt, along, step) - here) / step - exact) < 1e-3 * scale:
                return False
        agreement = 1e-6 if f.is_differenced else 1e-10
        return abs(slope(f, args, wrt, along, -STEP) - exact) < agreement * scale
    except Exception:  # a branch nearby raises
        return False
