"""Linguistics: smoothing for a bigram model, chosen by held-out perplexity."""

import math
from collections import Counter
from functools import cache

import numpy as np

TRAIN = "the cat sat on the mat and the dog sat on the cat and the rat ran".split()
TEST = "the dog ran on the mat and the bird sat".split()


def loss(p):
    discount, floor = p.tolist()
    pairs, words = Counter(zip(TRAIN, TRAIN[1:], strict=False)), Counter(TRAIN[:-1])

    @cache
    def continuation(word):
        return (sum(b == word for _, b in pairs) + floor) / (len(pairs) + floor * 12)

    def probability(a, b):
        try:
            spare = discount * len({y for x, y in pairs if x == a}) / words[a]
            return max(pairs[a, b] - discount, 0) / words[a] + spare * continuation(b)
        except ZeroDivisionError:
            return continuation(b)

    bits = [-math.log(probability(a, b), 2) for a, b in zip(TEST, TEST[1:], strict=False)]
    return 2 ** (sum(bits) / len(bits))


ARGUMENTS = (np.array([0.7, 0.4]),)
