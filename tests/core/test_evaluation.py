"""Metrics on a labelled table, against scikit-learn."""

import numpy as np
import pytest
from sklearn import metrics

from betahat.evaluation import evaluate
from tests.designing import refusal
from tests.fitting import LIMITS, fit, predictions, table

LINE = {"x": [1, 2, 3], "f": ["a", "b", "a"], "y": [2, 4, 6]}


def evaluated(model, columns, on_unusable=None, threshold=None):
    return evaluate(model, table(columns, block_rows=7), on_unusable, threshold, LIMITS)


def labelled(seed, n_classes=0):
    """The feature takes few values, so that scores tie."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 8, 150)
    y = rng.binomial(n_classes - 1, 0.2 + x / 12) if n_classes else rng.gamma(4, 0.3 + x / 20)
    return {"x": x, "y": y, "w": rng.choice([0, 0.5, 1, 3], 150)}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("family", "power"),
    [("gaussian", 0), ("poisson", 1), ("tweedie", 1.5), ("gamma", 2), ("inverse_gaussian", 3)],
)
def test_regression_metrics(family, power, weighted):
    spec = {"type": "glm", "family": family, "power": power if family == "tweedie" else None}
    model, new = fit(spec, labelled(0), weights="w"), labelled(1)
    weights = {"sample_weight": new["w"] if weighted else np.ones(len(new.pop("w")))}
    pair = new["y"], predictions(model, new)
    result = evaluated(model, new)
    assert result.n_rows == np.count_nonzero(weights["sample_weight"])
    assert result.metrics == pytest.approx(
        {
            "mse": metrics.mean_squared_error(*pair, **weights),
            "rmse": metrics.root_mean_squared_error(*pair, **weights),
            "mae": metrics.mean_absolute_error(*pair, **weights),
            "r_squared": metrics.r2_score(*pair, **weights),
            "mean_deviance": metrics.mean_tweedie_deviance(*pair, power=power, **weights),
        },
        rel=1e-10,
    )


@pytest.mark.parametrize(("n_classes", "threshold"), [(2, None), (2, 0.3), (3, None)])
def test_classification_metrics(n_classes, threshold):
    model = fit({"type": "logistic"}, labelled(0, n_classes), weights="w")
    new = labelled(1, n_classes)
    y, weights, scores = new["y"], {"sample_weight": new["w"]}, predictions(model, new)
    classes = scores.argmax(axis=1) if threshold is None else scores[:, 1] >= threshold
    scores = scores[:, 1] if n_classes == 2 else scores
    result = evaluated(model, new, threshold=threshold)
    np.testing.assert_allclose(result.confusion, metrics.confusion_matrix(y, classes, **weights))
    assert result.metrics == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, classes, **weights),
            "log_loss": metrics.log_loss(y, scores, **weights),
            "auc": metrics.roc_auc_score(y, scores, multi_class="ovr", **weights),
            "brier": metrics.brier_score_loss(y, scores, **weights),
        },
        rel=1e-10,
    )


def test_an_undefined_metric_is_not_a_number():
    constant = evaluated(fit({"type": "ols"}, LINE), LINE | {"y": [0.1] * 3}).metrics
    assert np.isnan(constant["r_squared"])
    classifier = fit({"type": "logistic"}, labelled(0, 2), features=["x"])
    one_class = evaluated(classifier, {"x": [0, 7], "y": [1, 1]})
    assert np.isnan(one_class.metrics["auc"])
    assert one_class.confusion.tolist() == [[0, 0], [1, 1]]


def test_the_target_is_transformed_as_in_the_fit():
    model = fit({"type": "ols"}, LINE, formula="scale(y) ~ x")
    assert evaluated(model, {"x": [1, 2], "Y": [4, 6]}).metrics["mae"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("missing", "on_unusable", "n_rows", "mae"),
    [
        ("drop", None, 1, 1),
        ("impute", None, 2, 3),
        ("drop", "impute", 2, 3),
        ("error", "null", 1, 1),
    ],
)
def test_gaps_are_treated_as_in_the_fit_unless_told_otherwise(missing, on_unusable, n_rows, mae):
    model = fit({"type": "ols"}, LINE, features=["x"], missing=missing)
    result = evaluated(model, {"x": [1, None, 3], "y": [3, 9, None]}, on_unusable)
    assert (result.n_rows, result.n_dropped) == (n_rows, 3 - n_rows)
    assert result.metrics["mae"] == pytest.approx(mae)


@pytest.mark.parametrize(
    ("spec", "formula", "changes", "words"),
    [
        ({"type": "ols"}, "y ~ f", {"f": ["a", "c", "a"]}, 'Row 1 has the level "c"'),
        ({"type": "ols"}, "y ~ x", {"x": [1, None, 3]}, 'Row 1 has no value for "x"'),
        ({"type": "ols"}, "y ~ x", {"y": [None] * 3}, "No row has"),
        ({"type": "ols"}, "y ~ x", {"y": ["a"] * 3}, "must hold numbers"),
        ({"type": "ols"}, "log(y) ~ x", {"y": [1, 1, 0]}, "in row 2"),
        ({"type": "glm", "family": "poisson"}, "y ~ x", {"y": [1, -1, 0]}, "ow 1"),
        ({"type": "logistic"}, "f ~ x", {"f": ["a", "b", "c"]}, 'Row 2 has "c"'),
    ],
)
def test_a_row_that_cannot_be_scored_is_named(spec, formula, changes, words):
    model = fit(spec, LINE, formula=formula, missing="error")
    assert words in refusal(evaluated, model, LINE | changes)
