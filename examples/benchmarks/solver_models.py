"""Ten models from different fields, in the loose style of research code. All are model-written.

Each entry of `MODELS` is a scalar function of one vector, and the point to take it at.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import integrate, interpolate, optimize, sparse, special
from scipy.sparse import linalg

DAYS = np.arange(0.0, 121.0, 7.0)
MOBILITY = interpolate.interp1d([0, 30, 45, 80, 200], [1.0, 1.0, 0.45, 0.7, 0.8])


def epidemic(theta):
    p = dict(zip(["beta", "sigma", "gamma", "seed"], np.exp(theta), strict=True))

    def seir(y, t):
        s, e, i, _ = y
        force = p["beta"] * float(MOBILITY(t)) * s * i
        return -force, force - p["sigma"] * e, p["sigma"] * e - p["gamma"] * i, p["gamma"] * i

    path = integrate.odeint(seir, [1 - p["seed"], p["seed"], 0, 0], DAYS, rtol=1e-9, atol=1e-12)
    weekly = 1e4 * np.diff(path[:, 3])
    return np.sum(weekly - 150 * np.log(weekly))


@dataclass
class Neuron:
    sodium: float
    potassium: float
    current: float

    def __call__(self, t, state):
        v, m, h, n = state
        am, bm = 0.1 * (v + 40) / (1 - math.exp(-(v + 40) / 10)), 4 * math.exp(-(v + 65) / 18)
        ah, bh = 0.07 * math.exp(-(v + 65) / 20), 1 / (1 + math.exp(-(v + 35) / 10))
        an, bn = 0.01 * (v + 55) / (1 - math.exp(-(v + 55) / 10)), 0.125 * math.exp(-(v + 65) / 80)
        ions = self.sodium * m**3 * h * (v - 50) + self.potassium * n**4 * (v + 77)
        pulse = self.current if 5.0 <= t < 45.0 else 0.0
        dv = pulse - ions - 0.3 * (v + 54.4)
        return [dv, am * (1 - m) - bm * m, ah * (1 - h) - bh * h, an * (1 - n) - bn * n]


def spike(t, state):
    return state[0]


spike.direction = 1


def spike_times(p):
    cell, rest = Neuron(*p), [-65.0, 0.053, 0.596, 0.318]
    sol = integrate.solve_ivp(cell, [0, 50], rest, "LSODA", events=spike, rtol=1e-9, atol=1e-10)
    return np.mean(np.diff(sol.t_events[0]))


def supernovae(p):
    matter, w = p

    def inverse_hubble(z):
        return 1 / math.sqrt(matter * (1 + z) ** 3 + (1 - matter) * (1 + z) ** (3 * (1 + w)))

    total = 0.0
    for z in np.linspace(0.02, 1.5, 120):
        distance = (1 + z) * integrate.quad(inverse_hubble, 0, z)[0]
        total += (5 * math.log10(distance) - 5 * math.log10(z + 0.6 * z * z)) ** 2
    return total


def neutron_star(p):
    stiffness, central = p

    def tov(r, y):
        pressure, mass = y
        density = math.sqrt(max(pressure, 0.0) / stiffness) + pressure
        pull = (density + pressure) * (mass + 4 * math.pi * r**3 * pressure) / (r * (r - 2 * mass))
        return [-pull, 4 * math.pi * r * r * density]

    def surface(r, y):
        return y[0] - 1e-4 * central

    surface.terminal = True
    sol = integrate.solve_ivp(tov, (1e-6, 50), [central, 0], events=surface, rtol=1e-9, atol=1e-14)
    return sol.y[1, -1] / sol.t[-1]


def boundary_layer(p):
    """Falkner and Skan's equation, by shooting."""

    def far(shear):
        def rates(x, f):
            return [f[1], f[2], -f[0] * f[2] - p[0] * (1 - f[1] ** 2)]

        return integrate.solve_ivp(rates, (0, 5), [p[1], 0, shear], rtol=1e-9, atol=1e-10).y[1, -1]

    return optimize.brentq(lambda shear: far(shear) - 1.0, 0.5, 1.2, xtol=1e-12)


def heat_sink(density):
    side = 20
    matrix, node = sparse.lil_matrix(((side + 1) ** 2,) * 2), lambda i, j: i * (side + 1) + j
    local = np.array([[4, -1, -2, -1], [-1, 4, -1, -2], [-2, -1, 4, -1], [-1, -2, -1, 4]]) / 6
    for i in range(side):
        for j in range(side):
            nodes = [node(i, j), node(i + 1, j), node(i + 1, j + 1), node(i, j + 1)]
            matrix[np.ix_(nodes, nodes)] += (1e-3 + density[i * side + j] ** 3) * local
    free = np.arange(side + 1, (side + 1) ** 2)
    load = np.full(len(free), 0.01)
    return load @ linalg.spsolve(matrix.tocsr()[free][:, free], load)


def quantum_well(depths):
    x = np.linspace(-6, 6, 2000)
    potential = 0.5 * x**2 + depths @ np.exp(-((x - np.linspace(-2, 2, 5)[:, None]) ** 2))
    kinetic = sparse.diags([1, -2.0, 1], [-1, 0, 1], (2000, 2000)) / (-2 * (x[1] - x[0]) ** 2)
    energies, states = linalg.eigsh(kinetic + sparse.diags(potential), 3, sigma=-9, v0=x + 7)
    dipole = states[:, 0] @ (x * states[:, 1])
    return (energies[1] - energies[0]) * dipole**2 + energies[2]


def portfolio(returns):
    factors = np.cos(np.outer(np.arange(1.0, 9.0), [0.7, 1.9, 2.6]))
    covariance = 0.02 * factors @ factors.T + 0.03 * np.eye(8)
    best = optimize.minimize(
        lambda w: 2 * w @ covariance @ w - returns @ w,
        np.full(8, 1 / 8),
        method="SLSQP",
        bounds=[(0, 0.25)] * 8,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        options={"ftol": 1e-15},
    )
    return best.x @ np.sin(np.arange(8.0))


def flash(p):
    """Two liquid phases that do not mix well, at several temperatures."""
    total, guess = 0.0, [0.1, 0.9]
    for temperature in np.linspace(290, 330, 20):
        a, b = p * 300 / temperature

        def activities(x, a=a, b=b):
            first = np.log(x) + (1 - x) ** 2 * (a + 2 * (b - a) * x)
            return np.array([first, np.log1p(-x) + x**2 * (b + 2 * (a - b) * (1 - x))])

        guess = optimize.fsolve(lambda x: activities(x[0]) - activities(x[1]), guess, xtol=1e-12)
        total += special.logit(guess[1]) - special.logit(guess[0])
    return total


def brusselator(feed):
    n = 24
    line = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (n, n))
    laplacian = (sparse.kronsum(line, line) * n**2).tocsr()

    def rates(t, y):
        u, v = np.split(y, 2)
        grown = u * u * v
        spread_u, spread_v = 0.02 * (laplacian @ (u - 1)), 0.1 * (laplacian @ (v - 3))
        return np.concatenate([spread_u + feed + grown - 4.4 * u, spread_v + 3.4 * u - grown])

    pattern = sparse.bmat([[laplacian, sparse.eye(n * n)], [sparse.eye(n * n), laplacian]])
    start = np.repeat([1.0, 3.0], n * n)
    options = {"jac_sparsity": pattern, "t_eval": [2, 4], "rtol": 1e-7, "atol": 1e-9}
    return np.mean(integrate.solve_ivp(rates, (0, 4), start, "BDF", **options).y ** 2)


MODELS = {
    "epidemic": (epidemic, np.log([0.5, 0.25, 0.2, 1e-4])),
    "spike_times": (spike_times, np.array([120.0, 36.0, 12.0])),
    "supernovae": (supernovae, np.array([0.3, -0.9])),
    "neutron_star": (neutron_star, np.array([100.0, 1.6e-4])),
    "boundary_layer": (boundary_layer, np.array([0.3, 0.1])),
    "heat_sink": (heat_sink, 0.5 + 0.3 * np.cos(np.arange(400.0))),
    "quantum_well": (quantum_well, np.array([0.4, -1.0, 2.0, -0.5, 0.3])),
    "portfolio": (portfolio, 0.08 + 0.06 * np.cos(2.0 * np.arange(8))),
    "flash": (flash, np.array([2.7, 3.0])),
    "brusselator": (brusselator, 1.0 + 0.1 * np.sin(np.arange(576.0))),
}
