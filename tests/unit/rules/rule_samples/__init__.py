"""Calls of every declared function, for `test_rules.py`. Importing this collects them."""

from . import algebra, arrays, distributions, scalars, scientific, sparse_matrices, spatial  # noqa: F401
from .sample import SAMPLES, Sample

__all__ = ["SAMPLES", "Sample"]
