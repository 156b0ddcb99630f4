"""Miss distance of a low-thrust Earth to Mars spiral with polynomial steering."""

import logging
from collections import namedtuple

import numpy as np
from case import Case

log = logging.getLogger("transfer")
Craft = namedtuple("Craft", "thrust mdot tof")


def rhs(t, y, craft, steer):
    r, theta, u, v = y
    acc = craft.thrust / (1 - craft.mdot * t)
    angle = np.polyval(steer, t / craft.tof)
    return np.array(
        [u, v / r, v * v / r - 1 / r**2 + acc * np.sin(angle), -u * v / r + acc * np.cos(angle)]
    )


def rk4(f, y, t1, n, *args):
    h = t1 / n
    for i in range(n):
        t = i * h
        k1 = f(t, y, *args)
        k2 = f(t + h / 2, y + h / 2 * k1, *args)
        k3 = f(t + h / 2, y + h / 2 * k2, *args)
        k4 = f(t + h, y + h * k3, *args)
        y = y + h / 6 * (k1 + 2 * (k2 + k3) + k4)
        yield y


def objective(steer, craft, target):
    path = np.vstack(list(rk4(rhs, np.array([1.0, 0, 0, 1.0]), craft.tof, 80, craft, steer)))
    assert np.all(np.isfinite(path)), "integration blew up"
    r, theta, u, v = path[-1]
    phase = theta - target["phase"] - craft.tof * target["a"] ** -1.5
    phase = np.arctan2(np.sin(phase), np.cos(phase))
    miss = np.array([r - target["a"], u, v - target["a"] ** -0.5, 0.3 * phase])
    log.debug("arrival r=%.4f, miss=%s", r, miss)
    dose = np.mean(path[:, 0] ** -2) * craft.tof
    return 50 * miss.dot(miss) + craft.mdot * craft.tof + 0.01 * dose


CASES = [
    Case(
        objective,
        lambda: (
            np.array([-1.0, 4.0, 1.5, 0.4]),
            Craft(0.1405, 0.0749, 3.32),
            {"a": 1.524, "phase": 0.75},
        ),
        wrt=(0, 1),
    )
]
