"""Building physics: the heating bill and discomfort of three rooms under a thermostat."""

import numpy as np
from scipy.linalg import expm


def loss(design, outside, prices):
    walls = np.zeros((3, 3))
    walls[np.triu_indices(3, 1)] = design["walls"]
    walls = walls + walls.T
    np.fill_diagonal(walls, -walls.sum(axis=1) - design["leak"])
    step = expm(0.5 * walls)
    rooms, history, bill = np.full(3, 18.0), [], 0.0
    for hour, (air, price) in enumerate(zip(outside, prices, strict=True)):
        wanted = 21 if hour % 24 in range(7, 22) else 16
        heat = np.clip(design["gain"] * (wanted - rooms), 0, 3)
        rooms = air + step @ (rooms - air) + heat
        bill += price * heat.sum()
        history.append(rooms)
    return bill + np.percentile(np.abs(np.vstack(history) - 20), 90)


ARGUMENTS = (
    {"walls": np.array([0.3, 0.1, 0.2]), "leak": np.array([0.1, 0.15, 0.2]), "gain": 0.6},
    5 + 4 * np.sin(np.arange(30) / 4),
    np.linspace(0.1, 0.3, 30),
)
