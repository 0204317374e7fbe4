"""Predicting a row, scoring a file, and the calls to copy."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.server import Server, ok
from tests.service.jobs import ended
from tests.service.pages.document import TEXTS, fit_columns
from tests.service.workbench.visitor import upload, visit

KEY = "full-51d0c2"
LEVELS = ['O\'Neil "$HOME"', "two\nlines", " `x` \\"]


@pytest.fixture(scope="module")
def columns():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, 60).round(2)
    return {
        "x": x.tolist(),
        TEXTS[4]: LEVELS * 20,
        "flag": [True, False] * 30,
        "y": np.exp(x / 4 + rng.normal(0, 0.2, 60)).tolist(),
    }


def fit(client, columns, **fields):
    return fit_columns(client, {"type": "ols"}, columns, formula="log(y) ~ .", **fields)


@pytest.fixture(scope="module")
def model(server, columns):
    return fit(server.client, columns)


def test_a_row_gets_the_apis_answer(client, model):
    form = visit(client, f"/workbench/models/{model}/predict")
    assert form.texts("label")[:3] == ["x", TEXTS[4], "flag"]
    typed = {"input-0": "12.5", "input-1": json.dumps(LEVELS[1]), "input-2": "true"}
    page = form.press("Predict", typed | {"interval": "prediction"})
    row = {"x": 12.5, TEXTS[4]: LEVELS[1], "flag": True}
    request = {"records": [row], "interval": "prediction", "original_scale": True}
    answer = ok(client.post(f"/v1/models/{model}/predict", json=request))
    [value], [lower], [upper] = (answer[key] for key in ("predictions", "lower", "upper"))
    assert page.one("#prediction").text == f"{value:.4g}"
    assert f"{lower:.4g} to {upper:.4g}" in page.one(".answer").text
    assert "x: outside the range" in page.one(".answer").text
    assert page.one("form").values().items() >= typed.items()


@pytest.mark.parametrize("text", ["", "1,5", "nan", "1e999"])
def test_a_faulty_cell_is_told_at_its_field(client, model, text):
    page = visit(client, f"/workbench/models/{model}/predict").press("Predict", {"input-0": text})
    assert (page.status, list(page.errors), page.all(".answer")) == (422, ["input-0"], [])


def test_classes_get_their_probabilities(client, columns):
    model = fit_columns(client, {"type": "logistic"}, columns, target=TEXTS[4], features=["x"])
    page = visit(client, f"/workbench/models/{model}/predict").press("Predict", {"input-0": "3"})
    answer = ok(client.post(f"/v1/models/{model}/predict", json={"records": [{"x": 3}]}))
    assert page.texts(".answer td")[2::3] == [f"{own:.1%}" for own in answer["probabilities"][0]]


def test_a_file_is_scored_and_downloaded(client, model, columns):
    new = {name: own[:5] for name, own in columns.items()} | {"x": [1, 2, None, 4, 5]}
    form = visit(client, f"/workbench/models/{model}/score")
    page = form.press("Score", {"dataset_id": upload(client, new, name='my "new".csv')})
    assert "4 rows scored. 1 more got no prediction." in page.one(".answer").text
    assert page.texts(".answer th")[0] == "prediction"
    download = client.get(page.link("Download as CSV"))
    assert download.headers["content-disposition"].endswith("my%20%22new%22-scored.csv")
    scored = [row["prediction"] for row in csv.DictReader(download.text.splitlines(True))]
    request = {"columns": new, "original_scale": True, "on_unusable": "null"}
    expected = ok(client.post(f"/v1/models/{model}/predict", json=request))["predictions"]
    assert [float(own) if own else None for own in scored] == pytest.approx(expected)


def test_a_file_with_predictions_of_its_own_is_asked_for_a_prefix(client, model, columns):
    table = upload(client, columns | {"prediction": columns["x"]})
    asked = visit(client, f"/workbench/models/{model}/score").press("Score", {"dataset_id": table})
    assert list(asked.errors) == ["prefix"]
    assert asked.press("Score", {"prefix": "new_"}).texts(".answer th")[0] == "new_prediction"


def test_a_file_is_read_as_the_models_levels_are_spelled(client):
    columns = {"zip": ["10", "20"] * 4, "land": ["NA", "NA", "NO", "NO"] * 2, "y": range(8)}
    model = fit_columns(client, {"type": "ols"}, columns, categorical=["zip"])
    options = visit(client, f"/workbench/models/{model}/refit").one(".file-options").values()
    table = ok(client.get(f"/v1/datasets/{upload(client, columns, **options)}"))
    assert [(own["kind"], own["n_missing"]) for own in table["columns"][:2]] == [
        ("categorical", 0)
    ] * 2


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("locked") / "data", api_keys=KEY) as server:
        server.client.headers["Authorization"] = f"Bearer {KEY}"
        yield server


def run(page, language, folder):
    code = page.one(f"#as-{language}").raw
    assert KEY not in code
    command = ["sh", "-c", code] if language == "curl" else [sys.executable, "-c", code]
    environment = os.environ | {"BETAHAT_KEY": KEY, "no_proxy": "*", "NO_PROXY": "*"}
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_copied_calls_give_the_same_answers(locked, columns, tmp_path):
    client = locked.client
    fit(client, columns, name="copied")
    form = visit(client, "/workbench/models/copied/predict")
    page = form.press("Predict", {"input-1": json.dumps(LEVELS[0]), "interval": "confidence"})
    [value] = json.loads(run(page, "curl", tmp_path))["predictions"]
    assert page.one("#prediction").text == f"{value:.4g}"
    assert f"{value:.7g}"[:5] in run(page, "python", tmp_path)

    page = page.follow("Score").press("Score", {"dataset_id": upload(client, columns)})
    download = client.get(page.link("Download as CSV")).content
    job = ended(client, json.loads(run(page, "curl", tmp_path)))
    assert client.get(f"/v1/datasets/{job['dataset_id']}/download").content == download
    run(page, "python", tmp_path)
    assert (tmp_path / "scored.csv").read_bytes() == download
