"""A design that keeps its codes gives the model that one column a level does."""

import numpy as np
import pytest

from betahat.errors import InputError
from tests.coded import assert_same_model, both_ways, with_codes
from tests.fitting import fit, predictions, warning_codes
from tests.random_formulas import Formulas, rows
from tests.seeds import seeds

OLS = {"type": "ols"}
POISSON = {"type": "glm", "family": "poisson"}
SPECS = [
    OLS,
    OLS,
    OLS | {"covariance": "hc1"},
    OLS | {"covariance": "hc3"},
    OLS | {"covariance": "cluster", "cluster": "site"},
    {"type": "glm", "family": "gamma", "link": "log"},
    {"type": "glm", "family": "gaussian", "covariance": "hc0"},
    {"type": "ridge", "penalty": 2},
    {"type": "elastic_net", "penalty": 0.01, "l1_ratio": 0.5},
    {"type": "glm", "family": "gamma", "link": "log", "penalty": 0.003, "l1_ratio": 0.5},
    {"type": "glm", "family": "gamma", "link": "log", "penalty": 0.1, "l1_ratio": 0},
]


@pytest.mark.parametrize("seed", seeds(132, quick=22))
def test_any_formula(seed):
    formulas, spec = Formulas(seed), SPECS[seed % len(SPECS)]
    formula = formulas.formula()
    if spec["type"] == "glm":
        formula = "y ~" + formula.split("~")[1]
    rng = np.random.default_rng(seed)
    columns = rows(400, seed) | {"site": rng.integers(40, size=400), "w": rng.uniform(1, 3, 400)}
    fields = {"formula": formula, "exclude": ["site", "w"]}
    fields |= formulas.choice([{}, {}, {"weights": "w"}, {"contrasts": "one_hot"}])
    try:
        dense, coded = both_ways(spec, columns, block_rows=formulas.choice([None, 150]), **fields)
    except InputError:
        with pytest.raises(InputError):
            fit(spec, columns, **fields)
        return
    assert_same_model(dense, coded, rows(60, seed + 1))


def claims(seed, n_rows=3_000, n_levels=60):
    rng = np.random.default_rng(seed)
    zone, x = rng.integers(n_levels, size=n_rows), rng.normal(size=n_rows)
    car = rng.integers(8, size=n_rows)
    eta = rng.normal(0, 0.3, n_levels)[zone] + 0.3 * x - 0.1 * car
    return {
        "y": rng.poisson(np.exp(eta)).astype(float),
        "zone": np.array([f"z{level:05}" for level in zone]),
        "region": np.array([f"r{level // 10:04}" for level in zone]),
        "car": np.array([f"c{level}" for level in car]),
        "year": 2020.0 + rng.integers(4, size=n_rows),
        "x": x,
    }


@pytest.mark.parametrize("spec", [OLS, POISSON, {"type": "glm", "family": "negative_binomial"}])
@pytest.mark.parametrize(
    "right",
    [
        "zone + car + x + year",
        "region + zone + x",
        "zone + region + x",
        "0 + x + zone + car",
        "region * car + zone:x",
        "zone + x + I(2 * x + 1) + I(zone == 'z00003')",
        "zone + I(1e9 + x) + poly(year, 2, raw = TRUE)",
    ],
)
def test_nested_crossed_and_collinear_terms(spec, right):
    columns = claims(1)
    columns["y"] *= np.random.default_rng(0).integers(1, 3, 3_000)
    dense, coded = both_ways(spec, columns, formula=f"y ~ {right}")
    assert_same_model(dense, coded, claims(2, 200), rtol=1e-3 if "1e9" in right else 1e-6)


@pytest.mark.parametrize("spec", [POISSON, {"type": "logistic"}, POISSON | {"covariance": "hc1"}])
@pytest.mark.parametrize("quiet", ["z00007|z00031", "z00000|z00020", "c3", "c0", "x"])
def test_levels_without_events(spec, quiet):
    columns = claims(3)
    is_quiet = np.isin(columns["zone"], quiet.split("|")) | (columns["car"] == quiet)
    columns["dose"] = np.where(columns["x"] > 1.5, columns["x"], 0)
    columns["y"][is_quiet | ((quiet == "x") & (columns["dose"] > 0))] = 0
    left = "I(y > 0)" if spec["type"] == "logistic" else "y"
    dense, coded = both_ways(spec, columns, formula=f"{left} ~ zone + car + x + dose")
    assert "separation" in warning_codes(coded)
    assert_same_model(dense, coded, columns)


def test_rows_that_are_nearly_certain_are_not_separated():
    columns = claims(4)
    rng = np.random.default_rng(4)
    columns["y"] = 12 * columns["x"] + rng.logistic(size=3_000) > 0
    dense, coded = both_ways({"type": "logistic"}, columns, formula="y ~ car + region + x")
    assert "separation" not in warning_codes(coded)
    assert_same_model(dense, coded, columns)


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "ridge", "penalties": [0.1, 10, 1000]},
        {"type": "lasso", "penalties": [0.003, 0.01, 0.1], "tuning": {"folds": 3}},
        {"type": "lasso", "penalty": 0.004},
        POISSON | {"penalties": [0.003, 0.03], "l1_ratio": 1, "tuning": {"folds": 3}},
        POISSON | {"penalty": 0.01, "l1_ratio": 0, "standardize": False},
    ],
)
def test_penalties_and_their_tuning(spec):
    dense, coded = both_ways(spec, claims(5), formula="y ~ zone + car + x + year")
    assert_same_model(dense, coded, claims(6, 100))


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "logistic"},
        {"type": "logistic", "penalty": 0.01},
        {"type": "lda"},
        {"type": "kernel_logistic", "penalty": 0.1, "landmarks": 50},
    ],
)
def test_several_classes(spec):
    columns = claims(7, 900)
    columns["y"] = np.minimum(columns["y"], 2)
    dense, coded = both_ways(spec, columns, formula="y ~ region + car + x")
    assert_same_model(dense, coded, columns)


@pytest.mark.parametrize("covariance", ["classical", "hc1", "hc3", "cluster", "hac"])
def test_errors_of_more_levels_than_a_whole_covariance_is_kept_for(covariance, monkeypatch):
    for module in ("sandwich", "clusters"):
        monkeypatch.setattr(f"betahat.inference.{module}.MOST_WHOLE", 0)
    spec = (
        OLS | {"covariance": covariance} | ({"cluster": "year"} if covariance == "cluster" else {})
    )
    columns = claims(8)
    dense, coded = both_ways(spec, columns, formula="y ~ zone + car + x")
    np.testing.assert_allclose(*(m.fit.coefficients.table().std_error for m in (dense, coded)))
    rows_of = [m.encoder.encode(m.record.sample.cells).x for m in (dense, coded)]
    errors = [
        m.fit.predictor.covariance.errors_of(x)
        for m, x in zip((dense, coded), rows_of, strict=True)
    ]
    np.testing.assert_allclose(*errors)


def test_two_long_factors_under_a_penalty_are_solved_by_gradients(monkeypatch):
    monkeypatch.setattr("betahat.solvers.sparse_system.MOST_FACTORED", 0)
    spec, columns = POISSON | {"penalty": 0.002, "l1_ratio": 0.5}, claims(9)
    with with_codes():
        coded = fit(spec, columns, formula="y ~ zone + car + x", contrasts="one_hot")
    with with_codes(False):
        dense = fit(spec, columns, formula="y ~ zone + car + x", contrasts="one_hot")
    np.testing.assert_allclose(predictions(coded, columns), predictions(dense, columns), 1e-7)
