"""A matrix that is known only by its products with vectors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Vector = np.ndarray[Any, Any]
Sweep = Callable[[Vector], Vector]  # between matrices, with a column for each product

MOST_AT_ONCE = 32  # vectors in one request, which bounds the memory that they take


@dataclass(frozen=True)
class Products:
    """`push` multiplies vectors by the matrix, and `pull` by its transpose.

    A term is exactly zero wherever either factor is, so a product shows which entries are there.
    """

    shape: tuple[int | None, int]  # the rows may be left for the first product to count
    dtype: np.dtype[Any]
    push: Sweep
    pull: Sweep | None
    pull_cost: int = 1  # in pushes
    is_cheap_to_repeat: bool = True
