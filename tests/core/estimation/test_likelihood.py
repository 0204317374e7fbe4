"""Unpenalised GLMs and logistic regressions, by their optimality and beside statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from tests.fitting import estimates, fit, predictions
from tests.simulated import (
    FORMULA,
    PAIRS,
    covariance,
    design,
    draw,
    draw_classes,
    glm,
    statsmodels_glm,
    std_errors,
)

LOGISTIC = {"type": "logistic"}


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_each_family_and_link_with_weights_and_an_offset(family, link):
    table = draw(family, link)
    model = fit(glm(family, link), table, formula=FORMULA, weights="w", offset="o", block_rows=64)
    oracle = statsmodels_glm(family, link, table, var_weights=table["w"], offset=table["o"])
    statistics = model.fit.statistics

    score = oracle.model.score(estimates(model), scale=oracle.scale)
    assert_allclose(score * oracle.bse, 0, atol=1e-7)
    assert_allclose(estimates(model), oracle.params, rtol=1e-6)
    assert_allclose(covariance(model), oracle.cov_params(), rtol=1e-6)
    assert_allclose(predictions(model, table), oracle.fittedvalues, rtol=1e-7)
    assert statistics["deviance"] == pytest.approx(oracle.deviance, rel=1e-10)
    assert statistics["dispersion"] == pytest.approx(oracle.scale, rel=1e-7)
    assert (statistics["df_model"], statistics["df_residual"]) == (4, 145)
    assert statistics["converged"] is True


def test_an_exposure_is_the_offset_of_its_logarithm():
    table = draw("poisson", "log")
    model = fit(glm("poisson"), table, formula=FORMULA, exposure="w")
    oracle = statsmodels_glm("poisson", "log", table, exposure=table["w"])
    assert_allclose(estimates(model), oracle.params)
    assert_allclose(predictions(model, table), oracle.fittedvalues)
    for ours, theirs in (("null_deviance", "null_deviance"), ("log_likelihood", "llf")):
        assert model.fit.statistics[ours] == pytest.approx(getattr(oracle, theirs))


@pytest.mark.parametrize("family", sorted({family for family, _ in PAIRS}))
def test_frequency_weights_equal_copies(family):
    table = draw(family, "log", n=60)
    copies = {name: np.repeat(column, table["w"]) for name, column in table.items()}
    counted = fit(glm(family), table, formula=FORMULA, weights="w", weight_kind="frequency")
    copied = fit(glm(family), copies, formula=FORMULA)
    assert_allclose(counted.fit.coefficients.table(), copied.fit.coefficients.table(), rtol=1e-7)
    assert counted.fit.statistics == pytest.approx(copied.fit.statistics, nan_ok=True)


def test_two_classes():
    table = draw_classes(2)
    model = fit(LOGISTIC, table, formula=FORMULA, offset="o")
    oracle = sm.Logit(table["y"], design(table), offset=table["o"]).fit(disp=0)
    found = model.fit.coefficients.table()
    assert_allclose(found.estimate[0], oracle.params)
    assert_allclose(found.p_value[0], oracle.pvalues, rtol=1e-6)
    assert_allclose(np.transpose([found.conf_low[0], found.conf_high[0]]), oracle.conf_int())
    assert model.fit.statistics["aic"] == pytest.approx(oracle.aic)

    flipped = fit(LOGISTIC | {"positive_class": 0}, table, formula=FORMULA)
    assert_allclose(estimates(flipped), -estimates(fit(LOGISTIC, table, formula=FORMULA)))


def test_several_classes():
    table = draw_classes(4)
    model = fit(LOGISTIC, table, formula=FORMULA, block_rows=64)
    oracle = sm.MNLogit(table["y"], design(table)).fit(disp=0)
    statistics = model.fit.statistics
    assert_allclose(estimates(model), oracle.params.T)
    assert_allclose(std_errors(model), oracle.bse.T)
    assert_allclose(predictions(model, table), oracle.predict())
    assert (statistics["aic"], statistics["bic"]) == pytest.approx((oracle.aic, oracle.bic))
    assert statistics["null_deviance"] == pytest.approx(-2 * oracle.llnull)


def test_weighted_classes_meet_the_score_equations():
    table = draw_classes(3)
    model = fit(LOGISTIC, table, formula=FORMULA, weights="w")
    residuals = np.eye(3)[table["y"]] - predictions(model, table)
    assert_allclose((design(table).T * table["w"]) @ residuals, 0, atol=1e-8)


def test_a_saturated_model_has_errors_only_if_its_dispersion_is_known():
    table = {"g": ["a", "b", "c"], "y": [2, 5, 9]}
    assert_allclose(std_errors(fit(glm("poisson"), table)) ** 2, [1 / 2, 7 / 10, 11 / 18])
    assert np.isnan(std_errors(fit(glm("gamma"), table))).all()
