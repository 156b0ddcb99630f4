"""From what size on the real function beats its loop form, even through the interpreter.

Each takes the function's arguments, and is compiled into the test between the two.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.rules.axes import Array


def _long_convolution(a: Array, b: Array, mode: Any) -> bool:
    return min(a.size, b.size) > 400  # where SciPy turns to the FFT


def _long_sort(a: Array, *more: Any, **options: Any) -> bool:
    return np.size(a) > 500


def _large_matrix(a: Array) -> bool:
    return np.shape(a)[-1] > 16


IS_LARGE = {
    "convolved": _long_convolution,
    "np.argsort": _long_sort,
    "np.linalg.slogdet": _large_matrix,
}
