"""Tsai-Wu failure margin of a carbon laminate by classical lamination theory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from case import Case
from scipy.special import logsumexp


@dataclass(frozen=True)
class Material:
    E1: float = 135e3
    E2: float = 9.5e3
    G: float = 5.2e3
    nu: float = 0.3

    @cached_property
    def Q(self):
        d = 1 - self.nu**2 * self.E2 / self.E1
        return np.array(
            [
                [self.E1 / d, self.nu * self.E2 / d, 0],
                [self.nu * self.E2 / d, self.E2 / d, 0],
                [0, 0, self.G],
            ]
        )


def strain_rotation(deg):
    c, s = np.cos(np.radians(deg)), np.sin(np.radians(deg))
    return np.array(
        [[c * c, s * s, c * s], [s * s, c * c, -c * s], [-2 * c * s, 2 * c * s, c * c - s * s]]
    )


def tsai_wu(sig, Xt=1500, Xc=1200, Yt=50, Yc=250, S=70):
    s1, s2, t = sig
    return (
        (1 / Xt - 1 / Xc) * s1
        + (1 / Yt - 1 / Yc) * s2
        + s1**2 / (Xt * Xc)
        + s2**2 / (Yt * Yc)
        + (t / S) ** 2
        - s1 * s2 / np.sqrt(Xt * Xc * Yt * Yc)
    )


def objective(angles, thickness, loads):
    mat = Material()
    z = np.concatenate(([0], np.cumsum(thickness))) - thickness.sum() / 2
    rots = list(map(strain_rotation, angles))
    Qbar = np.stack([T.T @ mat.Q @ T for T in rots])
    A, B, D = (np.einsum("k,kij->ij", np.diff(z**n) / n, Qbar) for n in (1, 2, 3))
    compliance = np.linalg.inv(np.block([[A, B], [B, D]]))
    index = []
    for load in loads:
        eps, kappa = np.split(compliance @ load, 2)
        for k, T in enumerate(rots):
            index.extend(tsai_wu(mat.Q @ T @ (eps + zz * kappa)) for zz in z[k : k + 2])
    return logsumexp(8 * np.array(index)) / 8 + 0.2 * thickness.sum()


CASES = [
    Case(
        objective,
        lambda: (
            np.array([5.0, 42, -47, 85, 80, -40, 50, -3]),
            np.linspace(0.22, 0.3, 8),
            np.random.default_rng(4).normal(size=(12, 6)) * [200, 120, 60, 40, 20, 10],
        ),
        wrt=(0, 1),
    )
]
