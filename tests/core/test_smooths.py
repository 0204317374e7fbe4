"""Smooths and random intercepts, against their definitions. `tests/reference` has mgcv and lme4."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import t as student

from betahat.analyses.drop1 import drop1
from betahat.data.summaries import collect
from betahat.design import smooths
from betahat.encoding.screening import FLAG_CODES
from betahat.errors import InputError
from betahat.explanation.shrinkage import shrunk_terms
from betahat.pipeline.predict import PredictOptions, predict
from betahat.state import from_state, to_state
from tests.additive import additive_rows
from tests.coded import with_codes
from tests.estimators import estimator
from tests.fitting import LIMITS, estimates, fit, predictions, roles, table, warning_codes

OLS, LOGISTIC = {"type": "ols"}, {"type": "logistic"}
POISSON = {"type": "glm", "family": "poisson"}
NEGATIVE_BINOMIAL = {"type": "glm", "family": "negative_binomial"}
ROWS = additive_rows()
RIGHT = "x + s(u) + s(v, k = 6) + (1 | school)"


def predicted(model, columns, **options):
    [found] = collect(predict(model, table(columns), PredictOptions(**options)), lambda p: p)
    return found


def edfs(model):
    return [own.edf for own in model.fit.shrinkage]


def assert_same_fit(ours, theirs, rows=ROWS, tolerance=1e-5):
    assert_allclose(edfs(ours), edfs(theirs), tolerance)
    for a, b in zip(
        *(predicted(own, rows, interval="confidence").bounds for own in (ours, theirs)), strict=True
    ):
        assert_allclose(a, b, tolerance, tolerance)


def test_the_basis_is_a_centred_natural_spline_whose_squares_are_its_penalty():
    smooth = fit(OLS, ROWS, formula="y ~ s(v, k = 7)").encoder.parts[0].variable
    knots = smooth.knots
    assert_allclose(knots, np.quantile(np.unique(ROWS["v"]), np.linspace(0, 1, 7)))
    assert_allclose(smooth(ROWS["v"][:, None]).mean(axis=0), 0, atol=1e-14)
    natural = CubicSpline(knots, smooth(knots[:, None]), bc_type="natural")
    x, step = np.linspace(knots[0], knots[-1], 20_001, retstep=True)
    assert_allclose(smooth(x[:, None]), natural(x), atol=1e-12)
    bends = natural(x, 2) * np.ptp(knots) ** 1.5
    assert_allclose(bends.T @ bends * step, np.diag([0, 1, 1, 1, 1, 1]), atol=1e-5)
    for end, distance in ((knots[0], -50), (knots[-1], 50)):
        line = natural(end) + distance * natural(end, 1)
        assert_allclose(smooth(np.array([[end + distance]]))[0], line, atol=1e-12)


def test_a_balanced_layout_has_the_variances_of_its_analysis_of_variance():
    y = np.random.default_rng(0).normal(size=(12, 5)) + np.arange(12)[:, None] / 4
    within, between = y.var(axis=1, ddof=1).mean(), 5 * y.mean(axis=1).var(ddof=1)
    model = fit(OLS, {"y": y.ravel(), "g": np.arange(12).repeat(5)}, formula="y ~ (1 | g)")
    [term] = shrunk_terms(model, smooth=False)
    assert_allclose(term.found.std_dev**2, (between - within) / 5, 1e-5)
    assert_allclose(model.fit.statistics["sigma"] ** 2, within, 1e-5)
    assert_allclose(model.fit.coefficients.table().std_error[0] ** 2, between / 60, 1e-5)
    credibility = 1 - within / between
    assert_allclose(term.levels().estimate, credibility * (y.mean(axis=1) - y.mean()), 1e-5)


def test_levels_that_vary_less_than_chance_have_no_variance():
    model = fit(OLS, {"y": [1, 5, 2, 4, 3, 3.2], "g": list("aabbcc")}, formula="y ~ (1 | g)")
    assert model.fit.shrinkage[0].std_dev == 0
    assert_allclose(model.record.sample.fitted, 18.2 / 6)


def test_pairs_of_yes_or_no_maximise_laplaces_approximation():
    """Here the weights move most with the strength, so leaving that out would show."""
    rng = np.random.default_rng(1)
    g = np.arange(60).repeat(2)
    y = rng.binomial(1, expit(rng.normal(0, 2, 60)[g]))
    x = np.column_stack([np.ones(120), np.eye(60)[g]])

    def criterion(rho):
        ridge, beta = np.append(0, np.full(60, np.exp(rho[0]))), np.zeros(61)
        for _ in range(12):
            p = expit(x @ beta)
            hessian = x.T * (p * (1 - p)) @ x + np.diag(ridge)
            beta += np.linalg.solve(hessian, x.T @ (y - p) - ridge * beta)
        loss = np.sum(np.logaddexp(0, x @ beta) - y * (x @ beta)) + ridge @ beta**2 / 2
        return loss + (np.linalg.slogdet(hessian)[1] - 60 * rho[0]) / 2

    [rho] = minimize(criterion, [0], method="Nelder-Mead").x
    model = fit(LOGISTIC, {"y": y, "g": g}, formula="y ~ (1 | g)")
    assert_allclose(model.fit.shrinkage[0].std_dev, np.exp(-rho / 2), 2e-3)


@pytest.mark.parametrize(
    ("spec", "left"),
    [
        (OLS, "y"),
        (LOGISTIC, "sold"),
        ({"type": "glm", "family": "gamma", "link": "log"}, "cost"),
        ({"type": "glm", "family": "tweedie", "power": 1.5}, "n"),
    ],
)
def test_frequency_weights_are_copies_and_blocks_do_not_matter(spec, left):
    formula = f"{left} ~ {RIGHT}"
    weighted = fit(spec, ROWS, formula=formula, weights="w", weight_kind="frequency", block_rows=97)
    copies = fit(spec, {k: v.repeat(ROWS["w"]) for k, v in ROWS.items()}, formula=formula)
    assert_same_fit(from_state(*to_state(weighted)), copies)
    assert_allclose(estimates(weighted), estimates(copies), 1e-5)


@pytest.mark.parametrize(("spec", "left"), [(OLS, "y"), (POISSON, "n")])
@pytest.mark.parametrize("random", ["", "+ (1 | year)"])
def test_codes_give_the_fit_of_dense_columns(spec, left, random):
    formula = f"{left} ~ school + x:kind + s(u, k = 5, by = factor(w + 3 * (x > 0))) {random}"
    with with_codes(True):
        coded = fit(spec, ROWS, formula=formula)
    with with_codes(False):
        assert_same_fit(coded, fit(spec, ROWS, formula=formula))


def test_units_and_a_nearly_collinear_term_do_not_matter():
    plain = fit(OLS, ROWS, formula="y ~ poly(year, 3) + s(u) + (1 | school)")
    far = ROWS | {"u": 1e9 + 1e5 * ROWS["u"], "y": 1e6 + ROWS["y"] / 100}
    raw = fit(OLS, far, formula="y ~ poly(year, 3, raw = TRUE) + s(u) + (1 | school)")
    assert_allclose(edfs(raw), edfs(plain), 1e-4)
    assert_allclose((predictions(raw, far) - 1e6) * 100, predictions(plain, ROWS), atol=1e-4)


def test_either_class_can_be_the_positive_one():
    usual = fit(LOGISTIC, ROWS, formula=f"sold ~ {RIGHT}")
    other = fit(LOGISTIC | {"positive_class": 0}, ROWS, formula=f"sold ~ {RIGHT}")
    assert_allclose(predictions(other, ROWS), predictions(usual, ROWS), 1e-6)
    assert other.fit.statistics == pytest.approx(usual.fit.statistics)


@pytest.mark.parametrize("policy", ["error", "null", "impute"])
@pytest.mark.parametrize("grouping", ["school", "year", "school:kind", "cut(t, c(0, 1, 1.5, 2))"])
def test_an_unseen_level_is_0_with_the_variance_of_the_levels(policy, grouping):
    model = fit(OLS, ROWS, formula=f"y ~ x + (1 | {grouping})")
    new = {"x": [0], "school": ["new"], "year": [1990], "kind": ["a"], "t": [3]}
    found = predicted(model, new, interval="confidence", on_unusable=policy)
    assert found.unusable is None
    assert [FLAG_CODES[code] for code in found.flags[:, 2]].count("unseen_level") == 1
    table = model.fit.coefficients.table()
    assert_allclose(found.values, table.estimate[0, 0])
    error = np.hypot(table.std_error[0, 0], model.fit.shrinkage[0].std_dev)
    half_width = student.ppf(0.975, model.fit.statistics["df_residual"]) * error
    assert_allclose(found.bounds[1] - found.values, half_width, 1e-3)


def test_a_level_that_another_term_needs_is_still_refused():
    model = fit(OLS, ROWS, formula="y ~ kind + (1 | kind:school)")
    with pytest.raises(InputError, match="has not seen"):
        predictions(model, {"kind": ["z"], "school": ["s00001"]})


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("s(.)", "kind year s(u) (1|school)"),
        ("s(., k = 5) - school", "kind year s(u,k=5)"),
        ("s(.) + log(u) - year", "kind log(u) (1|school)"),
        ("s(.) + s(u, by = kind) + year:kind", "kind year kind:year (1|school) s(u):kind"),
    ],
)
def test_the_dot_gives_each_other_column_the_term_that_suits_it(right, terms):
    columns = {name: ROWS[name] for name in ("y", "u", "school", "kind", "year")}
    labels = fit(OLS, columns, formula=f"y ~ {right}").encoder.term_labels
    assert sorted(":".join(sorted(own.replace(" ", "").split(":"))) for own in labels) == sorted(
        ":".join(sorted(own.split(":"))) for own in terms.split()
    )


def test_the_dot_changes_its_mind_past_20_values_and_10_levels():
    rows = np.arange(600)
    columns = {f"n{k}": (rows * 7 + rows // 50) % k for k in (20, 21)} | {"y": ROWS["y"]}
    columns |= {f"g{k}": np.char.add("g", (rows // 3 % k).astype(str)) for k in (10, 11)}
    labels = fit(OLS, columns, formula="y ~ s(.)").encoder.term_labels
    assert labels == ["n20", "g10", "s(n21)", "(1 | g11)"]


@pytest.mark.parametrize("missing", ["impute", "indicator"])
def test_gaps_are_filled_as_in_any_term(missing):
    is_gap = np.arange(600) % 9 == 0
    gappy = ROWS | {"u": np.where(is_gap, np.nan, ROWS["u"])}
    filled = ROWS | {"u": np.where(is_gap, np.nanmean(gappy["u"]), ROWS["u"]), "gap": is_gap}
    ours = fit(OLS, gappy, formula="y ~ s(u)", missing=missing)
    theirs = fit(OLS, filled, formula="y ~ s(u)" + " + gap" * (missing == "indicator"))
    assert_allclose(predictions(ours, gappy), predictions(theirs, filled), 1e-6)


def test_a_line_that_another_term_has_is_aliased():
    model = fit(OLS, ROWS, formula="y ~ u + s(u)")
    assert "aliased" in warning_codes(model)
    assert_allclose(predictions(model, ROWS), predictions(fit(OLS, ROWS, formula="y ~ s(u)"), ROWS))


@pytest.mark.parametrize("by_codes", [False, True])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_separated_level_leaves_the_fit_of_the_other_rows(level, by_codes):
    others = ROWS["kind"] != level
    columns, formula = ROWS | {"n": ROWS["n"] * others}, "n ~ kind + x + (1 | school)"
    with with_codes(by_codes):
        model = fit(POISSON, columns, formula=formula)
    rest = {name: cells[others] for name, cells in columns.items()}
    assert warning_codes(model) == ["separation"]
    assert_same_fit(model, fit(POISSON, rest, formula=formula), rest, 2e-3)
    assert_allclose(predictions(model, columns)[~others], 0, atol=1e-6)


def test_counts_that_are_poissons_say_so():
    model = fit(NEGATIVE_BINOMIAL, ROWS | {"n": ROWS["sold"]}, formula="n ~ s(u)")
    assert "runs to infinity" in model.notices[0].message


@pytest.mark.parametrize("y", [0 * ROWS["u"], 3 + 0 * ROWS["u"], 1 + 2 * ROWS["u"]])
def test_an_exact_fit_is_kept(y):
    model = fit(OLS, ROWS | {"y": y}, formula="y ~ s(u) + (1 | school)")
    assert_allclose(predictions(model, ROWS), y, atol=1e-10)
    assert warning_codes(model) == []


def test_a_curve_that_separates_the_rows_has_no_errors():
    x, z = np.random.default_rng(0).normal(size=(2, 300))
    columns, spec = {"x": x, "z": z, "y": abs(x) > 0.7}, {"type": "logistic"}
    model = fit(spec, columns, formula="y ~ s(x) + z")
    [notice] = model.notices
    assert (notice.code, notice.message[:6]) == ("separation", '"s(x)"')
    assert not model.fit.statistics["converged"]
    assert np.isnan(model.fit.coefficients.table().std_error).all()
    blurred = fit(spec, columns | {"y": abs(x) + z[::-1] / 20 > 0.7}, formula="y ~ s(x) + z")
    assert "separation" not in warning_codes(blurred)
    assert np.isfinite(blurred.fit.coefficients.table().std_error).all()


def test_knots_of_very_many_values_come_from_a_sample_that_ignores_the_blocks(monkeypatch):
    monkeypatch.setattr(smooths, "_MOST_DISTINCT", 200)
    whole, split = (
        fit(OLS, ROWS, formula="y ~ s(u)", block_rows=rows).encoder.parts[0].variable.knots
        for rows in (None, 70)
    )
    assert whole.tolist() == split.tolist()
    assert whole[[0, -1]].tolist() == [ROWS["u"].min(), ROWS["u"].max()]
    assert_allclose(whole, np.linspace(0, 1, 10), atol=0.1)


@pytest.mark.parametrize(
    ("spec", "right", "words"),
    [
        (OLS, "s(year)", r"only 8 .* s\(year, k = 8\)"),
        (OLS, "s(sold)", "only 2 .* Use it as it is"),
        (OLS, "s(u, k = 2)", "from 3 to 100"),
        (OLS, "s(kind)", r"holds levels.*\(1 \| kind\)"),
        (OLS, "s(u, v)", "of one number"),
        (OLS, "s(u, bs = 'tp')", '"cr"'),
        (OLS, "s(u, by = year)", r"factor\(year\)"),
        (OLS, "s(u, by = factor(v))", "up to 200"),
        (OLS, "s(., by = kind)", "no `by`"),
        (OLS, "s(u) * kind", r"with \+ alone"),
        (OLS, "log(s(u))", "only stand as a term"),
        (OLS, "s(y)", "reads the target"),
        (OLS, "s(exp(100 * u))", "too unevenly"),
        (OLS, "s(u) | school", "absorbed"),
        (OLS, "(x | school)", "Only intercepts"),
        (OLS, "(1 + x | school)", "Only intercepts"),
        (OLS, "(1 | log(u))", "needs levels"),
        (OLS, "(1 | I(u > 2))", "only one level"),
        (OLS, "(1 | u)", "a level for each observation"),
        (OLS, "kind + (1 | kind)", "already give each level"),
        (OLS | {"covariance": "hc1"}, "s(u)", "do not allow for the shrinkage"),
        ({"type": "lasso"}, "s(.)", "penalties of their own"),
        ({"type": "kernel_ridge"}, "(1 | school)", "penalties of their own"),
    ],
)
def test_what_makes_no_sense_is_refused(spec, right, words):
    with pytest.raises(InputError, match=words):
        fit(spec, ROWS, formula=f"y ~ {right}")


def test_several_classes_and_drop1_are_refused():
    with pytest.raises(InputError, match="over two classes"):
        fit(LOGISTIC, ROWS, formula="kind ~ s(u)")
    with pytest.raises(InputError, match="term_tests"):
        drop1(estimator(OLS), table(ROWS), roles("y ~ x + s(u)"), LIMITS)


@pytest.mark.parametrize(("spec", "left"), [(OLS, "y"), (POISSON, "n")])
@pytest.mark.parametrize("term", ["dose", "steps", "log(dose)", "`a dose`"])
def test_following_the_warning_of_a_curve_mends_it(spec, left, term):
    rng = np.random.default_rng(0)
    steps = rng.integers(1, 7, 600)
    dose, x = steps + rng.uniform(0, 1, 600) * (term != "steps"), rng.normal(size=600)
    eta = 1 + np.sin(dose / 2) * 2 + x / 5
    columns = {"y": eta + rng.normal(0, 0.4, 600), "n": rng.poisson(np.exp(eta)), "x": x}
    columns |= {"dose": dose, "a dose": dose, "steps": steps}
    warning = fit(spec, columns, formula=f"{left} ~ x + {term}").notices[0]
    smooth, replaced = re.search("Write (.*) in the place of (.*), or", warning.message).groups()
    assert (warning.code, replaced) == ("nonlinearity", term)
    assert warning_codes(fit(spec, columns, formula=f"{left} ~ x + {smooth}")) == []


def test_a_model_that_can_have_no_smooth_is_told_of_a_spline():
    curved = ROWS | {"y": ROWS["y"] + ROWS["x"] ** 2}
    robust, bounded = OLS | {"covariance": "hc1"}, OLS | {"bounds": [{"term": "u", "lower": -9}]}
    for spec, right in ((robust, "x"), (OLS, "x * kind"), (bounded, "x + u")):
        assert "ns(x, df = 4)" in fit(spec, curved, formula=f"y ~ {right}").notices[0].message


@pytest.mark.parametrize(
    ("fault", "code", "column"),
    [
        (lambda rows, e: rows["x"] ** 2 / 2 + e, "nonlinearity", "x"),
        (lambda rows, e: e * np.exp(2 * rows["u"]), "heteroscedasticity", "u"),
        (lambda rows, e: e + 9 * (np.arange(600) == 7), "outlier", "y"),
        (lambda rows, e: np.convolve(e, [1, 1, 1], "same"), "autocorrelation", "y"),
    ],
)
def test_faults_are_found_under_a_penalty_with_remedies_that_it_allows(fault, code, column):
    rng = np.random.default_rng(0)
    levels = rng.normal(size=30)[np.unique(ROWS["school"], return_inverse=True)[1]]
    y = np.sin(6 * ROWS["u"]) + levels + fault(ROWS, rng.normal(size=600))
    warning = fit(OLS, ROWS | {"y": y}, formula="y ~ (1 | school) + s(u) + x").notices[0]
    assert (warning.code, warning.columns) == (code, (column,))
    assert "covariance" not in warning.message


@pytest.mark.parametrize("seed", range(4))
def test_shrinking_many_small_levels_sets_off_no_warning(seed):
    rng = np.random.default_rng(seed)
    g, x = np.sort(rng.integers(800, size=2_000)), rng.normal(size=2_000)
    eta = x / 3 + rng.normal(size=800)[g]
    targets = eta + rng.normal(size=2_000), rng.poisson(np.exp(eta)), rng.binomial(1, expit(eta))
    for spec, y in zip((OLS, POISSON, LOGISTIC), targets, strict=True):
        model = fit(spec, {"y": y, "x": x, "g": g}, formula="y ~ x + (1 | g)")
        assert (warning_codes(model), model.fit.residuals_checked) == ([], True)


def test_the_band_covers_the_curve_and_a_line_gets_one_degree_of_freedom():
    covered, lines = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        u, v = rng.uniform(size=(2, 300))
        columns = {"u": u, "v": v, "y": np.sin(6 * u) + v + rng.normal(0, 0.5, 300)}
        model = fit(OLS, columns, formula="y ~ s(u) + s(v)", diagnostics=False)
        x, band = shrunk_terms(model, smooth=True)[0].curve()
        truth = np.sin(6 * x) - np.sin(6 * u).mean()
        covered.append(np.mean((band.conf_low < truth) & (truth < band.conf_high)))
        lines.append(edfs(model)[1])
    assert 0.92 < np.mean(covered) < 0.99
    assert np.median(lines) < 1.01
    assert np.mean(lines) < 1.5
