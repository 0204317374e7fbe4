"""A warning's `fix`, sent to `refit`, makes the warning go."""

from typing import get_args

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from betahat.notices import Code
from betahat_service.tasks.fixes import RULES
from tests.server import ok
from tests.service.lines import OLS

# Their remedy lies in the data, or is a choice that only the user can make.
WITHOUT_FIX = {
    *("categories_read_as_numbers", "collinearity", "covariance_ignored", "degenerate_fold"),
    *("few_clusters", "few_rows_per_level", "high_leverage", "ignored_columns", "imputed"),
    *("indefinite_covariance", "missing_code", "non_normal_residuals", "numbers_kept_as_text"),
    *("outlier", "similar_levels", "skipped_lines", "text_read_as_missing"),
    *("text_read_as_numbers", "totals_row", "unbalanced_total", "undefined_metric", "heavy_tails"),
}


def _table(n=400):
    rng = np.random.default_rng(1)
    x, z, noise = rng.uniform(0, 4, n), rng.normal(size=n), rng.normal(size=n)
    few, g = np.arange(n) % 4, np.array(list("abcde"))[rng.integers(5, size=n)]
    columns = {
        "x": x,
        "z": z,
        "my x": x,
        "twice": 2 * z,
        "few": few,
        "g": g,
        "k": 1 + few % 2,
        "gappy": np.where(few, z, None),
        "years": rng.uniform(0.5, 2, n),
        "line": 1 + x + noise,
        "fan": x + noise * (0.2 + x),
        "series": x + lfilter([1], [1, -0.8], noise),
        "fan_series": x + lfilter([1], [1, -0.8], noise) * (0.1 + x),
        "bent": np.sqrt(x + 0.2) * 9 + z + noise / 2,
        "bent_few": (few - 1) ** 2 + noise,
        "product": 3 * x * (z + 3) + noise,
        "count": rng.negative_binomial(2, 2 / (2 + np.exp(1 + x / 3))),
        "even": rng.binomial(6, expit(x / 4)),
        "none_in_a": rng.poisson(3, n) * (g != "a"),
        "split": x > 2,
        "thirds": np.digitize(x, [1, 3]),
        "rare": rng.random(n) < expit(z - 3),
        "risk": (rng.random(n) < np.minimum(np.exp(x - 3), 1)) * 1,
        "bent_both": (few - 1) ** 2 + (x - 2) ** 2 + noise,
        "hump": rng.poisson(np.exp(2 - (x - 2) ** 2 / 2)),
    }
    return {name: values.tolist() for name, values in columns.items()}


TABLE = _table()
LOGISTIC, POISSON = {"type": "logistic"}, {"type": "glm", "family": "poisson"}
RIDGE, HC3 = {"type": "ridge", "penalty": 0.01}, {"model": {"covariance": "hc3"}}
CLUSTERED = {"covariance": "cluster", "cluster": "g"}


def case(code, model, what, fix=..., **roles):
    """`fix` is given where its very form matters, and is None where there must be none."""
    roles |= {"formula": what} if "~" in what else {"target": what}
    return pytest.param(code, {"model": model} | roles, fix, id=f"{code}-{model['type']}-{what}")


CASES = [
    case("heteroscedasticity", OLS, "fan ~ x", HC3),
    case("heteroscedasticity", OLS, "fan_series ~ x", {"model": {"covariance": "hac"}}),
    case("heteroscedasticity", OLS | {"bounds": [{"term": "z", "lower": 0.5}]}, "fan ~ x + z"),
    case("heteroscedasticity", RIDGE, "fan ~ x", None),
    case("autocorrelation", OLS | {"covariance": "hc3"}, "series ~ x"),
    case("heteroscedasticity", OLS, "fan ~ s(x)", None),
    case("autocorrelation", OLS, "series ~ s(x)", None),
    case("overdispersion", POISSON, "count ~ x", HC3),
    case("overdispersion", POISSON, "count ~ s(x)", {"model": {"family": "negative_binomial"}}),
    case("overdispersion", POISSON | {"penalty": 0.01}, "count ~ x + z"),
    case("nonlinearity", OLS, "bent ~ x + z", {"formula": "bent ~ s(x) + z"}),
    case(
        "nonlinearity", OLS, "bent_both ~ x + few", {"formula": "bent_both ~ s(x) + s(few, k = 4)"}
    ),
    case("nonlinearity", OLS, "bent ~ x + z + (1 | g)"),
    case(
        "nonlinearity", POISSON | {"firth": True}, "hump ~ x", {"formula": "hump ~ ns(x, df = 4)"}
    ),
    case("nonlinearity", OLS, "bent ~ z + `my x` - 1 + g"),
    case("nonlinearity", OLS, "bent_few ~ few"),
    case("nonlinearity", OLS | {"covariance": "hc3"}, "bent", features=["z", "my x"]),
    case("nonlinearity", RIDGE, "bent", exclude=sorted(TABLE.keys() - {"bent", "x", "z"})),
    case("nonlinearity", OLS, "bent ~ x * z", None),
    case("nonlinearity", OLS, "product ~ x + z", None),
    case("nonlinearity", OLS | {"bounds": [{"term": "x", "lower": 0}]}, "bent ~ z + x", None),
    case("separation", LOGISTIC, "split ~ x", {"model": {"firth": True}}),
    case("separation", LOGISTIC | {"bounds": [{"term": "x", "lower": 0}]}, "split ~ x + z"),
    case("separation", {"type": "glm", "family": "binomial", "link": "probit"}, "split ~ x"),
    case("separation", LOGISTIC | CLUSTERED, "thirds ~ x"),
    case("separation", POISSON, "none_in_a ~ g"),
    case("separation", POISSON, "none_in_a ~ s(x) + g", {"formula": "none_in_a ~ s(x) + (1 | g)"}),
    case("separation", LOGISTIC, "split ~ x + (1 | g)", None),
    case("separation", POISSON | {"family": "negative_binomial", "theta": 9}, "none_in_a ~ g"),
    case("imbalance", LOGISTIC, "rare ~ z"),
    case("imbalance", {"type": "lda", "positive_class": False}, "rare ~ z"),
    case("imbalance", LOGISTIC, "rare ~ 1", None),
    case("imbalance", {"type": "ensemble", "members": [LOGISTIC]}, "rare ~ z", None),
    case("aliased", OLS, "line ~ z + twice + x", {"formula": "line ~ z + x"}),
    case(
        "aliased", OLS, "line ~ (z + x)^2 + twice", {"formula": "line ~ (z + x)^2 + twice - twice"}
    ),
    case("aliased", OLS, "line ~ x + k | few", {"formula": "line ~ x | few"}),
    case("aliased", OLS, "line", {"features": ["x", "z"]}, features=["x", "my x", "z", "twice"]),
    case("aliased", LOGISTIC, "rare", exclude=sorted(TABLE.keys() - {"rare", "z", "twice"})),
    case("aliased", OLS, "line ~ k + factor(few)", None),
    case("exposure_added", OLS, "count ~ x", exposure="years"),
    case("exposure_added", POISSON | {"link": "sqrt"}, "even ~ x", exposure="years"),
    case("exposure_added", OLS, "fan ~ x", None, exposure="years"),
    case("at_boundary", {"type": "glm", "family": "binomial", "link": "log"}, "risk ~ x"),
    case("not_converged", POISSON | {"family": "negative_binomial"}, "even ~ x"),
    case("penalty_at_edge", {"type": "lasso", "penalties": [9, 0.9]}, "line ~ x + z"),
    case("penalty_at_edge", LOGISTIC | {"penalties": [9, 3]}, "rare ~ x + z"),
    case("penalty_at_edge", {"type": "lasso", "penalties": [9, 3]}, "line ~ z", None),
    case("rows_dropped", OLS, "line ~ gappy", {"missing": "impute"}),
    case("rows_dropped", OLS, "gappy ~ x", None),
    case("rows_dropped", OLS, "line ~ x", None, offset="gappy"),
]


def warnings_of(model):
    return {warning["code"]: warning for warning in model["warnings"]}


@pytest.mark.parametrize(("code", "recipe", "expected"), CASES)
def test_a_fix_makes_its_warning_go(client, code, recipe, expected):
    model = ok(client.post("/v1/models", json=recipe | {"columns": TABLE}), 201)
    fix = warnings_of(model)[code]["fix"]
    assert fix is not None if expected is ... else fix == expected
    for other, warning in warnings_of(model).items():
        if warning["fix"] is not None:
            request = {"columns": TABLE, "changes": warning["fix"]}
            mended = ok(client.post(f"/v1/models/{model['id']}/refit", json=request), 201)
            assert other != code or code not in warnings_of(mended)


def test_a_term_that_a_fix_removes_does_not_come_back_as_a_smooth(client):
    columns = {name: TABLE[name] for name in ("line", "x", "z", "twice")}
    request = {"model": OLS, "formula": "line ~ s(.) + z + twice", "columns": columns}
    model = ok(client.post("/v1/models", json=request), 201)
    request = {"columns": columns, "changes": warnings_of(model)["aliased"]["fix"]}
    assert not ok(client.post(f"/v1/models/{model['id']}/refit", json=request), 201)["warnings"]


def test_every_code_has_a_fix_that_is_tried_or_is_known_to_have_none():
    tried = {code for code, _, fix in (own.values for own in CASES) if fix is not None}
    assert tried == RULES.keys()
    assert sorted([*tried, *WITHOUT_FIX]) == sorted(get_args(Code))
