"""What a model keeps of its training rows."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit
from sklearn.metrics import confusion_matrix

from betahat.state import to_state
from tests.fitting import fit, named, predictions
from tests.simulated import FORMULA, design, draw, draw_classes, glm, statsmodels_glm

OLS, LOGISTIC = {"type": "ols"}, {"type": "logistic"}
QUARTILES = np.linspace(0, 1, 5)


def test_the_sample_is_bounded_uniform_and_the_same_in_any_blocks():
    table = draw(n=5000)
    model = fit(OLS, table, formula="y ~ x1 + x2", weights="w")
    sample = model.record.sample
    assert len(set(sample.rows)) == 1000
    assert stats.kstest(sample.rows / 5000, "uniform").pvalue > 0.01
    assert_allclose(sample.cells, design(table)[sample.rows, 1:3])
    assert_allclose([sample.y, sample.weights], [table[k][sample.rows] for k in "yw"])
    assert_allclose(sample.fitted, predictions(model, table)[sample.rows])
    in_blocks = fit(OLS, table, formula="y ~ x1 + x2", weights="w", block_rows=300)
    assert in_blocks.record.sample.rows.tolist() == sample.rows.tolist()


def test_a_wide_table_keeps_fewer_rows():
    x = np.random.default_rng(0).normal(size=(700, 401))
    model = fit({"type": "ridge", "penalty": 1}, named(x[:, 1:], y=x[:, 0]))
    assert model.record.sample.cells.shape == (500, 400)


def test_extreme_rows_are_kept_apart():
    table = draw(n=3000)
    table["y"][1234], table["x2"][2345] = 50, 30
    extremes = fit(OLS, table, formula=FORMULA).record.extremes
    oracle = sm.OLS(table["y"], design(table)).fit()
    assert {1234, 2345} <= set(extremes.rows)
    assert len(extremes.rows) <= 30
    assert_allclose(extremes.residuals, oracle.resid[extremes.rows])


@pytest.mark.parametrize(
    ("family", "link"), [("gaussian", "identity"), ("binomial", "logit"), ("gamma", "log")]
)
def test_quartiles_are_of_all_deviance_residuals(family, link):
    table = draw(family, link, n=2000)
    model = fit(glm(family, link), table, formula=FORMULA, weights="w", block_rows=700)
    residuals = statsmodels_glm(family, link, table, var_weights=table["w"]).resid_deviance
    assert_allclose(model.record.residual_quartiles, np.quantile(residuals, QUARTILES), rtol=1e-6)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_classifiers_residuals_are_those_of_its_positive_class(positive):
    table = draw_classes(2)
    model = fit(LOGISTIC | {"positive_class": positive}, table, formula=FORMULA)
    oracle = statsmodels_glm("binomial", "logit", table | {"y": 1 * (table["y"] == positive)})
    assert_allclose(model.record.sample.residuals, oracle.resid_deviance)


@pytest.mark.parametrize("count", [2, 3])
def test_a_classifier_keeps_its_confusion_and_scores(count):
    table = draw_classes(count)
    model = fit(LOGISTIC, table, formula=FORMULA, weights="w", block_rows=70, keep_sample=False)
    y, w, probabilities = table["y"], table["w"], predictions(model, table)
    expected = confusion_matrix(y, probabilities.argmax(axis=1), sample_weight=w)
    assert_allclose(model.record.confusion, expected)
    for k, counts in enumerate(model.record.score_counts):
        for is_own, found in enumerate(counts):
            weights = w * ((y == k) == is_own)
            log_odds = logit(probabilities[:, k])
            assert_allclose(
                found, np.histogram(log_odds, 400, (-10, 10), weights=weights)[0], atol=1e-9
            )


@pytest.mark.parametrize(("keep_sample", "most_kept"), [(True, 150), (False, 11)])
def test_without_a_sample_only_deciles_of_the_rows_are_stored(keep_sample, most_kept):
    table = draw()
    model = fit(OLS, table, formula=FORMULA, keep_sample=keep_sample)
    stored = np.concatenate([array.ravel() for array in to_state(model)[1]])
    kept = [np.isin(table[name], stored).sum() for name in ("x1", "x2", "y")]
    assert max(kept) == most_kept if keep_sample else max(kept) <= most_kept
    assert (model.record.extremes is not None) == keep_sample
