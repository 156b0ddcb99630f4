"""Running cost of three activated sludge tanks in series with recycle."""

from enum import Enum

import numpy as np
from case import Case


class Zone(Enum):
    ANOXIC = 0
    AEROBIC = 1


COD, NH4, NO3, O2 = range(4)
TANKS = [(Zone.ANOXIC, 900.0), (Zone.AEROBIC, 1200.0), (Zone.AEROBIC, 1200.0)]
STOICH = np.array([[-1, -0.03, 0, -0.35], [-1, -0.03, -0.12, 0], [0, -1, 1, -4.3]])
monod = lambda s, k: s / (s + k)


def rates(c, mlss):
    return mlss * np.array(
        [
            14 * monod(c[COD], 60) * monod(c[O2], 0.8),
            9 * monod(c[COD], 60) * monod(c[NO3], 1.5) * (1 - monod(c[O2], 0.8)),
            1.4 * monod(c[NH4], 2) * monod(c[O2], 1.0),
        ]
    )


def objective(op, influent):
    c = np.tile([60.0, 8.0, 6.0, 1.0], (3, 1))
    dt, fines = 0.02, 0.0
    for Q, feed in influent:
        Qr = op["recycle"] * Q
        old = c.copy()
        air = iter(op["kla"])
        for i, (zone, V) in enumerate(TANKS):
            inflow = Q * feed + Qr * old[-1] if i == 0 else (Q + Qr) * old[i - 1]
            dc = (inflow - (Q + Qr) * old[i]) / V + rates(old[i], op["mlss"]) @ STOICH
            if zone is Zone.AEROBIC:
                dc[O2] += next(air) * (9.1 - old[i, O2])
            c[i] += dt * dc
        fines += dt * Q * np.dot([0.001, 0.03, 0.01], c[-1, :O2])
    return fines + 6 * sum(op["kla"]) + 4 * op["recycle"] ** 2 + 5 * op["mlss"]


def storm():
    return [
        (250 + 90 * np.sin(i / 50), np.array([280 - 0.3 * i, 32, 0.5, 0.1])) for i in range(150)
    ]


CASES = [Case(objective, lambda: ({"recycle": 2.2, "mlss": 3.1, "kla": [4.5, 3.0]}, storm()))]
