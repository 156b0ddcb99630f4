"""Cost of test intervals for a safety system described by a fault tree."""

import math
import operator
from functools import reduce
from itertools import combinations

from case import Case

TREE = (
    "or",
    ("vote", 2, "sensor_a", "sensor_b", "sensor_c"),
    ("and", "valve_a", ("or", "valve_b", "solenoid")),
    "logic",
)
# Weibull scale in years, shape, cost of a test
PARTS = {
    "sensor_a": (14, 1.2, 0.4),
    "sensor_b": (12, 1.3, 0.4),
    "sensor_c": (18, 1.1, 0.5),
    "valve_a": (9, 2.0, 2.0),
    "valve_b": (11, 1.8, 2.2),
    "solenoid": (25, 1.0, 0.3),
    "logic": (400, 1.0, 1.0),
}


def probability(node, q):
    match node:
        case str():
            return q[node]
        case ("and", *kids):
            return math.prod(probability(k, q) for k in kids)
        case ("or", *kids):
            return 1 - reduce(operator.mul, (1 - probability(k, q) for k in kids))
        case ("vote", need, *kids):
            ps = [probability(k, q) for k in kids]
            total = 0
            for n in range(need, len(ps) + 1):
                for failed in combinations(range(len(ps)), n):
                    total += math.prod(p if i in failed else 1 - p for i, p in enumerate(ps))
            return total
    raise KeyError(node)


def objective(intervals, coverage, life=20):
    risk = []
    for year in range(life):
        for phase in (0.1, 0.3, 0.5, 0.7, 0.9):
            q = {}
            for name, (scale, shape, _) in PARTS.items():
                age = year + 2.0
                hazard = shape / scale * (age / scale) ** (shape - 1)
                exposure = coverage * phase * intervals[name] + (1 - coverage) * age
                q[name] = 1 - math.exp(-hazard * exposure)
            risk.append(probability(TREE, q) / 5 / 1.04**year)
    testing = sum(PARTS[n][2] / t for n, t in intervals.items())
    return 80 * math.fsum(risk) + testing * (1 - math.log(1 - coverage))


CASES = [
    Case(objective, lambda: ({n: 0.5 + 0.1 * i for i, n in enumerate(PARTS)}, 0.92), wrt=(0, 1))
]
