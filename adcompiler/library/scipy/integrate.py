"""Quadrature of a function by a fixed rule. The adaptive kinds are in `adcompiler.solvers`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from adcompiler.rules.axes import Array
from adcompiler.rules.registry import defines


@defines(integrate.fixed_quad)
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> tuple[Array, None]:
    nodes, weights = np.polynomial.legendre.leggauss(n)
    half = 0.5 * (b - a)
    return half * np.sum(weights * func(a + half * (nodes + 1.0), *args), axis=-1), None
