"""A model with smooths and random intercepts, through every route that shows or uses one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.additive import additive_rows
from tests.core.test_smooths import LOGISTIC, OLS, POISSON
from tests.server import ok
from tests.service.api.test_coefficients import all_items, fitted
from tests.service.exports.agreement import listed

ROWS = listed(additive_rows())
NEW = listed(additive_rows(1, 40, 60))
FORMULA = "y ~ s(u, by = kind) + (1 | school) + x + s(v, k = 6) + kind"


def view(client, model, name):
    return client.get(f"/v1/models/{model['id']}/{name}")


def ask(client, model, name, **fields):
    return ok(client.post(f"/v1/models/{model['id']}/{name}", json=fields))


@pytest.fixture(scope="module")
def model(server):
    return fitted(server.client, OLS, FORMULA, ROWS)


def test_the_reply_has_the_terms_but_not_their_coefficients(model):
    names = ["(Intercept)", "x", "kind[b]", "kind[c]"]
    assert [own["term"] for own in model["coefficients"]] == names
    smooths = {own["term"]: own["k"] for own in model["smooths"]}
    assert smooths == {f"s(u):kind[{level}]": 10 for level in "abc"} | {"s(v, k = 6)": 6}
    [school] = model["random_effects"]
    assert (school["term"], school["n_levels"]) == ("(1 | school)", 30)
    edf = 4 + school["edf"] + sum(own["edf"] for own in model["smooths"])
    assert_allclose(model["statistics"]["df_residual"], 600 - edf)
    assert [own["name"] for own in model["inputs"]] == ["u", "kind", "school", "x", "v"]


def test_the_table_has_the_levels_that_predictions_use(client, model):
    levels = [own for own in all_items(client, model) if own["is_random"]]
    assert sum(own["n_rows"] for own in levels) == 600
    assert all(own["conf_low"] < own["estimate"] and own["p_value"] is None for own in levels)
    assert ok(view(client, model, "coefficients?variable=school"))["items"] == levels
    rows = {name: cells[:1] * 31 for name, cells in ROWS.items()}
    rows["school"] = [*(own["level"] for own in levels), "new"]
    reply = ask(client, model, "predict", columns=rows)
    *known, new = reply["predictions"]
    assert_allclose(np.array(known) - new, [own["estimate"] for own in levels], atol=1e-12)
    assert reply["flags"] == [{"row": 30, "column": "school", "code": "unseen_level"}]
    assert "is_random" in view(client, model, "coefficients?format=csv").text
    assert view(client, model, f"coefficients?format=xlsx&with={model['id']}").is_success


def test_tests_and_the_covariance_are_of_the_terms(client, model):
    errors = [own["std_error"] for own in model["coefficients"]]
    assert_allclose(np.diag(ok(view(client, model, "covariance"))["matrix"]), np.square(errors))
    found = ok(view(client, model, "diagnostics"))
    terms = ["x", "kind", *(own["term"] for own in model["smooths"])]
    assert [own["term"] for own in found["term_tests"] if own["p_value"] < 1e-3] == terms
    assert [own["term"] for own in found["vif"]] == ["x", "kind[b]", "kind[c]"]
    tested = ask(client, model, "hypotheses", hypotheses=[{"terms": {"x": 2}}])
    assert_allclose(tested["results"][0]["std_error"], 2 * errors[1])


def test_an_effect_through_a_smooth_has_its_error(client, model):
    """Where the smooth is straight, that is the error of a plain term's coefficient."""
    rng = np.random.default_rng(3)
    rows = ROWS | {"y": (np.array(ROWS["x"]) + rng.normal(size=600)).tolist()}
    smooth, plain = (fitted(client, OLS, f"y ~ {x} + (1 | school)", rows) for x in ("s(x)", "x"))
    assert smooth["smooths"][0]["edf"] < 1.001
    [effect] = ask(client, smooth, "effects", columns=rows, inputs=["x"])["effects"]
    for field in ("estimate", "std_error"):
        assert_allclose(effect[field], plain["coefficients"][1][field], 1e-4)
    reply = ask(client, model, "effects", columns=NEW)
    assert {own["input"] for own in reply["effects"]} == {"u", "kind", "x", "v"}
    assert all(own["std_error"] > 0 for own in reply["effects"])
    levels = ask(client, model, "effects", columns=NEW, inputs=["school"])["effects"]
    assert [own["std_error"] > 0 for own in levels] == [True] * 29


def test_reasons_and_contributions_name_the_terms(client, model):
    reply = ask(client, model, "predict", columns=NEW, explain=True, reasons=5)
    terms = {"s(u):kind", "(1 | school)", "x", "s(v, k = 6)", "kind"}
    assert {own["term"] for own in reply["reasons"][0]} == terms


def test_unseen_levels_are_scored(client, model):
    assert ask(client, model, "evaluate", columns=NEW)["n_rows"] == 40
    formulas = ("y ~ x + u + v + kind", FORMULA)
    candidates = [{"model": OLS, "formula": formula} for formula in formulas]
    request = {"candidates": candidates, "columns": ROWS, "group_column": "school", "folds": 3}
    reply = ok(client.post("/v1/analyses/compare", json=request))
    assert [own["rank"] for own in reply["results"]] == [2, 1]


def test_an_ensemble_may_have_them(client):
    spec = {"type": "ensemble", "members": [OLS], "bootstrap": 3}
    bagged, single = (fitted(client, own, "y ~ s(u) + (1 | school)", ROWS) for own in (spec, OLS))
    ours, theirs = (ask(client, own, "predict", columns=NEW) for own in (bagged, single))
    assert_allclose(ours["predictions"], theirs["predictions"], atol=0.5)
    assert all(view(client, bagged, own).is_success for own in ("summary", "report"))


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "left"), [(OLS, "y"), (LOGISTIC, "sold"), (POISSON, "n")])
def test_the_summary_and_the_report_show_each(client, spec, left):
    model = fitted(client, spec, f"{left} ~ s(log(v)) + (1 | school) + (1 | kind)", ROWS)
    summary, report = (view(client, model, own).text for own in ("summary", "report"))
    assert f"s(log(v)) {model['smooths'][0]['edf']:.3f}" in summary
    section = report.split('<section id="smooths">')[1].split("</section>")[0]
    for term in ("s(log(v))", "(1 | school)", "(1 | kind)"):
        assert term in summary
        assert f'aria-label="{term}"' in section
