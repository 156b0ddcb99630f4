"""Roll of a trawler with an anti-roll tank, averaged over JONSWAP sea states."""

import numpy as np
from case import Case

g = 9.81
SEAS = """1.5 6.0 0.40
2.5 7.5 0.32
3.5 9.0 0.20
5.0 10.5 0.08"""


def jonswap(w, hs, tp, gamma=3.3):
    wp = 2 * np.pi / tp
    sigma = np.where(w <= wp, 0.07, 0.09)
    S = (
        w**-5
        * np.exp(-1.25 * (wp / w) ** 4)
        * gamma ** np.exp(-((w - wp) ** 2) / (2 * (sigma * wp) ** 2))
    )
    return S * hs**2 / 16 / np.trapezoid(S, w)


def objective(x, table):
    gm, keel, mass_ratio, w_tank, zeta = x
    w = np.linspace(0.3, 2.2, 160)
    wn2 = g * gm / 3.4**2
    s = 1j * w
    tank = w_tank**2 / (s**2 + 2 * zeta * w_tank * s + w_tank**2)
    total = 0
    for line in table.splitlines():
        hs, tp, prob = map(float, line.split())
        slope = jonswap(w, hs, tp) * (w**2 / g) ** 2
        rate = 0.05
        for _ in range(12):  # equivalent linearisation of bilge keel drag
            b = 0.03 + np.sqrt(8 / np.pi) * 1.5 * keel * rate
            rao = 0.7 * wn2 / (s**2 + b * s + wn2 * (1 - mass_ratio * tank))
            spec = np.abs(rao) ** 2 * slope
            m0, m2, m4 = [np.trapezoid(spec * w**n, w) for n in (0, 2, 4)]
            rate = 0.5 * (rate + m2**0.5)
        exceed = np.exp(-(np.radians(18) ** 2) / (2 * m0))
        total += prob * (np.degrees(np.sqrt(m0)) + 30 * np.sqrt(m4) + 20 * exceed)
    return total + 4 * keel + 10 * mass_ratio + 1 / gm


CASES = [Case(objective, lambda: ((0.8, 0.35, 0.15, 0.85, 0.22), SEAS))]
