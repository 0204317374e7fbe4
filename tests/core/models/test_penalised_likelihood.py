import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import nbinom
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.preprocessing import StandardScaler

from tests.fitting import estimates, fit, named, predictions, warning_codes
from tests.problems import classification, features, standardised, weights


def assert_optimal(z, w, slopes, beta, l1, l2):
    """`slopes` are minus the loss's, by row and output; `beta` is by output and column."""
    pull = (slopes * w[:, None]).T @ z / w.sum() - l2 * beta
    np.testing.assert_allclose(w @ slopes, 0, atol=1e-7)
    np.testing.assert_allclose(pull[beta != 0], l1 * np.sign(beta[beta != 0]), atol=1e-8)
    assert (np.abs(pull) <= l1 + 1e-8).all()


@pytest.mark.parametrize("shape", [(120, 4), (25, 60)])
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_logistic_meets_the_optimality_conditions(ratio, classes, shape):
    x, y = classification(1, *shape, classes=classes)
    w = weights(1, len(y))
    spec = {"type": "logistic", "penalty": 0.02, "l1_ratio": ratio}
    model = fit(spec, named(x, y=y, w=w), weights="w")

    z, _, units = standardised(x, w)
    slopes = (np.eye(classes)[y] - predictions(model, named(x)))[:, classes == 2 :]
    beta = np.atleast_2d(estimates(model))[:, 1:] * units
    assert_optimal(z, w, slopes, beta, 0.02 * ratio, 0.02 * (1 - ratio))
    assert model.fit.statistics["converged"]
    assert model.fit.coefficients.covariance is None


@pytest.mark.parametrize("convention", ["standard", "glmnet", "sklearn", "mean_loss", "sum_loss"])
@pytest.mark.parametrize(("ratio", "classes"), [(0, 2), (0, 3), (0.4, 2), (1, 3)])
def test_scikit_learn_gives_the_same_logistic_with_the_equivalents(ratio, classes, convention):
    x, y = classification(2, classes=classes)
    penalty = 2 if convention in ("sklearn", "sum_loss") else 0.02
    spec = {"type": "logistic", "penalty": penalty, "l1_ratio": ratio, "convention": convention}
    model = fit(spec, named(x, y=y))

    arguments = dict(model.fit.penalty.sklearn)
    z = StandardScaler().fit_transform(x) if arguments.pop("standardize", False) else x
    peer = LogisticRegression(**arguments, tol=1e-10, max_iter=100_000, random_state=0).fit(z, y)
    np.testing.assert_allclose(predictions(model, named(x)), peer.predict_proba(z), atol=2e-5)
    if convention == "sklearn":
        assert arguments["C"] == pytest.approx(1 / penalty)


def test_a_penalty_makes_separated_classes_finite():
    model = fit({"type": "logistic", "penalty": 0.1}, {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})
    assert warning_codes(model) == []
    assert predictions(model, {"x": [2.5]})[0] == pytest.approx([0.5, 0.5])


def counts(seed, n=150):
    rng = np.random.default_rng(seed)
    x = features(rng, n, 4)
    return x, rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.3 * x[:, 0] - 0.1 * x[:, 2])))


@pytest.mark.parametrize(
    ("options", "power"),
    [
        ({"family": "poisson"}, 1),
        ({"family": "tweedie", "power": 1.5}, 1.5),
        ({"family": "gamma"}, 2),
        ({"family": "inverse_gaussian"}, 3),
    ],
)
def test_glm_meets_the_optimality_conditions_with_weights_and_exposure(options, power):
    x, y = counts(3)
    y, w, exposure = y + 0.5, weights(3, len(y)), weights(4, len(y))
    spec = {"type": "glm", "penalty": 0.03, "l1_ratio": 0.7} | options
    model = fit(spec, named(x, y=y, w=w, t=exposure), weights="w", exposure="t")

    mu = predictions(model, named(x, t=exposure))
    z, _, units = standardised(x, w)
    slopes = ((y - mu) * mu ** (1 - power))[:, None]
    assert_optimal(z, w, slopes, estimates(model)[None, 1:] * units, 0.021, 0.009)


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"family": "tweedie", "power": 1.3}])
def test_scikit_learn_gives_the_same_glm_with_the_equivalents(options):
    x, y = counts(5)
    model = fit({"type": "glm", "penalty": 0.5, "convention": "sklearn"} | options, named(x, y=y))
    peer = TweedieRegressor(**model.fit.penalty.sklearn, solver="newton-cholesky", tol=1e-12)
    np.testing.assert_allclose(predictions(model, named(x)), peer.fit(x, y).predict(x), rtol=1e-7)


def test_a_penalised_negative_binomial_has_the_theta_that_suits_its_means():
    x, y = counts(6, n=400)
    model = fit({"type": "glm", "family": "negative_binomial", "penalty": 0.05}, named(x, y=y))
    mu = predictions(model, named(x))
    best = minimize_scalar(
        lambda theta: -nbinom.logpmf(y, theta, theta / (theta + mu)).sum(), bounds=(0.1, 50)
    )
    assert model.fit.statistics["theta"] == pytest.approx(best.x, rel=1e-4)


def test_a_theta_that_runs_off_is_not_converged():
    x, y = counts(6)
    spec = {"type": "glm", "family": "negative_binomial", "penalty": 0.05}
    model = fit(spec, named(x, y=5 + y % 2))
    assert warning_codes(model) == ["not_converged"]
    assert not model.fit.statistics["converged"]


@pytest.mark.parametrize("penalty", [{"penalty": 0.1}, {"l1_ratio": 1}, {"l1_ratio": 0}])
@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({"family": "poisson"}, 0),
        ({"family": "poisson", "link": "sqrt"}, 0),
        ({"family": "tweedie", "power": 1.5}, 0),
        ({"family": "binomial"}, 1),
    ],
)
def test_no_penalty_holds_the_intercept_of_a_target_at_an_edge(options, value, penalty):
    x, y = counts(7, n=30)
    model = fit({"type": "glm"} | options | penalty, named(x, y=0 * y + value))
    assert warning_codes(model) == ["separation"]
    assert not model.fit.statistics["converged"]
    assert not estimates(model)[1:].any()
    np.testing.assert_allclose(predictions(model, named(x)), value, atol=1e-9)


def test_tuning_survives_a_fold_that_holds_the_only_count():
    x, _ = counts(8, n=60)
    spec = {"type": "glm", "family": "poisson", "l1_ratio": 1, "tuning": {"folds": 3}}
    model = fit(spec, named(x, y=1 * (np.arange(60) == 0)))
    assert model.fit.statistics["converged"]
    assert np.isfinite(model.fit.path.cv_error).all()
