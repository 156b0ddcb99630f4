"""Fisheries: an age-structured stock with noisy recruitment, harvested by a control rule."""

import numpy as np


def loss(rule, ages=6, years=14):
    np.random.seed(4)
    age = np.arange(1, ages + 1)
    weight = (1 - np.exp(-0.4 * age)) ** 3
    numbers = {0: 100 * np.exp(-0.2 * age)}
    catches = []
    for year in range(years):
        n = numbers[year]
        spawners = np.dot(n[2:], weight[2:])
        fishing = rule[0] * np.tanh(spawners / rule[1]) / (1 + np.exp(rule[2] - age))
        dying = fishing + 0.2
        catches.append(np.sum(weight * n * fishing / dying * (1 - np.exp(-dying))))
        left = np.roll(n * np.exp(-dying), 1)
        left[-1] += left[0]
        left[0] = 120 * spawners / (30 + spawners) * np.random.lognormal(0, 0.3)
        numbers[year + 1] = left
    return -np.median(catches) + np.std(catches)


ARGUMENTS = (np.array([0.4, 90.0, 2.5]),)
