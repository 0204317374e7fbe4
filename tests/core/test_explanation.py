"""The numbers behind the report's plots, against statsmodels and scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn.metrics import roc_auc_score

from betahat.explanation.curves import EffectCurves
from betahat.explanation.sizes import column_steps
from betahat.explanation.training_rows import Scores, residuals, trend
from tests.fitting import fit, named, predictions
from tests.simulated import FORMULA, design, draw, draw_classes, glm, statsmodels_glm

OLS, LOGISTIC = {"type": "ols"}, {"type": "logistic"}


def along_x1(table, effect):
    """The rows that the effect of x1 should be of."""
    levels, counts = np.unique(table["g"], return_counts=True)
    others = {"x2": np.median(table["x2"]), "g": levels[counts.argmax()]}
    return {"x1": effect.values} | {k: np.full(len(effect.values), v) for k, v in others.items()}


def assert_residuals_match(found, oracle):
    influence, rows = oracle.get_influence(observed=False), found.rows
    slack = oracle.scale * (1 - influence.hat_matrix_diag)
    assert_allclose(found.fitted, (oracle.model.exog @ oracle.params)[rows], atol=1e-6)
    assert_allclose(found.residuals, oracle.resid_pearson[rows], atol=1e-6)
    assert_allclose(found.standardised, (oracle.resid_deviance / np.sqrt(slack))[rows], atol=1e-6)
    assert_allclose(found.influence.leverage, influence.hat_matrix_diag[rows], rtol=1e-5)
    assert_allclose(found.influence.cooks_distance, influence.cooks_distance[0][rows], atol=1e-7)


@pytest.mark.parametrize(
    ("family", "link"), [("gaussian", "identity"), ("poisson", "log"), ("gamma", "log")]
)
def test_residuals_and_influence(family, link):
    table = draw(family, link, n=1500)
    found = residuals(fit(glm(family, link), table, formula=FORMULA, weights="w"))
    assert_residuals_match(found, statsmodels_glm(family, link, table, var_weights=table["w"]))
    assert found.counts.sum() == pytest.approx(1500)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_classifier_is_shown_from_its_positive_class(positive):
    table = draw_classes(2)
    model = fit(LOGISTIC | {"positive_class": positive}, table, formula=FORMULA)
    oracle = statsmodels_glm("binomial", "logit", table | {"y": 1 * (table["y"] == positive)})
    assert_residuals_match(residuals(model), oracle)
    effect = EffectCurves(model).of(0)
    ends = oracle.get_prediction(design(along_x1(table, effect))).conf_int()
    assert_allclose([end[:, positive] for end in effect.band[1:]], ends.T, rtol=1e-6)


def test_normal_scores_are_those_of_all_the_rows():
    table = draw(n=60)
    found = residuals(fit(OLS, table, formula=FORMULA))
    assert_allclose(np.sort(found.normal_scores()), stats.norm.ppf((np.arange(60) + 0.5) / 60))

    rng = np.random.default_rng(0)
    found = residuals(fit(OLS, named(rng.normal(size=(50_000, 1)), y=rng.normal(size=50_000))))
    scores = found.normal_scores()
    assert scores.max() == pytest.approx(stats.norm.isf(0.5 / 50_000))
    assert np.quantile(np.abs(scores - found.standardised), 0.95) < 0.25


@pytest.mark.parametrize("robust", [False, True])
def test_the_trend_is_lowess(robust):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 3, 30))
    y = np.sin(x) + 0.1 * rng.standard_t(1, 30)
    expected = sm.nonparametric.lowess(y, x, it=3 * robust)
    assert_allclose(trend(x, y, np.ones(30), robust=robust), expected.T, atol=1e-5)


def test_an_effect_is_the_prediction_with_its_confidence_interval():
    table = draw(n=151)
    effect = EffectCurves(fit(OLS, table, formula=FORMULA)).of(0)
    oracle = sm.OLS(table["y"], design(table)).fit().get_prediction(design(along_x1(table, effect)))
    assert_allclose(effect.values[[0, -1]], [table["x1"].min(), table["x1"].max()])
    assert_allclose(effect.predicted, oracle.predicted_mean)
    assert_allclose(effect.band[1:], oracle.conf_int().T)


def test_a_band_of_three_classes_is_the_delta_methods():
    table = draw_classes(3, n=301)
    effect = EffectCurves(fit(LOGISTIC, table, formula=FORMULA)).of(0)
    oracle = sm.MNLogit(table["y"], design(table)).fit(disp=False)
    x, beta = design(along_x1(table, effect)), oracle.params.T.ravel()

    def log_odds(beta):
        return logit(softmax(np.column_stack([np.zeros(len(x)), x @ beta.reshape(2, -1).T]), 1))

    slopes = np.array([log_odds(beta + h) - log_odds(beta - h) for h in 1e-6 * np.eye(10)]) / 2e-6
    reach = 1.959964 * np.sqrt(np.einsum("aik,ab,bik->ik", slopes, oracle.cov_params(), slopes))
    assert_allclose(effect.band[1:], expit(log_odds(beta) + np.array([-reach, reach])), rtol=1e-5)


@pytest.mark.parametrize(
    ("spec", "fields", "kind", "share"),
    [
        ({"type": "ridge"}, {}, "residuals", 0.5),
        ({"type": "ridge"}, {"conformal": True}, "conformal", 0.9),
    ],
)
def test_a_band_without_standard_errors_holds_the_rows_that_it_claims(spec, fields, kind, share):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    effect = EffectCurves(fit(spec, {"x": x, "y": x + rng.exponential(size=4000)}, **fields)).of(0)
    new = effect.values + rng.exponential(size=(200, len(effect.values)))
    assert effect.band.kind == kind
    assert ((effect.band.low < new) & (new < effect.band.high)).mean() == pytest.approx(
        share, abs=0.03
    )


def test_ranks_do_not_depend_on_units():
    x = np.random.default_rng(0).uniform(size=(500, 3))
    rows = named(x * [1e-6, 1e6, 1], y=x @ [1, 3, 2] + np.cos(np.arange(500)) / 100)
    model = fit(OLS, rows)
    assert EffectCurves(model).ranked([0, 1, 2]) == [1, 2, 0]


@pytest.mark.parametrize(
    ("n", "count", "error"), [(300, 2, 1e-12), (300, 3, 1e-12), (9000, 3, 1e-3)]
)
def test_the_roc_curve_and_calibration(n, count, error):
    table = draw_classes(count, n=n)
    model = fit(LOGISTIC, table, formula=FORMULA, weights="w")
    for k, p in enumerate(predictions(model, table).T):
        scores, is_own = Scores.of(model, k), table["y"] == k
        assert scores.exact == (n <= 1000)
        area = roc_auc_score(is_own, p, sample_weight=table["w"])
        assert scores.area() == pytest.approx(area, abs=error)
        overall = np.average([p, is_own], axis=1, weights=table["w"])
        assert_allclose(np.ravel(scores.calibration(1)), overall, atol=error)


@pytest.mark.parametrize("keep_sample", [True, False])
def test_a_rare_or_skewed_column_has_its_true_step(keep_sample):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.arange(20_000) < 3, rng.lognormal(0, 2, 20_000)])
    model = fit(OLS, named(x, y=rng.normal(size=20_000)), keep_sample=keep_sample)
    assert_allclose(column_steps(model), x.std(axis=0))


def test_a_rare_level_that_matters_is_ranked_and_shown():
    rng = np.random.default_rng(0)
    g, x = np.append(np.arange(400) % 30, [30, 30]), rng.normal(size=402)
    rows = {"x": x, "g": g, "y": x + 50 * (g == 30) + rng.normal(size=402)}
    effects = EffectCurves(fit(OLS, rows, formula="y ~ x + g", categorical=["g"]))
    assert effects.ranked([0, 1]) == [1, 0]
    assert "30" in effects.of(1).levels


def test_an_input_without_any_effect_is_not_ranked():
    x = np.random.default_rng(0).normal(size=(100, 2))
    model = fit({"type": "lasso", "penalty": 0.5}, named(x, y=x[:, 1]))
    assert EffectCurves(model).ranked([0, 1]) == [1]


def test_the_typical_row_is_not_in_an_empty_band():
    age = np.append(np.arange(10), 70 + np.arange(10))
    rows = {"age": age, "z": np.cos(age), "y": np.sin(age)}
    effects = EffectCurves(fit(OLS, rows, formula="y ~ cut(age, c(-1, 18, 65, 100)) + z"))
    assert np.isfinite(effects.of(1).predicted).all()
    by_age = effects.of(0)
    assert (np.isnan(by_age.predicted) == ((by_age.values > 18) & (by_age.values <= 65))).all()


@pytest.mark.parametrize(
    ("part", "unit", "n", "n_shown"),
    [("wday", "D", 273, 273), ("wday", "D", 1500, 400), ("hour", "h", 2000, 400)],
)
def test_a_short_cycle_is_drawn_step_by_step(part, unit, n, n_shown):
    times = np.datetime64("2015-01-01", unit) + np.arange(n)
    y = (np.arange(n) % (7 if part == "wday" else 24)) ** 2.0
    table = {"t": times.astype("datetime64[s]").astype(str).tolist(), "y": y}
    effect = EffectCurves(fit(OLS, table, formula=f"y ~ factor({part}(t)) + days(t)")).of(0)
    assert_allclose(effect.predicted, y[-n_shown:], atol=1e-6)
