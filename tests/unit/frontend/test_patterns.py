"""Structure that shows late: `match`, lazy attributes, and items whose length is a count."""

import dataclasses
import functools
import itertools
import math

import numpy as np
import pytest
from typed_calls import differences

import adcompiler as ad

pytestmark = pytest.mark.usefixtures("stays_typed")
X = np.array([0.7, 1.3, 0.4, 0.9, 1.1, 0.2])


@dataclasses.dataclass
class Spring:
    stiffness: float
    turns: int

    @functools.cached_property
    def compliance(self):
        return 1 / self.stiffness


def size(node, x):
    match node:
        case int(k):
            return x[k]
        case Spring(stiffness, turns=1):
            return stiffness**2
        case Spring(stiffness=k) as spring:
            return k * spring.turns
        case {"twice": inner}:
            return 2 * size(inner, x)
        case ("last", *_, (first, second)):
            return size(first, x) / size(second, x)
        case ("sum", *parts):
            return sum(size(part, x) for part in parts)
    return 1.0


def tree(x):
    total = size(("sum", 0, {"twice": 1}, ("last", 0, (2, 3)), ("sum",), ("last",), "sum", {}), x)
    for turns in range(len(x)):
        total = total * size(Spring(x[turns], turns), x)
    return total


def lazy_in_a_loop(x):
    spring, total = Spring(x[0], 1), 0.0
    for load in x:
        if load > 1:
            total += load * spring.compliance
            spring.stiffness = load  # which a filled property does not see
    return total + spring.compliance


def subsets(x):
    return sum(
        math.prod(x[k] for k in chosen)
        for count in range(2, 4)
        for chosen in itertools.combinations(range(4), count)
    )


@pytest.mark.parametrize("f", [tree, lazy_in_a_loop, subsets])
def test_gradient(f):
    value, gradient = ad.value_and_gradient(f, backend="numpy")(X)
    assert value == pytest.approx(f(X))
    assert gradient == pytest.approx(differences(f, (X,)), rel=1e-6, abs=1e-8)
