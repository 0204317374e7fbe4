"""Factors of many levels, which the query joins to instead of listing them in a CASE."""

import re

import numpy as np
import pytest

from betahat.errors import LimitError
from tests.fitting import UNCHECKED, fit
from tests.service.exports.agreement import TEXTS, assert_agrees, exported, scored, with_gaps
from tests.service.exports.databases import connect

OLS, RIDGE = {"type": "ols"}, {"type": "ridge", "penalty": 0.01}
LEVELS = 130


@pytest.fixture(params=[10_000, 50], ids=["short", "long"])
def _either_length(request, monkeypatch):
    monkeypatch.setattr("betahat_service.exports.lookups._MOST_ROWS", request.param)


def rows(n, seed, n_levels=LEVELS):
    rng = np.random.default_rng(seed)
    code = rng.permutation(n) % n_levels
    return {
        "zip": [f"Z{k}" for k in code],
        "shop": rng.permutation(n) % n_levels,
        "region": [f"r{k % 30}" for k in code],
        "kind": rng.choice(list("abc"), n),
        "x": rng.uniform(1, 2, n),
        "y": rng.poisson(3, n).clip(1, 3),
    }


@pytest.mark.parametrize(
    ("spec", "terms"),
    [
        (RIDGE, "zip + factor(shop) + x"),
        (RIDGE, "zip * x + kind:zip + I(zip == 'Z7')"),
        (RIDGE, "ns(x, 2):zip:log(x) + factor(shop + 1)"),
        ({"type": "lasso", "penalty": 0.02}, "zip * kind"),
        ({"type": "logistic", "penalty": 0.01}, "zip + x"),
        ({"type": "ensemble", "members": [RIDGE, {"type": "glm", "family": "gamma"}]}, "zip"),
    ],
)
@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.usefixtures("_either_length")
def test_lookups_agree_with_predict(database, spec, terms, missing):
    model = fit(spec, rows(700, 0), formula=f"y ~ {terms}", missing=missing, **UNCHECKED)
    query = exported(model, database.dialect)
    assert "LEFT JOIN lookup_1 " in query
    assert "WHEN 'Z" not in query
    assert 0 < assert_agrees(database, model, with_gaps(rows(300, 1, LEVELS + 5), 0)) < 100


@pytest.mark.parametrize("name", ["data", "lookup_1", "lookup_1_rows"])
@pytest.mark.usefixtures("_either_length")
def test_many_levels_match_as_at_predict(database, name):
    pairs = [f"{start}{k}" for k in range(LEVELS) for start in ("a", "A", "b", "0", "")]
    levels = [*pairs, *TEXTS, " padded", "900", "a|b", "~", "NULL"]
    model = fit(RIDGE, {"g": levels, "y": np.arange(len(levels))}, categorical=["g"])
    others = [" B7 ", "PADDED", "900.0", "a1 ", "Paris", None]
    assert assert_agrees(database, model, {"g": levels + others[:2] + others[3:]}, name) == 3
    assert assert_agrees(database, model, {"g": [900.0, 7.0]}, name) == 1


@pytest.mark.parametrize(
    "levels",
    [
        [k / 8 - 3 for k in range(LEVELS)],
        [f"2024-01-01T{k // 60:02}:{k % 60:02}:00" for k in range(LEVELS)],
    ],
    ids=["numbers", "times"],
)
@pytest.mark.usefixtures("_either_length")
def test_many_numbers_or_times_as_levels(database, levels):
    model = fit(RIDGE, {"g": levels[1:], "y": np.arange(1, LEVELS)}, categorical=["g"])
    assert assert_agrees(database, model, {"g": levels}) == 1


def test_levels_that_only_the_database_confuses_repeat_no_row(database):
    levels = [f"z{k}" for k in range(LEVELS)] + ["İ", "i"]
    model = fit(RIDGE, {"g": levels, "y": np.arange(LEVELS + 2)}, categorical=["g"])
    assert len(scored(database, model, {"g": levels})["prediction"]) == len(levels)


@pytest.mark.parametrize("terms", ["zip + region", "zip * kind", "region + zip * x"])
@pytest.mark.parametrize("spec", [OLS, {"type": "glm", "family": "poisson"}])
def test_many_undetermined_directions_take_a_few_tests(database, spec, terms):
    seen, new = rows(200, 0), rows(400, 1)
    seen["y"] = seen["y"] * [name[-1] not in "12" for name in seen["zip"]]
    new["region"][:150] = new["region"][150:300]
    model = fit(spec, seen, formula=f"y ~ {terms}", categorical=["zip"])
    assert sum(len(directions.pivots) for directions in model.fit.undetermined) > 25
    assert exported(model, database.dialect).count("abs(") <= 8
    columns = {name: [*seen[name], *new[name]] for name in seen}
    assert 100 < assert_agrees(database, model, {k: np.array(v) for k, v in columns.items()}) < 500


def test_the_database_hashes_or_indexes_each_lookup(database):
    n_levels = 33_000 if database.dialect == "sqlite" else LEVELS  # past a count that overflows
    model = fit(RIDGE, rows(3 * n_levels, 0, n_levels), formula="y ~ zip + x")
    database.load({"zip": rows(5000, 1)["zip"], "x": [1.0] * 5000})
    explain = "EXPLAIN QUERY PLAN" if database.dialect == "sqlite" else "EXPLAIN"
    _, plan = database.run(f"{explain} {exported(model, database.dialect)}")
    way = {"sqlite": "INDEX (key_1=?)", "duckdb": "Hash Join", "postgresql": "Hash Left Join"}
    assert str(plan).count(way[database.dialect]) == 2


def test_sqlite_keeps_the_steps_apart_even_if_it_passes_over_materialized():
    """As 3.35 does."""
    columns = {"x": [1.0, 2.0, 3.0, 5.0], "y": [1.0, 3.0, 2.0, 4.0]}
    query = exported(fit(RIDGE, columns, formula="y ~ sqrt(log(x + 1))"), "sqlite")
    with connect("sqlite") as database:
        database.load(columns)
        _, plan = database.run(f"EXPLAIN QUERY PLAN {query.replace(' MATERIALIZED', '')}")
    steps = set(re.findall(r"step_\d+", query))
    assert len(steps) > 2
    assert set(re.findall(r"step_\d+", str(plan))) == steps


def test_too_many_joins_are_refused():
    columns = {f"g{k}": [f"level {n}" for n in range(101)] for k in range(64)}
    model = fit(RIDGE, columns | {"y": np.arange(101)}, categorical=list(columns))
    with pytest.raises(LimitError, match="64 lookups"):
        exported(model, "sqlite")
