"""Sample a hand-written posterior with nutpie: the noise and memory of a hidden random process."""

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

import adcompiler as ad

NAMES, TRUTH = ["memory", "drive", "noise"], np.array([0.9, 0.5, 0.8])


def natural(theta):
    return np.tanh(theta[0]), np.exp(theta[1]), np.exp(theta[2])


def log_posterior(theta, samples):
    """A Kalman filter gives the likelihood. The prior is normal in `theta`."""
    memory, drive, noise = natural(theta)
    mean, variance, total = 0.0, 10.0, -0.125 * np.sum(theta**2)
    for sample in samples:
        spread, surprise = variance + noise**2, sample - mean
        total -= 0.5 * (np.log(spread) + surprise**2 / spread)
        mean = memory * (mean + variance / spread * surprise)
        variance = memory**2 * variance * noise**2 / spread + drive**2
    return total


def simulated(count):
    memory, drive, noise = TRUTH
    kicks, errors = np.random.default_rng(0).normal(size=(2, count))
    for k in range(1, count):
        kicks[k] += memory * kicks[k - 1]
    return drive * kicks + noise * errors


if __name__ == "__main__":
    samples, density = simulated(1000), ad.value_and_gradient(log_posterior)
    model = from_pyfunc(
        ndim=3,
        make_logp_fn=lambda: lambda theta: density(theta, samples),
        make_expand_fn=lambda *seeds: lambda theta: {"p": np.array(natural(theta))},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(3,)],
        expanded_names=["p"],
    )
    trace = nutpie.sample(model, draws=500, chains=2, seed=0, progress_bar=False)
    draws = np.reshape(trace.posterior["p"].values, (-1, 3))
    means, errors = draws.mean(axis=0), draws.std(axis=0)
    for name, mean, error, true in zip(NAMES, means, errors, TRUTH, strict=True):
        print(f"{name:6} {mean:.3f} +- {error:.3f}  (true {true})")
    assert np.all(np.abs(means - TRUTH) < 3 * errors) and np.all(errors < 0.15 * TRUTH)
