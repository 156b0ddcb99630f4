"""Fusion gain from radial heat transport in a tokamak with a Gaussian heating profile."""

import numpy as np
from case import Case


def thomas(a, b, c, d):
    n = len(d)
    b, d = b.copy(), d.copy()
    for i in range(1, n):
        w = a[i] / b[i - 1]
        b[i] -= w * c[i - 1]
        d[i] -= w * d[i - 1]
    x = np.zeros(n)
    x[-1] = d[-1] / b[-1]
    for i in reversed(range(n - 1)):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def gain(p, cfg, verbose=False):
    Paux, r0, width, n0, peaking, chi0 = p
    N = cfg["N"]
    dr = 1.0 / N
    r = (np.arange(N) + 0.5) * dr
    ne = n0 * (1 - 0.9 * r**2) ** peaking
    heat = np.exp(-(((r - r0) / width) ** 2))
    heat *= Paux / np.trapezoid(heat * r, r)
    T = 1 + 6 * (1 - r**2)
    for it in range(cfg["steps"]):
        chi = chi0 * (1 + 0.05 * (np.gradient(T, dr) / T) ** 2)
        face = np.zeros(N + 1)
        face[1:-1] = 0.5 * ((ne * chi)[1:] + (ne * chi)[:-1]) * (r[:-1] + dr / 2) / dr**2
        face[-1] = ne[-1] * chi[-1] / dr**2
        fus = 60 * ne**2 * T ** (-2 / 3) * np.exp(-9.4 / np.cbrt(T)) * 10
        rhs = r * (ne * T / cfg["dt"] + heat + 0.2 * fus - 0.1 * ne**2 * np.sqrt(T))
        rhs[-1] += face[-1] * cfg["Tedge"]
        T = thomas(-face[:-1], r * ne / cfg["dt"] + face[:-1] + face[1:], -face[1:], rhs)
        if verbose and it % 10 == 0:
            print("step %d  T0 = %.2f keV" % (it, T[0]))
    return np.trapezoid(fus * r, r) / Paux


CASES = [
    Case(
        gain,
        lambda: (
            np.array([6.0, 0.25, 0.2, 1.1, 0.5, 0.6]),
            dict(N=40, steps=40, dt=0.04, Tedge=1.5),
        ),
    )
]
