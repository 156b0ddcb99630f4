"""Steps of a stiff equation, by collocation at Radau's seven points (order 13, L-stable).

The changes `z` solve `z = h * MIXING @ rates(y + z)`, and are differentiated through that
equation. A small system factors it whole. A large one iterates, with the factors for one Jacobian.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from adcompiler.rules.axes import Array
from adcompiler.solvers.callback import Callback, Direction, Point
from adcompiler.solvers.calling import Refusal, generic
from adcompiler.solvers.implicit import Inverse, following
from adcompiler.solvers.steps import DEGREE, NODES, Equation, Method, Step, Tolerance, rates
from adcompiler.sparsity.colouring import colours

SMALL = 14  # states
MOST_CORRECTIONS = 12


def _matrices() -> tuple[Array, Array, Array]:
    basis = np.eye(DEGREE + 1)
    series = np.linalg.inv(legendre.legvander(2 * NODES - 1, DEGREE))[:, 1:]
    slopes = 2 * legendre.legval(2 * NODES - 1, legendre.legder(basis)).T @ series
    return np.linalg.inv(slopes[1:]), slopes[0], series


# From slopes to changes; and from changes to the first slope, and to the Legendre series.
MIXING, FIRST_SLOPE, SERIES = _matrices()
# To the powers of the series' first four terms.
_TRENDS = np.array([[2, 0, -1, 0], [0, 2, 0, -3], [0, 0, 3, 0], [0, 0, 0, 5]]) / 2 @ SERIES[:4]


def extrapolated(step: Step, h: float) -> Array:
    """A guess at the next step's changes. The polynomial's higher terms would only mislead."""
    powers = np.vander(1 + 2 * (h / step.h) * NODES[1:], 4, increasing=True) - 1.0
    return powers @ _TRENDS @ step.coefficients[1:]


def _states(y: Array, changes: Array) -> Array:
    return np.concatenate((y[None], y + changes))


class Collocation(Method):
    def judged(
        self, h: float, stack: Array, changes: Array, first: Array, solved: Callable[[Array], Array]
    ) -> float:
        """The error, from the polynomial's last term and from its slope against the `first` rates.

        Only the latter can see a jump before the first node.
        """
        allowed = self.tolerance.of(np.maximum(np.abs(stack), np.abs(stack + changes[:, -1])))
        defect = NODES[1] * (h * first - FIRST_SLOPE @ changes)
        defect[~np.isfinite(defect)] = 0.0  # as at a root of zero, where the solution starts
        felt = solved(np.repeat(defect[:, None], DEGREE, axis=1))[:, 0]
        return (np.maximum(np.abs(felt), 0.1 * np.abs(SERIES[-1] @ changes)) / allowed).max()

    def inverse(self, step: Step) -> Inverse:
        """Of the slope of the collocation equations."""
        raise NotImplementedError

    def push(self, step: Step, d_y: Array, direction: Direction) -> Array:
        forcing = step.point.along([np.tile(d_y, (DEGREE + 1, 1))], [direction])[1, 1:]
        return self.inverse(step).solve(step.h * MIXING @ forcing)

    def pull(self, step: Step, d_changes: Array) -> tuple[Array, Array]:
        d_rates = step.h * MIXING.T @ self.inverse(step).solve_transposed(d_changes)
        d_states, d_parameters = step.point.pull(_states(np.zeros(d_rates.shape[1]), d_rates))
        return d_states.sum(axis=0), d_parameters

    def recorded(self, equation: Equation, step: Step, y: Array, orders: int) -> Array:
        residual = functools.partial(_residual, equation, step.t + step.h * NODES[1:], step.h, y)
        return following(residual, step.coefficients[1:], self.inverse(step), orders)


def _residual(equation: Equation, times: Array, h: float, y: Array, changes: Array) -> Array:
    return changes - h * (MIXING @ rates(equation, times, y + changes))


class Direct(Collocation):
    """One native run gives the rates at all nodes, their Jacobians, and the forcing of tangents."""

    def __init__(self, callback: Callback, tolerance: Tolerance) -> None:
        super().__init__(callback, tolerance)
        self.n = n = len(tolerance.absolute)
        self.units = [np.tile(unit, (DEGREE + 1, 1)) for unit in np.eye(n)]
        self.zero, self.identity = np.zeros((DEGREE + 1, n)), np.eye(DEGREE * n)
        self.count = 1  # of directions; the sweeps keep to it, and so to the same compiled code

    def linearised(self, point: Point, h: float, directions: list[Direction]) -> tuple[Any, ...]:
        n = self.n
        d_x = self.units + [self.zero] * len(directions)
        rows = point.along(d_x, [self.callback.still] * n + directions)
        jacobians = rows[1 : 1 + n].transpose(1, 2, 0)
        # Built transposed, which is the order that LAPACK wants.
        coupling = (
            rows[1 : 1 + n, 1:].transpose(1, 0, 2)[:, :, None] * (h * MIXING.T)[:, None, :, None]
        )
        lu, pivots, _ = lapack.dgetrf(
            (self.identity - coupling.reshape(self.identity.shape)).T, True
        )
        return rows[0], jacobians, rows[1 + n :], lu, pivots

    def attempt(
        self, t: float, h: float, stack: Array, directions: list[Direction], last: Array | None
    ) -> tuple[Step, Array, float] | None:
        y, times, mixing = stack[0], t + h * NODES, h * MIXING
        # Those that move only the start come first, and need no run of their own.
        directions = [d for d in directions if d is not self.callback.still]
        self.count = len(directions)
        changes = np.zeros((DEGREE, self.n)) if last is None else last
        relative, absolute, size = self.tolerance.relative, self.tolerance.absolute, np.inf
        for _ in range(MOST_CORRECTIONS):
            point = self.callback.at(times, states := _states(y, changes))
            slopes, jacobians, forcing, lu, pivots = self.linearised(point, h, directions)
            correction = lapack.dgetrs(lu, pivots, (mixing @ slopes[1:] - changes).ravel())[0]
            correction = correction.reshape(changes.shape)
            changes, before = changes + correction, size
            allowed = absolute + relative * np.abs(states).max(axis=0)
            if (size := (np.abs(correction) / allowed).max()) <= 1.0:
                break
            if not size < 2 * before:
                return None
        else:
            return None

        def solved(right: Array) -> Array:
            columns = right.reshape(len(right), -1).T
            return lapack.dgetrs(lu, pivots, columns)[0].T.reshape(right.shape)

        forcing, forced = (jacobians @ stack[1:].T).transpose(2, 0, 1), forcing
        forcing[len(forcing) - len(forced) :] += forced
        every = np.concatenate((changes[None], solved(mixing @ forcing[:, 1:])))
        error = self.judged(h, stack, every, np.concatenate((slopes[:1], forcing[:, 0])), solved)
        return Step(t, h, np.concatenate((y[None], changes)), point), every, error

    def inverse(self, step: Step) -> Inverse:
        lu, pivots = self.linearised(step.point, step.h, [self.callback.still] * self.count)[3:]
        return Inverse(
            lambda b: lapack.dgetrs(lu, pivots, b.ravel())[0].reshape(b.shape),
            lambda b: lapack.dgetrs(lu, pivots, b.ravel(), 1)[0].reshape(b.shape),
        )


def _diagonalised() -> tuple[Array, Array, Array]:
    """`MIXING` is the real part of `out @ diag(roots) @ into`, with one root of each pair."""
    roots, vectors = np.linalg.eig(MIXING)
    kept = roots.imag >= 0
    out = vectors[:, kept] * np.where(roots[kept].imag > 0, 2.0, 1.0)
    return roots[kept], np.linalg.inv(vectors)[kept], out


_ROOTS, _INTO, _OUT = _diagonalised()


class Jacobians:
    """The Jacobian of the right side, from as few tangents as its pattern allows."""

    def __init__(self, callback: Callback, n: int, guess: Any) -> None:
        self.callback, self.n, self.check = callback, n, generic(n)
        self.adopt(sparse.eye_array(n) if guess is None else sparse.coo_array(guess))

    def adopt(self, pattern: Any) -> None:
        n, blocks = self.n, np.arange(len(_ROOTS))[:, None]
        self.pattern = sparse.csc_array(abs(pattern) + sparse.eye_array(n), dtype=float)
        self.pattern.sort_indices()
        self.rows, starts = self.pattern.indices, self.pattern.indptr
        self.columns = np.repeat(np.arange(n), np.diff(starts))
        self.is_dense = len(self.rows) > 0.2 * n * n
        self.colours = np.arange(n) if self.is_dense else colours(self.rows, self.columns, (n, n))
        self.diagonal = self.rows == self.columns
        indices = np.ravel(self.rows + n * blocks)
        pointers = np.append(starts[:-1] + len(self.rows) * blocks, len(indices))
        self.blocks = sparse.csc_array((np.zeros(len(indices), complex), indices, pointers))

    def products(self, point: Point, seeds: Array) -> Array:
        """`point` has the same state at every node, so each node can take a seed of its own."""
        padded = np.zeros((DEGREE + 1, self.n))
        padded[: len(seeds)] = seeds
        return np.nan_to_num(point.along([padded], [self.callback.still])[1, : len(seeds)])

    def entries(self, t: float, y: Array) -> Array:
        """Those in the pattern, which grows if it has missed any."""
        point = self.callback.at(np.full(DEGREE + 1, t), np.tile(y, (DEGREE + 1, 1)))
        check = self.check * np.where(y == 0, 1.0, y)
        seeds = np.vstack([self.colours == np.arange(self.colours.max() + 1)[:, None], check])
        batches = range(0, len(seeds), DEGREE + 1)
        found = np.vstack([self.products(point, seeds[k : k + DEGREE + 1]) for k in batches])
        entries = found[self.colours[self.columns], self.rows]
        terms = entries * check[self.columns]
        missed = np.abs(np.bincount(self.rows, terms) - found[-1])
        if np.all(missed <= 1e-6 * np.bincount(self.rows, np.abs(terms))):
            return entries
        units = (np.eye(DEGREE + 1, self.n, k)[: self.n - k] for k in range(0, self.n, DEGREE + 1))
        whole = sparse.vstack([sparse.csr_array(self.products(point, u)) for u in units]).T
        self.adopt(self.pattern + (whole != 0))
        return np.asarray(whole.tocsr()[self.rows, self.columns]).ravel()

    def factored(self, t: float, y: Array, h: float) -> Inverse:
        """The inverse of the equations' slope, were the Jacobian the same throughout."""
        entries = self.entries(t, y)
        shifted = self.diagonal - h * _ROOTS[:, None] * entries
        if self.is_dense:
            matrices = np.zeros((len(_ROOTS), self.n, self.n), complex)
            matrices[:, self.rows, self.columns] = shifted
            factors, nbytes = [lapack.zgetrf(matrix)[:2] for matrix in matrices], matrices.nbytes

            def solved(right: Array, trans: str) -> Array:
                pairs = zip(factors, right, strict=True)
                return np.array([lapack.zgetrs(*lu, b, trans == "T")[0] for lu, b in pairs])
        else:
            self.blocks.data = shifted.ravel()
            try:
                lu = splu(self.blocks, "MMD_AT_PLUS_A", 0.1, panel_size=2, relax=2)
            except RuntimeError:
                raise ArithmeticError("a singular step") from None
            nbytes = 40 * lu.nnz

            def solved(right: Array, trans: str) -> Array:
                return lu.solve(right.ravel(), trans).reshape(right.shape)

        return Inverse(
            lambda b: (_OUT @ solved(_INTO @ b, "N")).real,
            lambda b: (_INTO.T @ solved(_OUT.T @ b, "T")).real,
            nbytes,
        )


class Iterated(Collocation):
    def __init__(self, callback: Callback, tolerance: Tolerance, pattern: Any) -> None:
        super().__init__(callback, tolerance)
        self.jacobians = Jacobians(callback, len(tolerance.absolute), pattern)

    def attempt(
        self, t: float, h: float, stack: Array, directions: list[Direction], last: Array | None
    ) -> tuple[Step, Array, float] | None:
        """The state and its tangents converge together, as one run of code gives both."""
        times, mixing = t + h * NODES, h * MIXING
        every = np.zeros((len(stack), DEGREE + 1, stack.shape[1]))
        changes, size = every[:, 1:], np.inf
        if last is not None:
            changes[0] = last
        rough = self.jacobians.factored(times[4], stack[0] + changes[0, 3], h)

        def solved(right: Array) -> Array:
            return np.array([rough.solve(part) for part in right])

        for count in range(2 * MOST_CORRECTIONS):
            states = stack[:, None] + every
            point = self.callback.at(times, states[0].copy())
            slopes = point.along(states[1:], directions)
            changes += (correction := solved(mixing @ slopes[:, 1:] - changes))
            allowed = self.tolerance.of(np.maximum(np.abs(stack), np.abs(stack + changes[:, -1])))
            size, before = (np.abs(correction) / allowed[:, None]).max(), size
            if size <= 0.3:
                break
            if not size < (0.7 * before if count > 3 else np.inf):
                return None
        else:
            return None
        error = self.judged(h, stack, changes, slopes[:, 0], solved)
        coefficients = np.concatenate((stack[:1], changes[0]))
        return Step(t, h, coefficients, point, rough), changes, error

    def inverse(self, step: Step) -> Inverse:
        assert step.rough is not None
        mixing, still, zero = step.h * MIXING, [self.callback.still], 0.0 * step.coefficients[0]

        def times(z: Array) -> Array:
            return z - mixing @ step.point.along([_states(zero, z)], still)[1, 1:]

        def times_transposed(z: Array) -> Array:
            return z - step.point.pull(_states(zero, mixing.T @ z))[0][1:]

        accuracy = max(float(np.min(self.tolerance.relative)), 1e-12)
        return Inverse(
            functools.partial(_refined, times, step.rough.solve, accuracy),
            functools.partial(_refined, times_transposed, step.rough.solve_transposed, accuracy),
        )


def _refined(times: Any, rough: Any, accuracy: float, right: Array) -> Array:
    found, size = rough(right), np.inf
    for _ in range(8 * MOST_CORRECTIONS):
        correction = rough(right - times(found))
        found += correction
        size, before = np.abs(correction).max() / (np.abs(found).max() + 1e-300), size
        if not size > accuracy or before <= size <= 1e3 * accuracy:  # or it has met rounding
            return found
    raise Refusal("the linear equations of a step do not converge.", "tighten `rtol`.")
