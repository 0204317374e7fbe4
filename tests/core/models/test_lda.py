import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

from betahat.errors import DataError, OptionError
from tests.fitting import estimates, fit, named, predictions, warning_codes
from tests.problems import classification

LDA = {"type": "lda"}


@pytest.mark.parametrize(("classes", "priors"), [(2, None), (4, None), (3, [0.7, 0.2, 0.1])])
def test_gives_the_posterior_of_gaussians_with_a_pooled_covariance(classes, priors):
    x, y = classification(1, classes=classes)
    means = np.array([x[y == k].mean(axis=0) for k in range(classes)])
    covariance = (x - means[y]).T @ (x - means[y]) / (len(y) - classes)
    joint = np.array([multivariate_normal(mean, covariance).pdf(x) for mean in means]).T
    joint *= priors or np.bincount(y)

    model = fit(LDA | {"priors": priors}, named(x, y=y))
    np.testing.assert_allclose(predictions(model, named(x)), joint / joint.sum(1, keepdims=True))


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_coefficients_go_through_the_sigmoid(positive):
    x, y = classification(2)
    model = fit(LDA | {"positive_class": positive}, named(x, y=y))
    constant, *slopes = estimates(model)
    probabilities = predictions(model, named(x))
    np.testing.assert_allclose(expit(constant + x @ slopes), probabilities[:, positive])
    np.testing.assert_allclose(probabilities, predictions(fit(LDA, named(x, y=y)), named(x)))


def test_a_singular_covariance_and_other_units_change_no_probability():
    x, y = classification(3, classes=3)
    padded = np.column_stack([x * [1e-9, 1, 1e7, 1], x[:, 0] - x[:, 1], np.full(len(y), 0.1)])
    model, plain = fit(LDA, named(padded, y=y)), fit(LDA, named(x, y=y))
    np.testing.assert_allclose(predictions(model, named(padded)), predictions(plain, named(x)))
    assert warning_codes(model) == []


def test_a_feature_that_is_constant_within_each_class_is_named():
    x, y = classification(4)
    [notice] = fit(LDA, named(x, y=y, leak=y * 0.1)).notices
    assert (notice.code, notice.columns) == ("separation", ("leak",))


def test_refuses_what_it_cannot_honour():
    x, y = classification(5)
    with pytest.raises(OptionError, match="one for each class"):
        fit(LDA | {"priors": [0.5, 0.25, 0.25]}, named(x, y=y))
    with pytest.raises(OptionError, match="offset"):
        fit(LDA, named(x, y=y), offset="x1")
    with pytest.raises(DataError, match="more rows than classes"):
        fit(LDA, {"x": [1, 2], "y": [0, 1]})
