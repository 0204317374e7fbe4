"""Evaluations, effects and hypotheses over HTTP, as pages and as jobs."""

import numpy as np
import pytest

from tests.server import ok, refused
from tests.service.jobs import ended, run_job, submit
from tests.service.pages.document import TEXTS, Page, awkward_rows, fit_columns

ROWS = awkward_rows()
SITE = TEXTS[0]


@pytest.fixture(scope="module")
def models(server):
    client, logistic = server.client, {"type": "logistic"}
    gamma = {"type": "glm", "family": "gamma", "link": "log"}
    return {
        "sold": fit_columns(client, logistic, ROWS, target="sold", features=["x", SITE]),
        "guess": fit_columns(client, logistic, ROWS, formula="sold ~ 1", name="guess"),
        "grade": fit_columns(client, logistic, ROWS, formula="grade ~ x"),
        "y": fit_columns(client, gamma, ROWS, formula="y ~ x"),
        "logs": fit_columns(client, {"type": "ols"}, ROWS, formula="log(y) ~ x"),
    }


def upload(client, text):
    return ok(client.post("/v1/datasets", content=text), 201)["id"]


def ask(client, model, route, query="", **request):
    table = {} if request.keys() & {"dataset_id", "hypotheses"} else {"columns": ROWS}
    return client.post(f"/v1/models/{model}/{route}{query}", json=table | request)


def test_a_reply_has_what_was_asked_for_and_no_more(client, models):
    plain = ok(ask(client, models["sold"], "evaluate"))
    assert plain.pop("positive_class") is True
    assert plain.keys() == {"model_id", "n_rows", "n_dropped", "metrics", "classes", "confusion"}
    options = {"by": SITE, "bins": 4, "thresholds": [0.5], "along": ["x"], "baseline": "guess"}
    full = ok(ask(client, models["sold"], "evaluate", **options))
    assert full.items() >= plain.items()
    assert [group["level"] for group in full["groups"]] == sorted(TEXTS)
    for parts in (full["bins"], full["along"][0]["bands"], [g["metrics"] for g in full["groups"]]):
        assert sum(part["actual"] for part in parts) == sum(ROWS["sold"])
    assert full["thresholds"][0]["f1"] == full["metrics"]["f1"]
    baseline = full["baseline"]
    assert (baseline["model_id"], baseline["metrics"]["auc"]) == (models["guess"], 0.5)
    assert baseline["difference"] == pytest.approx(
        full["metrics"]["log_loss"] - baseline["metrics"]["log_loss"]
    )


def test_a_large_body_finds_its_baseline_too(client, models):
    columns = {name: ROWS[name] * 300 for name in ("x", "y")}
    request = {"columns": columns, "baseline": models["logs"], "original_scale": True}
    large = ok(ask(client, models["y"], "evaluate", **request))["baseline"]
    small = ok(ask(client, models["y"], "evaluate", **request | {"columns": ROWS}))["baseline"]
    assert (large["n_rows"], large["difference"]) == (42_000, pytest.approx(small["difference"]))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("evaluate", {"baseline": "guess", "by": SITE, "subset": "x > -1"}),
        ("effects", {"between": {"x": [0, 1]}, "by": SITE, "subset": "x > -1"}),
    ],
)
def test_a_job_gives_the_same_reply_also_under_its_type(client, models, kind, options):
    reply = ok(ask(client, models["sold"], kind, **options))
    assert reply["n_rows"] == np.greater(ROWS["x"], -1).sum()
    job = run_job(client, {kind: {"model": models["sold"], "columns": ROWS} | options})
    assert (job["result"], job[kind], job["model_id"]) == (reply, reply, models["sold"])
    assert job in ok(client.get("/v1/jobs", params={"kind": kind}))["items"]


def test_terms_are_dropped_in_a_job(client):
    request = {"model": {"type": "ols"}, "formula": "y ~ x + sold", "columns": ROWS}
    reply = ok(client.post("/v1/analyses/drop1", json=request))
    assert run_job(client, {"drop1": request})["drop1"] == reply


def test_a_job_s_models_are_checked_at_once_and_its_rows_later(client, models):
    request = {"model": models["sold"], "columns": ROWS}
    for wrong in ({"model": "nothing"}, {"baseline": "nothing"}):
        assert "nothing" in refused(
            client.post("/v1/jobs", json={"evaluate": request | wrong}), 404
        )
    assert "`model`" in refused(client.post("/v1/jobs", json={"effects": {}}))
    job = ended(client, submit(client, {"evaluate": request | {"baseline": models["y"]}}))
    assert (job["error"]["status"], job["model_id"], "evaluate" in job) == (422, None, False)


def test_a_dataset_is_read_in_each_model_s_own_spelling(client):
    rows = [
        (version, x, x + 5 * (version == "1.10")) for version in ("1.1", "1.10") for x in (1, 2)
    ]
    columns = dict(zip(("version", "x", "y"), map(list, zip(*rows, strict=True)), strict=True))
    model, baseline = (
        fit_columns(client, {"type": "ols"}, columns, formula=own, categorical=["version"])
        for own in ("y ~ x", "y ~ x + version")
    )
    dataset = upload(client, "version,x,y\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    found = ok(ask(client, model, "evaluate", dataset_id=dataset, baseline=baseline))["baseline"]
    assert (found["n_rows"], found["baseline_loss"]) == (4, pytest.approx(0))


def test_a_difference_that_cannot_be_trusted_says_so(client, models):
    spec = {"type": "ols", "covariance": "cluster", "cluster": SITE}
    model, baseline = fit_columns(client, spec, ROWS, formula="y ~ x"), {"baseline": models["y"]}
    depends, heavy = ok(ask(client, model, "evaluate", **baseline))["warnings"]
    assert (depends["code"], heavy["code"]) == ("covariance_ignored", "heavy_tails")
    assert "of the rows decide" in heavy["message"]  # the target is log-normal
    assert "warnings" not in ok(ask(client, model, "evaluate", cluster=SITE, **baseline))

    spec = {"type": "glm", "family": "gamma", "link": "identity"}
    straight = fit_columns(client, spec, ROWS, formula="y ~ x")
    far = {"columns": {"x": [-99, 0, 1], "y": [1, 1, 2]}, "baseline": straight}
    page = Page(ask(client, models["y"], "evaluate", "?format=html", **far))
    assert "There is no verdict" in page.prose("#baseline")
    assert "no deviance on these rows" in page.prose("header")


def test_one_warning_does_not_displace_another(client, models):
    spec = {"type": "glm", "family": "gamma", "link": "identity"}
    straight = fit_columns(client, spec, ROWS, formula="y ~ x")
    baseline = fit_columns(client, {"type": "ols"}, ROWS, formula="y ~ 1")
    far = {"x": [-99, *ROWS["x"]], "y": [1, *ROWS["y"]]}
    reply = ok(ask(client, straight, "evaluate", columns=far, baseline=baseline))
    assert [one["code"] for one in reply["warnings"]] == ["undefined_metric", "heavy_tails"]


def test_a_row_of_totals_does_not_pass_in_silence(client, models):
    lines = "".join(f"shop {k},{k},{k * k + 1}\n" for k in range(12))
    dataset = upload(client, f"shop,x,y\n{lines}Total,66,518\n")
    for route in ("evaluate", "effects"):
        [warning] = ok(ask(client, models["y"], route, dataset_id=dataset))["warnings"]
        assert warning["code"] == "totals_row"
    page = Page(ask(client, models["y"], "evaluate", "?format=html", dataset_id=dataset))
    assert warning["message"] in page.prose("header")


@pytest.mark.parametrize(
    ("name", "plots"),
    [
        ("sold", ["Lift", "Calibration", "ROC curve", "Precision and recall", SITE, "x", SITE]),
        ("grade", ["ROC curve", "Precision and recall"]),
        ("y", ["Lift", "Calibration", "Lorenz curve", SITE, "x"]),
        ("logs", ["Lift", "Calibration", SITE, "x"]),
    ],
)
def test_the_page_shows_the_same_evaluation_and_text_as_text(client, models, name, plots):
    options = {"by": SITE, "baseline": models[name]}
    response = ask(client, models[name], "evaluate", "?format=html", **options)
    page, reply = Page(response), ok(ask(client, models[name], "evaluate", **options))
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert page.attributes("svg", "aria-label") == plots
    assert not {"script", "img"} & {tag for tag, _ in page.elements}
    assert set(page.texts("#groups", "td")) >= set(TEXTS)
    headline = reply["metrics"].get("log_loss") or reply["metrics"]["rmse"]
    assert f"{headline:.4g}" in page.texts("dd")
    assert "These rows do not tell the two apart." in page.prose("#baseline")


@pytest.mark.parametrize("name", ["sold", "grade", "y"])
def test_one_row_makes_a_page_too(client, models, name):
    columns = {column: cells[:1] for column, cells in ROWS.items()} | {"gap": [None]}
    options = {"by": "gap", "baseline": models[name]} | (
        {} if name == "grade" else {"along": ["gap"]}
    )
    page = Page(ask(client, models[name], "evaluate", "?format=html", columns=columns, **options))
    assert "(missing)" in page.texts("#groups", "td")


def test_a_hypothesis_about_one_coefficient_has_that_one_s_figures(client, models):
    coefficient = ok(client.get(f"/v1/models/{models['y']}"))["coefficients"][1]
    reply = ok(ask(client, models["y"], "hypotheses", hypotheses=[{"terms": {"x": 1}}]))
    [result], shared = reply["results"], coefficient.keys() - {"class_label", "identified"}
    assert {key: result[key] for key in shared} == pytest.approx(
        {k: coefficient[k] for k in shared}
    )
    assert reply["joint"] == pytest.approx(
        {
            "df": 1,
            "reason": None,
            "statistic": result["statistic"] ** 2,
            "p_value": result["p_value"],
        }
    )


@pytest.mark.parametrize(
    ("route", "request_", "words"),
    [
        ("evaluate", {"baseline": "guess"}, 'the baseline "sold"'),
        ("evaluate", {"baseline": 3}, "`baseline`"),
        ("evaluate", {"bins": 0}, "`bins`"),
        ("evaluate", {"thresholds": [2]}, "`thresholds"),
        ("evaluate?format=pdf", {}, "json or html"),
        ("effects", {"inputs": ["z"]}, 'no input "z"'),
        ("effects", {"between": {"x": [1]}}, "`between.x`"),
        ("effects", {"between": {"x": [1, None]}}, "`between.x"),
        ("hypotheses", {"hypotheses": [{"terms": {"z": 1}}]}, 'no coefficient "z"'),
        ("hypotheses", {"hypotheses": [{"terms": {"x": 1}}] * 2}, "singular"),
        ("hypotheses", {"hypotheses": []}, "`hypotheses`"),
    ],
)
def test_a_bad_request_names_its_cause(client, models, route, request_, words):
    assert words in refused(ask(client, models["y"], route, **request_))


def test_an_unknown_baseline_is_not_found(client, models):
    assert '"nothing"' in refused(ask(client, models["y"], "evaluate", baseline="nothing"), 404)
