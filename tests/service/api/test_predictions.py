"""Predict and evaluate, on the event loop and in a worker process."""

import numpy as np
import pytest

from tests.server import ok, refused
from tests.service.lines import fit_line


@pytest.fixture(scope="module")
def path(server):
    return f"/v1/models/{fit_line(server.client)['id']}"


@pytest.mark.parametrize("n_rows", [1, 50, 25_000, 70_000], ids=["one", "few", "costly", "large"])
@pytest.mark.parametrize("shape", ["X", "columns", "records"])
def test_every_shape_and_size_gets_the_line(client, path, shape, n_rows):
    x = np.random.default_rng(0).uniform(0, 2, n_rows).round(6)
    tables = {
        "X": x[:, None].tolist(),
        "columns": {"unused": ["a"] * n_rows, "x1": x.tolist()},
        "records": [{"x1": value} for value in x.tolist()],
    }
    reply = ok(client.post(f"{path}/predict", json={shape: tables[shape]}))
    assert set(reply) == {"model_id", "predictions"}
    np.testing.assert_allclose(reply["predictions"], 1 + 2 * x)


def test_the_order_of_columns_does_not_move_a_last_digit(client):
    x = np.random.default_rng(0).normal(size=(50, 9))
    fit = {"model": {"type": "ols"}, "X": x[:, 1:].tolist(), "y": x[:, 0].tolist()}
    path = f"/v1/models/{ok(client.post('/v1/models', json=fit), 201)['id']}/predict"
    backwards = {f"x{k}": x[:, k].tolist() for k in range(8, 0, -1)}
    expected = ok(client.post(path, json={"X": fit["X"]}))
    assert ok(client.post(path, json={"columns": backwards})) == expected


def test_a_worker_answers_as_the_event_loop_does(server, client, path):
    options = {"interval": "prediction", "explain": True, "on_unusable": "null"}
    rows = [[1], [None], [7]]
    few = ok(client.post(f"{path}/predict", json={"X": rows} | options))
    many = ok(client.post(f"{path}/predict", json={"X": [[1]] * 40_000 + rows} | options))
    assert few["predictions"] == pytest.approx([3, None, 15])
    for field in ("predictions", "lower", "upper"):
        assert many[field][-3:] == pytest.approx(few[field])
    assert many["contributions"][-1] == pytest.approx({"(Intercept)": 1, "x1": 14})
    assert many["flags"] == [
        {"row": 40_001, "column": "x1", "code": "missing_value"},
        {"row": 40_002, "column": "x1", "code": "extrapolation"},
    ]
    assert not server.files("scratch")


def test_a_key_that_first_comes_late_is_missing_before(client, path):
    records = [{"other": 0}] * 3000 + [{"x1": 1, "other": 0}, {"other": 0, "x1": 2}, {}]
    reply = ok(client.post(f"{path}/predict", json={"records": records, "on_unusable": "null"}))
    assert reply["predictions"] == pytest.approx([None] * 3000 + [3, 5, None])


def test_a_small_body_of_sparse_records_is_answered(client, path):
    records = [{"x1": 1, f"only{row}": 0} for row in range(600)]
    reply = ok(client.post(f"{path}/predict", json={"records": records}))
    assert reply["predictions"] == pytest.approx([3] * 600)


def test_a_fault_in_an_unused_column_does_not_matter(client, path):
    records = [{"x1": 1, "note": {"a": []}}, {"x1": 2, "note": 7}]
    reply = ok(client.post(f"{path}/predict", json={"records": records}))
    assert reply["predictions"] == pytest.approx([3, 5])


@pytest.mark.parametrize("copies", [1, 60_000])
def test_evaluate_measures_the_errors(client, path, copies):
    table = {"X": [[0], [2]] * copies, "y": [2, 2] * copies}  # errors of 1 and -3
    reply = ok(client.post(f"{path}/evaluate", json=table))
    assert reply["n_rows"] == 2 * copies
    assert reply["metrics"]["mse"] == pytest.approx(5)
    assert reply["metrics"]["mae"] == pytest.approx(2)


def test_a_classifier_answers_in_its_labels(client):
    labels = [False, False, True, False, True, True]
    request = {"model": {"type": "logistic"}, "X": [[k] for k in range(6)], "y": labels}
    path = client.post("/v1/models", json=request).headers["location"]
    reply = ok(client.post(f"{path}/predict", json={"X": [[0], [2.5], [5]], "threshold": 0.6}))
    assert (reply["classes"], reply["predictions"]) == ([False, True], [False, False, True])
    assert reply["probabilities"][1] == pytest.approx([0.5, 0.5])
    scored = ok(client.post(f"{path}/evaluate", json={"X": request["X"], "y": labels}))
    assert scored["confusion"] == [[2, 1], [1, 2]]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"X": [[1, 2]]}, "2 columns"),
        ({"X": [[1], [None]]}, "Row 1"),
        ({"X": [[1]] * 150_000 + [[None]]}, "Row 150000"),
        ({"X": [[1.5e308]]}, "not finite"),
        ({"columns": {"x2": [1]}}, '"x1"'),
        ({"records": [{"x1": "1"}]}, "must hold numbers"),
        ({"records": [{}]}, "no value"),
        ({"X": [[1]], "level": 95}, "`level`"),
        ({"X": [[1]], "explain": 1}, "`explain`"),
        ({"X": [[1]], "intervals": True}, "`intervals`"),
        ({}, "no table"),
    ],
)
def test_a_wrong_prediction_request_names_its_fault(client, path, request_, words):
    assert words in refused(client.post(f"{path}/predict", json=request_))
