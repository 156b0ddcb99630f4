"""Roots, minima, fits, eigenvalues and iterative solves."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.sparse import linalg
from solver_checks import agrees, each, is_refused

import adcompiler as ad

T = np.arange(6.0)
SAMPLES = np.array([2.1, 1.2, 0.9, 0.4, 0.6, 0.1])
FINE = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)


def kepler(x, e, m):
    return x - e * np.sin(x) - m


def bowl(x, p):
    return (x[0] - p[0]) ** 2 + p[1] * (x[1] - 1) ** 2 + 0.3 * np.exp(x[0] * x[1] / 4)


def bowl_slope(x, p):
    return (
        2 * np.array([x[0] - p[0], p[1] * (x[1] - 1)]) + 0.075 * np.exp(x[0] * x[1] / 4) * x[::-1]
    )


def lowest(found):
    return found.x, found.fun


def least(p, **options):
    return lowest(optimize.minimize(bowl, [0.5, 0.5], (p,), jac=bowl_slope, tol=1e-14, **options))


def decay(q, samples):
    return q[0] * np.exp(-q[1] * T) - samples


def decay_slopes(q, samples):
    return np.exp(-q[1] * T)[:, None] * np.stack([np.ones(6), -q[0] * T], axis=1)


def fitted(p, **options):
    args = (SAMPLES + p[0] * T / 9 * p[1],)
    found = optimize.least_squares(decay, [1, 0.7], decay_slopes, args=args, **FINE, **options)
    return found.x, found.fun, found.cost


def chain(p, n=12):
    k = 1.0 + p[0] * np.sin(np.arange(n)) ** 2
    return sparse.diags([-k[1:], 2.0 * k + p[1], -k[1:]], [-1, 0, 1]).tocsc()


def operator(p, n=12):
    return linalg.LinearOperator((n, n), lambda u: (2.5 + p[0]) * u - p[1] * np.roll(u, 1))


class Smoother(linalg.LinearOperator):
    def __init__(self, weight):
        super().__init__(float, (12, 12))
        self.weight = weight

    def _matvec(self, u):
        return u + self.weight * (2 * u - np.roll(u, 1) - np.roll(u, -1))


def modes(p, **options):
    values, vectors = linalg.eigsh(chain(p), 2, v0=np.ones(12), **options)
    return values, vectors * np.sign(vectors[3])


def memoised(p):
    kept = {}

    def residual(x):
        if not kept:
            kept["target"] = p[0] * p[1]
        return x**3 - kept["target"]

    return optimize.brentq(residual, 0, 3, xtol=1e-15)


class Catalogue:
    known, scale = {}, None

    def __init__(self, p):
        self.p = p

    def residual(self, x):
        if "target" not in self.known:
            self.known["target"] = self.p[0] * self.p[1]
        if Catalogue.scale is None:
            Catalogue.scale = self.p[1]
        return self.scale * x**3 - self.known["target"] - 1.0


def memoised_on_a_class(p):
    Catalogue.known, Catalogue.scale = {}, None
    return optimize.brentq(Catalogue(p).residual, 0, 3, xtol=1e-15)


def preconditioned(p):
    rough = linalg.LinearOperator((12, 12), linalg.spilu(chain(p)).solve)
    return linalg.gmres(chain(p), np.cos(np.arange(12)), rtol=1e-14, M=rough)[0]


B = np.cos(np.arange(12.0))
MODELS = {
    **{
        name: lambda p, name=name: getattr(optimize, name)(kepler, 0, 3, tuple(p), xtol=1e-15)
        for name in "brentq brenth bisect ridder toms748".split()
    },
    "with its report": lambda p: optimize.brentq(kepler, 0, 3, tuple(p), full_output=True)[1].root,
    "a function that keeps a result": memoised,
    "a class that keeps a result": memoised_on_a_class,
    "fmin": lambda p: optimize.fmin_bfgs(bowl, [0, 0], bowl_slope, (p,), gtol=1e-12, disp=False),
    "anderson": lambda p: optimize.anderson(lambda x: x + 0.1 * x**3 - p, [1, 1], f_tol=1e-13),
    "newton": lambda p: optimize.newton(lambda x: x**3 - p, np.ones(2), lambda x: 3 * x * x),
    "coupled newton": lambda p: optimize.newton(
        lambda x: x**2 - p + 0.1 * x[::-1], np.ones(2), lambda x: 2 * x, tol=1e-14
    ),
    "root_scalar": lambda p: optimize.root_scalar(
        lambda x: (x**3 - p[0] * p[1], 3 * x * x), x0=1.0, fprime=True
    )["root"],
    "fsolve": lambda p: optimize.fsolve(lambda x: bowl_slope(x, p), [1, 1], xtol=1e-13),
    "root": lambda p: optimize.root(bowl_slope, [1, 1], (p,), "lm", tol=1e-14).x,
    "fixed_point": lambda p: optimize.fixed_point(lambda x: p * np.cos(x), np.ones(2), xtol=1e-13),
    "minimize": least,
    "on a bound": lambda p: least(p, bounds=[(p[1] - 0.2, None), (-1, 4)]),
    "near a bound": lambda p: least(p * [1, 1e-3] + [0, 1], bounds=[(None, None), (None, 0.979)]),
    "on a constraint": lambda p: least(
        p,
        constraints=[
            {"type": "ineq", "fun": lambda x: p[1] / 2 - x @ x},
            {"type": "ineq", "fun": lambda x: x + 5},
        ],
    ),
    "on a line": lambda p: least(p, constraints=optimize.LinearConstraint([[1, 2]], 1, 1)),
    "least_squares": fitted,
    "a robust loss": lambda p: fitted(p, loss="soft_l1", f_scale=0.3),
    "a fit on a bound": lambda p: fitted(p, bounds=([0, 0.6], 9)),
    "curve_fit": lambda p: optimize.curve_fit(
        lambda t, a, b: a + b * t, p[0] * T, SAMPLES, sigma=1 + p[1] * T,
        jac=lambda t, a, b: np.stack([1 + 0 * t, t], axis=1),
    )[0],
    "bounds in an array": lambda p: fitted(p, bounds=np.array([[0, 0.6], [9, 9]])),
    "bounds from an iterator": lambda p: least(p, bounds=zip([p[1], -1], [9, 4], strict=True)),
    "a bound that is a constraint too": lambda p: least(
        p, bounds=[(1, 9), (0, 9)], constraints={"type": "ineq", "fun": lambda x: x - [1, 0]}
    ),
    "a corner of a simplex": lambda p: optimize.minimize(
        lambda w: 0.1 * w @ w - p[0] * w[0] - p[1] ** 2 * w[1], np.ones(3) / 3,
        bounds=[(0, 1)] * 3, constraints={"type": "eq", "fun": lambda w: np.sum(w) - 1},
    ).fun,
    "samples that are missing": lambda p: optimize.curve_fit(
        lambda t, a: a * t, p[0] * T, np.where(T == 2, np.nan, SAMPLES), sigma=1 + p[1] * T,
        jac=lambda t, a: t[:, None], nan_policy="omit",
    )[0],
    "the misfits in a report": lambda p: optimize.leastsq(
        decay, [1, 0.7], SAMPLES + p[0] * T / 9 * p[1], decay_slopes, full_output=True, **FINE
    )[2]["fvec"],
    "nnls": lambda p: optimize.nnls(np.stack([T, np.exp(-p[0] * T), p[1] - T], axis=1), SAMPLES),
    "lsq_linear": lambda p: optimize.lsq_linear(chain(p).toarray(), B, (-p[0], 9), "bvls").x,
    "fmin_l_bfgs_b": lambda p: optimize.fmin_l_bfgs_b(
        bowl, [0, 0], bowl_slope, (p,), bounds=[(p[1], None), (0, 9)], factr=1, pgtol=1e-13
    )[:2],
    "a complex root": lambda p: optimize.newton(lambda z: z * z + p[0] * z + p[1], 1j, tol=1e-14),
    "a shift": lambda p: linalg.minres(chain(p), B, shift=-p[0], rtol=1e-14)[0],
    "modes in large units": lambda p: modes(p, sigma=0.0, M=1e-14 * sparse.eye(12))[1] * 1e-7,
    "eigenvalues": lambda p: linalg.eigsh(chain(p), 3, v0=B, return_eigenvectors=False),
    "eigenvectors": lambda p: modes(p, sigma=0.0),
    "with a mass": lambda p: modes(p, sigma=0.0, M=sparse.diags(1 + p[0] * B**2)),
    "an operator's modes": lambda p: linalg.eigsh(linalg.aslinearoperator(chain(p)), 2, v0=B)[0],
    "cg": lambda p: linalg.cg(chain(p), p[0] * B, rtol=1e-14, M=sparse.diags(p[0] + B**2))[0],
    "a preconditioner": preconditioned,
    "an operator": lambda p: linalg.gmres(operator(p), B, rtol=1e-14)[0],
    "a sum of operators": lambda p: linalg.gmres(operator(p) + p[0] * operator(p), B, rtol=1e-13),
    "an operator's products": lambda p: (operator(p) @ B, operator(p).matvec(B), operator(p) * B),
    "a class of operator": lambda p: linalg.cg(Smoother(p[0]), p[1] * B, rtol=1e-14)[0],
    "a complex matrix": lambda p: linalg.gmres(chain(p) + 1j * chain(p[::-1]), B, rtol=1e-14)[0],
}  # fmt: skip


@each(MODELS)
def test_two_orders(case):
    agrees(case, [0.3, 1.2], rtol=1e-5, step=4e-3, second=True)


def test_the_fourth_derivative_of_a_root():
    def derivative(a):
        return optimize.brentq(lambda x: x**3 - a, 0.0, 9.0)

    for _ in range(4):
        derivative = ad.gradient(derivative, backend="numpy")
    assert derivative(8.0) == pytest.approx(-80 / 81 * 8.0 ** (-11 / 3), rel=1e-9)


@pytest.mark.parametrize("method", ["Nelder-Mead", "Powell", "L-BFGS-B", "trust-constr"])
def test_a_loose_minimum_has_the_derivative_of_the_exact_one(method):
    def place(a):
        found = optimize.minimize(
            lambda x: np.exp(x[0]) - a * x[0] + (x[1] - a) ** 2, [0.2, 0.2], method=method,
            bounds=[(-9, 9), (-9, 1)],
        )  # fmt: skip
        return found.x[0] + found.x[1]

    assert ad.gradient(place, backend="numpy")(3.0) == pytest.approx(1 / 3, rel=1e-7)


def bounded(cost, start, bounds, **options):
    return optimize.minimize(cost, start, bounds=bounds, **options).x


def slow_decay(p):
    samples = 1e6 * p[0] * np.exp(-p[1] * T)
    model = lambda t, a, k: a * np.exp(-k * t)  # noqa: E731
    return 1e4 * optimize.curve_fit(model, 1e4 * T, samples, [1e6, 1e-4], bounds=(0, np.inf))[0][1]


def coupled(p):
    """Both bounds pull at first, and yet one binds."""
    bends, pull = np.array([[1, 0.9], [0.9, 1]]), 1e-4 * np.array([p[1], p[0]])

    def cost(x):
        slope = np.append(1e8 * (bends @ x[:2] - pull), 2 * (x[2] - 1))
        return 1e8 * (x[:2] @ bends / 2 - pull) @ x[:2] + (x[2] - 1) ** 2, slope

    return 1e4 * bounded(cost, [1e-4, 1e-4, 1], [(0, None)] * 3, jac=True, tol=1e-15)[0]


def well(x, p):
    return np.sum((x - p) ** 2)


BOX = [(0.5, 1), (0, 2)]
# The slope of each is (0, 1).
HELD = {
    "a barrier that stops short": lambda p: np.sum(
        bounded(well, [0.2, 0.2], [(0, 1), (0, 2)], args=(p + [0.703, 0],), method="trust-constr")
    ),
    "unknowns of unlike sizes": slow_decay,
    "coupled bounds": coupled,
    "a tiny unknown": lambda p: 1e12 * optimize.fminbound(
        lambda t: np.cosh(1e12 * t - p[1]), 0, 5e-12, xtol=1e-18
    ),
    "golden": lambda p: optimize.golden(well, (p[1],)),
    "brent": lambda p: optimize.brent(well, (p[1],), full_output=True)[0],
    "fmin_tnc": lambda p: np.sum(
        optimize.fmin_tnc(well, [1, 1], args=(p,), approx_grad=True, bounds=BOX, disp=0)[0]
    ),
    "basinhopping": lambda p: np.sum(
        optimize.basinhopping(well, [1, 1], 1, minimizer_kwargs={"args": (p,), "bounds": BOX}).x
    ),
    "differential_evolution": lambda p: np.sum(
        optimize.differential_evolution(well, BOX, (p,), maxiter=2, rng=1).x
    ),
    "dual_annealing": lambda p: np.sum(optimize.dual_annealing(well, BOX, (p,), 2, rng=1).x),
    "shgo": lambda p: np.sum(optimize.shgo(well, BOX, (p,), n=4).x),
}  # fmt: skip


@each(HELD)
def test_the_limits_that_bind_are_found(case):
    got = ad.gradient(case, backend="numpy")(np.array([0.3, 1.2]))
    np.testing.assert_allclose(got, [0, 1], atol=1e-6)


def valley(p):
    """Only `q[0] * exp(q[1])` is determined."""
    return optimize.least_squares(lambda q: q[0] * np.exp(q[1] - T) - p[0] / (p[1] + T), [1, 0.5])


def ring(p):
    return optimize.minimize(lambda x: (x @ x - p[1]) ** 2 + p[0] * x @ x, [1, 0.5], tol=1e-9).fun


def test_a_valley_of_minima_has_a_depth():
    agrees(lambda p: (valley(p).cost, ring(p)), [0.3, 1.2], rtol=1e-5)


def test_a_penalty_on_the_diagonal_is_no_singularity():
    def clamped(p):
        penalty = sparse.diags([1e15] + [0.0] * 11)
        rough = sparse.diags([1e-15] + [1.0] * 11)
        return linalg.cg(chain(p) + penalty, B, rtol=1e-14, M=rough)[0]

    agrees(clamped, [0.3, 1.2])


def test_scalar_minima_inside_and_on_a_bound():
    def places(p):
        def valley(x):
            return np.exp(x) - p[0] * x

        found = optimize.minimize_scalar(valley)
        return np.array([found.x, found.fun, optimize.fminbound(valley, p[1], 5, disp=0)])

    got = ad.jacobian(places, backend="numpy")(np.array([2.0, 1.5]))
    np.testing.assert_allclose(got, [[0.5, 0], [-np.log(2), 0], [0, 1]], atol=1e-7)


def reaction(u, source):
    return 2.2 * u - np.roll(u, 1) - 0.9 * np.roll(u, -1) + 0.1 * u**3 - source


def test_large_problems_need_no_matrix():
    """Ten thousand unknowns, against a sparse solve with the Jacobian written out."""
    n = 10_000
    source, weights = np.cos(np.arange(n) / 7), np.sin(np.arange(n) / 3)

    def root(source):
        return optimize.root(reaction, np.zeros(n), (source,), "krylov", options={"fatol": 1e-10}).x

    slopes = sparse.diags(
        [-0.9, -1, 2.2 + 0.3 * root(source) ** 2, -0.9, -1], [1 - n, -1, 0, 1, n - 1], (n, n)
    )
    got = ad.gradient(lambda source: weights @ root(source))(source)
    np.testing.assert_allclose(got, linalg.spsolve(slopes.T.tocsc(), weights), atol=1e-8)

    def clipped(source):
        def cost(u):
            return np.sum(np.cosh(u) - source * u), np.sinh(u) - source

        found = optimize.minimize(cost, 0 * source, jac=True, bounds=[(0, None)] * 300, tol=1e-12)
        return np.sum(found.x)

    got, part = ad.gradient(clipped, backend="numpy")(source[:300]), source[:300]
    np.testing.assert_allclose(got, (part > 0) / np.sqrt(1 + part**2), atol=1e-7)


def test_a_failure_that_the_function_handles_is_no_error():
    def guarded(a):
        found = optimize.root(lambda x: x**2 + a, [1.0])
        return found.x[0] if found.success else 3.0 * a

    assert ad.gradient(guarded, backend="numpy")(2.0) == 3.0


def last_iterate(p):
    history = []
    least(p, callback=history.append)
    return history[-1]


REFUSED = {
    "what a built-in method kept": (last_iterate, "callback has stored"),
    "a place in a valley": (lambda p: valley(p).x, "singular|ridge|no solution"),
    "a root at a jump": (
        lambda p: optimize.brentq(lambda t: 0.1 * t + (t > p[0]) - 0.5, 0, 2),
        "no solution",
    ),
    "no root": (lambda p: optimize.fsolve(lambda x: x**2 + p[0], [1.0]), "no solution|no slope"),
    "a least residual": (
        lambda p: optimize.root(lambda x: [x[0] - p[0], x[0] + p[0]], [1.0], method="lm").x,
        "as many equations",
    ),
    "too few steps": (lambda p: least(p, options={"maxiter": 1}), "did not converge"),
    "too few products": (lambda p: linalg.cg(chain(p), B, maxiter=2)[0], "did not converge"),
    "a line of roots": (
        lambda p: optimize.root(lambda x: [x[0] + x[1] - p[0]] * 2, [1.0, 1.0], method="lm").x,
        "singular",
    ),
    "a maximum": (lambda p: optimize.minimize(lambda x: np.cos(x[0] - p[0]), [0.3]).x, "saddle"),
    "a kink": (
        lambda p: (
            optimize.minimize(lambda x: abs(x[0] - p[0]) + x[0] ** 2, [1.0], method="Powell").x
        ),
        "no solution",
    ),
    "a covariance": (
        lambda p: optimize.curve_fit(lambda t, a: a * t, T, p[0] * SAMPLES)[1],
        "solver's own steps",
    ),
}


@each(REFUSED)
@pytest.mark.filterwarnings("ignore")
def test_refusal(case):
    is_refused(case[0], [0.3, 1.2], case[1])
