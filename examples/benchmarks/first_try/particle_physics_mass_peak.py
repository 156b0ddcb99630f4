"""Extended unbinned fit of a Gaussian peak with a radiative tail over a Chebyshev background."""

import math

import numpy as np
from case import Case
from scipy.integrate import simpson

LO, HI = 2.8, 3.4
NAMES = "nsig nbkg mean sigma alpha n c1 c2".split()
CONSTRAINTS = [("alpha", 1.4, 0.2), ("n", 3.0, 0.8)]


def peak(m, mean, sigma, alpha, n, **_):
    t = (m - mean) / sigma
    core = math.exp(-t * t / 2) / math.sqrt(2 * math.pi)
    tail = alpha / 2 * math.exp(alpha * t + alpha**2 / 2) * math.erfc((t + alpha) / math.sqrt(2))
    return (n * core + tail) / (n + 1)


def background(m, c1, c2, **_):
    x = 2 * (m - LO) / (HI - LO) - 1
    return np.polynomial.chebyshev.chebval(x, [1, c1, c2])


def events():
    rng = np.random.default_rng(1974)
    m = np.r_[rng.normal(3.097, 0.03, 500) - rng.exponential(0.01, 500), rng.uniform(LO, HI, 900)]
    return m[(m > LO) & (m < HI)]


def nll(values, masses):
    p = dict(zip(NAMES, values))
    p["mean"] = 3.0969 + p["mean"] / 1000  # fitted as a shift from the J/psi mass, in MeV
    p["sigma"] /= 1000
    grid = np.linspace(LO, HI, 201)
    sig_norm = simpson([peak(m, **p) for m in grid], x=grid)
    bkg_norm = simpson(background(grid, **p), x=grid)
    sig = np.array([peak(m, **p) for m in masses]) / sig_norm
    dens = p["nsig"] * sig + p["nbkg"] * background(masses, **p) / bkg_norm
    if (dens <= 0).any():
        return 1e30
    out = p["nsig"] + p["nbkg"] - np.log(dens).sum()
    for name, mu, sd in CONSTRAINTS:
        out += 0.5 * ((p[name] - mu) / sd) ** 2
    return out


CASES = [Case(nll, lambda: (np.array([450.0, 960.0, -4.2, 34.0, 1.55, 3.4, -0.1, 0.06]), events()))]
