"""Functions that show a sign, and whose steps are right or follow a convention. All are
model-written. `ALIKE` gives each one's point, and its gradient where differences cannot tell.
"""

import math

import numpy as np

import adcompiler as ad


def rectified_at_zero(x):
    return np.sum(np.where(x > 0.0, x, 0.0)) + np.sum(x)


def largest_of_three_equal(x):
    best = x[0]
    for value in x[1:]:
        if value > best:
            best = value
    return best


def median_by_hand(x):
    a, b, c = x[0], x[1], x[2]
    if a > b:
        a, b = b, a
    if b > c:
        b = c
    return a if a > b else b


def length_at_the_origin(x):
    return np.linalg.norm(x) + x[0]


def dead_zone(x):
    return (0.0 if abs(x[0]) < 5e-4 else x[0]) + 2.0 * x[0]


def tiny_soft_threshold(x):
    total = 0.0
    for value in x:
        total += 0.0 if abs(value) <= 1e-5 else value - math.copysign(1e-5, value)
    return total + 2.0 * np.sum(x)


def jumps_at_one_point(x):
    return 5.0 * x[0] if x[0] == 1.0 else x[0] ** 2


def steps_at_zero(x):
    return (1.0 + x[0] if x[0] >= 0.0 else 3.0 * x[0]) * 2.0


def regularised_friction(v):
    return (0.0 if v[0] == 0.0 else 0.0 * v[0]) + 1e-6 * math.tanh(v[0] / 1e-6)


def quantised(x):
    return np.sum(np.round(x, 6)) + np.sum(x**2)


def stopped_halving_then_newton(p):
    low, high, target = 0.0, 4.0, ad.stop_gradient(p[0])
    for _ in range(50):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if middle**3 > target else (middle, high)
    return low - (low**3 - p[0]) / (3.0 * low * low)


def halving_on_purpose_without_a_slope(p):
    low, high = 0.0, 4.0
    for _ in range(50):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if middle**3 > p[0] else (middle, high)
    return ad.stop_gradient(low) * p[0]


@ad.custom_gradient
def _passed_straight(x):
    return np.sign(x), lambda d: d


def straight_through_at_zero(x):
    return np.sum(_passed_straight(x) * np.array([1.0, 2.0]) + np.abs(x))


def long_halving_then_secant(p):
    low, high = 0.0, 4.0
    for _ in range(26):
        middle = 0.5 * (low + high)
        low, high = (low, middle) if middle**3 > p[0] else (middle, high)
    return low - (low**3 - p[0]) / (low * low + low * high + high * high)


def fine_thermostat(p):
    room, is_on, used = 17.0, 0.0, 0.0
    for _ in range(300):
        is_on = 1.0 if room < p[0] else 0.0 if room > p[0] + 1.0 else is_on
        room += 0.1 * (3.0 * is_on - 0.1 * (room - 5.0))
        used += 0.1 * is_on
    return used + p[1] * room


def counts_samples_below(p):
    count = 0.0
    for sample in np.linspace(0.0, 1.0, 2001):
        if sample < p[0]:
            count += 1.0
    return count / 2001 + p[0] ** 2


def distances_with_the_diagonal(x):
    gaps = np.sqrt((x[:, None] - x[None, :]) ** 2 + (x[:, None] ** 2 - x[None, :] ** 2) ** 2)
    return np.sum(np.exp(-gaps))


def starts_converged_with_its_slope(p):
    y = math.sqrt(p[0])
    while abs(y * y - p[0]) > 1e-12:
        y = 0.5 * (y + p[0] / y)
    return y


def nanomolar_switch(c):
    return c[0] * 1e9 if c[0] < 5e-9 else 5.0 + (c[0] - 5e-9) * 2e9


def snow_that_melts_away(p):
    snow, runoff = 0.0, 0.0
    for day in range(30):
        snow += 2.0 if day % 11 == 0 else 0.0
        melt = min(snow, p[0] * (1.0 + math.sin(day)))
        snow -= melt
        if snow > 1e-9:
            runoff += p[1] * snow
        runoff += melt
    return runoff


def lowest_of_repeated_levels(p):
    levels = np.linalg.eigvalsh(np.diag(np.array([p[0], p[0], p[0] + p[1]])))
    return levels[0] + 2.0 * levels[2]


def bounces(p):
    height, speed = p[0], 0.0
    for _ in range(200):
        speed -= 0.01 * 9.8
        height += 0.01 * speed
        if height < 0.0:
            height, speed = -height, -p[1] * speed
    return height


def thermostat_with_a_ripple(p):
    heat, level = 0.0, 0.0
    for _ in range(40):
        heat = 1.0 if level < p[0] else 0.0
        level += 0.1 * heat - 0.03
    return p[0] + 1e-9 * np.sin(1e7 * p[0]) + 1e-12 * level


def median_of_five_by_hand(x):
    a = [x[k] for k in range(5)]
    for i in range(5):
        for j in range(4 - i):
            if a[j] > a[j + 1]:
                a[j], a[j + 1] = a[j + 1], a[j]
    return a[2]


def gate_beside_a_kink(x):
    return x[0] * (1.0 if x[1] != 0.0 else 0.0) + abs(x[1])


def thermostat_of_three_rooms(p):
    rooms = np.array([15.0, 17.0, 19.0])
    for _ in range(100):
        is_on = 1.0 if np.any(rooms < 17.3 * p[0]) else 0.0
        rooms = rooms + 0.1 * (4.0 * is_on - 0.2 * p[1] * (rooms - 5.0))
    return np.sum(rooms)


ALIKE = {
    median_of_five_by_hand: ([1.0] * 5, [0.0, 0.0, 1.0, 0.0, 0.0]),
    gate_beside_a_kink: ([0.0, 0.0], [0.0, 0.0]),
    thermostat_of_three_rooms: ([1.2, 0.7], None),
    rectified_at_zero: ([0.0, 0.0, 1.0], [1.0, 1.0, 2.0]),
    largest_of_three_equal: ([1.0, 1.0, 1.0], [1.0, 0.0, 0.0]),
    median_by_hand: ([2.0, 2.0, 2.0], [0.0, 1.0, 0.0]),
    length_at_the_origin: ([0.0, 0.0], [1.0, 0.0]),
    dead_zone: ([0.0], [2.0]),
    tiny_soft_threshold: ([0.0, 0.0], [2.0, 2.0]),
    jumps_at_one_point: ([1.0], [5.0]),
    steps_at_zero: ([0.0], [2.0]),
    regularised_friction: ([0.0], [1.0]),
    quantised: ([0.4, 1.1], [0.8, 2.2]),
    stopped_halving_then_newton: ([8.0], [1 / 12]),
    halving_on_purpose_without_a_slope: ([5.0], [5 ** (1 / 3)]),
    straight_through_at_zero: ([0.0, 0.0], [1.0, 2.0]),
    long_halving_then_secant: ([5.0], None),
    fine_thermostat: ([19.0123, 0.4], None),
    counts_samples_below: ([0.5], [1.0]),
    distances_with_the_diagonal: ([0.1, 0.5, 1.2], None),
    starts_converged_with_its_slope: ([3.0], None),
    nanomolar_switch: ([4.9e-9], [1e9]),
    snow_that_melts_away: ([0.31, 0.2], None),
    lowest_of_repeated_levels: ([1.0, 0.5], None),
    thermostat_with_a_ripple: ([0.515], [1 + 0.01 * np.cos(5.15e6)]),
    bounces: ([0.73, 0.8], None),
}
