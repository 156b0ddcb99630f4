"""Rules of your own: a straight-through rounding, and a function that has no source."""

import numpy as np
from scipy.special import struve

import adcompiler as ad


@ad.custom_gradient
def rounded(x):
    def grad(d_y):
        return d_y

    return np.round(x), grad


@ad.pullback_of(struve)
def _(d_y, y, order, x):
    return None, d_y * (struve(order - 1, x) - order / x * y)


def response(x):
    return np.sum(struve(1, x) ** 2)


if __name__ == "__main__":
    x = np.array([0.4, 1.7])
    print("through rounding:", ad.gradient(lambda x: np.sum(rounded(x) ** 2))(x))
    ad.check_gradient(response, x)
    print("through struve:  ", ad.gradient(response)(x))
