"""The gradient of each sample's loss, for standard errors that hold though the model is wrong.

Counts that vary more than Poisson's law allows are fitted as if they did not.
"""

import numpy as np
from scipy.optimize import minimize

import adcompiler as ad

TRUTH = np.array([1.0, 0.5, -0.3])


def losses(weights, features, counts):
    logs = features @ weights
    return np.exp(logs) - counts * logs


def mean_loss(weights, features, counts):
    return np.mean(losses(weights, features, counts))


if __name__ == "__main__":
    rng, size = np.random.default_rng(0), 5000
    features = np.column_stack([np.ones(size), rng.normal(size=(size, 2))])
    data = features, rng.poisson(np.exp(features @ TRUTH) * rng.gamma(1.0, size=size)) * 1.0
    weights = minimize(ad.value_and_gradient(mean_loss), np.zeros(3), data, jac=True).x

    # The Jacobian of the vector of losses has one sample's gradient in each row.
    gradients = ad.jacobian(losses)(weights, *data)
    naive = np.linalg.inv(size * ad.hessian(mean_loss)(weights, *data))
    robust = naive @ gradients.T @ gradients @ naive
    naive, robust = np.sqrt(np.diag(naive)), np.sqrt(np.diag(robust))
    for row in zip(weights, robust, naive, TRUTH, strict=True):
        print("{:6.3f} +- {:.3f}  (Poisson's law says {:.3f}; true {})".format(*row))
    assert np.all(np.abs(weights - TRUTH) < 3 * robust) and np.all(robust > 1.5 * naive)
    assert np.allclose(gradients[7], (np.exp(features[7] @ weights) - data[1][7]) * features[7])
