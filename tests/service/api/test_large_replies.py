"""A small request can ask for a large reply, whose size must count as its table's does."""

import re
from pathlib import Path

import pytest

from tests.server import Server, ok, refused
from tests.service.lines import OLS

pytestmark = pytest.mark.slow

LONG = "n" * 30_000
ESCAPED = "\x01" * 5_000  # as long as `LONG` once it is JSON
X = [0, 1, 2, 3, 4, 5]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("replies") / "data", max_fit_memory="50MB") as running:
        for name, model, column, y in (
            ("short", OLS, "x", [1, 3, 4, 8, 9, 11]),
            ("long", OLS, LONG, [1, 3, 4, 8, 9, 11]),
            ("escaped", OLS, ESCAPED, [1, 3, 4, 8, 9, 11]),
            ("labelled", {"type": "logistic"}, "x", ["a", "a", LONG, "a", LONG, LONG]),
        ):
            table = {"X": [[x] for x in X], "feature_names": [column], "y": y}
            ok(running.client.post("/v1/models", json={"name": name, "model": model} | table), 201)
        yield running


def last_use_of_scratch(server):
    [scratch] = (server.data_dir / "scratch").iterdir()
    return scratch.stat().st_mtime_ns


def tensor(n_rows, **fields):
    return {
        "inputs": [{"name": "x", "shape": [n_rows], "datatype": "FP64", "data": [5] * n_rows}]
    } | fields


# Each gives about 30 kB of reply for each of its `n`.
REQUESTS = {
    "contributions": lambda n: ("/v1/models/long/predict", {"X": [[1]] * n, "explain": True}),
    "escapes": lambda n: ("/v1/models/escaped/predict", {"X": [[1]] * n, "explain": True}),
    "flags": lambda n: ("/v1/models/long/predict", {"X": [[99]] * n}),
    "labels": lambda n: ("/v1/models/labelled/predict", {"X": [[5]] * n}),
    "v2 labels": lambda n: ("/v2/models/labelled/infer", tensor(n)),
    "v2 repeats": lambda n: (
        "/v2/models/short/infer",
        tensor(300 * n, outputs=[{"name": "predictions"}] * 6),
    ),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_reply_over_the_memory_limit_is_refused(client, kind):
    path, request = REQUESTS[kind](1_000)
    response = client.post(path, json=request)
    assert response.is_client_error
    assert "The reply" in response.text
    assert "BETAHAT_MAX_FIT_MEMORY" in response.text


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_reply_of_megabytes_is_left_to_a_worker(server, client, kind):
    def uses_scratch(n):
        before = last_use_of_scratch(server)
        path, request = REQUESTS[kind](n)
        response = client.post(path, json=request).raise_for_status()
        assert len(response.content) > 25_000 * n
        return last_use_of_scratch(server) > before

    assert not uses_scratch(2)
    assert uses_scratch(100)


@pytest.mark.parametrize("view", ["", "/summary", "/covariance", "/diagnostics"])
def test_a_view_that_repeats_a_long_name_is_left_to_a_worker(server, client, view):
    def uses_scratch(column):
        table = {column: [f"level {row % 40}" for row in range(120)], "y": list(range(120))}
        request = {"model": OLS, "columns": table, "target": "y"}
        model = ok(client.post("/v1/models", json=request), 201)
        before = last_use_of_scratch(server)
        client.get(f"/v1/models/{model['id']}{view}").raise_for_status()
        return last_use_of_scratch(server) > before

    assert not uses_scratch("short")
    assert uses_scratch(LONG)


def fit_of_many_levels(column, n_levels):
    rows = range(2 * n_levels)
    table = {column: [f"level {row % n_levels}" for row in rows], "y": [row % 7 for row in rows]}
    return {"model": {"type": "ridge", "penalty": 1}, "columns": table, "target": "y"}


def test_a_fits_reply_does_not_pass_whole_through_the_server(tmp_path):
    def peak_bytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    with Server(tmp_path / "data") as server:
        ok(server.client.post("/v1/models", json=fit_of_many_levels("short", 3)), 201)
        before = peak_bytes()
        response = server.client.post("/v1/models", json=fit_of_many_levels(10 * LONG, 200))
        assert len(ok(response, 201)["coefficients"]) >= 200
        assert int(response.headers["content-length"]) == len(response.content) > 50e6
        assert peak_bytes() - before < len(response.content) / 2


def test_a_retry_gets_the_whole_of_a_large_reply(client):
    request, key = fit_of_many_levels(LONG, 100), {"Idempotency-Key": "large"}
    first, again = (client.post("/v1/models", json=request, headers=key) for _ in range(2))
    assert again.headers["Idempotency-Replayed"] == "true"
    stored = client.get(f"/v1/models/{ok(first, 201)['id']}")
    assert first.content == again.content == stored.content


def test_a_long_name_that_the_reply_does_not_repeat_costs_nothing(client):
    reply = ok(client.post("/v1/models/long/predict", json={"X": [[1]] * 1_000 + [[99]]}))
    assert reply["flags"] == [{"row": 1_000, "column": LONG, "code": "extrapolation"}]


def test_a_datasets_labels_count_too(client):
    dataset = ok(client.post("/v1/datasets", content="x\n" + "5\n" * 1_000), 201)
    response = client.post("/v1/models/labelled/predict", json={"dataset_id": dataset["id"]})
    assert "in a job" in refused(response)
