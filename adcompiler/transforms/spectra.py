"""The sign of a lost slope in a decomposition: eigenvalues or singular values that meet."""

from __future__ import annotations

import operator

import numpy as np

from adcompiler.analysis.decisions import Decisions
from adcompiler.ir.builder import Builder
from adcompiler.ir.nodes import Atom, Op, Var, walk

CLOSE = 0.6  # as a power of the precision: nearer eigenvalues leave few digits in a tangent
SPLIT = 0.3  # likewise with no symmetry, where rounding splits a triple one by its cube root
_SPECTRA = {np.linalg.eigh: 0, np.linalg.eig: 0, np.linalg.svd: 1}  # which result has the values


def decomposes(op: Op) -> bool:
    return op.name == "primitive" and op.attr.fn in (*_SPECTRA, np.linalg.qr)


def at_risk(decisions: Decisions, mode: str) -> list[Op]:
    """The decompositions whose derivative divides by the gaps between their values."""

    def divides(op: Op) -> bool:
        values = _values_of(op)
        has_slope = mode != "hvp" and op.attr.fn is not np.linalg.eig  # even where they meet
        used = [y for y in op.results if y is not values or not has_slope]
        return any(map(decisions.activity.is_active, used))

    found = (op for op in walk(decisions.function) if decomposes(op) and op.attr.fn in _SPECTRA)
    return list(filter(divides, found))


def _values_of(op: Op) -> Var:
    return op.results[min(_SPECTRA[op.attr.fn], len(op.results) - 1)]


def is_degenerate(b: Builder, op: Op) -> Atom:
    """Whether two values meet. For singular values, zero counts as one more."""
    values = _values_of(op)
    whole, rank = slice(None, None, 1), len(values.type.shape)
    sizes, stack = b.map(np.abs, values), [whole] * (rank - 1)
    share = float(np.finfo(values.type.dtype).eps) ** (
        SPLIT if op.attr.fn is np.linalg.eig else CLOSE
    )
    noise = b.product(b.reduce(np.sum, sizes, [rank - 1]), share)
    rows, columns = (b.getitem(values, [*stack, *axes]) for axes in ([whole, None], [None, whole]))
    gaps = b.map(np.abs, b.minus(rows, columns))

    def count(array: Var) -> Atom:
        axes = len(array.type.shape)
        bound = b.getitem(noise, [*stack, *[None] * (axes - len(stack))]) if stack else noise
        return b.reduce(np.sum, b.map(operator.le, array, bound), range(axes))

    found = b.plus(count(gaps), count(sizes)) if op.attr.fn is np.linalg.svd else count(gaps)
    return b.map(operator.gt, found, b.product(*b.dims(values)))
