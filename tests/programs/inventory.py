"""Operations research: the tail cost of a base-stock policy, by simulation."""

from collections import deque

import numpy as np


def episode(level, smoothing, rng, days=15, lead=2):
    stock, cost = level, 0.0
    on_order = deque([0.0] * lead)
    for _ in range(days):
        stock += on_order.popleft()
        stock -= rng.gamma(4.0, 2.5)
        cost += 1.0 * max(stock, 0) + 9.0 * max(-stock, 0)
        on_order.append(smoothing * max(level - stock - sum(on_order), 0.0))
    return cost / days


def loss(policy, runs=6):
    rng = np.random.default_rng(11)
    costs = sorted(episode(*policy, rng) for _ in range(runs))
    worst = costs[-runs // 3 :]
    return sum(worst) / len(worst)


ARGUMENTS = (np.array([31.0, 0.8]),)
