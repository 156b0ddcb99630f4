"""Restricted likelihood of variance components for lamb weights under an animal model."""

from functools import cache

import numpy as np
import scipy.linalg as la
from case import Case


@cache
def relationship(pedigree):
    n = len(pedigree)
    A = np.eye(n)
    for i, (sire, dam) in enumerate(pedigree):
        if sire is None:
            continue
        A[i, i] += A[sire, dam] / 2
        A[i, :i] = A[:i, i] = (A[sire, :i] + A[dam, :i]) / 2
    return A


def flock():
    rng = np.random.default_rng(9)
    ped = [(None, None)] * 25 + [
        (int(rng.integers(5)), int(rng.integers(5, 25))) for _ in range(110)
    ]
    u = np.linalg.cholesky(relationship(tuple(ped))) @ rng.normal(size=135)
    recs = [dict(id=i, dam=ped[i][1], male=i % 2, age=rng.uniform(80, 120)) for i in range(25, 135)]
    for r in recs:
        r["wt"] = 8 + 0.2 * r["age"] + 2 * r["male"] + 1.8 * u[r["id"]] + rng.normal(0, 2)
    return tuple(ped), recs


def reml(theta, data):
    ped, recs = data
    sd_a, sd_m, sd_e, sd_male = np.exp(theta[:4])
    cov_am = np.tanh(theta[4]) * sd_a * sd_m
    A = relationship(ped)
    ids, dams = [r["id"] for r in recs], [r["dam"] for r in recs]
    y = np.array([r["wt"] for r in recs])
    X = np.array([[1, r["male"], r["age"] - 100] for r in recs])
    cross = A[np.ix_(ids, dams)]
    V = sd_a**2 * A[np.ix_(ids, ids)] + sd_m**2 * A[dams][:, dams] + cov_am * (cross + cross.T)
    for i, r in enumerate(recs):
        V[i, i] += (sd_male if r["male"] else sd_e) ** 2
    try:
        L = la.cholesky(V, lower=True)
    except la.LinAlgError:
        return np.inf
    Xw, yw = la.solve_triangular(L, X, lower=True), la.solve_triangular(L, y, lower=True)
    info = Xw.T @ Xw
    e = yw - Xw @ la.solve(info, Xw.T @ yw)
    return np.log(L.diagonal()).sum() + 0.5 * np.log(la.det(info)) + 0.5 * e @ e


CASES = [Case(reml, lambda: (np.array([0.4, -0.2, 0.6, 0.8, -0.25]), flock()))]
