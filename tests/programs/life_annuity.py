"""Actuarial science: fit a Lee-Carter model to deaths, and price an annuity on it."""

import numpy as np
from scipy.special import gammaln


def loss(model, deaths, exposure, interest=0.03):
    a, b, k = model
    log_rate = a[:, None] + np.outer(b / b.sum(), k - k.mean())
    expected = exposure * np.exp(log_rate)
    log_like = np.nansum(deaths * np.log(expected) - expected - gammaln(deaths + 1))
    survival = np.cumprod(np.exp(-np.exp(np.diagonal(log_rate))))
    price = 0.0
    for year, alive in enumerate(survival, start=1):
        price += alive / (1 + interest) ** year
    return -log_like + (price - 3.5) ** 2


ARGUMENTS = (
    (np.linspace(-4, -3, 5), np.linspace(0.1, 0.3, 5), np.linspace(1, -1, 6)),
    np.arange(30.0).reshape(5, 6) % 7 + 15,
    np.full((5, 6), 600.0),
)
