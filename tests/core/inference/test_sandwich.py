import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from betahat.errors import DataError, OptionError
from tests.fitting import fit, predictions
from tests.simulated import (
    FORMULA,
    covariance,
    design,
    draw,
    draw_classes,
    glm,
    statsmodels_glm,
    std_errors,
)

KINDS = ["hc0", "hc1", "hc2", "hc3", "cluster"]
OLS = {"type": "ols"}


def robust(spec, kind):
    return spec | {"covariance": kind, "cluster": "c" if kind == "cluster" else None}


def least_squares_covariance(y, x, weights, kind, clusters):
    options = {"groups": clusters} if kind == "cluster" else None
    return sm.WLS(y, x, weights).fit(cov_type=kind, cov_kwds=options).cov_params()


@pytest.mark.parametrize("kind", KINDS)
def test_least_squares(kind):
    table = draw()
    model = fit(robust(OLS, kind), table, formula=FORMULA, weights="w", block_rows=17)
    expected = least_squares_covariance(table["y"], design(table), table["w"], kind, table["c"])
    assert_allclose(covariance(model), expected, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("family", "link"), [("binomial", "probit"), ("gamma", "log")])
def test_a_glm_has_the_covariance_of_its_last_least_squares_step(family, link, kind):
    table = draw(family, link)
    model = fit(robust(glm(family, link), kind), table, formula=FORMULA, weights="w")
    oracle = statsmodels_glm(family, link, table, var_weights=table["w"])
    residuals = (table["y"] - oracle.mu) * oracle.family.link.deriv(oracle.mu)
    weights = table["w"] * oracle.family.weights(oracle.mu)
    expected = least_squares_covariance(residuals, design(table), weights, kind, table["c"])
    assert_allclose(covariance(model), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["hc0", "cluster"])
def test_several_classes(kind):
    table = draw_classes(3)
    model = fit(robust({"type": "logistic"}, kind), table, formula=FORMULA, block_rows=70)
    oracle = sm.MNLogit(table["y"], design(table)).fit(disp=0)
    scores, bread = oracle.model.score_obs(oracle.params.ravel("F")), oracle.cov_params()
    if kind == "cluster":
        scores = np.eye(15)[table["c"]].T @ scores * np.sqrt(15 / 14 * 299 / 290)
    assert_allclose(covariance(model), bread @ scores.T @ scores @ bread, rtol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spec", [OLS, glm("poisson")])
def test_frequency_weights_equal_copies(spec, kind):
    table, spec = draw("poisson", "log", n=40), robust(spec, kind)
    copies = {name: np.repeat(column, table["w"]) for name, column in table.items()}
    counted = fit(spec, table, formula=FORMULA, weights="w", weight_kind="frequency")
    assert_allclose(covariance(counted), covariance(fit(spec, copies, formula=FORMULA)))


@pytest.mark.parametrize(
    ("spec", "distribution"),
    [(OLS, stats.t(14)), (glm("gamma"), stats.t(14)), (glm("poisson"), stats.norm)],
)
def test_clusters_set_the_degrees_of_freedom(spec, distribution):
    table = draw("gamma", "log")
    found = fit(robust(spec, "cluster"), table, formula=FORMULA).fit.coefficients.table()
    assert_allclose(found.p_value, 2 * distribution.sf(np.abs(found.statistic)))
    assert_allclose(found.conf_high, found.estimate + distribution.ppf(0.975) * found.std_error)


@pytest.mark.parametrize("kind", KINDS)
def test_the_mean_of_a_lone_row_has_no_robust_error(kind):
    table = {"g": list("aaaabbbc"), "c": [0, 1, 2, 3, 0, 1, 2, 3], "y": [1, 2, 4, 3, 7, 5, 8, 9]}
    model = fit(robust(OLS, kind), table, formula="y ~ 0 + g")
    assert np.isnan(std_errors(model)[1:]).tolist() == [False, False, True]
    assert_allclose(predictions(model, {"g": ["c"]}), 9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saturated_model_has_no_robust_errors(kind):
    table = {"g": list("abc"), "c": [0, 1, 1], "y": [2, 5, 9]}
    assert np.isnan(std_errors(fit(robust(glm("poisson"), kind), table, formula="y ~ g"))).all()


def test_what_cannot_be_estimated_is_refused():
    with pytest.raises(DataError, match="one cluster"):
        fit(robust(OLS, "cluster"), draw() | {"c": np.ones(150)}, formula=FORMULA)
    with pytest.raises(OptionError, match="Use `hc0`"):
        fit(robust({"type": "logistic"}, "hc3"), draw_classes(3), formula=FORMULA)
