"""Slopes by the complex step: Im f(x + ihv) / h has no cancellation, so h can be 1e-30.

The program's own text runs, with stand-ins for what would drop or refuse an imaginary part.
NumPy orders complex numbers by their real parts first, so branches go as they do for reals.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

import adcompiler as ad

STEP = 1e-30


def _of_complex(make: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(make, dtype=complex)


_MAKERS = {
    name: _of_complex(getattr(np, name)) for name in ("zeros", "ones", "full", "array", "eye")
}
_OWN = {
    "var": lambda a: np.mean((a - np.mean(a)) ** 2),
    "clip": lambda a, low, high: np.minimum(np.maximum(a, low), high),
}
STAND_INS = {
    "np": SimpleNamespace(**{**vars(np), **_MAKERS, **_OWN}),
    "math": np,
    "abs": lambda a: a * np.sign(np.real(a)),
    "ad": SimpleNamespace(calloc=_of_complex(ad.calloc), realloc=ad.realloc, free=ad.free),
}


def moved(args: Sequence[Any], wrt: Sequence[int], along: Sequence[Any], step: Any) -> list[Any]:
    """`args + step * along`, laid out as `args` are: that decides whether a reshape copies."""
    found = []
    for k, arg in enumerate(args):
        if np.result_type(arg).kind == "f":
            value = arg + step * (along[wrt.index(k)] if k in wrt else 0.0)
            arg = _laid_out(value, arg) if np.ndim(arg) else np.result_type(value).type(value)
        found.append(arg.copy() if np.result_type(arg).kind == "i" and np.ndim(arg) else arg)
    return found


def _laid_out(value: Any, like: Any) -> Any:
    strides = [stride // like.itemsize * value.itemsize for stride in like.strides]
    room = np.zeros(4 * value.size + 2, value.dtype)
    copy = np.ndarray(like.shape, value.dtype, room, room.nbytes // 2, strides)
    copy[...] = value
    return copy


def slope(f: Any, args: Any, wrt: Any, along: Any, step: float = STEP) -> float:
    work = {"WORK": f.__globals__["WORK"] + 0j} if "WORK" in f.__globals__ else {}
    twin = FunctionType(f.__code__, {**f.__globals__, **STAND_INS, **work})
    return float(np.imag(twin(*moved(args, wrt, along, 1j * step))) / step)


def curvature(f: Any, args: Any, wrt: Any, along: Any, across: Any, step: float) -> float:
    """`across . H . along`, as a central difference of exact slopes."""
    ahead, behind = (slope(f, moved(args, wrt, along, h), wrt, across) for h in (step, -step))
    return (ahead - behind) / (2 * step)


def is_smooth(f: Any, args: Any, wrt: Any, along: Any) -> bool:
    """Whether no branch changes nearby, and rounding errors are not amplified."""
    try:
        exact, value = slope(f, args, wrt, along), f(*moved(args, wrt, along, 0.0))
        scale = 1 + abs(exact)
        everything = range(len(args))  # rounding is also amplified by what is not in `wrt`
        jostled = f(*moved(args, everything, [np.sin(1e3 * arg) for arg in args], 1e-13))
        if not abs(jostled - value) < 1e-7 * (1 + abs(value)):
            return False
        for step in (1e-7, -1e-7):
            near = moved(args, wrt, along, step)
            if not abs(slope(f, near, wrt, along) - exact) < 1e-3 * scale:
                return False
            if not abs((f(*near) - value) / step - exact) < 1e-3 * scale:
                return False
        return abs(slope(f, args, wrt, along, -STEP) - exact) < 1e-10 * scale
    except Exception:  # a branch nearby raises
        return False
