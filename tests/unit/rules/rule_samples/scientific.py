"""Samples of SciPy's filters, distances, interpolants and sampled integrals."""

import numpy as np
from scipy import integrate, interpolate, ndimage, signal, spatial
from scipy.spatial import distance

from adcompiler.library.scipy.bsplines import evaluated
from adcompiler.rules.scipy.signal import convolved, filtered, peaks

from .sample import dominant, fraction, imaginary, increasing, named, positive, real, sample

IMAGE, WAVE = real(4, 5), real(2, 24)
B, A = real(3), np.array([1.6, -0.6, 0.2, 0.1])
SOS = signal.butter(3, 0.3, output="sos")


def sections(sos):
    return np.where(np.arange(6) == 3, 1.0, sos + 0.01)


def in_each_mode(f, a, b):
    return f(a, b, "full"), f(a, b, mode="same"), f(a, b, "valid")


# scipy.signal.
CONVOLUTIONS = named(signal, "convolve correlate fftconvolve oaconvolve")
for a, b in (
    (real(6), real(4)),
    (real(3), real(6)),
    (IMAGE, real(2, 3)),
    (imaginary(5), imaginary(2)),
):
    sample(CONVOLUTIONS, in_each_mode, a, b)
    sample(convolved, lambda f, a, b: (f(a, b, "full"), f(a, b, "valid")), a, b)
for b in (real(4, 2), imaginary(1, 6)):
    sample(
        CONVOLUTIONS[2:],
        lambda f, a, b: [f(a, b, mode, axes=1) for mode in ("full", "same", "valid")],
        IMAGE,
        b,
    )
PLANE = named(signal, "convolve2d correlate2d")
sample(PLANE, in_each_mode, IMAGE, real(2, 3))
sample(
    PLANE,
    lambda f, a, b: (
        f(a, b, "same", "wrap"),
        f(a, b, "full", "symm"),
        f(a, b, "same", fillvalue=2.0),
    ),
    IMAGE,
    real(3, 2),
)
sample([filtered, signal.lfilter, signal.filtfilt], B, A, WAVE)
sample(filtered, imaginary(3), A + 0.1j, imaginary(2))
sample(
    signal.lfilter,
    lambda f, b, a, x, z: (f(b, a, x, 0, z), f(b, a, x[:2], 0, z), f(b, 2.0, x)),
    B,
    A,
    real(6, 2),
    real(3, 2),
)
sample(signal.lfilter_zi, B, A)
sample(
    signal.filtfilt,
    lambda f, x: [f(B, A, x, padtype=p, padlen=5) for p in ("even", "constant", None)],
    WAVE,
)
sample(
    named(signal, "sosfilt sosfiltfilt"),
    lambda f, s, x: (f(sections(s), x), f(SOS, x.T, axis=0)),
    SOS,
    WAVE,
)
sample(signal.sosfilt, lambda f, x, z: f(SOS, x, zi=z), real(6), real(2, 2))
sample(
    signal.freqz,
    lambda f, b, a, w: (f(b, a, 5), f(b, a, w, fs=8.0), f(b, worN=3, whole=True)),
    B,
    A,
    positive(3),
)
sample(
    signal.savgol_filter,
    lambda f, x, h: (f(x, 5, 2), f(x, 7, 3, 1, h), f(x, 4, 2), f(x.T, 5, 2, axis=0, mode="wrap")),
    WAVE,
    positive(),
)
sample(named(signal, "medfilt detrend hilbert periodogram argrelmax argrelmin"), IMAGE)
sample(named(signal, "detrend hilbert periodogram"), lambda f, x: f(x, axis=0), IMAGE)
sample(signal.find_peaks, lambda f, x: (x[f(x)[0]], f(x, distance=3)[0]), real(9))
sample(peaks, lambda f, x: f(x, None), real(9))
sample(signal.argrelextrema, lambda f, x: f(x, np.less), real(9))
sample(
    signal.welch,
    lambda f, x, fs: (
        f(x, fs, nperseg=8),
        f(x, 2.0, "hamming", 7, 2, 9, "linear", scaling="spectrum"),
    ),
    WAVE,
    positive(),
)

# scipy.ndimage.
for mode in ("reflect", "constant", "nearest", "mirror", "wrap"):
    sample(
        named(ndimage, "correlate convolve"),
        lambda f, x, w, m=mode: f(x, w, mode=m, cval=0.5),
        IMAGE,
        real(2, 3),
    )
    sample(
        named(ndimage, "gaussian_filter gaussian_filter1d"),
        lambda f, x, s, m=mode: f(x, s, mode=m),
        IMAGE,
        1.2,
    )
sample(
    named(ndimage, "correlate1d convolve1d"),
    lambda f, x, w: (f(x, w), f(x, w, 0, origin=-1)),
    IMAGE,
    real(4),
)
sample(ndimage.gaussian_filter, lambda f, x: (f(x, (0.7, 0), 1), f(x, 0.7, (3, 2))), IMAGE)
sample(
    named(ndimage, "uniform_filter uniform_filter1d maximum_filter minimum_filter median_filter"),
    lambda f, x: (f(x, 3), f(x, 2, mode="wrap")),
    IMAGE,
)
sample(named(ndimage, "laplace sobel prewitt center_of_mass"), positive(4, 5))
for order, mode in (
    (1, "constant"),
    (1, "nearest"),
    (1, "reflect"),
    (3, "constant"),
    (3, "mirror"),
    (3, "grid-wrap"),
):
    sample(
        ndimage.map_coordinates,
        lambda f, x, at, k=order, m=mode: f(x, at, order=k, mode=m),
        IMAGE,
        real(2, 9, low=-1, high=4.5),
    )
sample(named(ndimage, "gaussian_laplace gaussian_gradient_magnitude"), IMAGE, 0.7)
sample(ndimage.gaussian_filter, lambda f, x, s: f(x, s, radius=(1, 2)), IMAGE, 0.7)
sample(
    ndimage.affine_transform,
    lambda f, x, m: (
        f(x, m[:, :2], m[:, 2], order=1),
        f(x, m, output_shape=(3, 2), mode="mirror"),
    ),
    IMAGE,
    np.eye(2, 3) + real(2, 3) / 5,
)
sample(ndimage.zoom, lambda f, x: (f(x, 2), f(x, (0.3, 1.5), order=1, mode="nearest")), IMAGE)
sample(ndimage.shift, lambda f, x, by: f(x, by, order=1), IMAGE, np.array([0.3, -1.4]))

# scipy.spatial.
sample(
    named(
        distance,
        "euclidean sqeuclidean cityblock chebyshev minkowski cosine correlation braycurtis "
        "canberra",
    ),
    real(4),
    real(4),
)
sample(named(distance, "euclidean cosine seuclidean"), real(4), real(4), positive(4))
sample(distance.mahalanobis, real(3), real(3), dominant(3, 3))
sample([distance.cdist, spatial.distance_matrix], real(4, 3), real(2, 3))
sample(
    distance.cdist,
    lambda f, x: (f(x, x), f(x, x[:2] + 1, "cosine"), f(x, -x, "minkowski", p=3)),
    real(4, 3),
)
sample(distance.pdist, lambda f, x: (f(x), f(x, metric="cityblock")), real(4, 3))
sample(
    distance.cdist,
    lambda f, x, y, w: (
        f(x, y, "seuclidean"),
        f(x, y, "mahalanobis"),
        f(x, y, "minkowski", p=3, w=w),
    ),
    real(4, 2),
    real(3, 2),
    positive(2),
)
sample(distance.squareform, lambda f, x: (f(x), f(f(x))), real(6))

# scipy.integrate.
for count in (2, 5, 6):
    sample(
        named(integrate, "trapezoid cumulative_trapezoid simpson cumulative_simpson"),
        lambda f, y, x: (f(y, x=x), f(y.T, dx=x[0], axis=0)),
        real(2, count),
        increasing(count),
    )
sample(
    named(integrate, "cumulative_trapezoid cumulative_simpson"),
    lambda f, y: f(y, axis=0, initial=0),
    IMAGE,
)
sample(integrate.romb, IMAGE, positive())
sample(
    integrate.fixed_quad,
    lambda f, a, b, k: f(lambda x, s: np.sin(k * s * x), a, b, (b,))[0],
    real(),
    real(),
    real(),
)

# scipy.interpolate.
KNOTS, VALUES, AT = increasing(6), real(6), real(2, 4, low=0.0, high=5.0)
SPLINES = named(interpolate, "CubicSpline PchipInterpolator make_interp_spline")
sample(
    [*SPLINES, interpolate.InterpolatedUnivariateSpline],
    lambda f, x, y, t: (f(x, y)(t), f(x, y).derivative()(t)),
    KNOTS,
    VALUES,
    AT,
)
sample(
    SPLINES,
    lambda f, x, y, t: (f(x, y, axis=1)(t, 1), f(x, y, axis=1).integrate(t[0, 0], 2.0)),
    KNOTS,
    real(2, 6, 3),
    AT,
)
sample(
    SPLINES[:2],
    lambda f, x, y, t: (f(x[:2], y[:2])(t), f(x[:3], y[:3])(t), f(x, y).antiderivative()(t)),
    KNOTS,
    VALUES,
    AT,
)
sample(
    interpolate.CubicSpline,
    lambda f, x, y, t: [
        f(x, y, bc_type=b)(t)
        for b in ("natural", "clamped", ((2, y[0]), (1, y[1])), ("not-a-knot", (2, 1.0)))
    ],
    KNOTS,
    VALUES,
    AT,
)
sample(
    interpolate.CubicSpline,
    lambda f, x, y, t: f(x, y[[0, 1, 2, 3, 4, 0]], bc_type="periodic")(t),
    KNOTS,
    VALUES,
    AT,
)
sample(
    interpolate.CubicHermiteSpline, lambda f, x, y, s, t: f(x, y, s)(t), KNOTS, VALUES, real(6), AT
)
sample(
    interpolate.CubicSpline,
    lambda f, x, y: f(x, y[[0, 1, 2, 3, 4, 0]], bc_type="periodic").integrate(y[5] - 2, 9.0),
    KNOTS,
    VALUES,
)
sample(
    interpolate.InterpolatedUnivariateSpline,
    lambda f, x, y: f(x, y).integral(-1.0, x[3] + 0.1),
    KNOTS,
    VALUES,
)
sample(
    interpolate.make_interp_spline,
    lambda f, y, t: (f(KNOTS, y, 2, axis=1)(t), f(KNOTS, y[0], 5).derivative()(t[0, 0])),
    real(2, 6),
    KNOTS[0] + fraction(2, 2),
)
sample(
    interpolate.interp1d,
    lambda f, y, t: (f(KNOTS, y, "quadratic")(KNOTS[0] + t), f([0, 0.5, 0.5, 1, 2, 3], y)(t)),
    VALUES,
    fraction(4),
)
SURFACE = interpolate.RectBivariateSpline(KNOTS[:4], KNOTS[:5], IMAGE, ky=2)
sample(
    interpolate.BivariateSpline.__call__,
    lambda f, x, y: (f(SURFACE, x, y), f(SURFACE, x[1], y[1], dx=1)),
    np.array([0.0, 1.5, 2.0]),
    np.array([1.3, 1.9, 9.0]),
)
sample(interpolate.BivariateSpline.ev, lambda f, x: f(SURFACE, x[0], x[1]), AT)
sample(interpolate.pchip_interpolate, KNOTS, VALUES, AT)
for kind in ("linear", "cubic", "nearest", "previous", "next"):
    sample(
        interpolate.interp1d,
        lambda f, x, y, t, k=kind: f(x[::-1], y, k, bounds_error=False, fill_value=(0.5, 2.0))(t),
        KNOTS,
        real(2, 6),
        AT,
    )
    sample(
        interpolate.interp1d.__call__,
        lambda f, t, k=kind: f(interpolate.interp1d(KNOTS, VALUES, k), t),
        KNOTS[:-1] + 0.1,
    )
sample(
    interpolate.interp1d,
    lambda f, x, y, t: (f(x, y, fill_value="extrapolate")(t), f(x, y)(x[1] + 0.1)),
    KNOTS,
    VALUES,
    AT,
)
TCK = interpolate.splrep(KNOTS, VALUES)
for spline in (
    interpolate.CubicSpline(KNOTS, real(2, 6, 3), axis=1),
    interpolate.BSpline(*TCK),
    interpolate.UnivariateSpline(KNOTS, VALUES, k=1, s=0),
    interpolate.BPoly.from_derivatives(KNOTS, np.c_[VALUES, KNOTS]),
):
    sample(type(spline).__call__, lambda f, t, s=spline: (f(s, t), f(s, t[0, 0], 1)), AT)
    sample(evaluated, lambda f, t, s=spline: f(t, s, 0), AT)
sample(interpolate.BSpline, lambda f, c, t: f(TCK[0], c, 3)(t), VALUES, AT)
sample(
    interpolate.BSpline,
    lambda f, c, t: (
        f(np.arange(11.0), c, 3, False).derivative().c,
        f(np.arange(10.0), c, 2).antiderivative()(t),
        f(np.arange(9.0), c, 1, "periodic")(t, 1),
        f(np.arange(11.0), c, 3).integrate(t[0, 0], 5.5),
    ),
    real(7, 2),
    AT,
)
sample(
    interpolate.PPoly,
    lambda f, c, x, t: (f(c, x)(t), f(c, x[::-1])(t), f(c, x).antiderivative(-1)(t)),
    real(3, 5),
    KNOTS,
    AT,
)
sample(
    interpolate.UnivariateSpline,
    lambda f, x, y, t: (f(x, y, k=4, s=0).derivative(n=2)(t), f(x, y, s=0, ext=3)(t)),
    KNOTS,
    VALUES,
    AT,
)
sample(interpolate.splrep, lambda f, y, t: interpolate.splev(t, f(KNOTS, y, s=0)), VALUES, AT)
sample(interpolate.splev, lambda f, t: f(t, TCK, der=1), AT)
GRID = (increasing(4), increasing(5)[::-1])
sample(
    interpolate.interpn,
    lambda f, x, v, p: (
        f((x, GRID[1]), v, p, bounds_error=False, fill_value=None),
        f(GRID, v, p[0], "linear", False, 0.5),
    ),
    GRID[0],
    IMAGE,
    positive(3, 2),
)
sample(
    interpolate.RegularGridInterpolator,
    lambda f, v, p: (f(GRID, v)(1 + p), f(GRID, v)((1 + p[0, 0], 1.2), method="nearest")),
    real(4, 5, 2),
    fraction(3, 2) / 2,
)
sample(
    interpolate.RegularGridInterpolator.__call__,
    lambda f, p: f(interpolate.RegularGridInterpolator(GRID, IMAGE), 1 + p),
    fraction(3, 2) / 2,
)
