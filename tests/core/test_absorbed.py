"""Absorbed factors give the fit that one column a level does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.data.summaries import collect
from betahat.errors import DataError, FormulaError, OptionError
from betahat.pipeline.predict import PredictOptions, predict
from betahat.solvers.sparse_system import MOST_FACTORED
from betahat.state import from_state, to_state
from tests.fitting import UNCHECKED, fit, predictions, table, warning_codes

OLS = {"type": "ols"}
POISSON = {"type": "glm", "family": "poisson"}
LOGISTIC = {"type": "logistic"}


def panel(seed=0, n_rows=1_500, n_firms=25):
    rng = np.random.default_rng(seed)
    firm, year = rng.integers(n_firms, size=n_rows), rng.integers(2001, 2007, size=n_rows)
    x, z = rng.normal(size=n_rows) + np.sin(firm), rng.normal(50, 2, n_rows)
    eta = 0.4 * x - 0.1 * (z - 50) + 0.5 * np.cos(firm) + 0.1 * (year - 2003)
    return {
        "y": np.exp(eta + rng.normal(0, 0.3, n_rows)),
        "n": rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
        "x": x,
        "z": z,
        "firm": np.array([f"f{level:05}" for level in firm]),
        "year": year,
        "sector": np.array([f"s{level % 5}" for level in firm]),
        "size": np.cos(firm) * 1e4,
        "kind": rng.choice(["a", "b", "c"], n_rows),
        "w": rng.integers(1, 4, n_rows),
    }


def assert_as_dummies(absorbed, dummies, columns):
    absorbed = from_state(*to_state(absorbed))
    names = absorbed.encoder.regressors.column_names
    places = [dummies.encoder.coefficient_names.index(name) for name in names]
    ours, theirs = (np.array(m.fit.coefficients.table())[:, 0] for m in (absorbed, dummies))
    assert_allclose(ours[:, 1:], theirs[:, places], 1e-6, 1e-10)
    assert np.isnan(ours[0, 0])
    for name, value in dummies.fit.statistics.items():
        if name != "iterations":
            assert_allclose(absorbed.fit.statistics[name], value, 1e-7, err_msg=name)
    assert_allclose(predictions(absorbed, columns), predictions(dummies, columns), 1e-6, 1e-9)


@pytest.mark.parametrize(
    ("spec", "left"),
    [
        (OLS, "y"),
        (OLS | {"covariance": "hc1"}, "log(y)"),
        (POISSON, "n"),
        (POISSON | {"covariance": "hc0"}, "n"),
        ({"type": "glm", "family": "gamma", "link": "log"}, "y"),
        ({"type": "glm", "family": "negative_binomial"}, "n"),
        (LOGISTIC, "I(n > 0)"),
        (LOGISTIC | {"positive_class": False}, "I(n > 0)"),
    ],
)
@pytest.mark.parametrize(
    ("terms", "factors", "fields"),
    [
        ("x + z", "firm", {}),
        ("x * kind + offset(z / 50)", "firm + year", {"block_rows": 400}),
        ("x", "firm + sector:year", {"weights": "w", "weight_kind": "frequency"}),
        ("x + z", "year + firm + kind + sector", {"weights": "w"}),
        ("1", "firm + year", {}),
    ],
)
def test_the_fit_is_that_of_dummies(spec, left, terms, factors, fields, monkeypatch):
    columns, dummies = panel(), factors.replace("year", "factor(year)")
    plain = fit(spec, columns, formula=f"{left} ~ {terms} + {dummies}", **fields, **UNCHECKED)
    for most_factored in (MOST_FACTORED, 0):  # the latter leaves it to conjugate gradients
        monkeypatch.setattr("betahat.solvers.sparse_system.MOST_FACTORED", most_factored)
        absorbed = fit(spec, columns, formula=f"{left} ~ {terms} | {factors}", **fields)
        assert_as_dummies(absorbed, plain, columns)
        assert not absorbed.fit.residuals_checked


def test_within_r_squared_is_the_share_of_what_the_factors_leave():
    columns = panel()
    whole, bare = (fit(OLS, columns, formula=f"y ~ {x} | firm + year") for x in ("x + z", "1"))
    expected = 1 - whole.fit.statistics["deviance"] / bare.fit.statistics["deviance"]
    assert whole.fit.statistics["within_r_squared"] == pytest.approx(expected, 1e-10)


def flags(model, columns):
    [block] = collect(
        predict(model, table(columns), PredictOptions(on_unusable="null")), lambda b: b
    )
    return [] if block.unusable is None else np.flatnonzero(block.unusable).tolist()


@pytest.mark.parametrize(("spec", "left"), [(OLS, "y"), (POISSON, "n")])
def test_a_term_that_the_factors_explain_is_aliased(spec, left):
    columns = panel()
    model = fit(spec, columns, formula=f"{left} ~ size + x + I(x + year) + z | firm + year")
    without = fit(spec, columns, formula=f"{left} ~ x + z | firm + year")
    estimates = model.fit.coefficients.estimates[0, 1:]
    assert np.isnan(estimates).tolist() == [True, False, True, False]
    assert_allclose(estimates[[1, 3]], without.fit.coefficients.estimates[0, 1:])
    assert model.fit.coefficients.identified()[1:] == [False, False, False, True]
    assert warning_codes(model) == ["aliased"]
    assert flags(model, columns) == []
    columns["size"][3] += 100
    assert flags(model, columns) == [3]


def test_a_prediction_across_unlinked_groups_is_not_estimable():
    columns = panel()
    is_early = columns["firm"] < "f00012"
    columns["year"] = np.where(is_early, columns["year"] - 10, columns["year"])
    model = fit(OLS, columns, formula="y ~ x | firm + year")
    assert model.fit.statistics["df_residual"] == 1_500 - 1 - (25 + 12 - 2)
    assert flags(model, columns) == []
    columns["year"][is_early.argmax()] += 10
    assert flags(model, columns) == [is_early.argmax()]


@pytest.mark.parametrize(("cluster", "k"), [("firm", 2 + 6), ("sector", 2 + 6), ("kind", 2 + 30)])
def test_levels_nested_in_the_clusters_do_not_count(cluster, k):
    columns, spec = panel(), OLS | {"covariance": "cluster", "cluster": cluster}
    absorbed = fit(spec, columns, formula="y ~ x + z | firm + year")
    plain = fit(spec, columns, formula="y ~ x + z + firm + factor(year)")
    ours, theirs = (m.fit.coefficients.table().std_error[0, 1:3] for m in (absorbed, plain))
    assert_allclose(ours, theirs * np.sqrt((1_500 - 32) / (1_500 - k)))


def test_levels_at_the_edge_are_dropped_until_none_is_left():
    columns = panel()
    columns["y"] = columns["n"] > 0
    columns["y"][columns["firm"] == "f00003"] = True
    columns["y"][(columns["firm"] != "f00003") & (columns["year"] == 2002)] = False
    columns["firm"][0], columns["y"][0] = "lone", True
    stays = ~np.isin(columns["firm"], ["f00003", "lone"]) & (columns["year"] != 2002)
    model = fit(LOGISTIC, columns, formula="y ~ x | firm + year")
    rest = {name: column[stays] for name, column in columns.items()}
    assert (model.n_rows, model.n_dropped) == (stays.sum(), (~stays).sum())
    assert warning_codes(model) == ["rows_dropped"]
    assert_as_dummies(model, fit(LOGISTIC, rest, formula="y ~ x + firm + factor(year)"), rest)
    assert flags(model, columns) == np.flatnonzero(~stays).tolist()


def test_a_level_of_one_row_stays():
    columns = panel()
    columns["firm"][0], columns["n"][0] = "lone", 2
    model = fit(POISSON, columns, formula="n ~ x | firm")
    assert model.n_rows == 1_500
    assert predictions(model, columns)[0] == pytest.approx(2)


def test_a_slope_that_runs_off_is_named():
    columns = panel()
    columns["dose"] = np.where(columns["x"] < -1.5, 1.0, 0)
    columns["n"][columns["dose"] > 0] = 0
    model = fit(POISSON, columns, formula="n ~ x + dose | firm + year")
    plain = fit(POISSON, columns, formula="n ~ x + dose + firm + factor(year)")
    assert warning_codes(model) == ["separation"]
    errors = [m.fit.coefficients.table().std_error[0, 1:3] for m in (model, plain)]
    assert_allclose(*errors, 1e-6)
    assert flags(model, columns) == np.flatnonzero(columns["dose"]).tolist()


def test_levels_that_separate_only_together_are_named():
    columns = panel()
    is_early = columns["firm"] < "f00012"
    columns["year"] = np.where(is_early, columns["year"] - 10, columns["year"])
    link = is_early.argmax()
    columns["year"][link], columns["n"][link] = 2003, 0
    model = fit(POISSON, columns, formula="n ~ x | firm + year")
    assert warning_codes(model) == ["separation"]
    assert flags(model, columns) == [link]


def test_few_rows_a_level_bias_a_logistic_fit():
    assert "few_rows_per_level" in warning_codes(
        fit(LOGISTIC, panel(n_firms=300), formula="I(n > 0) ~ x | firm")
    )
    assert "few_rows_per_level" not in warning_codes(
        fit(POISSON, panel(n_firms=300), formula="n ~ x | firm")
    )


def test_a_dot_leaves_out_the_absorbed():
    columns = {name: panel()[name] for name in ("y", "x", "firm", "year")}
    assert fit(OLS, columns, formula="y ~ . | firm + year").encoder.regressors.column_names == ["x"]


@pytest.mark.parametrize(
    ("spec", "formula", "error", "cause"),
    [
        (OLS, "y ~ x | firm | z ~ w", FormulaError, "Instrumental variables"),
        (OLS, "y ~ x | firm | w", FormulaError, "Instrumental variables"),
        (OLS, "y ~ x | z", FormulaError, "Instrumental variables"),
        (OLS, "y ~ z | firm[x]", FormulaError, "Absorbed slopes"),
        (OLS, "y ~ x | firm^year", FormulaError, "write firm:year"),
        (OLS, "y ~ x | log(w)", FormulaError, r"factor\(log\(w\)\)"),
        (OLS, "y ~ x | .", FormulaError, "name the factors"),
        (OLS, "n ~ x | n", FormulaError, "the target"),
        (OLS | {"covariance": "hc3"}, "y ~ x | firm", OptionError, "leverage"),
        ({"type": "ridge", "penalty": 1}, "y ~ x | firm", FormulaError, "without a penalty"),
        (LOGISTIC, "kind ~ x | firm", FormulaError, "two classes"),
        (LOGISTIC, "I(size > 0) ~ x | firm", DataError, "Every row"),
    ],
)
def test_what_cannot_be_absorbed_is_named(spec, formula, error, cause):
    with pytest.raises(error, match=cause):
        fit(spec, panel(), formula=formula)


@pytest.mark.parametrize("steps", [1, 500])
def test_gradients_that_are_tried_before_a_factorisation_change_nothing(steps, monkeypatch):
    rng = np.random.default_rng(0)
    worker, firm = rng.integers(200, size=2_000), rng.integers(30, size=2_000)
    x, noise = rng.normal(size=(2, 2_000))
    columns = {"x": x, "worker": worker, "firm": firm, "y": x + np.sin(worker) + firm + noise}
    expected = fit({"type": "ols"}, columns, formula="y ~ x + factor(worker) + factor(firm)")
    monkeypatch.setattr("betahat.solvers.sparse_system._DENSEST", 0)
    monkeypatch.setattr("betahat.solvers.sparse_system._FEW_STEPS", steps)
    found = fit({"type": "ols"}, columns, formula="y ~ x | worker + firm")
    assert_allclose(predictions(found, columns), predictions(expected, columns), atol=1e-10)


def few_movers(n_firms, seed, is_chain=False):
    rng = np.random.default_rng(seed)
    worker = np.repeat(np.arange(3 * n_firms), 3)
    home, x = worker // 3, rng.normal(size=len(worker))
    firm = np.where(rng.random(len(x)) < 0.12, rng.integers(n_firms, size=len(x)), home)
    if is_chain:
        firm = np.minimum(home + (np.arange(len(x)) % 9 == 0), n_firms - 1)
    counts, weights = rng.poisson(np.exp(0.3 * x - 0.5)), np.exp(3 * rng.normal(size=len(x)))
    return {"worker": worker, "firm": firm, "x": x, "y": counts, "w": weights}


@pytest.mark.slow
@pytest.mark.parametrize("by_tree", [False, True])
@pytest.mark.parametrize("is_chain", [False, True])
@pytest.mark.parametrize(
    ("spec", "weights"), [({"type": "ols"}, "w"), ({"type": "glm", "family": "poisson"}, None)]
)
def test_few_movers_with_very_unequal_weights_settle(spec, weights, is_chain, by_tree, monkeypatch):
    columns = few_movers(1_000, 0, is_chain)
    fields = {"formula": "y ~ x | worker + firm", "weights": weights}
    factored = fit(spec, columns, **fields)
    monkeypatch.setattr("betahat.solvers.sparse_system.MOST_FACTORED", 0)
    monkeypatch.setattr("betahat.solvers.sparse_system._MOST_STEPS", 1_000)
    if by_tree:
        monkeypatch.setattr("betahat.solvers.sparse_system._MOST_FILL", 0)
    found = fit(spec, columns, **fields)
    assert found.fit.statistics["df_residual"] == factored.fit.statistics["df_residual"]
    for field in ("estimate", "std_error"):
        ours, theirs = (getattr(m.fit.coefficients.table(), field)[0, 1] for m in (found, factored))
        assert ours == pytest.approx(theirs, rel=1e-7)
    if weights:
        assert not np.isnan(predictions(found, columns, on_unusable="null")).any()
        [groups] = found.fit.undetermined or [None]
        assert (groups is None) == is_chain


def sparse_counts(seed, n_rows=1_500, n_levels=250):
    rng = np.random.default_rng(seed)
    shop, x = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows)
    return {"shop": shop, "x": x, "y": rng.poisson(np.exp(0.3 * x - 1.2))}


@pytest.mark.parametrize("formula", ["y ~ x | shop", "y ~ x + factor(shop)"])
def test_levels_without_events_in_a_fold_do_not_blow_up_conformal_intervals(formula):
    poisson = {"type": "glm", "family": "poisson"}
    model = fit(poisson, sparse_counts(0), formula=formula, conformal=True)
    _, upper = model.conformal.interval(np.array([0.3]), np.ones(1), 0.95)
    assert 1 < upper[0] < 4


def test_levels_without_events_count_in_the_correction_of_robust_errors():
    columns, errors = sparse_counts(0), []
    for covariance in ("hc0", "hc1"):
        spec = {"type": "glm", "family": "poisson", "covariance": covariance}
        model = fit(spec, columns, formula="y ~ x + factor(shop)")
        errors.append(model.fit.coefficients.table().std_error[0, 1])
    assert "separation" in warning_codes(model)
    assert (errors[1] / errors[0]) ** 2 == pytest.approx(
        1_500 / (1_500 - 1 - len(set(columns["shop"])))
    )


@pytest.mark.parametrize("seed", range(3))
def test_an_optimum_on_the_boundary_is_that_of_the_plain_fit(seed):
    columns = sparse_counts(seed, 800, 12)
    columns["y"] = np.random.default_rng(seed).poisson(np.exp(columns["x"]))
    spec = {"type": "glm", "family": "poisson", "link": "identity"}
    found, plain = (fit(spec, columns, formula=f"y ~ x {f}") for f in ("| shop", "+ factor(shop)"))
    assert "at_boundary" in warning_codes(found)
    assert found.fit.statistics["deviance"] == pytest.approx(plain.fit.statistics["deviance"], 1e-9)


def test_rows_dropped_for_gaps_are_counted_among_all_the_rows():
    columns = sparse_counts(0)
    columns["x"][:100] = np.nan
    model = fit({"type": "glm", "family": "poisson"}, columns, formula="y ~ x | shop")
    first, second = (own.message for own in model.table_notices if own.code == "rows_dropped")
    assert first.startswith("100 of 1,500 rows")
    assert " of 1,400 rows" in second
