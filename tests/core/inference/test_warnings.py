"""Each warning, its columns and its place. benchmarks/calibration.py measures their rates."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from tests.coded import with_codes
from tests.fitting import fit, named, warning_codes
from tests.simulated import glm

OLS = {"type": "ols"}
N = 1000

# F. J. Anscombe, "Graphs in Statistical Analysis", The American Statistician 27 (1973).
X = [10, 8, 13, 9, 11, 14, 6, 4, 12, 7, 5]
ANSCOMBE = [
    (X, [8.04, 6.95, 7.58, 8.81, 8.33, 9.96, 7.24, 4.26, 10.84, 4.82, 5.68], []),
    (X, [9.14, 8.14, 8.74, 8.77, 9.26, 8.1, 6.13, 3.1, 9.13, 7.26, 4.74], ["nonlinearity"]),
    (X, [7.46, 6.77, 12.74, 7.11, 7.81, 8.84, 6.08, 5.39, 8.15, 6.42, 5.73], ["outlier"]),
    (
        [8, 8, 8, 8, 8, 8, 8, 19, 8, 8, 8],
        [6.58, 5.76, 7.71, 8.84, 8.47, 7.04, 5.25, 12.5, 5.56, 7.91, 6.89],
        ["high_leverage"],
    ),
]

A, B, NOISE = np.random.default_rng(0).normal(size=(3, N))
FIRST = np.arange(N) == 0


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def warnings(spec, y, **columns):
    """The columns of each code, in order."""
    model = fit(spec, {"a": A, "b": B, "y": y} | columns)
    return {notice.code: notice.columns for notice in model.notices}


def first(found):
    return next(iter(found.items()))


@pytest.mark.parametrize(("x", "y", "verdict"), ANSCOMBE)
def test_anscombes_sets_get_four_verdicts(x, y, verdict):
    model = fit(OLS, {"x": x, "y": y})
    assert model.fit.statistics["r_squared"] == pytest.approx(0.667, abs=1e-3)
    assert warning_codes(model) == verdict


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (A + B**2 + NOISE / 5, ("nonlinearity", ("b",))),
        (np.exp(A + B) + NOISE, ("nonlinearity", ("a", "b"))),
        (A + NOISE * np.exp(B / 2), ("heteroscedasticity", ("b",))),
        (A + NOISE * (0.3 + np.abs(B)), ("heteroscedasticity", ("b",))),
        (A + NOISE + 40 * FIRST, ("outlier", ("y",))),
        (A + np.exp(NOISE), ("non_normal_residuals", ("y",))),
    ],
)
def test_a_cause_comes_before_what_it_sets_off(y, cause):
    found = warnings(OLS, y)
    assert len(found) > 1
    assert (first(found)[0], tuple(sorted(first(found)[1]))) == cause


def test_a_slip_in_a_feature_is_named_by_row_and_column():
    model = fit(OLS, {"a": A, "b": B + 1000 * FIRST, "y": A + B + NOISE})
    assert (model.notices[0].code, model.notices[0].columns) == ("high_leverage", ("b",))
    assert "row 0 " in model.notices[0].message


def test_a_large_mean_alone_is_not_high_leverage(rng):
    x = np.linspace(0, 3, 12)
    model = fit(glm("poisson"), {"x": x, "y": rng.poisson(np.exp(3 * x))})
    assert model.fit.diagnostics.influential.leverage.max() > 0.7
    assert warning_codes(model) == []


def test_the_suggested_smooth_mends_the_curve():
    columns = {"a b": A, "y": np.abs(A) / 2 + NOISE}
    assert "Write s(`a b`)" in fit(OLS, columns).notices[0].message
    assert warning_codes(fit(OLS, columns, formula="y ~ s(`a b`)")) == []


def test_a_curve_in_a_classifier(rng):
    y = rng.random(N) < expit(A + B**2 - 1)
    assert warnings({"type": "logistic"}, y) == {"nonlinearity": ("b",)}


def test_a_curve_comes_before_the_overdispersion_that_it_causes(rng):
    found = warnings(glm("poisson"), rng.poisson(np.exp(3 - B**2 / 2)))
    assert list(found)[:2] == ["nonlinearity", "overdispersion"]


def test_overdispersion_and_its_remedies(rng):
    y = rng.poisson(rng.gamma(2, np.exp(1 + A / 2) / 2))
    assert first(warnings(glm("poisson"), y)) == ("overdispersion", ("y",))
    assert warnings(glm("poisson", covariance="hc3"), y) == {}
    assert warnings(glm("negative_binomial", theta=None), y) == {}


def test_one_wild_count_is_an_outlier_and_not_overdispersion(rng):
    found = warnings(glm("poisson"), rng.poisson(np.exp(1 + A / 2)) + 150 * FIRST)
    assert found == {"outlier": ("y",)}


def test_rare_claims_are_not_outliers(rng):
    claims = rng.gamma(rng.poisson(0.05 * np.exp(A / 4)), 20 * np.exp(A / 4))
    assert warnings(glm("tweedie"), claims) == {}
    assert "outlier" in warnings(glm("tweedie"), claims + 3000 * FIRST)


def test_a_robust_covariance_silences_unequal_variance():
    y = A + NOISE * np.exp(B / 4)
    assert warnings(OLS, y) == {"heteroscedasticity": ("b",)}
    assert warnings(OLS | {"covariance": "hc3"}, y) == {}


def test_the_right_weights_mend_unequal_variance():
    columns = {"a": A, "b": B, "w": np.exp(-B), "y": A + NOISE * np.exp(B / 2)}
    assert warning_codes(fit(OLS, columns, weights="w")) == []


def test_a_tiny_effect_is_significant_but_no_warning(rng):
    a, noise = rng.normal(size=(2, 40_000))
    model = fit(OLS, {"a": a, "y": a + 0.03 * a**2 + noise * (1 + 0.03 * a)})
    tests = model.fit.diagnostics.tests
    assert max(tests["reset"][1], tests["breusch_pagan"][1]) < 1e-6
    assert warning_codes(model) == []


@pytest.mark.parametrize("spec", [OLS, glm("gaussian"), glm("gamma", "identity")])
def test_rounding_errors_are_not_residuals(spec):
    assert warnings(spec, 0.1 + 1e3 * np.exp(A) / 3, a=np.exp(A) / 7 + 1e3) == {}


def test_collinear_and_aliased_columns():
    found = warnings(OLS, A + NOISE, near=A + np.roll(B, 1) / 20, same=2 * B)
    assert list(found) == ["aliased", "collinearity"]
    assert (found["aliased"], sorted(found["collinearity"])) == (("b", "same"), ["a", "near"])


@pytest.mark.parametrize("terms", ["year + I(year^2) + b", "year * b", "0 + g + year"])
def test_harmless_inflation_is_no_warning(terms):
    columns = {"year": 2000 + A, "b": B, "g": np.where(B > 0, "p", "q"), "y": A + NOISE}
    model = fit(OLS, columns, formula=f"y ~ {terms}")
    assert model.fit.diagnostics.vif.max() > 100
    assert warning_codes(model) == []


def test_a_steep_classifier_of_unrelated_features_is_not_collinear(rng):
    model = fit({"type": "logistic"}, {"a": A, "b": B, "y": rng.random(N) < expit(15 * (A + B))})
    assert model.fit.diagnostics.vif.min() > 10
    assert warning_codes(model) == []


@pytest.mark.parametrize(("count", "expected"), [(29, {"few_clusters": ("c",)}), (30, {})])
def test_few_clusters(count, expected):
    spec = OLS | {"covariance": "cluster", "cluster": "c"}
    assert warnings(spec, A + NOISE, c=np.arange(N) % count) == expected


@pytest.mark.parametrize("codes", [False, True])
@pytest.mark.parametrize("n_clusters", [40, 500])
@pytest.mark.parametrize("n_treated", [1, 3, 4])
def test_a_column_that_a_few_clusters_carry_is_named(n_treated, n_clusters, codes):
    clusters = np.arange(N) % n_clusters
    columns = {"a": A + 2000, "treated": clusters < n_treated, "c": clusters, "y": A + NOISE}
    with with_codes(codes):
        model = fit(OLS | {"covariance": "cluster", "cluster": "c"}, columns, block_rows=300)
    messages = [own.message for own in model.notices if own.code == "few_clusters"]
    assert ['carry "treated[true]". ' in own for own in messages] == [True] * (n_treated < 4)


def test_levels_nested_in_the_clusters_are_named_unless_they_are_absorbed():
    spec, columns = OLS | {"covariance": "cluster", "cluster": "c"}, {"a": A, "y": A + NOISE}
    columns |= {"c": np.arange(N) % 40, "year": np.arange(N) // 100}
    columns["after"] = 1.0 * (columns["c"] == 0) * (columns["year"] > 4)
    [notice] = fit(spec, columns, formula="y ~ a + factor(c)").notices
    assert 'carry "factor(c)[1]"' in notice.message
    assert warning_codes(fit(spec, columns, formula="y ~ a | c + year")) == []
    [notice] = fit(spec, columns, formula="y ~ a + after | c + year").notices
    assert 'carry "after". ' in notice.message


@pytest.mark.parametrize(
    ("spec", "formula"),
    [
        (OLS | {"covariance": "hc1"}, "line ~ a + b"),
        (OLS | {"covariance": "cluster", "cluster": "c"}, "line ~ a + b"),
        (glm("gaussian"), "line ~ a + b"),
        (glm("gamma") | {"covariance": "hac"}, "curve ~ a + b"),
        (glm("gamma"), "flat ~ a + b"),
        (OLS, "line ~ a + b + s(u)"),
        (OLS, "line ~ a + b + (1 | c)"),
    ],
)
@pytest.mark.parametrize("n", [600, pytest.param(20_000, marks=pytest.mark.slow)])
def test_an_exact_fit_tests_no_rounding(spec, formula, n, rng):
    a, b, u = rng.normal(size=(3, n))
    columns = {"a": a, "b": 50 + 10 * b, "u": u, "c": np.arange(n) % 40}
    columns |= {"line": 1 + 2 * a, "curve": np.exp(1 + a / 2), "flat": np.full(n, 3.3)}
    model = fit(spec, columns, formula=formula)
    assert model.fit.statistics["dispersion"] == 0
    assert np.isnan(model.fit.coefficients.table().p_value).all()
    left = formula.split()[0]
    noisy = fit(spec, columns | {left: columns[left] * (1 + 1e-12 * u[::-1])}, formula=formula)
    assert np.isfinite(noisy.fit.coefficients.table().p_value).all()


@pytest.mark.parametrize("size", [2, 3])
def test_small_groups_alone_are_not_unequal_variance(size, rng):
    groups, warned = np.arange(100 * size) // size, []
    for a, noise in rng.normal(size=(10, 2, len(groups))):
        model = fit(OLS, {"a": a, "g": groups, "y": a + noise}, categorical=["g"])
        warned += warning_codes(model)
    assert "heteroscedasticity" not in warned


def test_unequal_variance_is_found_among_many_groups():
    groups = np.arange(N) // 10
    columns = {"a": A, "g": groups, "y": A + NOISE * (1 + 3 * (groups % 2))}
    model = fit(OLS, columns, categorical=["g"])
    assert (model.notices[0].code, model.notices[0].columns) == ("heteroscedasticity", ("g",))


def test_a_level_of_one_row_is_to_be_merged():
    levels = np.where(FIRST, "z", np.where(B > 0, "p", "q"))
    [notice] = fit(OLS, {"a": A, "g": levels, "y": A + NOISE}).notices
    assert (notice.code, notice.columns) == ("high_leverage", ("g",))
    assert "Merge rare levels" in notice.message


def test_a_large_number_in_a_message_has_no_exponent():
    x, y, _ = ANSCOMBE[2]
    (outlier,) = fit(OLS, {"x": x, "y": y}).notices
    assert "by up to 1,200 standard deviations" in outlier.message


def messages(spec, columns, **fields):
    return {notice.code: notice.message for notice in fit(spec, columns, **fields).notices}


@pytest.mark.parametrize("spec", [OLS, OLS | {"covariance": "hc3"}, {"type": "lasso"}])
def test_a_series_is_warned_of_and_never_sent_to_hc3(spec):
    t = np.arange(N)
    series = {"t": t, "y": t / 10 + lfilter([1], [1, -0.9], NOISE * (1 + t / 300))}
    found = messages(spec, series, block_rows=77)
    assert "autocorrelation" in found
    assert "hc3" not in str(found)


def test_a_series_that_only_grows_is_still_a_series(rng):
    assert "autocorrelation" in messages(OLS, {"t": np.arange(N), "y": np.cumsum(rng.random(N))})


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("slope", [0.1, 1, 30])
@pytest.mark.parametrize("spec", [OLS, glm("poisson"), {"type": "logistic"}])
def test_a_table_that_is_sorted_by_its_target_is_no_series(spec, slope, step, rng):
    y = {"ols": slope * A + NOISE, "glm": rng.poisson(np.exp(A)), "logistic": A > 3 * NOISE}
    order = np.argsort(y := y[spec["type"]], kind="stable")[::step]
    assert "autocorrelation" not in messages(spec, {"a": A[order], "y": y[order]})


def test_clustering_is_the_remedy_for_rows_that_come_in_groups(rng):
    group = np.arange(N) // 10
    columns = {"a": A, "group": group, "y": A + NOISE + rng.normal(size=100)[group]}
    assert list(messages(OLS, columns, formula="y ~ a")) == ["autocorrelation"]
    assert not messages(
        OLS | {"covariance": "cluster", "cluster": "group"}, columns, formula="y ~ a"
    )


def test_a_logarithm_is_advised_only_where_it_exists():
    y = A + NOISE * np.exp(A / 2)
    for shift in (0, 100):
        advice = messages(OLS, {"a": A, "y": y + shift})["heteroscedasticity"]
        assert ("logarithm" in advice) == bool(shift)


PENALISED = [
    {"type": "lasso"},
    {"type": "ridge", "penalty": 10},
    {"type": "elastic_net", "penalty": 0.1},
    glm("gaussian", penalty=0.1),
]


@pytest.mark.parametrize("spec", PENALISED)
def test_a_penalised_fit_is_warned_as_least_squares_is_and_not_of_its_shrinkage(spec):
    assert first(warnings(spec, A + B + B**2 + NOISE)) == ("nonlinearity", ("b",))
    assert first(warnings(spec, A + NOISE + 12 * FIRST)) == ("outlier", ("y",))
    skewed = np.exp(A)
    model = fit(spec, {"a": skewed, "y": 5 * skewed + NOISE})
    assert model.fit.residuals_checked
    assert not warning_codes(model)


def test_a_penalised_classifier_is_warned_of_a_curve(rng):
    y = rng.random(N) < expit(A + B**2 - 1)
    assert first(warnings({"type": "logistic", "penalty": 0.01}, y)) == ("nonlinearity", ("b",))


def test_of_very_many_columns_those_in_use_are_checked(rng):
    x = rng.normal(size=(200, 400))
    columns = named(x, y=3 * x[:, 300] + x[:, 300] ** 2 + rng.normal(size=200))
    lasso = fit({"type": "lasso", "penalty": 0.5}, columns)
    assert (lasso.notices[0].code, lasso.notices[0].columns) == ("nonlinearity", ("x301",))
    assert not fit({"type": "ridge", "penalty": 0.5}, columns).fit.residuals_checked


def test_a_rising_series_is_warned_of_though_its_features_wander(rng):
    wandering = {"a": np.cumsum(A), "b": np.cumsum(B)}
    found = messages(OLS, wandering | {"y": np.cumsum(rng.random(N) * np.arange(N))})
    assert "autocorrelation" in found
    assert "hc3" not in str(found)


def test_a_table_that_is_sorted_by_a_rate_or_within_batches_is_no_series(rng):
    years, yes = rng.uniform(0.5, 2, N), A / 2 > NOISE
    claims = rng.poisson(years * np.exp(1 + A / 4))
    order = np.argsort(claims / years)
    rows = {"a": A[order], "years": years[order], "y": claims[order]}
    assert "autocorrelation" not in messages(glm("poisson"), rows, exposure="years")
    order = np.lexsort([yes, np.arange(N) // 500])
    assert "autocorrelation" not in messages({"type": "logistic"}, {"a": A[order], "y": yes[order]})
