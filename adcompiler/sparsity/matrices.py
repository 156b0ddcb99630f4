"""The sparse matrices of one derivative, whose patterns are kept for as long as they hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from adcompiler.sparsity import probing
from adcompiler.sparsity.layout import EPS, FIRST, OPPOSITE, OTHER, PLAIN, ROUNDING, Layout
from adcompiler.sparsity.products import Products, Vector

MOST_LAYOUTS = 8
MOST_ZEROS = 2  # for each entry, in a pattern that is kept from earlier calls


class Matrices:
    def __init__(self) -> None:
        self._layouts: dict[Any, Layout] = {}
        self.latest: Layout | None = None

    def __call__(self, products: Products) -> Any:
        """The matrix, as a `csr_array`."""
        key = products.shape, products.dtype, products.pull is None
        if 0 in products.shape:
            from scipy import sparse

            return sparse.csr_array(products.shape, dtype=products.dtype)
        with np.errstate(all="ignore"):
            old = self._layouts.get(key)
            if old is not None and (entries := _tested(old, products)) is not None:
                self.latest = old
                return old.matrix(entries)
            self.latest = layout = _laid_out(products, old)
            self._layouts = dict([*self._layouts.items()][1 - MOST_LAYOUTS :]) | {key: layout}
            found = layout.read(products, PLAIN)
        assert found is not None
        return layout.matrix(found[0])


def _tested(layout: Layout, products: Products) -> Vector | None:
    """The entries, unless the matrix has others than those of this pattern."""
    eps = float(np.finfo(layout.dtype).eps)
    if (found := layout.read(products, FIRST if layout.spread else PLAIN)) is None:
        return None
    entries, probed = found
    if not np.isfinite(entries).all():  # such an entry would hide any that is added to it
        return None
    if not layout.spread:
        return entries if layout.explains(entries, probed, eps**0.75) else None
    is_close = layout.explains(entries, probed, ROUNDING * EPS)
    if is_close and not products.is_cheap_to_repeat:
        return entries
    # Each entry that stands alone has the same bits under other weights, however noisy it is.
    # Two columns of equal weight are equal in the opposite order too, so noise takes a third.
    for reading in (OPPOSITE,) if is_close else (OPPOSITE, OTHER):
        again = layout.read(products, reading)
        if again is None or not np.array_equal(again[0], entries):
            return None
    return entries if is_close or layout.explains(entries, probed, eps**0.5) else None


def _laid_out(products: Products, old: Layout | None) -> Layout:
    height, width = products.shape
    if height is None:
        height = len(products.push(np.zeros((width, 1), products.dtype)))
    rows, columns = probing.pattern(products, height)
    layout = Layout(rows, columns, (height, width), products)
    found = layout.read(products, PLAIN)
    assert found is not None
    is_entry = found[0] != 0  # the zeros that probing leaves would take colours
    rows, columns = layout.rows[is_entry], layout.columns[is_entry]
    if old is not None and old.shape == (height, width):
        known = old.rows * width + old.columns
        both = np.union1d(known, rows * width + columns)
        if len(both) == len(known):
            if np.isfinite(found[0]).all():
                # The test failed on a pattern that held: sweeps here do not scale exactly.
                old.spread = 0
            return old
        if len(both) <= (1 + MOST_ZEROS) * len(rows):  # the branches may well turn back
            rows, columns = np.divmod(both, width)
    if len(rows) == len(layout.rows) and is_entry.all():
        return layout
    return Layout(rows, columns, (height, width), products)
