"""Folds by group and by time, in tuning, in conformal intervals and in a comparison."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

from betahat.analyses.comparison import compare
from betahat.data.limits import Limits
from betahat.data.summaries import gather
from betahat.design.learning import learn_design
from betahat.design.roles import Blocking, Needs, Roles
from betahat.selection.resampling import make_folds
from tests.coded import with_codes
from tests.core.analyses.analysing import contestants
from tests.core.selection.test_tuning import GRID, class_deviance, squared, subset
from tests.designing import refusal
from tests.fitting import LIMITS, UNCHECKED, fit, named, predictions, table
from tests.problems import classification, regression, weights

BY_TIME, BY_GROUP = Blocking("t", is_time=True), Blocking("g", is_time=False)
OLS = {"type": "ols"}


def assignment(columns, blocking, count, seed=0, task="regression", block_rows=None):
    needs = Needs(task).blocked_by(blocking)
    design = learn_design(table(columns, block_rows), Roles("y ~ 1"), needs, LIMITS).design
    split = make_folds(design, count, None, seed)
    return gather(design.batches, lambda batch: (split.of(batch),))[0]


def times(n):
    """Two rows for each, in no order."""
    return np.random.default_rng(0).permutation(n) // 2


def forward(t, count):
    """Each fold's training rows and held-out rows."""
    distinct = np.unique(t)
    for seen, held in TimeSeriesSplit(count).split(distinct):
        yield np.isin(t, distinct[seen]), np.isin(t, distinct[held])


@pytest.mark.parametrize(("n", "count"), [(8, 3), (61, 4), (100, 10)])
def test_runs_of_times_are_those_of_scikit_learn(n, count):
    t = times(n) ** 2 - 9
    folds = assignment({"y": np.arange(n), "t": t}, BY_TIME, count, block_rows=7)
    for fold, (seen, held) in enumerate(forward(t, count)):
        assert ((folds < fold) == seen).all()
        assert ((folds == fold) == held).all()


def test_groups_stay_whole_in_even_folds_that_share_a_rare_class():
    g = np.random.default_rng(0).integers(60, size=600)
    columns = {"y": g < 5, "g": g}
    folds = assignment(columns, BY_GROUP, 5, task="classification")
    assert len(set(zip(g, folds, strict=True))) == 60
    assert np.ptp(np.bincount(folds)) <= np.bincount(g).max()
    assert len(set(folds[g < 5])) >= 4
    assert (folds == assignment(columns, BY_GROUP, 5, 0, "classification", block_rows=9)).all()
    assert (folds != assignment(columns, BY_GROUP, 5, 1, "classification")).any()


@pytest.mark.parametrize("by", ["time", "group"])
@pytest.mark.parametrize(
    ("spec", "problem", "loss"),
    [
        ({"type": "lasso"}, regression(1), squared),
        ({"type": "lasso"}, regression(1, n=40, p=15), squared),  # wide in the first fold alone
        ({"type": "lasso"}, regression(1, n=20, p=30), squared),
        ({"type": "elastic_net", "intercept": False}, regression(2), squared),
        ({"type": "ridge"}, regression(3, n=40, p=15), squared),
        ({"type": "kernel_ridge"}, regression(4), squared),
        ({"type": "logistic", "l1_ratio": 1}, classification(5), class_deviance),
        ({"type": "kernel_logistic"}, classification(7, n=60), class_deviance),
        (
            {"type": "glm", "family": "gamma"},
            (regression(8)[0], np.exp(regression(8)[1] / 10)),
            lambda y, mu: 2 * (y / mu - 1 - np.log(y / mu)),
        ),
    ],
)
def test_tuning_has_the_errors_of_whole_fits_to_what_each_fold_may_see(spec, problem, loss, by):
    x, y = problem
    columns, t = named(x, y=y, w=weights(1, len(y))), times(len(y))
    splits = list(forward(t, 3))
    if by == "group":
        t = t % 3
        splits = [(t != group, t == group) for group in range(3)]
    tuning = {"penalties": GRID, "tuning": {f"{by}_column": "t", "folds": 3}}
    path = fit(spec | tuning, columns | {"t": t}, weights="w", block_rows=13).fit.path

    errors, sizes = [], []
    for seen, held in splits:
        train, test = subset(columns, seen), subset(columns, held)
        models = [fit(spec | {"penalty": at}, train, weights="w", **UNCHECKED) for at in GRID]
        losses = [loss(test["y"], predictions(model, test)) for model in models]
        errors.append(np.average(losses, axis=1, weights=test["w"]))
        sizes.append(test["w"].sum())
    mean = np.average(errors, axis=0, weights=sizes)
    assert_allclose(path.cv_error, mean, 1e-3)
    assert_allclose(path.cv_std_error**2, np.average((errors - mean) ** 2, 0, sizes) / 2, 2e-2)


@pytest.mark.parametrize("kind", ["lasso", "ridge"])
def test_codes_and_little_memory_change_nothing(kind):
    x, y = regression(1, n=200, p=2)
    columns = named(x, y=y, t=times(200), shop=[f"s{k % 9}" for k in range(200)])
    spec = {"type": kind, "penalties": GRID, "tuning": {"time_column": "t"}}
    expected = fit(spec, columns).fit.path.cv_error
    assert_allclose(fit(spec, columns, limits=Limits(30_500)).fit.path.cv_error, expected)
    with with_codes():
        assert_allclose(fit(spec, columns).fit.path.cv_error, expected, 1e-4)


_TUNED = {"type": "ridge", "penalties": [1e-9], "tuning": {"time_column": "t"}}


@pytest.mark.parametrize(
    "spec",
    [
        _TUNED,
        {"type": "ensemble", "members": [_TUNED]},
        OLS | {"covariance": "hac", "time_column": "t"},
    ],
)
def test_conformal_scores_are_those_of_forecasts(spec):
    t = np.random.default_rng(0).permutation(110)
    y = np.sin(t / 9) + np.random.default_rng(1).normal(0, 0.1, 110)
    scores = [
        np.abs(y[held] - np.polyval(np.polyfit(t[seen], y[seen], 1), t[held]))
        for seen, held in forward(t, 10)
    ]
    found = fit(spec, {"y": y, "t": t}, formula="y ~ t", conformal=True).conformal
    assert found.size == 100
    assert_allclose(found.scores, np.sort(np.concatenate(scores)), atol=1e-6)


def run(candidates, columns, blocking, folds=3):
    options = {"folds": folds, "fold_column": None, "seed": 0, "blocking": blocking}
    return compare(candidates, table(columns), LIMITS, **options)


@pytest.mark.parametrize("blocking", [BY_TIME, BY_GROUP])
def test_a_comparison_hands_its_column_down_to_the_tuning(blocking):
    (x, y), t = regression(2, n=80, p=6), times(80)
    own = {"type": "ridge", "tuning": {blocking.field: blocking.column}}
    columns = named(x, y=y) | {blocking.column: t}
    bare = {"type": "ridge"}
    entries = contestants(bare, {"type": "ensemble", "members": [bare]}, own)
    found = run(entries, columns, blocking)

    folds, squares = assignment(columns, blocking, 3), []
    for fold in range(3):
        model = fit(own, subset(columns, folds < fold if blocking.is_time else folds != fold))
        held = subset(columns, folds == fold)
        squares += list(squared(held["y"], predictions(model, held)))
    assert (found.n_rows, found.n_scored) == (80, len(squares))
    assert_allclose([standing.metrics["mse"] for standing in found.standings], np.mean(squares))


def test_dates_that_only_the_whole_table_tells_apart_and_a_first_run_of_one_time():
    (x, y), t = regression(3, n=80, p=2), np.arange(80) % 4
    dates = np.array(["02/01/2024", "01/02/2024", "05/03/2024", "25/03/2024"])[t]
    entries = contestants({"type": "lasso"}, OLS | {"covariance": "hac", "time_column": "t"})
    found, expected = (run(entries, named(x, y=y, t=own), BY_TIME, None) for own in (dates, t))
    assert found.folds == 3
    for ours, theirs in zip(found.standings, expected.standings, strict=True):
        assert ours.metrics["mse"] == theirs.metrics["mse"]


def test_columns_that_make_no_folds_are_refused():
    x, y = regression(4, p=2)
    columns, entries = named(x, y=y, t=np.arange(60) % 3, g=np.ones(60)), contestants(OLS)
    assert "Lower `folds`" in refusal(run, entries, columns, BY_TIME)
    assert "has 1 distinct value in" in refusal(run, entries, columns, BY_GROUP)
    assert "has gaps" in refusal(run, entries, columns | {"t": [None, *range(59)]}, BY_TIME)
    assert "no column" in refusal(run, entries, named(x, y=y), BY_TIME)
    lasso = {"type": "lasso", "tuning": {"time_column": "t"}}
    assert "need 3" in refusal(fit, lasso, columns | {"t": np.arange(60) % 2})
