"""Seeded random problems for the penalised models."""

import numpy as np
from scipy.special import softmax


def features(rng, n, p, correlation=0.5):
    """Correlated columns in unlike units, away from zero."""
    z = np.sqrt(correlation) * rng.normal(size=(n, 1))
    z = z + np.sqrt(1 - correlation) * rng.normal(size=(n, p))
    return z * rng.uniform(0.5, 4, p) + rng.normal(size=p)


def regression(seed, n=60, p=6, noise=1.0, correlation=0.5):
    """Half of the first ten coefficients matter."""
    rng = np.random.default_rng(seed)
    x = features(rng, n, p, correlation)
    beta = rng.normal(size=p) * (np.arange(p) % 2 == 0) * (np.arange(p) < 10)
    return x, 2 + x @ beta + noise * rng.normal(size=n)


def classification(seed, n=120, p=4, classes=2):
    rng = np.random.default_rng(seed)
    x = features(rng, n, p)
    eta = (x - x.mean(0)) / x.std(0) @ rng.normal(size=(p, classes)) * 1.5 / np.sqrt(p)
    return x, (rng.random((n, 1)) > softmax(eta, axis=1).cumsum(axis=1)).sum(axis=1)


def weights(seed, n):
    return np.random.default_rng([seed, 1]).uniform(0.2, 3, n)


def standardised(x, w=None):
    """The columns, and their weighted means and population deviations."""
    mean = np.average(x, 0, w)
    deviation = np.sqrt(np.average((x - mean) ** 2, 0, w))
    return (x - mean) / deviation, mean, deviation
