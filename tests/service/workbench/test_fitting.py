"""From a target to a report, and from a warning to its fix."""

import httpx
import numpy as np
import pytest

from tests.server import Server, held_still, ok
from tests.service.jobs import ended
from tests.service.pages.document import fit_columns
from tests.service.workbench.visitor import suggested, upload, visit

N = 160


@pytest.fixture(scope="module")
def columns():
    rng = np.random.default_rng(0)
    x = rng.normal(size=N).round(3)
    return {
        "row": range(1, N + 1),
        "CustomerID": rng.permutation(10**4)[:N],
        "remark": [f"said {number} things" for number in rng.permutation(N)],
        "site": ["here"] * N,
        "day": np.datetime64("2024-01-01") + rng.integers(0, 300, N),
        "floor `area`": x,
        "city": rng.choice(["Oslo", "Bergen"], N),
    }


def targets():
    rng = np.random.default_rng(1)
    return [
        (rng.choice(["yes", "no"], N), {"type": "logistic"}),
        (np.sort(rng.integers(0, 2, N)), {"type": "logistic"}),
        (np.sort(rng.choice(["a", "b", "c"], N)), {"type": "logistic"}),
        (rng.integers(1, 4, N), {"type": "logistic"}),
        (rng.poisson(1.2, N), {"type": "glm", "family": "poisson"}),
        (rng.negative_binomial(1, 0.1, N), {"type": "glm", "family": "negative_binomial"}),
        (rng.lognormal(5, 1, N), {"type": "glm", "family": "gamma"}),
        (
            rng.lognormal(5, 1, N) * (rng.random(N) < 0.5),
            {"type": "glm", "family": "tweedie", "power": 1.5},
        ),
        (rng.normal(100, 5, N), {"type": "ols"}),
    ]


@pytest.mark.parametrize(("y", "spec"), targets())
def test_the_suggestion_suits_the_target_and_can_be_fitted(client, columns, y, spec):
    form = suggested(client, upload(client, columns | {"y": y}), "y")
    assert form.texts("#suggestion code") == ["row", "CustomerID", "remark", "site"]
    # Without following it to the report, which takes longer than the fit.
    sent = client.post(form.one("form").attributes["action"], data=form.one("form").values())
    job = ended(client, {"id": httpx.URL(sent.headers["location"]).params["job"]})
    assert job["error"] is None
    model = ok(client.get(f"/v1/models/{job['model_id']}"))
    assert model["recipe"]["model"] == spec
    assert {own["name"] for own in model["inputs"]} == {"day", "floor `area`", "city"}
    assert len(model["smooths"]) == (0 if len(model["classes"] or ()) > 2 else 2)


def test_a_wide_table_gets_a_penalty_and_a_gappy_one_keeps_its_rows(client):
    cells = np.random.default_rng(0).normal(size=(20, 30)).tolist()
    cells[0][:5] = [None] * 5
    form = suggested(client, upload(client, {f"x{at}": own for at, own in enumerate(cells)}), "x9")
    wanted = {"model": "ridge", "formula": "x9 ~ .", "missing": "indicator"}
    assert form.one("form").values().items() >= wanted.items()


@pytest.fixture(scope="module")
def form(server, columns):
    y = np.random.default_rng(2).normal(size=N)
    return suggested(server.client, upload(server.client, columns | {"y": y}), "y")


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"formula": "y ~ cty"}, "formula", 'Did you mean "city"'),
        ({"formula": "y ~ remark"}, "formula", "identifier"),
        ({"formula": ""}, "formula", "formula"),
        ({"name": "My model"}, "name", "name must be"),
        ({"subset": "city =="}, "subset", "ends too early"),
        ({"model": "lasso", "model.penalty": "much"}, "model.penalty", "number"),
        ({"model.penalty": "1"}, "model.penalty", "not a known field"),
        ({"model": "nothing"}, "model", "one of"),
        ({"weights": "city", "formula": "y ~ row"}, "weights", "city"),
    ],
)
def test_an_error_shows_at_its_field_and_nothing_typed_is_lost(form, changes, field, words):
    again = form.press("Fit", changes)
    assert list(again.errors) == [field]
    assert words in again.errors[field]
    assert again.one("[aria-invalid]").attributes["name"] == field
    typed = form.one("form").values() | changes
    assert again.one("form").values() == typed | ({"model": "ols"} if field == "model" else {})
    assert all("open" in own.attributes for own in again.all("details") if own.all(".error"))


def test_the_form_becomes_the_apis_own_request(client, form):
    typed = {"formula": "y ~ row", "model": "lasso", "model.penalty": "1e-2", "conformal": "true"}
    sent = client.post(form.one("form").attributes["action"], data=typed | {"subset": ""})
    job = ended(client, {"id": httpx.URL(sent.headers["location"]).params["job"]})
    recipe = {"formula": "y ~ row", "model": {"type": "lasso", "penalty": 0.01}, "conformal": True}
    assert ok(client.get(f"/v1/models/{job['model_id']}"))["recipe"] == recipe


def test_a_long_formula_is_left_out_of_the_address(form):
    again = form.press("Fit", {"formula": "y ~ cty" + " + city" * 1000})
    assert len(str(again.response.url)) < 200
    assert "Did you mean" in again.errors["formula"]
    assert "Back button" in again.one(".note").text


@pytest.mark.slow
def test_a_fit_shows_its_progress_and_can_be_cancelled(tmp_path):
    with Server(tmp_path / "data", fit_processes=1) as server:
        form = visit(server.client, "/").press("Use the example").press("Suggest a model")
        with held_still(server.fit_processes()):
            running = form.press("Fit", waits=False)
            assert running.all("progress")
            cancelled = running.press("Cancel")
        assert "Cancelled" in cancelled.one(".note").text
        assert cancelled.one("form").values() == form.one("form").values()
        assert ok(server.client.get("/v1/models"))["items"] == []


@pytest.mark.slow
def test_a_fix_refits_and_sets_the_versions_side_by_side(client):
    form = visit(client, "/").press("Use the example").press("Suggest a model")
    report = form.press("Fit", {"name": "mended", "categorical": "garden\ndistrict"})
    assert report.follow("Change the model").one("form").values() == (
        form.one("form").values() | {"name": "mended", "categorical": "garden\ndistrict"}
    )
    saved = visit(client, report.link("Download the report"))
    assert saved.texts("h2") == report.texts("h2")
    assert not [own for tag in ("script", "form", "button") for own in saved.all(tag)]

    beside = report.press("Refit with this fix")
    old, new = (ok(client.get(f"/v1/models/mended@{version}")) for version in (1, 2))
    assert new["recipe"] == old["recipe"] | old["warnings"][0]["fix"]
    assert beside.one("h1").text == "mended@2 beside mended@1"
    assert beside.texts(".differs td") == ["–", "impute"]
    assert beside.all("#warnings tr")[1].text == "Rows dropped yes gone"
    shown = [float(own.split()[0]) for own in beside.all("#coefficients tr")[1].texts("td")]
    assert shown == pytest.approx([own["coefficients"][0]["estimate"] for own in (old, new)], 1e-3)


def test_a_fix_asks_for_the_table_if_the_model_has_none(client):
    x = np.arange(30.0) ** 1.5
    columns = {"x": x, "twin": 2 * x, "y": np.cos(x)}
    model = fit_columns(client, {"type": "ols"}, columns)
    asking = visit(client, f"/workbench/models/{model}").press("Refit with this fix")
    assert asking.all(".drop")
    beside = asking.press("Refit", {"dataset_id": upload(client, columns)})
    assert beside.texts(".differs td") == ["–", '["twin"]']
    assert visit(client, f"/workbench/models/{model}/refit?warning=9").status == 422


def test_models_with_no_coefficients_can_be_set_side_by_side(client):
    columns = {"x": [1, 2, 3, 5], "y": [1, 3, 2, 4]}
    kernel = fit_columns(client, {"type": "kernel_ridge", "penalty": 1}, columns)
    line = fit_columns(client, {"type": "ols"}, columns)
    for pair in (f"{kernel}/beside/{line}", f"{line}/beside/{kernel}"):
        beside = visit(client, f"/workbench/models/{pair}")
        assert (beside.status, beside.all("#coefficients")) == (200, [])


def test_a_subset_is_judged_on_the_other_rows_and_refitted_to_all(client, form, columns):
    early = 'day < "2024-07-01"'
    n_early = (columns["day"] < np.datetime64("2024-07-01")).sum()
    report = form.press("Fit", {"formula": "y ~ days(day)", "subset": early, "name": "forward"})
    assert f"On {N - n_early} rows" in report.follow("Evaluate").press("Evaluate").text
    refit = report.follow("Refit")
    assert list(refit.press("Refit", {"subset": "day <"}).errors) == ["subset"]
    for changes, n_rows in (({}, n_early), ({"subset": ""}, N)):
        refit.press("Refit", changes)
        assert ok(client.get("/v1/models/forward"))["n_rows"] == n_rows


def test_a_fix_keeps_the_subset(client):
    form = visit(client, "/").press("Use the example").press("Suggest a model")
    form.press("Fit", {"name": "part", "subset": "area > 40"}).press("Refit with this fix")
    assert ok(client.get("/v1/models/part@2"))["recipe"]["subset"] == "area > 40"


def test_a_logarithm_can_be_judged_as_an_amount(client):
    columns = {"x": [1, 2, 3, 5], "y": [100, 300, 200, 400]}
    model = fit_columns(client, {"type": "ols"}, columns, formula="log(y) ~ x")
    wanted = {"dataset_id": upload(client, columns), "original_scale": "true"}
    page = visit(client, f"/workbench/models/{model}/evaluate").press("Evaluate", wanted)
    assert dict(zip(page.texts("dt"), page.texts("dd"), strict=True))["Actual total"] == "1000"


@pytest.mark.parametrize("classes", [("bad", "good"), (0, 1)])
def test_reasons_explain_the_class_that_was_chosen_and_say_so(client, classes):
    y = [classes[at] for at in (0, 0, 1, 0, 1, 1, 0, 1)]
    form = suggested(client, upload(client, {"x": range(8), "y": y}), "y")
    report = form.press("Fit", {"formula": "y ~ x", "model.positive_class": classes[0]})
    page = report.follow("Predict").press("Predict", {"input-0": "0", "reasons": "1"})
    assert f"Raises the log odds of {classes[0]} by" in page.texts(".answer th")
    assert float(page.texts(".answer td")[-1]) > 0
