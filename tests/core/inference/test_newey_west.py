import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.linalg import toeplitz

from betahat.data.limits import Limits
from betahat.errors import InputError
from betahat.inference.newey_west import default_lags
from tests.coded import with_codes
from tests.designing import refusal
from tests.fitting import UNCHECKED, fit, warning_codes
from tests.simulated import FORMULA, covariance, design, draw, draw_classes, glm, std_errors

HAC = {"type": "ols", "covariance": "hac"}
TIMED = HAC | {"time_column": "t"}
DAYS = np.datetime64("2023-12-01") + np.arange(150)


def shuffled(table):
    order = np.random.default_rng(0).permutation(len(table["y"]))
    return {name: np.asarray(column)[order] for name, column in table.items()}


@pytest.mark.parametrize("block_rows", [1, 3, 17, None])
@pytest.mark.parametrize("lags", [0, 1, 7, 149])
def test_least_squares_whatever_the_blocks(lags, block_rows):
    table = draw()
    options = {"formula": FORMULA, "weights": "w", "block_rows": block_rows} | UNCHECKED
    model = fit(HAC | {"lags": lags}, table, **options)
    oracle = sm.WLS(table["y"], design(table), table["w"]).fit(
        cov_type="HAC", cov_kwds={"maxlags": lags, "use_correction": True}
    )
    assert_allclose(covariance(model), oracle.cov_params(), rtol=1e-9)


def test_several_classes():
    table, spec = draw_classes(3), HAC | {"type": "logistic", "lags": 3}
    oracle = sm.MNLogit(table["y"], design(table)).fit(disp=0)
    scores, bread = oracle.model.score_obs(oracle.params.ravel("F")), oracle.cov_params()
    meat = scores.T @ toeplitz(np.maximum(1 - np.arange(300) / 4, 0)) @ scores * 300 / 290
    found = covariance(fit(spec, table, formula=FORMULA, block_rows=70))
    assert_allclose(found, bread @ meat @ bread, rtol=1e-6)


def test_the_default_lags_are_kept_in_the_spec():
    assert list(map(default_lags, [2, 99, 100, 272, 273, 51_199, 51_200])) == [
        1,
        3,
        4,
        4,
        5,
        15,
        16,
    ]
    model = fit(HAC, draw(), formula=FORMULA)
    assert model.fit.settled == {"lags": 4}
    assert_allclose(covariance(model), covariance(fit(HAC | {"lags": 4}, draw(), formula=FORMULA)))


@pytest.mark.parametrize("memory", [10**9, 30_000], ids=["at once", "in spans"])
@pytest.mark.parametrize("codes", [False, True])
@pytest.mark.parametrize("spec", [HAC, glm("poisson") | {"covariance": "hac"}])
def test_rows_in_any_order_follow_their_times(spec, codes, memory):
    table = draw("poisson", "log") | {"t": np.arange(150.0) ** 2 - 50}
    expected = covariance(fit(spec, table, formula=FORMULA))
    backwards = {name: column[::-1] for name, column in table.items()}
    halves = {name: np.roll(column, 60) for name, column in table.items()}
    options = {"formula": FORMULA, "block_rows": 20, "limits": Limits(memory)} | UNCHECKED
    for rows in (table, backwards, halves, shuffled(table)):
        with with_codes(codes):
            model = fit(spec | {"time_column": "t"}, rows, **options)
        assert_allclose(covariance(model), expected, rtol=1e-7)


def test_absorbed_factors_give_the_errors_of_their_columns():
    table = shuffled(draw() | {"t": np.arange(150)})
    absorbed = fit(TIMED, table, formula="y ~ x1 + x2 | g + c")
    explicit = fit(TIMED, table, formula="y ~ x1 + x2 + g + factor(c)")
    assert_allclose(std_errors(absorbed)[1:], std_errors(explicit)[1:3])


def _zoned():
    """Every ten minutes, through the night on which the clocks go back."""
    instants = np.datetime64("2024-10-26T12:00:00") + 600 * np.arange(150)
    ahead = np.where(instants < np.datetime64("2024-10-27T01:00:00"), 2, 1)
    return [f"{at + 3600 * hours}+0{hours}:00" for at, hours in zip(instants, ahead, strict=True)]


@pytest.mark.parametrize(
    ("times", "date_format"),
    [
        (DAYS.astype(str), None),
        (DAYS.astype(str), "%d/%m/%Y"),
        ([f"{day:%d/%m/%Y}" for day in DAYS.tolist()], None),
        ([f"{day:%b %d, %Y}" for day in DAYS.tolist()], None),
        ([f"01/{1 + k % 12}/{2000 + k // 12}" for k in range(150)], "%d/%m/%Y"),
        ([int(f"15{1 + k % 12:02}{2000 + k // 12}") for k in range(150)], "%d%m%Y"),
        (np.arange(150), "%d/%m/%Y"),
        (_zoned(), None),
    ],
)
def test_dates_are_in_the_order_of_time(times, date_format):
    table = {name: draw()[name] for name in ("x1", "y")}
    model = fit(TIMED, shuffled(table | {"t": times}), formula="y ~ .", date_format=date_format)
    assert_allclose(covariance(model), covariance(fit(HAC, table, formula="y ~ x1")))


@pytest.mark.parametrize(
    ("times", "reason"),
    [
        ([f"week {k}" for k in range(150)], "numbers or dates"),
        (list(map(str, range(150))), "numbers or dates"),
        ([f"01/{1 + k % 12}/{2000 + k // 12}" for k in range(150)], "`date_format`"),
        ([*range(20), *range(19, 149)], "Rows 19 and 20 have the same time"),
        ([*range(149), 3], "Rows 3 and 149 have the same time"),
        (np.arange(150) // 2, "Rows 0 and 1 have the same time"),
    ],
)
def test_times_with_no_one_order_are_refused(times, reason):
    assert reason in refusal(fit, TIMED, draw() | {"t": times}, formula=FORMULA, block_rows=20)


def test_what_is_no_series_is_refused():
    with pytest.raises(InputError, match="only 150 rows"):
        fit(HAC | {"lags": 150}, draw(), formula=FORMULA)
    with pytest.raises(InputError, match="frequency weight"):
        fit(HAC, draw(), formula=FORMULA, weights="w", weight_kind="frequency")


def test_the_warning_recommends_it_and_then_ends():
    rng = np.random.default_rng(0)
    x, errors = rng.normal(size=300), np.convolve(rng.normal(size=304), [1] * 5, "valid")
    table = {"x": x, "y": 2 * x + errors}
    [warning] = fit({"type": "ols"}, table).notices
    assert (warning.code, "covariance: hac" in warning.message) == ("autocorrelation", True)
    assert warning_codes(fit(HAC, table)) == []
