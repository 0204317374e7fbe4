"""Metrics on a labelled table, against scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import logit
from sklearn import metrics

from betahat.data.limits import Limits
from betahat.evaluation.evaluate import EvaluateOptions, evaluate
from tests.designing import refusal
from tests.fitting import LIMITS, fit, predictions, table

LINE = {"x": [1, 2, 3], "f": ["a", "b", "a"], "y": [2, 4, 6]}


def evaluated(model, columns, on_unusable=None, limits=LIMITS, **options):
    options = EvaluateOptions(on_unusable, **options)
    return evaluate(model, table(columns, block_rows=7), options, limits)


def gini(y, predicted, weights, exposure=1):
    """By its definition."""
    rates, sizes = (predicted / exposure).round(10), weights * exposure
    steps = [rates == rate for rate in np.unique(rates)]
    size, actual = (
        np.cumsum([0, *(w[rows].sum() for rows in steps)]) for w in (sizes, weights * y)
    )
    return 1 - 2 * np.trapezoid(actual / actual[-1], size / size[-1])


def two_class_metrics(y, probability, classes, w):
    line = sm.GLM(y, sm.add_constant(logit(probability)), sm.families.Binomial(), freq_weights=w)
    intercept, slope = line.fit(tol=1e-13).params
    return {
        "actual": w @ y,
        "expected": w @ probability,
        "precision": metrics.precision_score(y, classes, sample_weight=w, zero_division=np.nan),
        "recall": metrics.recall_score(y, classes, sample_weight=w),
        "specificity": metrics.recall_score(y, classes, sample_weight=w, pos_label=0),
        "f1": metrics.f1_score(y, classes, sample_weight=w),
        "average_precision": metrics.average_precision_score(y, probability, sample_weight=w),
        "calibration_intercept": intercept,
        "calibration_slope": slope,
    }


def labelled(seed, n_classes=0):
    """The feature takes few values, so that scores tie."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 8, 150)
    y = rng.binomial(n_classes - 1, 0.2 + x / 12) if n_classes else rng.gamma(4, 0.3 + x / 20)
    return {"x": x, "y": y, "w": rng.choice([0, 0.5, 1, 3], 150)}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("family", "power"),
    [("gaussian", 0), ("poisson", 1), ("tweedie", 1.5), ("gamma", 2), ("inverse_gaussian", 3)],
)
def test_regression_metrics(family, power, weighted):
    spec = {"type": "glm", "family": family, "power": power if family == "tweedie" else None}
    model, new = fit(spec, labelled(0), weights="w"), labelled(1)
    weights = {"sample_weight": new["w"] if weighted else np.ones(len(new.pop("w")))}
    pair = new["y"], predictions(model, new)
    result = evaluated(model, new)
    assert result.n_rows == np.count_nonzero(weights["sample_weight"])
    assert result.metrics == pytest.approx(
        {
            "mse": metrics.mean_squared_error(*pair, **weights),
            "rmse": metrics.root_mean_squared_error(*pair, **weights),
            "mae": metrics.mean_absolute_error(*pair, **weights),
            "r_squared": metrics.r2_score(*pair, **weights),
            "mean_deviance": metrics.mean_tweedie_deviance(*pair, power=power, **weights),
            "actual": pair[0] @ weights["sample_weight"],
            "expected": pair[1] @ weights["sample_weight"],
            "gini": gini(*pair, weights["sample_weight"]),
        },
        rel=1e-10,
    )


@pytest.mark.parametrize(("n_classes", "threshold"), [(2, None), (2, 0.3), (3, None)])
def test_classification_metrics(n_classes, threshold):
    model = fit({"type": "logistic"}, labelled(0, n_classes), weights="w")
    new = labelled(1, n_classes)
    y, weights, scores = new["y"], {"sample_weight": new["w"]}, predictions(model, new)
    classes = scores.argmax(axis=1) if threshold is None else scores[:, 1] >= threshold
    scores = scores[:, 1] if n_classes == 2 else scores
    result = evaluated(model, new, threshold=threshold)
    np.testing.assert_allclose(result.confusion, metrics.confusion_matrix(y, classes, **weights))
    of_two = two_class_metrics(y, scores, classes, new["w"]) if n_classes == 2 else {}
    assert result.metrics == pytest.approx(
        {
            **of_two,
            "accuracy": metrics.accuracy_score(y, classes, **weights),
            "log_loss": metrics.log_loss(y, scores, **weights),
            "auc": metrics.roc_auc_score(y, scores, multi_class="ovr", **weights),
            "brier": metrics.brier_score_loss(y, scores, **weights),
        },
        rel=1e-10,
    )


def test_an_undefined_metric_is_not_a_number():
    constant = evaluated(fit({"type": "ols"}, LINE), LINE | {"y": [0.1] * 3}).metrics
    assert np.isnan(constant["r_squared"])
    classifier = fit({"type": "logistic"}, labelled(0, 2), features=["x"])
    one_class = evaluated(classifier, {"x": [0, 7], "y": [1, 1]})
    assert np.isnan(one_class.metrics["auc"])
    assert one_class.confusion.tolist() == [[0, 0], [1, 1]]


def test_the_target_is_transformed_as_in_the_fit():
    model = fit({"type": "ols"}, LINE, formula="scale(y) ~ x")
    assert evaluated(model, {"x": [1, 2], "Y": [4, 6]}).metrics["mae"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("missing", "on_unusable", "n_rows", "mae"),
    [
        ("drop", None, 1, 1),
        ("impute", None, 2, 3),
        ("drop", "impute", 2, 3),
        ("error", "null", 1, 1),
    ],
)
def test_gaps_are_treated_as_in_the_fit_unless_told_otherwise(missing, on_unusable, n_rows, mae):
    model = fit({"type": "ols"}, LINE, features=["x"], missing=missing)
    result = evaluated(model, {"x": [1, None, 3], "y": [3, 9, None]}, on_unusable)
    assert (result.n_rows, result.n_dropped) == (n_rows, 3 - n_rows)
    assert result.metrics["mae"] == pytest.approx(mae)


@pytest.mark.parametrize(
    ("spec", "formula", "changes", "words"),
    [
        ({"type": "ols"}, "y ~ f", {"f": ["a", "c", "a"]}, 'Row 1 has the level "c"'),
        ({"type": "ols"}, "y ~ x", {"x": [1, None, 3]}, 'Row 1 has no value for "x"'),
        ({"type": "ols"}, "y ~ x", {"y": [None] * 3}, "No row has"),
        ({"type": "ols"}, "y ~ x", {"y": ["a"] * 3}, "must hold numbers"),
        ({"type": "ols"}, "log(y) ~ x", {"y": [1, 1, 0]}, "in row 2"),
        ({"type": "glm", "family": "poisson"}, "y ~ x", {"y": [1, -1, 0]}, "ow 1"),
        ({"type": "logistic"}, "f ~ x", {"f": ["a", "b", "c"]}, 'Row 2 has "c"'),
    ],
)
def test_a_row_that_cannot_be_scored_is_named(spec, formula, changes, words):
    model = fit(spec, LINE, formula=formula, missing="error")
    assert words in refusal(evaluated, model, LINE | changes)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("far", [300, 1e5])
@pytest.mark.parametrize(
    "spec",
    [
        {"type": "logistic"},
        {"type": "kernel_logistic", "kernel": "linear", "penalty": 0.01},
        {"type": "ensemble", "members": [{"type": "logistic"}, {"type": "lda"}]},
    ],
)
def test_the_auc_ranks_rows_whose_probabilities_round_to_one(spec, far, n_classes):
    last = n_classes - 1
    model = fit(spec, labelled(0, n_classes), features=["x"])
    new = {"x": far + np.arange(4), "y": [0, last, 0, last]}
    assert (predictions(model, new)[:, last] == 1).all()
    assert evaluated(model, new).metrics["auc"] == 0.75


SHORT_OF_MEMORY = Limits(memory_bytes=10_000)  # so the rows are ranked in a dozen slices or more


def claims(seed, n=400):
    """Few distinct rates, each with many exposures."""
    rng = np.random.default_rng(seed)
    zone, years = rng.integers(0, 6, n), rng.uniform(0.01, 3, n)
    y, w = rng.poisson(years * np.exp(zone / 4 - 1)), rng.choice([0.5, 1, 3], n)
    return {"zone": zone, "years": years, "y": y, "w": w}


def tariff():
    spec = {"type": "glm", "family": "poisson"}
    return fit(spec, claims(0), formula="y ~ factor(zone)", exposure="years", weights="w")


def arrays(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


@pytest.mark.parametrize("limits", [LIMITS, SHORT_OF_MEMORY])
def test_rows_of_one_rate_stay_tied_whatever_their_exposures(limits):
    model, new = tariff(), claims(1)
    result, predicted = evaluated(model, new, limits=limits, bins=100), predictions(model, new)
    assert result.exposure == "years"
    assert result.metrics["gini"] == pytest.approx(
        gini(new["y"], predicted, new["w"], new["years"])
    )
    zones = np.argsort(predictions(model, {"zone": range(6), "years": [1] * 6}))
    by_zone = [1, new["w"] * new["years"], new["w"] * new["y"], new["w"] * predicted]
    expected = [np.bincount(new["zone"], own * np.ones(400))[zones] for own in by_zone]
    np.testing.assert_allclose(result.bins.amounts, expected, rtol=1e-12)
    np.testing.assert_allclose(result.bins.lowest, result.bins.highest, rtol=1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("limits", [LIMITS, SHORT_OF_MEMORY])
@pytest.mark.parametrize("count", [1, 4, 7])
def test_bins_are_equal_in_exposure_to_within_a_row(count, limits):
    new = claims(1) | {"zone": np.random.default_rng(2).uniform(0, 5, 400)}
    model = fit({"type": "glm", "family": "poisson"}, new, formula="y ~ zone", exposure="years")
    bins = evaluated(model, new, limits=limits, bins=count).bins
    np.testing.assert_allclose(bins.amounts.size, new["years"].sum() / count, atol=3)
    assert (bins.highest[:-1] < bins.lowest[1:]).all()
    rates = predictions(model, new) / new["years"]
    places = bins.highest.searchsorted(rates * (1 - 1e-12))
    np.testing.assert_array_equal(bins.amounts.actual, np.bincount(places, new["y"]))


@pytest.mark.parametrize(
    ("offset", "label"),
    [("log(years * 12/365)", "years * 12/365"), ("logs", "exp(logs)"), ("log(years)", "years")],
)
def test_an_exposure_is_found_however_it_is_written(offset, label):
    rows = claims(0) | {"logs": np.log(claims(0)["years"])}
    spec = {"type": "glm", "family": "poisson"}
    result = evaluated(fit(spec, rows, formula=f"y ~ offset({offset})"), rows, bins=5)
    assert (result.exposure, len(result.bins.lowest)) == (label, 1)
    assert result.metrics["gini"] == pytest.approx(0, abs=1e-12)


def test_a_mean_outside_the_family_s_range_has_no_deviance():
    spec = {"type": "glm", "family": "poisson", "link": "identity"}
    model, new = fit(spec, LINE, features=["x"]), {"x": [-50, 1], "y": [0, 2]}
    result = evaluated(model, new, baseline=fit(spec | {"link": "log"}, LINE, features=["x"]))
    assert np.isnan([result.metrics["mean_deviance"], result.baseline.difference.losses[0]]).all()


def test_an_offset_that_multiplies_nothing_is_no_exposure():
    model = fit({"type": "ols"}, claims(0), formula="y ~ zone + offset(log(years))")
    assert evaluated(model, claims(1)).exposure is None


@pytest.mark.parametrize("limits", [LIMITS, SHORT_OF_MEMORY])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_each_group_has_the_metrics_that_it_would_have_alone(n_classes, limits):
    spec = {"type": "logistic"} if n_classes else {"type": "glm", "family": "gamma"}
    model, new = fit(spec, labelled(0, n_classes), weights="w"), labelled(1, n_classes)
    sites = np.random.default_rng(2).choice(np.array(["b", "a", "c", None]), 150)
    sites[new["w"] == 0], sites[np.flatnonzero(new["w"])[0]] = "weightless", "lone"
    result = evaluated(model, new | {"site": list(sites)}, limits=limits, by="SITE")
    assert [group.level for group in result.groups] == ["a", "b", "c", "lone", None]
    assert result.metrics == pytest.approx(evaluated(model, new).metrics, rel=1e-9)
    for level, n_rows, found in result.groups:
        alone = evaluated(model, arrays(new, sites == level))
        assert n_rows == alone.n_rows
        assert found == pytest.approx(alone.metrics, rel=1e-8, nan_ok=True)


def test_thresholds_count_a_probability_that_equals_one_as_positive():
    model, new = fit({"type": "logistic"}, labelled(0, 2), weights="w"), labelled(1, 2)
    probability = predictions(model, new)[:, 1]
    thresholds = [0.6, 0, np.median(probability), 1, 0.6]
    found = evaluated(model, new, thresholds=thresholds).thresholds
    for at, threshold in enumerate(thresholds):
        expected = two_class_metrics(new["y"], probability, probability >= threshold, new["w"])
        for name, values in found.items():
            assert values[at] == pytest.approx(expected[name], nan_ok=True), name


def test_the_metrics_of_two_classes_are_about_the_positive_one():
    old, new = labelled(0, 2), labelled(1, 2)
    first = fit({"type": "logistic", "positive_class": 0}, old, weights="w")
    flipped = fit({"type": "logistic"}, old | {"y": 1 - old["y"]}, weights="w")
    expected = evaluated(flipped, new | {"y": 1 - new["y"]}).metrics
    assert evaluated(first, new).metrics == pytest.approx(expected)


@pytest.mark.parametrize(("stretch", "shift"), [(1, 0), (1000, 0), (0.001, 5), (-3, 200)])
def test_the_calibration_line_is_found_however_far_off_the_model_is(stretch, shift):
    model, new = fit({"type": "logistic"}, labelled(0, 2), features=["x"]), labelled(1, 2)
    x, (intercept, slope) = shift + stretch * new["x"], model.fit.predictor.coefficients
    found = evaluated(model, {"x": x, "y": new["y"]}).metrics
    line = found["calibration_intercept"] + found["calibration_slope"] * (intercept + slope * x)
    best = sm.Logit(new["y"], sm.add_constant(new["x"])).fit(disp=False, tol=1e-13)
    np.testing.assert_allclose(line, best.fittedvalues, atol=1e-8)


@pytest.mark.parametrize(
    "x", [[0, 1, 2, 3], [0, 1, 1, 3], [3, 2, 1, 0], [2, 2, 2, 2], [2, 2 + 1e-14] * 2]
)
def test_log_odds_that_separate_the_classes_have_no_calibration_line(x):
    model = fit({"type": "logistic"}, labelled(0, 2), features=["x"])
    found = evaluated(model, {"x": x, "y": [0, 0, 1, 1]}).metrics
    assert np.isnan([found["calibration_intercept"], found["calibration_slope"]]).all()


def test_a_target_that_is_ever_negative_has_no_gini():
    model = fit({"type": "ols"}, LINE, features=["x"])
    result = evaluated(model, LINE | {"y": [2, -1, 6]}, by="f")
    assert np.isnan([result.metrics["gini"], result.groups[1].metrics["gini"]]).all()
    assert result.groups[0].metrics["gini"] == pytest.approx(0.25)


@pytest.mark.parametrize("limits", [LIMITS, SHORT_OF_MEMORY])
def test_curves_are_few_points_of_the_exact_ones(limits):
    rng = np.random.default_rng(0)
    new = {"x": (x := rng.normal(size=3000)), "y": rng.binomial(1, 1 / (1 + np.exp(3 - x)))}
    model = fit({"type": "logistic"}, new)
    options = EvaluateOptions(curves=True)
    [(others, hits)] = evaluate(model, table(new, 500), options, limits).curves.values()
    false, true, _ = metrics.roc_curve(new["y"], x, drop_intermediate=False)
    exact = {*zip(np.rint(false * others[-1]), np.rint(true * hits[-1]), strict=True)}
    assert {*zip(others, hits, strict=True)} < exact
    area = np.trapezoid(hits / hits[-1], others / others[-1])
    assert area == pytest.approx(metrics.auc(false, true), abs=1e-3)


def along(values, **options):
    """Each band's name and rows. Its sums are checked."""
    n = len(values)
    new = {"x": np.arange(n), "y": np.ones(n), "z": values}
    [found] = evaluated(
        fit({"type": "ols"}, LINE, features=["x"]), new, along=["z"], **options
    ).along
    assert sum(band.amounts.expected for band in found.bands) == pytest.approx(n * (n - 1))
    assert all(band.amounts.actual == band.amounts.n_rows for band in found.bands)
    return [(*band[:3], band.amounts.n_rows) for band in found.bands]


def test_numbers_are_banded_by_their_values_or_their_deciles():
    assert along([3, 1, None, 3]) == [(None, 1, 1, 1), (None, 3, 3, 2), (None, None, None, 1)]
    assert along(list(range(100))) == [(None, k, k + 9, 10) for k in range(0, 100, 10)]
    mostly_nine = along([*range(-30, 0), *[9] * 970])
    assert mostly_nine == [(None, -30, -1, 30), (None, 9, 9, 970)]


def test_text_keeps_its_commonest_levels():
    bands = along([f"level {k}" for k in range(30) for _ in range(1 + (k >= 11))] + [None])
    assert [band[0] for band in bands] == [*(f"level {k}" for k in range(11, 30)), "(other)", None]
    assert bands[-2][-1] == 11
    assert along([True, False, True]) == [(False, None, None, 1), (True, None, None, 2)]


def test_dates_are_banded_in_the_order_of_time():
    days = ["02/01/2024", "13/12/2023", "01/02/2024"]
    assert [band[1] for band in along(days)] == ["2023-12-13", "2024-01-02", "2024-02-01"]
    assert [band[0] for band in along(days[::2])] == sorted(days[::2])  # day or month?
    assert along(days[::2], date_format="%m/%d/%Y")[0][1] == "2024-01-02"


def test_the_original_scale_is_that_of_predict():
    model, new = fit({"type": "ols"}, labelled(0), formula="log10(y) ~ x"), labelled(1)
    found = evaluated(model, new, original_scale=True).metrics
    predicted = predictions(model, new, original_scale=True)
    assert found["mse"] == pytest.approx(metrics.mean_squared_error(new["y"], predicted))
    assert found["actual"] == pytest.approx(new["y"].sum())


@pytest.mark.parametrize(
    ("n_classes", "options", "words"),
    [
        (0, {"thresholds": [0.5]}, "two classes"),
        (3, {"bins": 5}, "each of 3 classes"),
        (3, {"along": ["x"]}, "`along` needs one prediction"),
        (0, {"by": "xx"}, 'no column "xx"'),
        (0, {"along": ["xx"]}, 'no column "xx"'),
        (0, {"by": "id"}, "over 1,000 distinct values"),
        (0, {"original_scale": True}, "is not just that"),
    ],
)
def test_what_does_not_apply_is_refused(n_classes, options, words):
    model = fit({"type": "logistic" if n_classes else "ols"}, labelled(0, n_classes))
    new = arrays(labelled(1, n_classes), np.arange(1_001) % 150) | {"id": np.arange(1_001)}
    assert words in refusal(lambda: evaluated(model, new, **options))
