"""What the textbooks prove, seen in the models themselves."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from tests.fitting import estimates, fit, named, predictions
from tests.problems import features, regression

BETA = np.array([1.0, 2.0, -1.0, 0.5])


def over_noise(spec, x, sigma, replicates):
    rng = np.random.default_rng(0)
    targets = BETA[0] + x @ BETA[1:] + sigma * rng.normal(size=(replicates, len(x)))
    return np.array([estimates(fit(spec, named(x, y=y), keep_sample=False)) for y in targets])


@pytest.mark.slow
def test_ols_is_unbiased_and_its_variance_is_sigma_squared_times_the_inverse_gram():
    x = features(np.random.default_rng(1), 20, 3)
    draws = over_noise({"type": "ols"}, x, sigma=2, replicates=500)
    design = np.column_stack([np.ones(20), x])
    # Whitened by the theory's covariance, the errors must be standard normal.
    z = (draws - BETA) @ np.linalg.cholesky(design.T @ design) / 2
    np.testing.assert_allclose(z.mean(axis=0), 0, atol=3.5 / np.sqrt(500))
    np.testing.assert_allclose(np.cov(z.T), np.eye(4), atol=3.5 * np.sqrt(2 / 500))


@pytest.mark.slow
def test_on_collinear_features_some_ridge_penalty_beats_ols():
    x = features(np.random.default_rng(2), 25, 3, correlation=0.995)

    def error(spec):
        return np.mean((over_noise(spec, x, sigma=3, replicates=60) - BETA)[:, 1:] ** 2)

    assert error({"type": "ridge", "penalty": 0.03}) < error({"type": "ols"}) / 2


def test_ridge_is_the_posterior_mode_under_a_gaussian_prior():
    (x, y), sigma, tau = regression(3, n=30, p=3), 1.5, 0.4

    def minus_log_posterior(b):
        return -norm.logpdf(y, b[0] + x @ b[1:], sigma).sum() - norm.logpdf(b[1:], 0, tau).sum()

    mode = minimize(minus_log_posterior, np.zeros(4), jac="3-point", tol=1e-10).x
    spec = {"type": "ridge", "penalty": sigma**2 / tau**2, "convention": "sum_loss"}
    np.testing.assert_allclose(estimates(fit(spec, named(x, y=y))), mode, atol=1e-6)


@pytest.mark.parametrize("convention", ["standard", "sklearn", "mean_loss", "sum_loss"])
def test_a_linear_kernel_equals_ridge(convention):
    (x, y), (new, _) = regression(4), regression(5, n=8)
    options = {"penalty": 0.7, "convention": convention}
    ridge = fit({"type": "ridge"} | options, named(x, y=y))
    kernel = fit({"type": "kernel_ridge", "kernel": "linear"} | options, named(x, y=y))
    np.testing.assert_allclose(predictions(kernel, named(new)), predictions(ridge, named(new)))
    for figure in ("effective_df", "r_squared"):
        assert kernel.fit.statistics[figure] == pytest.approx(ridge.fit.statistics[figure])
