"""New rows against a model's training rows."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from benchmarks.drift import simulate
from betahat.data.summaries import collect
from betahat.drift import profile as profiles
from betahat.drift.bins import bin_counts, bins_of, level_cuts, number_cuts, padded
from betahat.drift.comparison import compare
from betahat.errors import DataError
from betahat.pipeline.counting import RowCounter, count_table
from betahat.pipeline.predict import PredictOptions, predict
from betahat.pipeline.references import reference_of
from betahat.state import from_state, to_state
from tests.coded import with_codes
from tests.fitting import fit, predictions, table

OLS, LOGISTIC = {"type": "ols"}, {"type": "logistic"}


def rows(n=2_000, seed=0, **changed):
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, n))
    g = rng.choice(["p", "q", "r"], n, p=[0.5, 0.3, 0.2])
    eta = a - b / 2 + (g == "q")
    columns = {
        "a": a,
        "b": b,
        "g": g,
        "k": rng.integers(0, 5, n),
        "claims": np.where(rng.random(n) < 0.85, 0, rng.exponential(size=n)),
        "years": rng.uniform(0.5, 2, n),
        "y": eta + noise,
        "yes": rng.random(n) < expit(eta),
        "three": np.digitize(eta + noise, [-0.5, 1]),
        "count": rng.poisson(np.exp(eta / 2)),
    }
    return columns | {name: change(columns[name]) for name, change in changed.items()}


def drift(model, columns, **options):
    return compare(reference_of(model), count_table(model, table(columns, 700), **options))


def by_name(found):
    return {own.name: own for own in found.inputs}


def named(found):
    return {own.name for own in found.inputs if own.drifted}


def with_gaps(values, share=0.2, seed=5):
    gaps = np.random.default_rng(seed).random(len(values)) < share
    return np.where(gaps, np.nan if values.dtype.kind == "f" else None, values)


def early(model, **record):
    return replace(model, record=replace(model.record, profile=None, tallies=(), **record))


MODELS = [
    (OLS, "y ~ a + ns(b, 3) + g + claims + factor(k)"),
    (OLS, "y ~ g + factor(k)"),
    (OLS, "y ~ a | g + k"),
    (OLS, "y ~ 1"),
    (LOGISTIC, "yes ~ a * g + b"),
    (LOGISTIC, "three ~ a + g"),
    ({"type": "glm", "family": "poisson"}, "count ~ a + g + offset(log(years))"),
    ({"type": "lasso", "penalty": 0.1}, "y ~ a + b + g"),
    ({"type": "kernel_ridge", "penalty": 0.1}, "y ~ a + b"),
    ({"type": "lda"}, "three ~ a + b"),
]


@pytest.mark.parametrize(("spec", "formula"), MODELS)
def test_the_training_rows_differ_from_themselves_in_nothing(spec, formula):
    columns = rows(600)
    model = from_state(*to_state(fit(spec, columns, formula=formula, block_rows=250)))
    found = drift(model, columns)
    assert (found.n_rows, found.n_predicted, found.drifted) == (600, 600, False)
    assert [own.psi for own in (*found.inputs, found.prediction)] == [0] * (len(found.inputs) + 1)
    assert not any(abs(own.effect) > 1e-12 for own in found.inputs)
    assert not drift(model, rows(5_000, seed=1)).drifted


@pytest.mark.parametrize("missing", ["drop", "impute", "indicator"])
def test_nor_do_they_where_gaps_go_with_another_input(missing):
    columns = rows(g=with_gaps)
    columns["a"] = np.where(columns["b"] > 0.3, np.nan, columns["a"])
    model = fit(OLS, columns, formula="y ~ a + b + g", missing=missing)
    found = drift(model, columns)
    for own in found.inputs:
        assert (own.psi, own.effect) == pytest.approx((0, 0), abs=1e-12)
        assert own.share_missing == pytest.approx(own.training_share_missing)
    assert by_name(found)["a"].share_missing == np.mean(columns["b"] > 0.3)
    assert named(drift(model, rows(seed=1))) >= {"a", "g"}  # the gaps have gone


def test_psi_and_the_test_are_the_textbooks():
    old, new = rows(), rows(3_000, seed=1, a=lambda a: 0.2 + a)
    new["g"][:150] = "r"
    found = by_name(drift(fit(OLS, old, formula="y ~ a + g"), new))
    counts = np.array([np.unique(own["g"], return_counts=True)[1] for own in (old, new)])
    p, q = counts / counts.sum(axis=1, keepdims=True)
    assert found["g"].psi == pytest.approx(((q - p) * np.log(q / p)).sum())
    g_test = stats.chi2_contingency(counts, lambda_="log-likelihood")
    assert found["g"].p_value == pytest.approx(g_test.pvalue, rel=0.01)

    cuts = number_cuts(np.quantile(old["a"], np.linspace(0, 1, 11)))
    ranks = stats.mannwhitneyu(*(cuts.searchsorted(own["a"]) for own in (old, new)))
    assert found["a"].p_value == pytest.approx(2 * ranks.pvalue, rel=0.02)
    assert found["a"].p_value < 1e-6
    assert not found["a"].drifted  # beyond chance, but too small to matter


def test_a_large_change_in_a_few_rows_may_be_chance():
    found = drift(fit(OLS, rows(), formula="y ~ a"), rows(8, seed=1, a=lambda a: a + 0.5))
    assert found.inputs[0].psi > 0.1
    assert not found.drifted


@pytest.mark.parametrize("codes", [False, True])
def test_effects_add_up_to_the_move_of_the_linear_predictor_and_rank_the_inputs(codes):
    old = rows()
    new = rows(seed=1, a=lambda a: a - 0.7, claims=lambda x: x + 1, years=lambda x: 1.2 * x)
    formula = "count ~ ns(a, 3) + b + claims + g + offset(log(years))"
    with with_codes(codes):
        model = fit({"type": "glm", "family": "poisson"}, old, formula=formula)
    found = drift(model, new)
    before, after = (predictions(model, own) for own in (old, new))
    moved = np.log(after).mean() - np.log(before).mean()
    assert sum(own.effect for own in found.inputs) == pytest.approx(moved)
    exposure = np.log(new["years"]).mean() - np.log(old["years"]).mean()
    assert by_name(found)["years"].effect == pytest.approx(exposure)
    assert [own.name for own in found.inputs][:2] == ["a", "years"]
    assert by_name(found)["claims"].psi > by_name(found)["a"].psi
    means = found.prediction.mean, found.prediction.training_mean
    assert means == pytest.approx((after.mean(), before.mean()))


def test_an_input_has_an_effect_only_where_it_has_a_part_of_its_own():
    old, new = rows(400), rows(400, seed=1, b=lambda b: b + 1)
    found = drift(fit(OLS, old, formula="y ~ a * g + b"), new)
    assert [np.isnan(own.effect) for own in found.inputs] == [False, True, True]
    found = drift(fit(LOGISTIC, old, formula="three ~ a + b"), new)
    assert [(own.name, np.isnan(own.effect)) for own in found.inputs] == [("b", True), ("a", True)]

    bagged = fit({"type": "ensemble", "members": [OLS], "bootstrap": 3}, old, formula="y ~ a + b")
    found = drift(bagged, new)
    moved = found.prediction.mean - found.prediction.training_mean
    assert sum(own.effect for own in found.inputs) == pytest.approx(moved)


def test_small_changes_that_add_up_show_in_the_predictions():
    model = fit(OLS, rows(20_000), formula="y ~ a + b")
    found = drift(model, rows(20_000, seed=1, a=lambda a: a + 0.28, b=lambda b: b - 0.28))
    assert (found.drifted, found.prediction.drifted, named(found)) == (True, True, set())


def test_a_model_that_follows_its_noise_is_judged_by_its_inputs():
    spec = {"type": "kernel_ridge", "penalty": 1e-3, "gamma": 300}
    found = drift(fit(spec, rows(400), formula="y ~ a + b"), rows(seed=1))
    assert (found.prediction.drifted, found.drifted) == (True, False)


@pytest.mark.slow
def test_chance_raises_few_alarms_and_half_a_deviation_is_named():
    found = simulate(200, (200, 1_000), 60)
    assert found[200].false + found[1_000].false <= 1
    assert found[1_000].named >= 57


def test_a_tied_value_has_a_bin_of_its_own():
    model = fit(OLS, rows(), formula="y ~ claims")
    assert named(drift(model, rows(seed=1, claims=lambda x: np.where(x, x, -1e-3)))) == {"claims"}
    assert not drift(model, rows(seed=1, claims=lambda x: x + 1e-15)).drifted


def test_unseen_levels_and_gaps_are_counted_and_never_refused():
    model = fit(OLS, rows(), formula="y ~ a + g + factor(k)")
    new = rows(1_000, seed=1)
    new["g"][:100], new["k"][100:300], new["a"][300:600] = "s", 9, np.nan
    found = drift(model, new)
    shares = {own.name: (own.share_missing, own.share_unseen) for own in found.inputs}
    assert shares == {"g": (0, 0.1), "k": (0, 0.2), "a": (0.3, 0)}
    assert (named(found), found.n_predicted) == ({"a", "g", "k"}, 400)
    assert drift(model, new, on_unusable="impute").n_predicted == 1_000
    with pytest.raises(DataError, match="Row 300"):
        drift(model, new, on_unusable="error")


@pytest.mark.parametrize("as_level", [str, int])
def test_a_long_factor_has_few_bins_and_its_usual_new_levels_are_no_change(as_level):
    def firms(seed, first=0):
        ids = np.random.default_rng(seed).integers(first, first + 1_500, 2_000)
        return rows(seed=seed) | {"firm": np.array(list(map(as_level, ids)))}

    model = fit(OLS, firms(0), formula="y ~ a | firm")
    assert model.record.profile.cuts.shape[1] <= 32
    usual = by_name(drift(model, firms(1)))["firm"]
    assert usual.share_unseen > 0.2
    assert usual.p_value > 0.01
    assert not drift(model, firms(0)).drifted
    assert named(drift(model, firms(1, first=600))) == {"firm"}


def test_a_common_level_of_a_long_factor_stands_alone():
    counts = np.ones(5_000)
    counts[1234] = 1_000
    assert {1233.5, 1234.5} <= set(level_cuts(counts))


def test_later_dates_drift_only_under_a_trend():
    def dated(start, seed, step=1):
        days = np.random.default_rng(seed).integers(0, 364, 2_000) // step * step
        return rows(seed=seed) | {"day": (np.datetime64(start) + days).astype(str)}

    old, later = dated("2023-01-02", 0), dated("2024-01-01", 1)
    weekly = fit(OLS, old, formula="y ~ factor(wday(day)) + month(day)")
    assert not named(drift(weekly, later))
    assert named(drift(weekly, dated("2024-01-01", 1, step=7))) == {"day"}
    trend = fit(OLS, old, formula="y ~ days(day)")
    assert (named(drift(trend, later)), reference_of(trend).trends) == ({"day"}, ("day",))


def test_a_frequency_repeats_a_row_and_a_precision_does_not():
    old, new = rows(500), rows(seed=1)
    old["w"] = np.where(old["g"] == "r", 6, 1)
    repeated = {name: np.repeat(values, old["w"]) for name, values in old.items()}
    counted = fit(OLS, old, formula="y ~ g", weights="w", weight_kind="frequency")
    assert drift(counted, new).inputs[0][1:] == pytest.approx(
        drift(fit(OLS, repeated, formula="y ~ g"), new).inputs[0][1:]
    )
    assert (drift(counted, old).n_rows, drift(counted, old).inputs[0].psi) == (old["w"].sum(), 0)
    assert drift(fit(OLS, old, formula="y ~ g", weights="w"), old).inputs[0].psi == 0


def test_a_long_table_is_binned_by_a_sample_and_its_effects_stay_exact(monkeypatch):
    monkeypatch.setattr(profiles, "_MOST_BINNED", 2_000)
    columns = rows(20_000, a=with_gaps)
    model = fit(OLS, columns, formula="y ~ a + g", missing="impute", block_rows=3_000)
    assert reference_of(model).training.bins[1].sum() == pytest.approx(2_000, rel=0.1)
    for own in drift(model, columns).inputs:
        assert own.effect == pytest.approx(0, abs=1e-12)
        assert own.psi < 0.02


@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize(("record", "source"), [({}, "sample"), ({"sample": None}, "deciles")])
def test_an_early_model_uses_what_it_has(record, source, missing):
    gaps = {"b": with_gaps, "g": with_gaps}
    formula = "y ~ a + b + g + claims + k"
    model = early(fit(OLS, rows(5_000, **gaps), formula=formula, missing=missing), **record)
    assert reference_of(model).source == source
    assert not drift(model, rows(5_000, seed=1, **gaps)).drifted
    found = drift(model, rows(seed=1, a=lambda a: a + 0.6, **gaps))
    assert named(found) == {"a"}
    expected = 0.6 if source == "sample" else np.nan
    assert by_name(found)["a"].effect == pytest.approx(expected, abs=0.1, nan_ok=True)


@pytest.mark.parametrize(("spec", "formula"), MODELS)
@pytest.mark.parametrize(("block_rows", "policy"), [(1, "null"), (7, "impute"), (600, "null")])
def test_rows_count_alike_however_they_are_served(spec, formula, block_rows, policy):
    model = fit(spec, rows(300), formula=formula)
    new = rows(60 if block_rows == 1 else 700, seed=1, a=with_gaps)
    new["g"][::9] = "s"
    counter = RowCounter(model)
    served = predict(model, table(new, block_rows), PredictOptions(policy), counter.add)
    collect(served, lambda _: None)
    expected = count_table(model, table(new), policy).vector
    assert counter.finish() == pytest.approx(expected, abs=1e-9)


def test_a_prediction_that_overflows_leaves_its_inputs_counted():
    model = fit({"type": "glm", "family": "poisson"}, rows(), formula="count ~ a")
    found = drift(model, rows(seed=1, a=lambda a: 1e6 + a))
    assert (found.n_rows, found.n_predicted, named(found)) == (2_000, 0, {"a"})


@pytest.mark.parametrize("n_rows", [1, 7, 1_000, 20_001])
def test_counting_the_cells_beyond_each_cut_gives_the_bins(n_rows):
    columns = np.random.default_rng(n_rows).integers(-5, 5, (3, n_rows)).astype(float)
    cuts = padded([np.array([-2, 0, 0.5, 3]), np.array([1.0]), np.empty(0)])
    places = [own.searchsorted(column) for own, column in zip(cuts, columns, strict=True)]
    np.testing.assert_array_equal(bins_of(columns, cuts), places)
    counts = [np.bincount(own, minlength=5) for own in places]
    np.testing.assert_array_equal(bin_counts(columns, cuts), counts)
