"""Swing a pendulum up with the least effort: collocation, sparse derivatives and `trust-constr`."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import NonlinearConstraint, minimize

import adcompiler as ad

TIMES = np.linspace(0.0, 4.0, 161)
STEP = TIMES[1]


def rates(angle, spin, torque):
    return np.array([spin, torque - np.sin(angle) - 0.1 * spin])


def effort(z):
    return np.trapezoid(z.reshape(3, -1)[2] ** 2, dx=STEP)


def defects(z):
    """Zero if the path obeys the trapezoid rule, starts hanging at rest and ends upright."""
    knots = z.reshape(3, -1)
    slopes = rates(knots[0], knots[1], knots[2])
    gaps = np.diff(knots[:2], axis=1) - 0.5 * STEP * (slopes[:, 1:] + slopes[:, :-1])
    return np.concatenate([gaps.ravel(), knots[:2, 0], knots[:2, -1] - np.array([np.pi, 0.0])])


def weighted_defects(z, multipliers):
    return multipliers @ defects(z)


if __name__ == "__main__":
    jacobian = ad.jacobian(defects, sparse=True)
    dynamics = NonlinearConstraint(
        defects, 0, 0, jacobian, ad.hessian(weighted_defects, sparse=True)
    )
    guess = np.concatenate([np.pi * TIMES / 4, np.full_like(TIMES, np.pi / 4), 0 * TIMES])
    derivatives = {"jac": ad.gradient(effort), "hess": ad.hessian(effort, sparse=True)}
    best = minimize(effort, guess, method="trust-constr", constraints=dynamics, **derivatives)

    torque = best.x.reshape(3, -1)[2]
    flown = solve_ivp(
        lambda t, y: rates(*y, np.interp(t, TIMES, torque)), (0, 4), [0, 0], rtol=1e-8
    )
    print(f"effort {best.fun:.4f} after {best.nit} steps, with {jacobian(best.x).nnz} slopes each")
    print(f"that torque leaves the pendulum at {np.degrees(flown.y[0, -1]):.1f} degrees")
    assert best.success and np.allclose(flown.y[:, -1], [np.pi, 0.0], atol=0.02)
