"""Daily carbon gain of a layered canopy with Farquhar leaves and Ball-Berry stomata."""

import math
from dataclasses import dataclass, replace

import numpy as np
from case import Case


@dataclass
class Leaf:
    vcmax: float
    jmax: float
    rd: float
    g1: float
    theta: float


def colimit(a, b, theta):
    s = a + b
    return (s - math.sqrt(s * s - 4 * theta * a * b)) / (2 * theta)


def assimilate(leaf, par, temp, rh, ca=415.0):
    q10 = 2.0 ** ((temp - 25) / 10)
    J = colimit(0.3 * par, leaf.jmax * q10, leaf.theta)
    ci = 0.7 * ca
    for _ in range(200):
        wc = leaf.vcmax * q10 * (ci - 42) / (ci + 710)
        wj = J / 4 * (ci - 42) / (ci + 84)
        A = colimit(wc, wj, 0.98) - leaf.rd * q10
        gs = 0.02 + leaf.g1 * max(A, 0.0) * rh / ca
        previous, ci = ci, 0.5 * ci + 0.5 * (ca - 1.6 * A / gs)
        if abs(ci - previous) < 1e-10:
            break
    else:
        raise RuntimeError("ci did not converge")
    return A, gs


def objective(top, kn, met):
    carbon = water = 0.0
    for depth in np.linspace(0.25, 2.75, 6):
        f = math.exp(-kn * depth)
        leaf = replace(top, vcmax=top.vcmax * f, jmax=top.jmax * f, rd=top.rd * f)
        for par, temp, rh in met:
            A, gs = assimilate(leaf, par * math.exp(-0.5 * depth), temp, rh)
            carbon += 0.5 * A
            water += 0.5 * gs * (1 - rh)
        carbon -= 0.05 * leaf.vcmax
    return carbon - 25 * water


def day():
    return [
        (1700 * s, 16 + 10 * s, 0.85 - 0.3 * s)
        for s in (math.sin(math.pi * h / 12) for h in range(2, 11))
    ]


CASES = [Case(objective, lambda: (Leaf(70.0, 125.0, 0.9, 9.0, 0.75), 0.22, day()), wrt=(0, 1))]
