"""Hospital admissions from a renewal equation with a lockdown, negative binomial likelihood."""

import numpy as np
from case import Case
from scipy import stats
from scipy.special import expit, gammaln

POP = 2.4e6


def discretise(mean, sd, n):
    shape = (mean / sd) ** 2
    days = np.arange(1, n + 1)
    w = stats.gamma.pdf(days, a=shape, scale=mean / shape)
    return w / w.sum()


def make_data():
    rng = np.random.default_rng(3)
    t = np.arange(120)
    return {"admissions": rng.poisson(2 + 60 * np.exp(-(((t - 52) / 18) ** 2))), "lockdown": 40}


def objective(p, data):
    y = data["admissions"]
    gen = discretise(p["gen_mean"], 2.1, 14)
    infections = [p["seed"]] * 14
    S = POP - sum(infections)
    for day in range(len(y)):
        Rt = p["R0"] * (1 - p["effect"] * expit((day - data["lockdown"]) / 2.0))
        force = Rt * np.dot(infections[-14:], gen[::-1]) / POP
        new = -S * np.expm1(-force)
        S -= new
        infections.append(new)
    delay = discretise(p["delay"], 4.0, 25)
    mu = p["ihr"] * np.convolve(infections, delay)[14 : 14 + len(y)]
    mu[5::7] *= p["weekend"]
    mu[6::7] *= p["weekend"]
    k = p["k"]
    ll = (
        gammaln(y + k)
        - gammaln(k)
        - gammaln(y + 1)
        + k * np.log(k / (k + mu))
        + y * np.log(mu / (k + mu))
    )
    return -ll.sum()


CASES = [
    Case(
        objective,
        lambda: (
            dict(
                R0=1.7,
                effect=0.58,
                gen_mean=5.2,
                seed=60.0,
                delay=9.0,
                ihr=0.025,
                weekend=0.9,
                k=8.0,
            ),
            make_data(),
        ),
    )
]
