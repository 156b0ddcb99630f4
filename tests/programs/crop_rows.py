"""Agronomy: weeds in an aerial picture, by a soft threshold on a vegetation index."""

import numpy as np
from scipy import ndimage

PICTURE = np.random.default_rng(3).integers(20, 250, (12, 14, 3), dtype=np.uint8)
TRUTH = ndimage.binary_dilation(PICTURE[..., 1] > 225)


def loss(p):
    red, green, blue = np.moveaxis(PICTURE / 255, -1, 0)
    index = np.divide(
        p[0] * green - red - blue, red + green + blue, out=np.zeros_like(red), where=green > 0.1
    )
    index = ndimage.uniform_filter(ndimage.shift(index, (p[1], 0.3), order=1, mode="nearest"), 3)
    edges = np.hypot(ndimage.sobel(index, 0), ndimage.sobel(index, 1))
    mask = 0.5 + 0.5 * np.tanh(4 * (index - p[2] - 0.1 * edges))
    row, column = ndimage.center_of_mass(mask)
    patches = np.lib.stride_tricks.sliding_window_view(mask, (2, 2)).max(axis=(-2, -1))
    return 1 - 2 * (mask * TRUTH).sum() / (mask.sum() + TRUTH.sum()) + patches.var() + row / column


ARGUMENTS = (np.array([2.0, 0.4, 0.1]),)
