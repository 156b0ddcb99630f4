"""Scans and searches in a few whole-array steps, for typed code that runs on NumPy."""

from __future__ import annotations

import numpy as np

from adcompiler.rules.axes import Array, entries_of
from adcompiler.rules.registry import array_form


@array_form(np.flatnonzero)
def _flatnonzero(a: Array) -> Array:
    return np.nonzero(entries_of(a))[0]
