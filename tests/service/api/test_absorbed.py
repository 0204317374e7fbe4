"""A model with absorbed factors, through every route that shows or uses one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.core.test_absorbed import LOGISTIC, OLS, POISSON, panel
from tests.server import ok, refused
from tests.service.api.test_coefficients import all_items, fitted
from tests.service.exports.agreement import listed
from tests.service.pages.test_report import read, run_command

ROWS = listed(panel(n_rows=600))
NEW = {name: cells[:5] for name, cells in ROWS.items()}


def view(client, model, name):
    return client.get(f"/v1/models/{model['id']}/{name}")


def predict(client, model, **fields):
    return client.post(f"/v1/models/{model['id']}/predict", json={"columns": NEW} | fields)


@pytest.fixture(scope="module")
def absorbed(server):
    return fitted(server.client, OLS, "y ~ x + kind | firm + year", ROWS)


@pytest.fixture(scope="module")
def dummies(server):
    return fitted(server.client, OLS, "y ~ x + kind + firm + factor(year)", ROWS)


def test_the_reply_has_the_factors_but_not_their_levels(client, absorbed, dummies):
    assert absorbed == ok(client.get(f"/v1/models/{absorbed['id']}"))
    factors = [{"name": "firm", "n_levels": 25}, {"name": "year", "n_levels": 6}]
    assert (absorbed["absorbed"], dummies["absorbed"]) == (factors, [])
    for ours, theirs in zip(absorbed["coefficients"], dummies["coefficients"][1:4], strict=True):
        assert ours == pytest.approx(theirs)
    assert 0 < absorbed["statistics"]["within_r_squared"] < absorbed["statistics"]["r_squared"]
    bases = {own["name"]: own["base_level"] for own in absorbed["inputs"]}
    assert (bases["kind"], bases["firm"]) == ("a", None)


def test_its_spec_gives_the_same_model(client, absorbed):
    again = fitted(client, absorbed["spec"], absorbed["formula"], ROWS)
    for field in ("coefficients", "statistics"):
        assert again[field] == absorbed[field]


def test_the_covariance_and_the_tests_are_those_of_dummies(client, absorbed, dummies):
    ours, theirs = (ok(view(client, model, "covariance")) for model in (absorbed, dummies))
    assert ours["terms"] == ["x", "kind[b]", "kind[c]"]
    assert_allclose(ours["matrix"], np.array(theirs["matrix"])[1:4, 1:4])
    ours, theirs = (ok(view(client, model, "diagnostics")) for model in (absorbed, dummies))
    assert [own["term"] for own in ours["vif"]] == ["x", "kind[b]", "kind[c]"]
    for own, expected in zip(ours["term_tests"], theirs["term_tests"][:2], strict=True):
        assert own == pytest.approx(expected)


@pytest.mark.parametrize(("spec", "left", "mean"), [(OLS, "y", np.array), (POISSON, "n", np.exp)])
def test_the_pages_and_the_contributions_add_up_to_the_predictions(client, spec, left, mean):
    model = fitted(client, spec, f"{left} ~ x | firm + kind:year", ROWS)
    items = all_items(client, model, limit=20)
    assert [item["is_absorbed"] for item in items] == [False] + [True] * (25 + 18)
    assert items[1]["n_rows"] == ROWS["firm"].count("f00000")
    assert (items[1]["std_error"], items[1]["identified"]) == (None, True)
    assert all_items(client, model, variable="year") == items[26:]
    beta = {item["term"]: item["estimate"] for item in items}
    expected = [
        {
            "x": x * beta["x"],
            "firm": beta[f"firm[{firm}]"],
            "kind:year": beta[f"kind:year[{k}:{t}]"],
        }
        for x, firm, k, t in zip(*map(NEW.get, ("x", "firm", "kind", "year")), strict=True)
    ]
    answer = ok(predict(client, model, explain=True))
    assert answer["contributions"] == [pytest.approx(row) for row in expected]
    assert_allclose(answer["predictions"], mean([sum(row.values()) for row in expected]))


def test_levels_that_take_an_aliased_terms_part_are_not_identified(client):
    model = fitted(client, OLS, "y ~ x + size | firm", ROWS)
    assert [item["identified"] for item in all_items(client, model)] == [True] + [False] * 26


def test_only_conformal_intervals_are_given(client, absorbed):
    assert "Absorbed levels" in refused(predict(client, absorbed, interval="confidence"))
    model = fitted(client, OLS, "y ~ x | firm", ROWS, conformal=True)
    answer = ok(predict(client, model, interval="prediction"))
    assert (np.diff([answer["lower"], answer["predictions"], answer["upper"]], axis=0) > 0).all()


def test_the_summary_names_the_factors(client, absorbed):
    text = view(client, absorbed, "summary").text
    assert "y ~ x + kind | firm + year" in text
    assert "\nAbsorbed: firm (25 levels), year (6 levels)\n" in text
    assert f"Within R-squared:  {absorbed['statistics']['within_r_squared']:.4g}" in text
    assert "Intercept" not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "formula", "keep_sample"),
    [
        (OLS, "y ~ x + kind | firm + sector:year", True),
        (POISSON, "n ~ 1 | firm:year", False),
        (LOGISTIC, "I(n > 0) ~ x | firm", True),
    ],
)
def test_the_report_draws_effects_where_the_levels_occur(client, spec, formula, keep_sample):
    model = fitted(client, spec, formula, ROWS, keep_sample=keep_sample)
    page = read(client, model["id"])
    assert "It absorbs firm" in page.prose()
    assert {own["name"] for own in model["inputs"]} - {"sector"} <= set(
        page.texts("#effects", "h3")
    )
    assert ("no finite effect" in page.prose()) == bool(model["n_dropped"])
    assert ("no finite effect)" in view(client, model, "summary").text) == bool(model["n_dropped"])
    assert "flags" not in run_command(page)


@pytest.mark.parametrize(("spec", "left"), [(OLS, "y"), (POISSON, "n"), (LOGISTIC, "I(n > 0)")])
def test_it_compares_as_dummies_do(client, spec, left):
    candidates = [{"model": spec, "formula": f"{left} ~ x {sign} firm"} for sign in "|+"]
    answer = ok(
        client.post("/v1/analyses/compare", json={"candidates": candidates, "columns": ROWS})
    )
    ours, theirs = (result["metrics"] for result in answer["results"])
    assert ours == pytest.approx(theirs, 1e-4)


def test_absorbed_levels_cut_the_inputs_but_not_the_coefficients(client):
    rng = np.random.default_rng(0)
    columns = {"firm": [f"f{k % 100_001}" for k in range(101_000)], "y": rng.normal(size=101_000)}
    columns["kind"] = [f"k{k}" for k in rng.integers(3, size=101_000)]
    model = fitted(client, OLS, "y ~ kind | firm", listed(columns), categorical=["firm"])
    assert (model["cut"], len(model["coefficients"])) == (True, 2)
    assert [len(own["levels"]) for own in model["inputs"]] == [3, 100]
    page = ok(view(client, model, "coefficients?variable=firm&cursor=100000"))
    assert (page["total"], [item["level"] for item in page["items"]]) == (100_001, ["f99999"])
    read(client, model["id"])


def test_a_gap_may_be_in_the_commonest_cell(client):
    rows = ROWS | {"kind": [None] * 400 + ROWS["kind"][400:]}
    model = fitted(client, OLS, "y ~ x | kind:year", rows, missing="indicator", keep_sample=False)
    assert run_command(read(client, model["id"]))["predictions"][0] is not None
