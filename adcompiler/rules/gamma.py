"""The gamma and error functions of `math`, and the derivatives of the former.

SciPy computes those derivatives, but is imported only when one is needed.
"""

import math

import numpy as np

from adcompiler.rules.axes import Array
from adcompiler.rules.registry import elementwise

ERF_SLOPE = 2.0 / math.sqrt(math.pi)


def digamma(x: Array) -> Array:
    from scipy import special

    return special.digamma(x)


def trigamma(x: Array) -> Array:
    return polygamma(1, x)


def polygamma(n: Array, x: Array) -> Array:
    from scipy import special

    return special.polygamma(n, x).astype(np.result_type(x, 1.0))[()]


elementwise(digamma, lambda out, x: trigamma(x))
elementwise(trigamma, lambda out, x: polygamma(2, x))
elementwise(polygamma, None, lambda out, n, x: polygamma(n + 1, x))
elementwise(math.gamma, lambda out, x: out * digamma(x))
elementwise(math.lgamma, lambda out, x: digamma(x))
elementwise(math.erf, lambda out, x: ERF_SLOPE * np.exp(-x * x))
elementwise(math.erfc, lambda out, x: -ERF_SLOPE * np.exp(-x * x))
