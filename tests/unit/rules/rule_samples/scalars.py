"""Samples of elementwise functions: operators, `math`, `cmath`, ufuncs and `scipy.special`."""

import cmath
import math
import operator

import numpy as np
from scipy import special as sp

from adcompiler.library.scipy.continuous import skew_normal_below
from adcompiler.rules import gamma
from adcompiler.rules.elementwise import constant, unseen
from adcompiler.runtime.arithmetic import times

from .sample import fraction, imaginary, named, positive, real, sample


def unary(functions, values):
    sample(functions, values(2, 3))
    sample(functions, values())


def binary(functions, first, second):
    sample(functions, first(3, 1), second(4))
    sample(functions, first(), second())


def above_one(*shape):
    return 1.0 + positive(*shape)


unary([abs, *named(operator, "neg pos abs")], real)
binary([times, *named(operator, "add sub mul truediv mod floordiv")], real, positive)
binary(operator.pow, positive, real)
sample(unseen, lambda f, x: f(np.floor, x), real(3))
sample(constant, lambda f, x: np.floor(f(x)), real(3))

sample(
    named(math, "sin cos tan atan sinh cosh tanh asinh exp exp2 expm1 cbrt fabs erf erfc"), real()
)
sample(named(math, "radians degrees modf frexp floor ceil trunc ulp isnan isinf isfinite"), real())
sample(named(math, "sqrt log log2 log10 log1p gamma lgamma"), positive())
sample(named(math, "gamma lgamma"), -1.3)
sample(named(math, "asin acos atanh"), fraction())
sample(math.acosh, above_one())
sample(named(math, "pow atan2 hypot fmod remainder copysign nextafter isclose"), 2.3, -0.7)
sample(math.log, 2.3, 1.7)
sample(math.hypot, real(), real(), real())
sample(math.hypot, -0.4)
sample(math.dist, real(3), real(3))
sample([math.ldexp, np.ldexp], lambda f, x: f(x, 3), real())

sample(named(cmath, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"), imaginary())
sample(named(cmath, "exp sqrt log log10 phase polar isnan isinf isfinite"), imaginary())
sample(named(cmath, "exp sqrt log"), -0.7 - 0.2j)
sample(named(cmath, "exp sqrt"), -0.7)
sample(named(cmath, "log isclose"), imaginary(), imaginary())
sample(cmath.rect, real(), real())

HOLOMORPHIC = "sin cos tan arctan sinh cosh tanh arcsinh exp exp2 expm1 square negative positive"
unary(named(np, HOLOMORPHIC), real)
sample(named(np, f"{HOLOMORPHIC} sqrt log log1p arcsin arccos arccosh arctanh sinc"), imaginary(4))
unary(named(np, "abs fabs cbrt floor ceil rint trunc fix sign round around spacing i0"), real)
unary(named(np, "deg2rad radians rad2deg degrees modf frexp sinc nan_to_num real_if_close"), real)
unary(
    named(np, "isnan isinf isfinite isposinf isneginf signbit isreal iscomplex logical_not"), real
)
unary(named(np, "sqrt reciprocal log log2 log10 log1p"), positive)
unary(named(np, "arcsin arccos arctanh"), fraction)
unary(np.arccosh, above_one)
sample(named(np.emath, "sqrt log"), lambda f, x: (f(x), f(x * np.array([1, -1]))), positive(2))
binary(
    named(np, "add subtract multiply maximum minimum fmax fmin hypot arctan2 copysign"), real, real
)
binary(named(np, "logaddexp logaddexp2 heaviside nextafter isclose allclose"), real, real)
binary(named(np, "equal not_equal less less_equal greater greater_equal"), real, real)
binary(named(np, "logical_and logical_or logical_xor"), real, real)
binary(named(np, "divide mod fmod floor_divide divmod"), real, positive)
binary(named(np, "power float_power"), positive, real)
sample(named(np, "multiply divide power"), imaginary(3), imaginary(2, 1))
sample(named(np, "fmax fmin"), lambda f, x: f(x, np.array([np.nan, 0.1, -0.2])), real(3))
sample(np.round, lambda f, x: (f(x, 1), f(40 * x, -1)), real(5))
sample(named(np, "arcsin arccos"), lambda f, x: f(x + 0j), np.array([-2.0, 0.3, 1.4]))
sample(np.sinc, np.array([0.0, 1e-9, 0.03, 0.04]))
sample(np.where, lambda f, x, y: f(x > y, x, y * y), real(3, 1), real(4))
sample(np.clip, real(3, 4), real(4, high=0.0), 0.7)
sample(np.clip, lambda f, x: (f(x, None, 0.3), f(x, min=0.1), f(x, -0.2, 0.4, out=x + 1)), real(6))
sample(
    np.nan_to_num,
    lambda f, x, y: f(x + np.array([0, np.nan, np.inf]), nan=y, posinf=2),
    real(3),
    0.3,
)
sample(
    np.piecewise,
    lambda f, x, y: f(x, [x < -0.5, x > 0.5], [np.sin, y, lambda t: y * t]),
    real(9),
    0.3,
)

unary(
    [gamma.digamma, gamma.trigamma, *named(sp, "gamma gammaln digamma rgamma gammasgn")], positive
)
sample([gamma.digamma, gamma.trigamma, sp.digamma, sp.rgamma], np.array([-2.3, -0.4, 30.0]))
sample(sp.rgamma, np.array([0.0, -1.0]))
sample([gamma.polygamma, sp.polygamma], lambda f, x: f(2, x), positive(3))
sample(sp.multigammaln, lambda f, x: f(x, 3), above_one(2))
sample(sp.zeta, lambda f, q: f(2.5, q), positive(3))
unary(named(sp, "loggamma factorial exp1 expi y0 y1 k0 k1 k0e k1e entr sici log1p"), positive)
unary(named(sp, "erf erfc erfi erfcx dawsn ndtr log_ndtr expit log_expit softplus exprel"), real)
unary(named(sp, "j0 j1 i0 i1 i0e i1e airy fresnel wrightomega sinc"), real)
unary(named(sp, "expm1 exp2 exp10 cbrt cosm1 sindg cosdg tandg cotdg"), real)
sample(sp.ndtri_exp, np.array([-0.3, -4.0, -2000.0]))
sample(skew_normal_below, real(3), real())
sample(np.angle, lambda f, z: (f(z), f(z[0], deg=True)), imaginary(3))
sample(named(math, "fma") if hasattr(math, "fma") else [], real(), real(), real())
sample(named(math, "sumprod") if hasattr(math, "sumprod") else [], real(3), real(3))
unary(named(sp, "erfinv erfcinv ndtri logit ellipk ellipe ellipkm1 lambertw"), fraction)
sample(named(sp, "ndtr log_ndtr expit log_expit"), np.array([-45.0, -29.0, 0.0, 8.0]))
sample(named(sp, "exprel j1 i1 ellipk ellipe"), np.array([0.0, 1e-7, 0.019, 0.021]))
sample(sp.ndtri, lambda f, x: f(np.exp(x)), np.array([-300.0, -20.0, -0.7, -0.69]))
sample(named(sp, "wofz erf lambertw"), imaginary(3))
binary(named(sp, "beta betaln poch xlogy xlog1py rel_entr kl_div chdtr chdtrc"), positive, positive)
binary(named(sp, "gammainc gammaincc pdtr pdtrc"), positive, positive)
binary(named(sp, "huber pseudo_huber boxcox boxcox1p owens_t stdtr"), positive, real)
binary(
    named(sp, "gammaincinv gammainccinv stdtrit ellipkinc ellipeinc inv_boxcox inv_boxcox1p"),
    positive,
    fraction,
)
sample(
    named(sp, "ellipkinc ellipeinc"),
    np.array([[0.7], [-4.0]]),
    np.array([0.0, 1e-12, -0.009, 0.02]),
)
sample(named(sp, "ellipkinc ellipeinc"), 0.7, 0.0)
binary(named(sp, "binom comb"), lambda *shape: 3.0 + positive(*shape), positive)
sample(
    named(sp, "gammainc gammaincc"), np.array([[0.05], [3.0], [80.0]]), np.array([0.03, 3.0, 90.0])
)
sample(sp.gammaincc, lambda f, a: np.log(f(a, 200.0)), positive(2))
sample(
    named(sp, "betainc betaincc betaincinv betainccinv"), positive(3, 1), positive(), fraction(4)
)
sample(sp.betainc, np.array([[0.1], [40.0]]), np.array([0.2, 60.0]), 0.41)
sample(named(sp, "boxcox inv_boxcox"), positive(3), 0.0)
sample(sp.binom, lambda f, x: f(x, np.arange(5)), np.array([[0.0], [1.0], [2.5], [-1.5]]))
sample(sp.voigt_profile, real(4), positive(), positive())
sample(sp.voigt_profile, np.array([-30.0, 0.5, 9.0]), 0.01, 1.3)
sample(named(sp, "erfcx dawsn wofz"), np.array([7.9, 8.1, 300.0]))
sample(sp.poch, lambda f, z: (f(z, 3), f(z, 1.5)), np.array([0.0, -1.0, -4.0, 2000.0]))
sample(named(sp, "jv yv iv kv ive kve hankel1 hankel2 hyp0f1"), lambda f, x: f(1.3, x), positive(3))
ORDERS = np.arange(4)[:, None]
sample(named(sp, "jv yn kn expn spherical_jn spherical_yn"), lambda f, x: f(ORDERS, x), positive(3))
sample(
    named(sp, "eval_legendre eval_chebyt eval_chebyu eval_hermite eval_hermitenorm eval_laguerre"),
    lambda f, x: f(ORDERS, x),
    real(3),
)
sample(
    named(sp, "jvp yvp ivp kvp h1vp h2vp"), lambda f, x: (f(ORDERS, x), f(0.7, x, 2)), positive(3)
)
sample(
    named(sp, "spherical_jn spherical_yn spherical_in spherical_kn"),
    lambda f, x: (f(ORDERS, x), f(ORDERS, x, derivative=True)),
    1.0 + positive(3),
)
sample(named(sp, "jv ive kve"), lambda f, x: f(ORDERS.astype(np.uint64), x), positive(3))
sample(sp.lpmv, lambda f, x: f(ORDERS, np.arange(4), x), np.array([-0.7, 0.0, 0.2, 0.9]))
sample(
    type(sp.legendre(0)).__call__,
    lambda f, x: [f(p, x) for p in (sp.legendre(0), sp.hermite(3), sp.genlaguerre(2, 1.5))],
    real(3),
)
sample(named(sp, "eval_gegenbauer eval_genlaguerre"), lambda f, x: f(ORDERS, 0.7, x), real(3))
sample(sp.eval_jacobi, lambda f, x: f(ORDERS, 0.7, 1.2, x), real(3))
sample(named(sp, "hyp1f1 hyperu"), lambda f, x: f(0.7, 1.9, x), positive(3))
sample(sp.hyp2f1, lambda f, x: f(0.7, 1.1, 2.4, -x), fraction(3))

sample(
    named(sp, "logsumexp softmax log_softmax"),
    lambda f, x: (f(x), f(x, 1), f(x, axis=(0, 2))),
    real(2, 3, 2),
)
sample(
    sp.logsumexp,
    lambda f, x, b: f(x + 900, 1, b, keepdims=True) - 900,
    real(2, 3),
    np.array([1.0, 0.0, 0.4]),
)
sample(sp.logsumexp, lambda f, x, b: f(x, b=b, return_sign=True), real(3), -positive(3))
sample(sp.logsumexp, lambda f, x: f([x[0], -np.inf, x[1]]), real(2))
