from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.data.matrix import DenseMatrix
from betahat.likelihoods import families
from betahat.likelihoods.links import LINKS
from betahat.likelihoods.losses import GlmLoss, SoftmaxLoss

FAMILIES = [
    families.Gaussian(),
    families.Binomial(),
    families.Poisson(),
    families.Gamma(),
    families.InverseGaussian(),
    families.NegativeBinomial(2.5),
    families.Tweedie(1.5),
]
STEP = 1e-6


def differences(loss, y, eta):
    """Of the losses and of their slopes."""
    above, below = (loss.evaluate(y, eta[:, None] + shift) for shift in (STEP, -STEP))
    return ((a - b).ravel() / (2 * STEP) for a, b in zip(above, below, strict=True))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_glm_derivatives_match_differences(family, link):
    loss, mu, y = GlmLoss(family, link), np.array([0.2, 0.45, 0.8]), np.array([0.6, 1, 0.1])
    eta = LINKS[link].forward(mu)
    slope, curvature = differences(loss, y, eta)
    assert_allclose(loss.evaluate(y, eta[:, None])[1][:, 0], slope, rtol=1e-6)
    assert_allclose(loss.curvature(y, eta, expected=False), curvature, rtol=1e-6, atol=1e-8)
    # The curvature is linear in y, so its expectation is its value at y = μ.
    assert_allclose(loss.curvature(y, eta, expected=True), loss.curvature(mu, eta, expected=False))


@pytest.mark.parametrize(
    ("family", "link", "y", "eta"),
    [
        (families.Binomial(), "logit", [1, 0, 0.5], [-900, 900, 900]),
        (families.Binomial(), "probit", [1, 0, 0.5], [-60, 60, 60]),
        (families.Binomial(), "cloglog", [1, 0, 0.5], [-900, 8, 8]),
        (families.Poisson(), "log", [3], [-900]),
        (families.NegativeBinomial(2.5), "log", [3], [-900]),
    ],
)
def test_the_loss_keeps_rising_where_the_mean_underflows(family, link, y, eta):
    loss, y, eta = GlmLoss(family, link), np.array(y, float), np.array(eta, float)
    slope, _ = differences(loss, y, eta)
    assert np.abs(slope).min() > 0.4
    assert_allclose(loss.evaluate(y, eta[:, None])[1][:, 0], slope, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "link", "eta"),
    [
        (families.Poisson(), "identity", -1),
        (families.Gamma(), "inverse", -1),
        (families.Poisson(), "sqrt", -1),
        (families.Binomial(), "log", 0.1),
    ],
)
def test_a_mean_out_of_range_has_an_infinite_loss(family, link, eta):
    with np.errstate(all="ignore"):
        losses, _ = GlmLoss(family, link).evaluate(np.ones(1), np.full((1, 1), float(eta)))
    assert losses[0] == np.inf


@pytest.mark.parametrize("baseline", [False, True])
def test_softmax_derivatives_match_differences(baseline):
    rng, loss = np.random.default_rng(0), SoftmaxLoss(4, baseline)
    x, y, weights = rng.normal(size=(30, 3)), rng.integers(0, 4, 30), rng.uniform(1, 2, 30)
    theta = rng.normal(size=(loss.outputs, 3))

    def value_and_gradient(theta):
        losses, slopes = loss.evaluate(y, x @ theta.T)
        return np.append(weights @ losses, (weights * slopes.T) @ x)

    steps = STEP * np.eye(theta.size).reshape(-1, *theta.shape)
    rises = np.array([value_and_gradient(theta + s) - value_and_gradient(theta - s) for s in steps])
    batch = SimpleNamespace(x=DenseMatrix(x, has_ones=False), weights=weights)
    hessian = loss.hessian(batch, x @ theta.T, expected=False)
    assert_allclose(value_and_gradient(theta)[1:], rises[:, 0] / (2 * STEP), atol=1e-6)
    assert_allclose(hessian, rises[:, 1:] / (2 * STEP), atol=1e-6)


def test_the_logistic_loss_of_a_row_is_the_same_beside_a_proportion():
    """Rows that are all 0 or 1 take a shorter way."""
    eta = np.tile([-900, -41, -39, -1, 0, 1e-9, 3, 39, 41, 900], 2)[:, None]
    loss, y = GlmLoss(families.Binomial(), "logit"), np.repeat([0.0, 1.0], 10)
    with np.errstate(all="ignore"):
        general = loss.evaluate(np.append(y, 0.5), np.vstack([eta, 0]))
    for short, long in zip(loss.evaluate(y, eta), general, strict=True):
        assert_allclose(short, long[:-1], rtol=1e-13, atol=1e-16)


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (GlmLoss(families.Binomial(), "logit"), [0, 1, 0, 1, 0.25]),
        (GlmLoss(families.Poisson(), "log"), [0, 3, 0, 1e7, 0.5]),
    ],
)
@pytest.mark.parametrize("far", [2, 60, 700])
def test_the_curvature_from_the_slopes_keeps_its_digits_where_a_row_is_far_off(loss, y, far):
    y, eta = np.array(y), np.array([-30, 1.5, far / 2, -far, 0.3])
    _, slopes = loss.evaluate(y, eta[:, None])
    expected = loss.curvature(y, eta, expected=True)
    found = loss.curvature_times(y, eta[:, None], slopes)(np.ones((len(y), 1)))
    assert_allclose(found[:, 0], expected, rtol=1e-7)
