"""Two models on the same rows."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import mean_tweedie_deviance

from betahat.evaluation.evaluate import EvaluateOptions, evaluate
from tests.designing import refusal
from tests.fitting import LIMITS, fit, predictions, table

OLS, LOGISTIC = {"type": "ols"}, {"type": "logistic"}


def rows(seed, n=120):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    sold = np.where(rng.random(n) < expit(a + b), "yes", "no")
    y, w = rng.gamma(3, np.exp(a / 2 + b / 4)), rng.integers(1, 4, n)
    return {"a": a, "b": b, "g": rng.choice(["p", "q"], n), "y": y, "sold": sold, "w": w}


def against(model, baseline, columns, block_rows=17, **options):
    options = EvaluateOptions(baseline=baseline, **options)
    return evaluate(model, table(columns, block_rows), options, LIMITS).baseline


def test_the_difference_is_a_paired_t_test():
    model, baseline = (fit(OLS, rows(0), formula=own) for own in ("y ~ a + b", "y ~ a"))
    new = rows(1)
    squares = [(new["y"] - predictions(own, new)) ** 2 for own in (model, baseline)]
    test, found = stats.ttest_rel(*squares), against(model, baseline, new, level=0.9)
    assert (found.metric, found.metrics["mse"]) == ("mse", pytest.approx(squares[1].mean()))
    assert found.difference.losses == pytest.approx(np.mean(squares, axis=1))
    expected = [test.statistic, test.pvalue, *test.confidence_interval(0.9)]
    assert np.ravel(found.difference.columns[2:]) == pytest.approx(expected)


@pytest.mark.parametrize("other", ["y ~ scale(b) + g + a", "y ~ a + b | g"])
def test_a_model_does_not_differ_from_itself_in_other_words(other):
    gamma = {"type": "glm", "family": "gamma"}
    model, baseline = (fit(gamma, rows(0), formula=own) for own in ("y ~ a + b + g", other))
    found = against(model, baseline, rows(1, 3000), block_rows=None).difference
    assert (found.columns.estimate, found.columns.std_error, found.n_deciding) == (0, 0, None)
    assert np.isnan(found.columns.p_value)


def test_clusters_count_as_the_observations():
    model, baseline = (fit(OLS, rows(0), formula=own) for own in ("y ~ a + b", "y ~ a"))
    new = rows(1) | {"firm": np.arange(120) % 8}
    squares = [(new["y"] - predictions(own, new)) ** 2 for own in (model, baseline)]
    test = stats.ttest_rel(*(np.bincount(new["firm"], own) for own in squares))
    columns = against(model, baseline, new, cluster="firm").difference.columns
    assert np.ravel(columns[2:4]) == pytest.approx([test.statistic, test.pvalue])
    gap = new | {"firm": [None, *new["firm"][1:]]}
    assert "Row 0 has no value" in refusal(lambda: against(model, baseline, gap, cluster="firm"))


def test_frequencies_equal_copies_and_other_weights_have_no_scale():
    new, baseline = rows(1), fit(OLS, rows(0), formula="y ~ a")

    def figures(kind, columns):
        model = fit(OLS, rows(0), formula="y ~ b", weights="w", weight_kind=kind)
        return np.ravel(against(model, baseline, columns).difference.columns)

    copies = {name: own.repeat(new["w"]) for name, own in new.items() if name != "w"}
    assert figures("frequency", new) == pytest.approx(figures("frequency", copies))
    scaled = figures("precision", new | {"w": new["w"] * 1e6})
    assert scaled == pytest.approx(figures("precision", new))
    assert scaled[0] == pytest.approx(figures("frequency", new)[0])
    assert scaled[1] > 1.3 * figures("frequency", new)[1]


def test_deviances_are_at_the_baseline_s_power_and_other_families_meet_at_the_mse():
    def tweedie(power):
        return fit({"type": "glm", "family": "tweedie", "power": power}, rows(0), formula="y ~ a")

    model, baseline, new = tweedie(1.9), tweedie(1.2), rows(1)
    found = against(model, baseline, new)
    losses = [
        mean_tweedie_deviance(new["y"], predictions(m, new), power=1.2) for m in (model, baseline)
    ]
    assert (found.metric, found.difference.losses) == ("mean_deviance", pytest.approx(losses))
    assert against(model, fit(OLS, rows(0), formula="y ~ a"), new).metric == "mse"


def test_only_the_rows_that_both_can_score_count():
    model, baseline = (fit(OLS, rows(0), formula=own) for own in ("y ~ a", "y ~ b + g"))
    new = rows(1)
    whole = {name: own[30:] for name, own in new.items()}
    new["a"][:5], new["b"][5:25], new["g"][25:30] = np.nan, np.nan, "r"
    found, expected = (against(model, baseline, own) for own in (new, whole))
    assert found.difference.n_rows == 90
    assert found.metrics == pytest.approx(expected.metrics)
    assert np.ravel(found.difference.columns) == pytest.approx(
        np.ravel(expected.difference.columns)
    )


def test_a_baseline_may_name_another_class_as_positive():
    model, new = fit(LOGISTIC, rows(0), formula="sold ~ a + b"), rows(1)
    usual, turned = (
        against(model, fit(LOGISTIC | spec, rows(0), formula="sold ~ a"), new)
        for spec in ({"threshold": 0.3}, {"positive_class": "no", "threshold": 0.7})
    )
    assert turned.metrics == pytest.approx(usual.metrics)
    assert turned.difference.losses == pytest.approx(usual.difference.losses)


def test_several_classes_match_by_name_whatever_their_order():
    old, new = (rows(seed) | {"c": np.array(list("xyz") * 40)} for seed in (0, 1))
    model = fit(LOGISTIC, old, formula="c ~ a")
    found = against(model, fit(LOGISTIC, old, formula="c ~ a", base_levels={"c": "z"}), new)
    assert found.difference.columns.estimate == pytest.approx(0, abs=1e-9)
    assert found.metrics == pytest.approx(against(model, model, new).metrics)


def test_the_original_scale_sets_a_model_of_logarithms_against_a_glm():
    logs, new = fit(OLS, rows(0), formula="log(y) ~ a"), rows(1)
    gamma = fit({"type": "glm", "family": "gamma", "link": "log"}, rows(0), formula="y ~ a")
    predicted = predictions(logs, new, original_scale=True), predictions(gamma, new)
    losses = np.mean((new["y"] - np.array(predicted)) ** 2, axis=1)
    assert against(logs, gamma, new, original_scale=True).difference.losses == pytest.approx(losses)
    turned = against(gamma, logs, new, original_scale=True).difference.losses
    assert turned == pytest.approx(losses[::-1])


def test_on_the_original_scale_the_interval_also_pools_the_relative_errors():
    model, baseline = (fit(OLS, rows(0), formula=f"log1p(y) ~ {x}") for x in ("a + b", "a"))
    new = rows(1) | {"firm": np.arange(120) % 8}
    a, b = (predictions(own, new, original_scale=True) for own in (model, baseline))
    differences, middle = (new["y"] - a) ** 2 - (new["y"] - b) ** 2, (a + b) / 2
    dispersion = np.mean(((new["y"] - middle) / (middle + 1)) ** 2)
    pooled = dispersion * np.mean((2 * (b - a) * (middle + 1)) ** 2) / 120
    error = np.sqrt((stats.sem(differences) ** 2 + pooled) / 2)
    found = against(model, baseline, new, original_scale=True).difference.columns
    assert found.std_error == pytest.approx(stats.sem(differences))
    interval = stats.t.interval(0.95, 119, differences.mean(), error)
    assert np.ravel([found.conf_low, found.conf_high]) == pytest.approx(interval)
    assert found.p_value == pytest.approx(2 * stats.t.sf(abs(differences.mean()) / error, 119))
    clustered = against(model, baseline, new, original_scale=True, cluster="firm").difference
    columns = clustered.columns
    assert columns.statistic == pytest.approx(columns.estimate / columns.std_error)


def test_the_pooled_interval_takes_frequencies_for_copies():
    new, baseline = rows(1), fit(OLS, rows(0), formula="y ~ a")
    model = fit(OLS, rows(0), formula="log(y) ~ b", weights="w", weight_kind="frequency")
    copies = {name: own.repeat(new["w"]) for name, own in new.items() if name != "w"}
    found, expected = (
        against(model, baseline, own, original_scale=True).difference for own in (new, copies)
    )
    assert np.ravel(found.columns) == pytest.approx(np.ravel(expected.columns))
    assert found.n_deciding == expected.n_deciding


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_it_counts_the_few_rows_that_decide_the_error(cluster):
    model, baseline = (fit(OLS, rows(0), formula=own) for own in ("y ~ a + b", "y ~ a"))
    new = rows(1, 2_000) | {"firm": np.arange(2_000) // 2}
    new["y"] = predictions(model, new) + np.random.default_rng(0).normal(size=2_000)
    assert against(model, baseline, new, 300, cluster=cluster).difference.n_deciding is None
    for name, value in {"a": 0, "b": 2, "y": 1e4}.items():
        new[name][[5, 700, 1_500]] = value
    assert against(model, baseline, new, 300, cluster=cluster).difference.n_deciding in (3, 4)


@pytest.mark.parametrize(
    ("own", "other", "changes", "words"),
    [
        ((OLS, "y ~ a"), (OLS, "b ~ a"), {}, 'predicts "y", and the baseline "b"'),
        ((OLS, "y ~ a"), (OLS, "log(y) ~ a"), {}, "set `original_scale`"),
        ((OLS, "scale(y) ~ a"), (OLS, "scale(y) ~ b"), {}, "learned from other rows"),
        ((OLS, "w ~ a"), (LOGISTIC, "w ~ a"), {}, "a regression and the baseline a classifier"),
        ((LOGISTIC, "w ~ a"), (LOGISTIC, "w ~ a"), {"w": [1, 2] * 60}, "the same classes"),
        (
            (OLS, "y ~ a"),
            (OLS, "y ~ z"),
            {"z": range(120)},
            'baseline: The model needs a column "z"',
        ),
        ((OLS, "y ~ a"), (OLS, "y ~ g"), {"g": ["r", "s"] * 60}, "can score none"),
    ],
)
def test_a_baseline_that_does_not_compare_is_refused(own, other, changes, words):
    model = fit(own[0], rows(0), formula=own[1])
    baseline = fit(other[0], rows(2) | changes, formula=other[1])
    assert words in refusal(against, model, baseline, rows(1))


@pytest.mark.parametrize(("spec", "target"), [(OLS, "b"), (LOGISTIC, "sold")])
@pytest.mark.slow
def test_the_interval_covers_the_true_difference(spec, target):
    """The truth is from all the rows, and each 400 of them are one repetition."""
    model, baseline = (fit(spec, rows(0), formula=f"{target} ~ {x}") for x in ("log(y)", "a"))
    new = rows(1, 400_000)
    truth = against(model, baseline, new, None).difference.columns.estimate
    covered = []
    for start in range(0, 400_000, 400):
        part = {name: own[start : start + 400] for name, own in new.items()}
        found = against(model, baseline, part, None).difference.columns
        covered.append(found.conf_low < truth < found.conf_high)
    assert 0.93 <= np.mean(covered) <= 0.97
