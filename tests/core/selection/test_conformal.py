import numpy as np
import pytest

from betahat.data.summaries import gather
from betahat.errors import OptionError, UnavailableError
from betahat.pipeline.predict import PredictOptions, predict
from tests.fitting import UNCHECKED, fit, named, predictions, table
from tests.problems import regression


def bounds(model, columns, level=0.9):
    options = PredictOptions(interval="prediction", level=level)
    return gather(predict(model, table(columns), options), lambda block: block.bounds)


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "ridge"},
        {"type": "lasso", "penalty": 0.05},
        {"type": "kernel_ridge", "penalties": [0.1, 0.01], "tuning": {"folds": 5}},
        {"type": "ensemble", "members": [{"type": "ols"}], "bootstrap": 2},
    ],
)
@pytest.mark.slow
def test_90_percent_intervals_cover_88_to_93_percent_under_skewed_noise(spec):
    rng, covered = np.random.default_rng(1), []
    for _ in range(15):
        x = rng.normal(size=(800, 3))
        y = x @ [1, -2, 0] + rng.lognormal(size=800)
        model = fit(spec, named(x[:300], y=y[:300]), conformal=True, **UNCHECKED)
        lower, upper = bounds(model, named(x[300:]))
        covered.append(np.mean((lower <= y[300:]) & (y[300:] <= upper)))
    assert 0.88 <= np.mean(covered) <= 0.93


def test_the_reach_is_an_order_statistic_of_the_tuning_s_own_residuals():
    x, y = regression(2, n=29)
    fold = np.arange(29) % 3
    spec = {"type": "lasso", "penalties": [0.1], "tuning": {"fold_column": "fold"}}
    model = fit(spec, named(x, y=y, fold=fold), conformal=True)

    sizes = np.empty(29)
    for held in (fold == k for k in range(3)):
        other = fit({"type": "lasso", "penalty": 0.1}, named(x[~held], y=y[~held]))
        sizes[held] = np.abs(y[held] - predictions(other, named(x[held])))
    lower, upper = bounds(model, named(x), 0.8)
    np.testing.assert_allclose(upper - predictions(model, named(x)), np.sort(sizes)[24 - 1])
    np.testing.assert_allclose(lower + upper, 2 * predictions(model, named(x)))


def test_a_count_s_interval_widens_with_its_mean_and_stays_in_range():
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 4, 6_000)
    y = rng.poisson(np.exp(x))
    model = fit(
        {"type": "glm", "family": "poisson"}, {"x": x[:3000], "y": y[:3000]}, conformal=True
    )
    lower, upper = bounds(model, {"x": x[3000:]})
    covered = (lower <= y[3000:]) & (y[3000:] <= upper)
    assert lower.min() == 0
    for part in (x[3000:] < 1.5, x[3000:] > 1.5):
        assert covered[part].mean() == pytest.approx(0.9, abs=0.03)


def test_a_row_of_four_times_the_weight_gets_half_the_width():
    x, y = regression(4)
    model = fit({"type": "ridge"}, named(x, y=y, w=np.ones(60)), weights="w", conformal=True)
    widths = np.diff(bounds(model, named(x[:2], w=[1, 4])), axis=0)[0]
    assert widths[0] == pytest.approx(2 * widths[1])


def test_says_how_to_get_what_it_cannot_give():
    x, y = regression(5, n=12, p=2)
    with pytest.raises(UnavailableError, match="conformal"):
        bounds(fit({"type": "ridge"}, named(x, y=y)), named(x))
    with pytest.raises(UnavailableError, match=r"0\.923 at most"):
        bounds(fit({"type": "ridge"}, named(x, y=y), conformal=True), named(x), 0.95)
    with pytest.raises(OptionError, match="for regressions"):
        fit({"type": "lda"}, named(x, y=y > 2), conformal=True)
