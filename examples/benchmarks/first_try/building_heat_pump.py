"""A week's heating bill and discomfort for a two-zone house with a weather-compensated heat pump."""

import numpy as np
import pandas as pd
from case import Case
from scipy.linalg import expm


def weather():
    idx = pd.date_range("2021-01-11", periods=168, freq="h")
    h = idx.hour.to_numpy()
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "Tout": 2 - 4 * np.cos((h - 3) * np.pi / 12) + rng.normal(0, 0.6, 168),
            "sun": np.clip(-np.cos(h * np.pi / 12) - 0.4, 0, None) * 0.5,
            "price": np.where((h > 6) & (h < 22), 0.31, 0.14),
        },
        index=idx,
    )


def objective(design, df):
    insulation, glazing, radiator, offset, slope = design
    U = 1 / (2.0 + insulation / 0.035)
    cap = np.array([3.0, 2.2, 14.0])
    G = np.zeros((3, 3))
    for i, j, g in [(0, 1, 0.12), (0, 2, 0.5), (1, 2, 0.3)]:
        G[i, j] = G[j, i] = g
    loss = np.array([0.03 + 0.0014 * glazing, 0.035, 0.25 * U])
    emit = radiator * np.array([0.6, 0.4, 0])
    A = (G - np.diag(G.sum(1) + loss + emit)) / cap[:, None]
    Ad = expm(A)
    Bd = np.linalg.solve(A, Ad - np.eye(3))
    T = np.full(3, 19.0)
    bill = discomfort = 0.0
    for row in df.itertuples():
        flow = offset + slope * (15 - row.Tout)
        q = loss * row.Tout + emit * flow
        q[0] += 0.5 * glazing * row.sun
        T = Ad @ T + Bd @ (q / cap)
        cop = 0.45 * (flow + 273.15) / (flow - row.Tout + 6)
        bill += row.price * max(emit @ (flow - T), 0) / cop
        if 7 <= row.Index.hour < 23:
            discomfort += (T[0] - 20.5) ** 2
    return bill + 0.05 * discomfort + 40 * insulation + 15 * radiator


CASES = [Case(objective, lambda: ([0.14, 12.0, 0.15, 26.0, 0.7], weather()))]
