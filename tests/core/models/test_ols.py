import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from betahat.errors import DataError
from betahat.solvers import least_squares
from tests.fitting import estimates, fit, named, warning_codes
from tests.simulated import FORMULA, design, draw, std_errors

OLS = {"type": "ols"}
NAMES = {
    "r_squared": "rsquared",
    "adj_r_squared": "rsquared_adj",
    "f_statistic": "fvalue",
    "f_p_value": "f_pvalue",
    "df_model": "df_model",
    "df_residual": "df_resid",
    "log_likelihood": "llf",
    "deviance": "ssr",
    "dispersion": "scale",
}


@pytest.mark.parametrize("small", [50_000, 0], ids=["by QR", "by Cholesky"])
@pytest.mark.parametrize("intercept", [True, False])
def test_weighted_fits_with_an_offset_match_statsmodels(monkeypatch, small, intercept):
    monkeypatch.setattr(least_squares, "SMALL", small)
    table, spec = draw(), OLS | {"intercept": intercept, "level": 0.9}
    model = fit(spec, table, formula="y ~ x1 + x2", weights="w", offset="o", block_rows=40)
    x = design(table)[:, not intercept : 3]
    oracle = sm.WLS(table["y"] - table["o"], x, table["w"]).fit()

    expected = [oracle.params, oracle.bse, oracle.tvalues, oracle.pvalues, *oracle.conf_int(0.1).T]
    assert_allclose(np.array(model.fit.coefficients.table())[:, 0, not intercept :], expected)
    for ours, theirs in NAMES.items():
        assert model.fit.statistics[ours] == pytest.approx(getattr(oracle, theirs), rel=1e-9)
    assert model.fit.statistics["aic"] == pytest.approx(oracle.aic + 2)  # R counts σ too


def test_the_overall_f_stays_classical_under_a_robust_covariance():
    classical, robust = (fit(OLS | k, draw(), formula=FORMULA) for k in ({}, {"covariance": "hc3"}))
    assert robust.fit.statistics == classical.fit.statistics


def test_as_many_coefficients_as_rows_leave_no_errors():
    model = fit(OLS, {"x": [1, 3], "y": [5, 9]})
    assert_allclose(estimates(model), [3, 2])
    assert np.isnan([*std_errors(model), model.fit.statistics["sigma"]]).all()


def test_a_constant_target_has_no_r_squared():
    model = fit(OLS, {"x": np.arange(9), "y": np.full(9, 0.1)})
    assert_allclose(estimates(model), [0.1, 0], atol=1e-17)
    assert np.isnan(model.fit.statistics["r_squared"])
    assert warning_codes(model) == []


def test_the_intercept_alone_is_the_mean():
    y = draw()["y"]
    model = fit(OLS, {"y": y}, formula="y ~ 1")
    assert_allclose([*estimates(model), std_errors(model)], [y.mean(), y.std(ddof=1) / 150**0.5])
    assert model.fit.statistics["r_squared"] == 0
    assert np.isnan(model.fit.statistics["f_statistic"])


def test_far_more_columns_than_rows_need_no_square_of_them():
    x = np.random.default_rng(0).normal(size=(20, 4_000))
    columns = named(x[:, 1:], y=x[:, 0])
    tracemalloc.start()
    model = fit({"type": "ols"}, columns)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * x.shape[1] ** 2  # half of one Gram matrix
    assert np.isfinite(estimates(model)).sum() == len(x)


@pytest.mark.parametrize("kind", ["ols", "glm"])
def test_shares_are_refused_as_frequencies(kind):
    columns = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "w": [0.25] * 4}
    with pytest.raises(DataError, match="sum to 1, which is fewer"):
        fit({"type": kind}, columns, weights="w", weight_kind="frequency")
