"""Functions that only move entries, and functions whose results have no derivative."""

import cmath
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adcompiler.rules.registry import inert, rearranges

# fmt: off
rearranges(
    np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.squeeze,
    np.expand_dims, np.roll, np.repeat, np.take, np.resize, np.diagonal, data=(0, "a"),
)
rearranges(np.flip, np.fliplr, np.flipud, np.rot90, np.tril, np.triu, data=(0, "m"))
rearranges(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, data=(0, "ary"))
rearranges(np.hstack, np.vstack, np.dstack, np.column_stack, data=(0, "tup"))
rearranges(np.concatenate, np.stack, np.block, data=(0, "arrays"))
rearranges(np.take_along_axis, np.delete, data=(0, "arr"))
rearranges(np.diag, np.diagflat, data=(0, "v"))
rearranges(np.tile, data=(0, "A"))
rearranges(np.broadcast_to, data=(0, "array"))
rearranges(
    np.unstack, np.matrix_transpose, np.linalg.matrix_transpose, np.linalg.diagonal,
    sliding_window_view, np.fft.fftshift, np.fft.ifftshift, data=(0, "x"),
)
rearranges(
    np.atleast_1d, np.atleast_2d, np.atleast_3d, np.meshgrid, np.broadcast_arrays,
    data=tuple(range(64)),  # as many as an array has axes
)
rearranges(np.append, data=(0, 1, "arr", "values"))
rearranges(np.insert, data=(0, 2, "arr", "values"))
rearranges(np.full, np.full_like, data=(1, "fill_value"))
rearranges(np.select, data=(1, 2, "choicelist", "default"))
rearranges(np.choose, data=(1, "choices"))
rearranges(np.compress, np.extract, data=(1, "a", "arr"))

# Shapes and types.
inert(
    np.shape, np.ndim, np.size, np.result_type, np.min_scalar_type, np.common_type, np.can_cast,
    np.isscalar, np.iscomplexobj, np.isrealobj, np.iterable, np.isfortran, np.shares_memory,
    np.may_share_memory, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from,
)
# Predicates.
inert(
    np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.signbit, np.isreal, np.iscomplex,
    np.isclose, np.allclose, np.array_equal, np.array_equiv, np.isin, np.any, np.all,
    np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not,
    math.isnan, math.isinf, math.isfinite, math.isclose,
    cmath.isnan, cmath.isinf, cmath.isfinite, cmath.isclose,
)
# Indices and counts.
inert(
    np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.lexsort,
    np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.searchsorted, np.digitize,
    np.linalg.matrix_rank,
)
# Steps: constant between their jumps.
inert(math.floor, math.ceil, math.trunc, math.ulp, np.round, np.around, np.fix, np.spacing)
# fmt: on
