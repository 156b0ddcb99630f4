"""Samples of `scipy.stats`."""

import numpy as np
from scipy import stats

from .sample import dominant, fraction, named, positive, real, sample

POINTS = np.array([-0.8, 0.45, 0.9, 1.3, 2.2, 5.0])  # some lie outside each bounded support
COUNTS = np.array([-1, 0, 1, 2.5, 3, 5, 7])
SHAPES = {
    "norm laplace logistic cauchy uniform halfnorm halfcauchy expon rayleigh gumbel_l gumbel_r": [
        ()
    ],
    "t lognorm gamma chi2 invgamma weibull_min fisk pareto skewnorm vonmises invgauss": [(1.7,)],
    "gompertz": [(0.2,)],
    "genpareto genextreme": [(0.4,), (0.0,), (-0.4,)],
    "beta": [(1.7, 2.4)],
    "truncnorm": [(-0.5, 1.5), (0.4, 2.5)],
}


def finite(x):
    return np.where(np.isfinite(x), x, -7.0)


for names, choices in SHAPES.items():
    for dist in named(stats, names):
        for shapes in choices:
            sample(
                named(dist, "pdf logpdf cdf sf logcdf logsf"),
                lambda f, *x: finite(f(*x)),
                POINTS,
                *shapes,
                0.2,
                1.4,
            )
            sample(
                named(dist, "ppf isf interval"),
                lambda f, q, loc, *x: f(q, *x, loc=loc),
                fraction(3),
                0.2,
                *shapes,
            )
        sample(dist, lambda f, scale, *x: f(*x, scale=scale).pdf(POINTS), 1.4, *shapes)
sample(
    named(stats.norm, "cdf sf"),
    lambda f, loc, scale: f(np.array([-np.inf, 0.3, np.inf]), loc, scale),
    0.2,
    1.4,
)
sample(stats.gamma.pdf, lambda f, a, scale: f(np.arange(4.0), a=a, scale=scale), 2.5, 1.4)
sample(stats.norm.pdf, lambda f, loc, scale: f([np.inf, 0.3], loc, scale), 0.2, 1.4)
sample(stats.norm.ppf, lambda f, q, scale: f(q=q, scale=scale), fraction(3), 1.4)
sample(stats.binom.pmf, lambda f, p: f(k=COUNTS, n=5, p=p), 0.3)
sample(stats.lognorm.logsf, lambda f, s: f(1e20, s), 1.0)
sample(
    named(stats.truncnorm, "logpdf cdf logsf"),
    lambda f, a: (f(41.0, 40.5 + a, np.inf), f(-41.0, -50.0, a - 40.9), f(a, -np.inf, np.inf)),
    0.3,
)
sample(stats.norm.rvs, lambda f, loc, scale: f(loc, scale, (2, 3), random_state=5), real(3), 1.4)
sample(
    named(type(stats.norm()), "pdf logpdf cdf sf logcdf logsf ppf isf"),
    lambda f, x: f(stats.gamma(2.0, scale=0.7), x),
    fraction(3),
)

for dist, trials, parameters in (
    (stats.poisson, (), (2.3,)),
    (stats.binom, (5,), (0.3,)),
    (stats.bernoulli, (), (0.3,)),
    (stats.nbinom, (), (2.5, 0.3)),
    (stats.geom, (), (0.3,)),
    (stats.betabinom, (5,), (1.7, 2.4)),
):
    sample(
        named(dist, "pmf logpmf cdf sf logcdf logsf"),
        lambda f, *x, n=trials: finite(f(COUNTS, *n, *x)),
        *parameters,
    )
    sample(dist, lambda f, *x, n=trials: f(*n, *x, loc=1).pmf(COUNTS), *parameters)

NORMAL, COV = stats.multivariate_normal, dominant(3, 3)
for x, mean, cov in (
    (real(4, 3), real(3), COV),
    (real(3), real(3), positive(3)),
    (real(4), real(), positive()),
    (real(1, 3), real(3), positive()),
):
    sample([NORMAL.logpdf, NORMAL.pdf], x, mean, cov)
sample(NORMAL.logpdf, lambda f, x, cov: f(x, cov=cov, allow_singular=True), real(2, 3), COV)
sample(NORMAL, lambda f, x, cov: (f(cov=cov).logpdf(x), f(x[0], cov).pdf(x)), real(2, 3), COV)
sample(
    named(type(NORMAL()), "logpdf pdf"),
    lambda f, x: f(NORMAL(np.ones(3), COV @ COV.T), x),
    real(2, 3),
)
sample(stats.multivariate_t.logpdf, real(4, 3), real(3), COV, 3.5)
sample(
    stats.dirichlet.logpdf,
    lambda f, x, a: (f(x / np.sum(x), a), f(x[:2] / 3, a)),
    fraction(3),
    positive(3),
)
sample(
    stats.multinomial.logpmf, lambda f, p: f([[1, 0, 3], [2, 1, 1]], 4, p / np.sum(p)), fraction(3)
)

sample(
    named(stats, "entropy zscore skew kurtosis sem gmean hmean rankdata"),
    lambda f, x: (f(x), f(x, axis=1)),
    positive(5, 4),
)
sample(named(stats, "skew kurtosis"), lambda f, x: f(x, bias=False), real(6))
sample(stats.moment, lambda f, x: f(x, 3), real(5, 2))
sample(stats.entropy, lambda f, p, q: f(p, q, base=2), positive(4), positive(4))
sample([stats.pearsonr, stats.linregress], lambda f, x, y: tuple(f(x, y)), real(6), real(6))
