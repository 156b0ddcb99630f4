"""`quad` of a smooth function over a finite range, in native code.

It samples the integrand wherever SciPy does, and refines further until a tangent has converged
too. Kinks, jumps and singularities converge slowly, and are left to `quadrature`.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import integrate

from adcompiler.driver.nesting import value_and_probe
from adcompiler.rules.axes import Array
from adcompiler.rules.elementwise import constant
from adcompiler.rules.limits import supported
from adcompiler.rules.registry import loop_form
from adcompiler.runtime.arithmetic import with_slope_of
from adcompiler.solvers.native_roots import of_one_float

ORDER, POINTS = 10, 21
MOST_PANELS, SHORTEST = 40, 2.0**-10
ACCURACY = 1e-10  # as a share of the integral of the absolute value


def _kronrod() -> tuple[Array, Array, Array]:
    """The points on (0, 1), their weights, and the weights of Gauss's rule on every other one."""
    x, w = legendre.leggauss(2 * ORDER)
    basis = legendre.legvander(x, ORDER + 1)
    # The new points are the roots of a polynomial orthogonal to all below it, weighted by Gauss's.
    moments = basis[:, : ORDER + 1].T @ (basis * (w * basis[:, ORDER])[:, None])
    added = legendre.legroots([*np.linalg.solve(moments[:, :-1], -moments[:, -1]), 1.0])
    points, coarse = np.empty(POINTS), np.zeros(POINTS)
    points[::2] = np.real(added)
    points[1::2], coarse[1::2] = legendre.leggauss(ORDER)
    fine = np.linalg.solve(legendre.legvander(points, POINTS - 1).T, np.eye(POINTS)[0])
    return (points + 1) / 2, fine, coarse / 2


FRACTIONS, FINE, COARSE = _kronrod()
# From the heights on a panel to those of their polynomial at its two edges.
TO_START, TO_END = legendre.legvander([-1.0, 1.0], POINTS - 1) @ np.linalg.inv(
    legendre.legvander(2 * FRACTIONS - 1, POINTS - 1)
)


@loop_form(integrate.quad)
def _quad(
    func: Any,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
) -> tuple[float, float]:
    f, a, b = of_one_float(func, args), float(a), float(b)
    supported(math.isfinite(b - a), "an infinite range")
    supported(epsabs > 0 or epsrel > 1e-13, "a tolerance that cannot be met")
    accuracy = max(min(constant(float(epsrel)), ACCURACY), 1e-13)
    edges, count, size, error = _panels(f, constant(a), constant(b - a), accuracy)
    # With one panel the value is SciPy's own. Otherwise it must be as exact as ours, or nearly.
    is_close = max(epsabs, epsrel * size) <= 1e-7 * size and count < limit
    supported(count == 1 or is_close, "a tolerance that is too loose to give the same value")
    total = 0.0
    for k in range(count):
        start, width = a + (b - a) * edges[k], (b - a) * (edges[k + 1] - edges[k])
        for i in range(POINTS):
            total += width * FINE[i] * f(float(start + width * FRACTIONS[i]))
    return float(with_slope_of(constant(total), total)), error


def _heights(f: Any, points: Array) -> Array:
    heights = np.empty(POINTS)
    for i in range(POINTS):
        heights[i] = f(float(points[i]))
    return heights


def _panels(f: Any, a: float, span: float, accuracy: float) -> tuple[Array, int, float, float]:
    """The edges of the panels as fractions, their number, the integral of `abs(f)`, and its error.

    They are settled from left to right. A panel that fails is halved.
    """
    edges, count, width = np.zeros(MOST_PANELS + 1), 0, 1.0
    size, error, whole, whole_probe, reached = 0.0, 0.0, 0.0, 0.0, 0.0
    while edges[count] < 1.0:
        supported(count < MOST_PANELS and width >= SHORTEST, "an integrand that is not smooth")
        points = a + span * (edges[count] + width * FRACTIONS)
        values, probes = value_and_probe(functools.partial(_heights, f), points)
        own, missed = _judged(values, width)
        own_probe, missed_probe = _judged(probes, width)
        if width == 1.0:
            whole, whole_probe = own, own_probe
        if missed <= accuracy * max(own, whole * width) and missed_probe <= ACCURACY * max(
            own_probe, whole_probe * width
        ):
            rise = abs(float(np.sum(TO_START * values)) - reached)
            supported(count == 0 or rise <= 1e-6 * max(own / width, whole), "a jump between panels")
            reached = float(np.sum(TO_END * values))
            size, error, count = size + own, error + max(missed, 1e-14 * own), count + 1
            edges[count] = edges[count - 1] + width
            while width < 1.0 and edges[count] % (2 * width) == 0:
                width *= 2
        else:
            width /= 2
    return edges, count, size * abs(span), error * abs(span)


def _judged(heights: Array, width: float) -> tuple[float, float]:
    """The integral of their size, and the estimate of its error that QUADPACK's authors give."""
    mean = float(np.sum(FINE * heights))
    spread = float(np.sum(FINE * np.abs(heights - mean)))
    missed = abs(mean - float(np.sum(COARSE * heights)))
    if spread > 0:
        missed = spread * min(1.0, 200 * missed / spread) ** 1.5
    return width * float(np.sum(FINE * np.abs(heights))), width * missed
