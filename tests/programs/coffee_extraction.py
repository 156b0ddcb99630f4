"""Food science: solubles leaving coffee grounds of several sizes, by a stiff ODE solver."""

import numpy as np
from scipy import stats
from scipy.integrate import solve_ivp

SIZES = np.geomspace(0.05, 1.0, 6)


def loss(p):
    shares = np.diff(stats.lognorm.cdf(np.append(SIZES, np.inf), p[0], scale=p[1]))
    shares = shares / shares.sum()

    def rates(t, y):
        *grounds, cup = y
        flux = p[2] * (np.array(grounds) - cup) / SIZES
        return np.r_[-flux, 0.2 * shares @ flux]

    times = [0.5, 1.0, 2.0]
    brew = solve_ivp(rates, (0, 2), [1.0] * 6 + [0.0], t_eval=times, rtol=1e-10, atol=1e-12)
    return np.sum((100 * brew.y[-1] - [8.0, 12.0, 15.0]) ** 2)


ARGUMENTS = (np.array([0.6, 0.35, 0.3]),)
