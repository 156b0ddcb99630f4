"""Sums of many terms, which single precision cannot take one by one without drifting."""

from __future__ import annotations

from typing import Any

import numpy as np

FEW = 256  # terms, whose rounding errors stay near the last digits


def add_at(target: Any, index: Any, amounts: Any) -> None:
    """`np.add.at`, with the terms for each entry added up in double precision."""
    wide = np.promote_types(target.dtype, np.float64)
    parts = index if isinstance(index, tuple) else (index,)
    if wide == target.dtype or max(map(np.size, parts), default=0) <= FEW:
        np.add.at(target, index, amounts)
    else:
        np.add.at(sums := np.zeros(target.shape, wide), index, np.asarray(amounts, wide))
        target += sums


def total(terms: Any, axis: Any, keepdims: bool = False) -> Any:
    """`np.sum`, which adds in pairs only along the last axis, and otherwise one by one."""
    wide = np.promote_types(terms.dtype, np.float64)
    return terms.sum(axis, wide, keepdims=keepdims).astype(terms.dtype, copy=False)
