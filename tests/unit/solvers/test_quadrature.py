"""`quad` and its relatives."""

import functools
import math

import numpy as np
import pytest
from scipy import integrate, special
from solver_checks import agrees, each, is_refused

import adcompiler as ad

quad = functools.partial(integrate.quad, epsabs=1e-12, epsrel=1e-11)
INF = np.inf

MODELS = {
    "a peak": (
        lambda p: quad(lambda x, s: 1 / (0.01 + (x - s) ** 2), *p[:2], (p[2],))[0],
        [1, -1, 0.3],
    ),
    "infinite ranges": (
        lambda p: [
            quad(lambda x: np.exp(-p[0] * x * x), *ends)[0]
            for ends in ((p[1], INF), (-INF, p[1]), (-INF, INF), (INF, p[1]))
        ],
        [1.2, 0.3],
    ),
    "a jump in points": (
        lambda p: quad(lambda x: np.cos(p[1] * x) * (x > p[0]), 1, 0, points=[p[0]])[0],
        [0.5, 2.0],
    ),
    "a jump at a fixed place": (lambda p: quad(lambda x: p[0] ** 2 * (x > 0.3), 0, 1)[0], [0.5]),
    "a complex integrand": (
        lambda p: quad(lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True)[0],
        [1.1, 0.9],
    ),
    "a complex vector": (lambda p: integrate.quad_vec(lambda x: p ** (1j * x), 0, 1)[0], [2, 3]),
    "a wave": (
        lambda p: quad(lambda x: np.exp(-p[0] * x), 0, 2, weight="sin", wvar=p[1])[0],
        [1, 9],
    ),
    "a vector": (lambda p: integrate.quad_vec(lambda x: np.sin(p * x), 0, p[0])[0], [1.0, 3.0]),
    "an overflow far out": (
        lambda p: quad(lambda x: x**3 / math.expm1(x / p[0]) if x < 700 else 0.0, 0, INF)[0],
        [1.3],
    ),
}
FIRST_ORDER = {
    "a kink": (lambda p: quad(lambda x: abs(x - p[0]) * x, 0, 1)[0], [0.37]),
    "a slow tail": (lambda p: quad(lambda x: (1 + x) ** -p[0], 0, INF)[0], [1.7]),
    "powers": (lambda p: quad(np.cos, 0, p[0], weight="alg", wvar=(p[1], 0.5))[0], [1.0, -0.3]),
    "powers, reversed": (lambda p: quad(np.cos, 2, 0, weight="alg", wvar=(p[0], 0.5))[0], [0.9]),
    "arguments in an array": (
        lambda p: integrate.dblquad(lambda y, x, a, b: a * x + y * b * b, 0, 1, 0, 1, p)[0],
        [1.1, 0.9],
    ),
    "nquad": (
        lambda p: integrate.nquad(
            lambda x, y, a: a * x * y + (y > a / 5),
            [lambda y, a: (0, a * y), (0, p[1])],
            [p[0]],
            [{}, lambda a: {"points": [a / 5]}],
        )[0],
        [1.1, 0.9],
    ),
    "two fold": (
        lambda p: integrate.dblquad(lambda y, x: p[0] * x * y, 0, p[1], 0.5, np.exp)[0],
        [1, 2],
    ),
}


@each(MODELS)
def test_two_orders(case):
    agrees(*case, second=True)


@each(FIRST_ORDER)
def test_first_order(case):
    agrees(*case)


def test_a_point_that_moves_off_a_fixed_jump():
    def area(a):
        return quad(lambda x: a**2 * (x > 0.5), 0, 1.2, points=[a])[0]

    assert ad.gradient(area, backend="numpy")(0.5) == pytest.approx(0.7)
    assert ad.hessian(area, backend="numpy")(0.5) == pytest.approx(1.4)


def test_three_fold():
    def volume(k):
        return integrate.tplquad(lambda z, y, x: 1.0, 0, 1, 0, lambda x: x, 0, lambda x, y: k * y)[
            0
        ]

    assert ad.gradient(volume, backend="numpy")(2.0) == pytest.approx(1 / 6, rel=1e-9)


def test_an_integrand_that_is_zero_and_whose_tangent_is_not():
    def ripple(a):
        return (
            quad(lambda x: a * np.cos(40 * x) * np.exp(-x * x / 8), -20, 20)[0]
            + quad(lambda x: a * np.sin(90 * x), 0, 3)[0]
        )

    assert ad.gradient(ripple, backend="numpy")(0.0) == pytest.approx(
        (1 - math.cos(270)) / 90, rel=1e-10
    )


def test_an_end_that_moves_with_its_singularity():
    def period(top):
        return quad(lambda x: 1 / np.sqrt(np.cos(x) - np.cos(top)), 0, top, epsrel=1e-9)[0]

    want = ad.gradient(lambda top: 2**0.5 * special.ellipk(np.sin(top / 2) ** 2))(1.0)
    assert ad.gradient(period, backend="numpy")(1.0) == pytest.approx(want, rel=1e-6)


def test_many_integrals_run_natively():
    def distances(p):
        def slowness(z):
            return 1.0 / np.sqrt(p[0] * (1.0 + z) ** 3 + p[1])

        return np.array([quad(slowness, 0, z)[0] for z in np.linspace(0.1, 2, 15)])

    agrees(distances, [0.3, 0.7], backend="auto")


REFUSED = {
    "a jump": (lambda p: quad(lambda x: float(x > p[0]), 0, 1.1)[0], "jumps at 0.5"),
    "a jump in the middle": (lambda p: quad(lambda x: float(x > p[0]), 0, 1)[0], "jumps at 0.5"),
    "a limit beside a fixed jump": (lambda p: quad(lambda x: float(x > 0.3), 0, p[0])[0], "jumps"),
    "a jump at a fixed point": (
        lambda p: quad(lambda x: float(x > p[0]), 0, 1.1, points=[0.5])[0],
        "jumps at 0.5",
    ),
    "a jump in the middle of the whole line": (
        lambda p: quad(lambda x: np.exp(-abs(x)) * (x > p[0] - 0.5), -INF, INF)[0],
        "jumps at 0",
    ),
    "two jumps that part": (
        lambda p: quad(lambda x: 2.0 * (x > p[0]) + (x > 0.5), 0, 1.1, points=[0.5, p[0]])[0],
        "move apart",
    ),
    "the parts in a report": (
        lambda p: integrate.quad_vec(lambda x: p * x, 0, 1, full_output=True)[2].integrals,
        "solver's own steps",
    ),
    "a pole": (lambda p: quad(np.cos, 0, 1, weight="cauchy", wvar=p[0])[0], "weight='cauchy'"),
    "an infinite slope": (lambda p: quad(lambda x: (x + p[0] - 0.5) ** -0.5, 0, 1)[0], "converge"),
}


@each(REFUSED)
def test_refusal(case):
    is_refused(case[0], [0.5], case[1])


def test_a_kink_is_refused_in_a_second_derivative():
    is_refused(*FIRST_ORDER["a kink"], "has a kink", ad.hessian)
    fixed = lambda p: quad(lambda x: abs(x - p[0]), 0, 1.2, points=[0.5])[0]  # noqa: E731
    is_refused(fixed, [0.5], "a kink at 0.5", ad.hessian)
