"""Samples of NumPy's functions that build, rearrange, reduce and sort arrays."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adcompiler.rules.reductions import scatter_add

from .sample import fraction, imaginary, increasing, named, positive, real, sample

V, M, S, T = real(5), real(3, 4), real(3, 3), real(2, 3, 4)
PLACES = np.array([0, 3, 1, 3, 0])
GAPS = np.array([[0, np.nan, 0, 0], [np.nan, 0, 0, 0], [0, 0, 0, 0]])


def written(f, x, *args, **kwargs):
    """What `f` leaves in a copy of `x`."""
    x = x.copy()
    f(x, *args, **kwargs)
    return x


# Shapes.
for x in (real(), V, M, T):
    sample(named(np, "ravel transpose flip atleast_1d atleast_2d atleast_3d squeeze"), x)
sample(named(np, "fliplr flipud rot90 tril triu diagonal matrix_transpose unstack"), T)
sample(named(np.linalg, "matrix_transpose diagonal") + named(np.fft, "fftshift ifftshift"), T)
sample(named(np.fft, "fftshift ifftshift"), lambda f, x: f(x, axes=0), M)
sample(named(np, "atleast_1d atleast_2d atleast_3d broadcast_arrays"), real(), real(4), real(3, 1))
sample(np.reshape, lambda f, x: (f(x, (2, -1)), f(x, (6, 2), order="F")), M)
sample(np.transpose, lambda f, x: f(x, (1, 2, 0)), T)
sample(named(np, "swapaxes moveaxis rollaxis"), lambda f, x: f(x, -1, 0), T)
sample(np.moveaxis, lambda f, x: f(x, (0, 1), (2, 0)), T)
sample(np.squeeze, lambda f, x: (f(x), f(x, 0), f(x, axis=(0, -1))), real(1, 3, 1))
sample(named(np, "expand_dims flip"), lambda f, x: (f(x, -1), f(x, (0, 2))), T)
sample(named(np, "broadcast_to resize"), lambda f, x: f(x, (2, 3, 4)), real(3, 1))
sample(np.roll, lambda f, x: (f(x, 5), f(x, -1, 0), f(x, (1, 6), (0, 1)), f(x, 0, 1)), M)
sample(np.tile, lambda f, x: (f(x, 2), f(x, (2, 1, 2))), M)
sample(np.repeat, lambda f, x: (f(x, 2), f(x, 3, axis=0), f(x, [2, 0, 1, 3], 1)), M)
sample(
    np.take,
    lambda f, x: (f(x, [7, 0, 7]), f(x, 1, 1), f(x, [[5]], 0, mode="wrap"), f(x, 99, mode="clip")),
    M,
)
sample(np.take_along_axis, lambda f, x: f(x, np.array([[0, 0], [3, 1], [2, 0]]), 1), M)
sample(
    np.put_along_axis, lambda f, x, y: written(f, x, np.array([[0], [3], [2]]), y, 1), M, real(3, 1)
)
sample(named(np, "putmask place"), lambda f, x, y: written(f, x, x > 0, y), M, real(2))
sample(np.fill_diagonal, lambda f, x, y: (written(f, x, y), written(f, x, y[0])), M, real(2))
sample(named(np, "diag diagflat tril triu"), lambda f, x: (f(x), f(x, 1), f(x, k=-2)), V)
sample(named(np, "diag diagonal tril triu"), lambda f, x: (f(x), f(x, 2), f(x.T, -1), f(x, 5)), M)
sample(np.diagonal, lambda f, x: f(x, 1, 2, 0), T)
sample(np.select, lambda f, x, y: f([x < -0.5, x < 0.5], [x * x, y], default=y[0]), M, real(4))
sample(np.choose, lambda f, x, y: f([0, 1, 1, 0], [x, y]), M, real(4))
sample(named(np, "compress extract"), lambda f, x: f(x > 0, x), V)
sample(np.trim_zeros, lambda f, x: f(x * np.array([0, 1, 0, 1, 0])), V)
sample(sliding_window_view, lambda f, x: f(x, 2, axis=1), M)
sample(np.apply_along_axis, lambda f, x: (f(np.sum, 1, x), f(np.outer, 1, x, x[0, 0])), T)

# Joining and splitting.
sample(
    named(np, "concatenate stack hstack vstack dstack column_stack block"),
    lambda f, x, y: f([x, y, x]),
    M,
    real(3, 4),
)
sample(
    named(np, "concatenate stack hstack vstack dstack column_stack block"),
    lambda f, x: f([x, np.ones(5)]),
    V,
)
sample(named(np, "concatenate stack"), lambda f, x: f((x, 2 * x), axis=-1), T)
sample(np.concatenate, lambda f, x, y: f(([1, y], x), axis=None), M, real())
sample(np.block, lambda f, x, y: f([[x, x[:, :1]], [x[0], y]]), M, real())
sample(np.append, lambda f, x, y: (f(x, y), f(x, x, axis=0)), M, real())
sample(np.insert, lambda f, x, y: (f(x, 1, y), f(x, -1, y[0], axis=1)), M, real(2))
sample(np.rot90, lambda f, x: [f(x, k, (2, 0)) for k in range(-1, 4)], T)
sample(np.insert, lambda f, x, y: (f(x, 1, y), f(x, [0, 2], y, axis=1), f(x, 1, 7.0)), M, real())
sample(np.delete, lambda f, x: (f(x, 1), f(x, [0, -1], axis=1), f(x, slice(1), 0)), M)
sample(
    named(np, "split array_split hsplit vsplit dsplit"),
    lambda f, x: (f(x, 2), f(x, [1, 3])),
    real(4, 2, 4),
)
sample(np.array_split, lambda f, x: f(x, 3, axis=-1), M)
sample(
    np.pad, lambda f, x, y: (f(x, 1), f(x, ((0, 2), (1, 0)), constant_values=(y, 2.0))), M, real()
)
sample(np.pad, lambda f, x, y: f(x, (2, 3), "linear_ramp", end_values=y), M, real())
for mode in ("edge", "wrap", "reflect", "symmetric", "mean", "median", "maximum", "minimum"):
    sample(np.pad, lambda f, x, mode=mode: f(x, ((1, 7), (5, 0)), mode=mode), M)

# Creation.
sample(np.full, lambda f, x: (f((2, 5), x), f(3, x[0])), V)
sample(np.full_like, lambda f, x: f(x, x[0]), V)
sample(np.arange, lambda f, a, h: (f(a, 2.0, h), f(a + 3)), 0.13, 0.4)
sample(
    named(np, "linspace logspace geomspace"),
    lambda f, a, b: (f(a, b, 4), f(a, b, 3, False)),
    positive(),
    positive(),
)
sample(np.linspace, lambda f, a, b: f(a, b, 4, retstep=True, axis=-1), real(2), real())
sample(
    np.meshgrid,
    lambda f, x, y: (f(x, y), f(x, y, y, indexing="ij"), f(x, y, sparse=True)),
    V,
    real(2),
)
sample(np.vander, lambda f, x: (f(x), f(x, 3, increasing=True)), V)
sample(named(np, "eye tri"), lambda f, x: (f(3), f(2, 4, 1), f(2, dtype=bool)), V)
sample(named(np, "identity diag_indices tril_indices triu_indices"), lambda f, x: f(len(x)), V)
sample(named(np, "tril_indices triu_indices"), lambda f, x: f(3, 1, 4), V)
sample(named(np, "diag_indices_from tril_indices_from triu_indices_from"), S)
sample(np.ix_, lambda f, x: f([0, 2], x > 0), V)
sample(np.unravel_index, lambda f, x: f(np.argmax(x), x.shape), T)
sample(named(np.fft, "fftfreq rfftfreq"), lambda f, d: (f(5, d), f(4, d=d)), positive())
sample(np.fromfunction, lambda f, x: f(lambda i, j: np.sin(x * i + j), (2, 3)), real())

# Questions about types and shapes.
sample(named(np, "shape ndim size isscalar iscomplexobj isrealobj iterable isfortran"), M)
sample(named(np, "result_type min_scalar_type common_type"), lambda f, x: f(x) == np.float64, M)
sample(np.can_cast, lambda f, x: f(x, np.float32), M)
sample(named(np, "shares_memory may_share_memory array_equal array_equiv"), M, real(4))

# Reductions.
REDUCTIONS = named(
    np, "sum prod max min amax amin ptp mean var std average median any all count_nonzero"
)
SKIPPING = named(np, "nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian")
sample(REDUCTIONS + SKIPPING, lambda f, x: (f(x), f(x, 1), f(x, axis=(0, -1), keepdims=True)), T)
sample(REDUCTIONS, lambda f, x: f([x[0], 2.0, x[1]]), V)
sample(
    SKIPPING + named(np, "nancumsum nancumprod nanargmax nanargmin"), lambda f, x: f(x + GAPS, 1), M
)
sample(named(np, "sum prod mean var std cumsum cumprod"), imaginary(2, 3))
sample(named(np, "sum prod max min"), lambda f, x: f(x, 0, where=x > -0.5, initial=0.3), M)
sample(named(np, "mean var std"), lambda f, x: f(x, where=x > -0.5), M)
sample(named(np, "var std nanvar nanstd"), lambda f, x: f(x, axis=0, ddof=1), M)
sample(named(np, "var std"), lambda f, x: f(x, correction=1), M)
sample(named(np, "prod cumprod"), lambda f, x: f(x, 1), np.array([[1.5, 0, -2, 1], [0, 0.7, 0, 2]]))
sample(np.average, lambda f, x, w: (f(x, 1, w), f(x[0], weights=w, returned=True)), M, positive(4))
sample(
    named(np, "cumsum cumprod argmax argmin argsort sort"),
    lambda f, x: (f(x), f(x, 1), f(x, axis=None)),
    T,
)
sample(named(np, "argmax argmin"), lambda f, x: f(x + GAPS, axis=1, keepdims=True), M)
sample(
    named(np, "cumulative_sum cumulative_prod"),
    lambda f, x: (f(x[0]), f(x, axis=1, include_initial=True)),
    M,
)
sample(np.bincount, lambda f, w: (f(PLACES, w), f(PLACES, weights=w, minlength=6), f(PLACES)), V)
sample(scatter_add, lambda f, w: f(w, PLACES, 2), V)
sample(
    np.histogram,
    lambda f, x, w: (f(x, 3, weights=w), f(x, [-1.0, 0.0, 2.0], density=True, weights=w)),
    V,
    positive(5),
)
sample(
    np.histogram2d,
    lambda f, x, y, w: (
        f(x, y, 3, weights=w),
        f(x, y, (2, [-2.0, 0.0, 1.0]), [(-1, 2), (0, 1)], True, w),
    ),
    real(9),
    real(9),
    positive(9),
)
sample(
    named(np, "cov corrcoef"), lambda f, x: (f(x), f(x, rowvar=False), f(x[0], x[1]), f(x[0])), M
)
sample(
    np.cov,
    lambda f, x, w: (f(x, bias=True), f(x, ddof=2, fweights=[1, 2, 3, 1], aweights=w)),
    M,
    positive(4),
)

for ufunc in named(np, "add multiply maximum minimum fmax fmin logaddexp hypot"):
    sample([ufunc.reduce, ufunc.accumulate], lambda f, x: (f(x), f(x, axis=-1)), positive(3, 5))
    sample(ufunc.reduceat, lambda f, x: f(x, [0, 2, 1], 1), positive(3, 4))
for ufunc in named(
    np, "add subtract multiply divide power maximum minimum fmax fmin logaddexp hypot arctan2"
):
    sample(ufunc.outer, positive(2, 2), positive(3))
sample(
    [u.at for u in named(np, "subtract multiply maximum minimum")],
    lambda f, x, y: written(f, x, PLACES, y),
    V,
    real(5),
)

# Order.
sample(np.argsort, lambda f, x: f(np.round(x) + GAPS[0, 1] ** (x > 1), kind="stable"), real(40))
sample(named(np, "partition argpartition"), lambda f, x: f(x, 4), real(2, 40))
sample(np.lexsort, M)
sample(np.unique, lambda f, x: (f(x), f(x[PLACES], True, True, True)), V)
sample(named(np, "union1d setdiff1d isin"), lambda f, x: f(x[:4], x[2:]), V)
sample(named(np, "nonzero flatnonzero argwhere"), lambda f, x: f(x * (x > 0)), M)
sample(
    np.searchsorted,
    lambda f, x, y: (f(x, y), f(x, x[1], "right"), f(x, x[1])),
    increasing(4),
    positive(2, 3),
)
sample(np.digitize, lambda f, x, y: (f(y, x), f(x, x, True)), increasing(4), positive(3))
sample(
    named(np, "quantile nanquantile"),
    lambda f, x, q: (f(x, q), f(x, q[0], 1, keepdims=True)),
    T,
    fraction(2),
)
sample(
    named(np, "percentile nanpercentile"), lambda f, x: (f(x, [0, 55, 100], axis=0), f(x, 30)), M
)
sample(np.quantile, lambda f, q: f(np.arange(5.0), q), 0.5)
sample(np.nanpercentile, lambda f, x: f(x + GAPS, 30, axis=1), M)
for method in ("lower", "higher", "nearest", "midpoint"):
    sample(np.quantile, lambda f, x, method=method: f(x, 0.3, method=method), M)

# Calculus.
sample(
    np.diff,
    lambda f, x, y: (f(x), f(x, 2, 0), f(x, prepend=y, append=x[:, :1]), f(x > 0)),
    M,
    real(),
)
sample(np.ediff1d, lambda f, x: (f(x), f(x, x[0], 1.0)), V)
sample(
    np.gradient, lambda f, x, h: (f(x), f(x, h, 0.5), f(x, h, axis=0, edge_order=2)), M, positive()
)
sample(np.gradient, lambda f, y, x: (f(y, x), f(y, x, edge_order=2)), V, increasing(5))
sample(
    np.trapezoid, lambda f, y, x: (f(y, x), f(y, dx=x[0], axis=0), f(y, y * y, axis=0)), M, real(4)
)
sample(np.unwrap, lambda f, x: (f(5 * x), f(x, axis=0, period=1.0)), M)
sample(np.interp, real(3, 4, low=0, high=4), increasing(4), real(4))
sample(
    np.interp,
    lambda f, x, y: (f(x, [0, 1], y[:2], 0.0, y[2]), f(x[0], [0.5], y[:1])),
    real(9),
    real(3),
)
sample(np.interp, lambda f, x, y: f(x, [0.1, 1.6, 0.9], y, period=1.1), V, imaginary(3))
for sizes in ((6, 3), (7, 4), (3, 6), (4, 5), (4, 4)):
    sample(
        named(np, "convolve correlate"),
        lambda f, a, v: (f(a, v, "full"), f(a, v, "same"), f(a, v, mode="valid")),
        *map(real, sizes),
    )
sample(named(np, "convolve correlate"), imaginary(5), imaginary(3))


def seeded(f, *args, **kwargs):
    np.random.seed(3)
    return f(*args, **kwargs)


for name in ("normal", "laplace", "logistic", "gumbel", "lognormal", "uniform", "exponential"):
    parameters = (fraction(3),) if name == "exponential" else (fraction(3), 1.0 + positive())
    sample(getattr(np.random, name), seeded, *parameters)
    sample(
        getattr(np.random.Generator, name),
        lambda f, *p: f(np.random.default_rng(3), *p, size=(2, 3)),
        *parameters,
    )
    sample(
        getattr(np.random.RandomState, name),
        lambda f, *p: f(np.random.RandomState(3), *p),
        *parameters,
    )

sample(np.random.gamma, lambda f, scale: seeded(f, 2.5, scale), positive(3))
sample(np.random.Generator.gamma, lambda f, s: f(np.random.default_rng(3), 2.5, s, 4), positive())
sample(np.random.RandomState.gamma, lambda f, s: f(np.random.RandomState(3), 2.5, s), positive())

sample(np.sort_complex, imaginary(4))
sample(np.intersect1d, lambda f, x: f(x[:4], x[2:]), V)
sample(np.apply_over_axes, lambda f, x: f(np.sum, x, [0, 2]), T)
sample(named(np, "row_stack") if hasattr(np, "row_stack") else [], lambda f, x: f([x, x]), V)
