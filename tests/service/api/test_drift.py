"""A table's drift, and that of the rows which a model has served."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from betahat_service.media_types import ARROW, CSV, PARQUET
from tests.promises.test_stored import FOLDERS, exchanges, serving_a_copy
from tests.server import Server, a_client_of_each_worker, metric, ok, refused, samples, wait_until
from tests.service.api.test_batches import written
from tests.service.drifting import fit_loans, input_of, loans, make_older, of_table, predict, served
from tests.service.lines import point
from tests.service.pages.document import TEXTS, Page, fit_awkward_text
from tests.service.tables.uploading import parquet

SHIFTED = loans(1_000, seed=1, shift=1)


def assert_same(found, expected):
    assert (found["n_rows"], found["drifted"]) == (expected["n_rows"], expected["drifted"])
    assert found["prediction"] == pytest.approx(expected["prediction"])
    assert found["inputs"] == [pytest.approx(own) for own in expected["inputs"]]


def test_a_table_names_the_input_that_moves_the_prediction(client):
    model = fit_loans(client)
    assert not of_table(client, model, columns=loans(seed=2))["drifted"]
    found = of_table(client, model, columns=SHIFTED)
    slope = ok(client.get(f"/v1/models/{model}"))["coefficients"][2]["estimate"]
    first, *others = found["inputs"]
    assert (found["n_rows"], found["drifted"], found["notes"]) == (1_000, True, [])
    assert (first["name"], first["drifted"], found["prediction"]["drifted"]) == ("debt", True, True)
    moved = np.mean(SHIFTED["debt"]) - np.mean(loans()["debt"])
    assert first["effect"] == pytest.approx(slope * moved)
    assert not any(own["drifted"] for own in others)

    dataset = ok(client.post("/v1/datasets", content=parquet(**SHIFTED)), 201)["id"]
    assert_same(of_table(client, model, dataset_id=dataset), found)
    part = of_table(client, model, dataset_id=dataset, subset='city == "Oslo"')
    assert part["n_rows"] == SHIFTED["city"].count("Oslo")
    assert input_of(part, "city")["drifted"]
    assert "debt" in refused(
        client.post(f"/v1/models/{model}/drift", json={"columns": {"age": [1]}})
    )


def one_by_one(client, model, columns):
    for row in range(len(columns["y"])):
        ok(predict(client, model, {name: cells[row : row + 1] for name, cells in columns.items()}))


def as_file(form):
    def send(client, model, columns):
        headers = {"Content-Type": form, "Accept": ARROW}
        body = written(pa.table(columns), form)
        client.post(f"/v1/models/{model}/predict", content=body, headers=headers).raise_for_status()

    return send


def as_tensors(client, model, columns):
    kinds = {"age": "FP64", "debt": "FP64", "city": "BYTES"}
    inputs = [
        {"name": name, "datatype": kind, "shape": [len(columns[name])], "data": columns[name]}
        for name, kind in kinds.items()
    ]
    ok(client.post(f"/v2/models/{model}/infer", json={"inputs": inputs}))


def as_dataset(client, model, columns):
    dataset = ok(client.post("/v1/datasets", content=parquet(**columns)), 201)["id"]
    ok(client.post(f"/v1/models/{model}/predict", json={"dataset_id": dataset}))


def as_json(client, model, columns):
    ok(predict(client, model, columns, explain=True))


@pytest.mark.parametrize(
    ("send", "n_rows"),
    [
        (one_by_one, 30),
        *((as_json, n) for n in (100, 6_000, 20_000)),  # at once, then given up, then too long
        *((as_file(form), 300) for form in (ARROW, CSV, PARQUET)),
        (as_tensors, 300),
        (as_dataset, 300),
    ],
)
def test_each_route_counts_its_rows_once(client, send, n_rows):
    model, columns = fit_loans(client), loans(n_rows, seed=1, shift=1)
    send(client, model, columns)
    ok(client.post(f"/v1/models/{model}/evaluate", json={"columns": columns}))
    expected = of_table(client, model, columns=columns)
    assert_same(served(client, model), expected)


@pytest.mark.parametrize("n_rows", [10, 40_000])
def test_a_refused_request_shows_its_unseen_levels(client, n_rows):
    model, columns = fit_loans(client), loans(n_rows, seed=1)
    columns["city"][-2:] = "Rome", None
    assert "no value" in refused(predict(client, model, columns))
    found = served(client, model)
    assert (found["n_rows"], found["n_refused"], found["n_predicted"]) == (n_rows, n_rows, 0)
    city = input_of(found, "city")
    assert (city["share_unseen"], city["share_missing"]) == (1 / n_rows, 1 / n_rows)
    assert city["effect"] is found["prediction"]["psi"] is None

    refused(predict(client, model, columns | {"age": ["old"] * n_rows}))
    refused(predict(client, model, loans(n_rows), spread=True))
    ok(predict(client, model, columns, on_unusable="null"))
    found = served(client, model)
    assert (found["n_rows"], found["n_predicted"]) == (2 * n_rows, n_rows - 2)


def test_since_picks_the_hours(server, client):
    def days_ago(days):
        return (datetime.now(UTC) - timedelta(days)).isoformat()

    model = fit_loans(client)
    unused = served(client, model)
    assert (unused["n_rows"], unused["drifted"], unused["inputs"][0]["psi"]) == (0, False, None)
    for columns in (loans(7), loans(5_000, seed=3)):
        ok(predict(client, model, columns))
        served(client, model)
        make_older(server, model, 24 * 50)
    ok(predict(client, model, SHIFTED))
    assert served(client, model)["n_rows"] == served(client, model, since="0001-01-01")["n_rows"]
    assert served(client, model, since=days_ago(200))["n_rows"] == 6_000  # the first have expired
    assert not served(client, model)["drifted"]
    recent = served(client, model, since=days_ago(2)[:10])
    assert_same(recent, of_table(client, model, columns=SHIFTED))
    assert recent["since"].endswith("T00:00:00Z")
    for since in ("yesterday", "", days_ago(-1), "9999-12-31T23:59:59-23:00"):
        assert "`since`" in refused(
            client.get(f"/v1/models/{model}/drift", params={"since": since})
        )
    refused(client.get("/v1/models/nobody/drift"), 404)


def test_counts_go_with_their_model(server, client):
    model, other = fit_loans(client), fit_loans(client)
    ok(predict(client, model, SHIFTED))
    served(client, model)
    for each in (model, other):
        ok(predict(client, each, SHIFTED))
    client.delete(f"/v1/models/{model}").raise_for_status()
    assert served(client, other)["n_rows"] == 1_000
    assert model not in {row["model_id"] for row in server.rows("served")}


@pytest.mark.slow
def test_workers_add_up_and_a_stop_saves_and_old_hours_expire(tmp_path):
    with Server(tmp_path / "data", workers=2, fit_processes=1) as server:
        model = fit_loans(server.client, name="loans")
        point(server.client, "loans@live", 1)
        clients = a_client_of_each_worker(server, 2)
        for client in clients:
            ok(predict(client, "loans@live", SHIFTED))
        for client in clients:
            served(client, model)
        wait_until(lambda: served(server.client, model)["n_rows"] == 2_000)
        for client in clients:
            assert metric(client, "betahat_drift_rows", model="loans", alias="live") == 2_000
            assert metric(client, "betahat_drift_input_drifted", input="debt") == 1
        make_older(server, model, 24 * 10)
        for client in clients:
            ok(predict(client, model, loans(3)))
            client.close()

    with Server(tmp_path / "data", drift_days=0, fit_processes=1) as server:
        for columns in (loans(1), loans(20_000)):
            ok(predict(server.client, model, columns))
        assert "BETAHAT_DRIFT_DAYS" in refused(server.client.get(f"/v1/models/{model}/drift"))
        assert of_table(server.client, model, columns=SHIFTED)["drifted"]
    kept = len(server.rows("served"))

    with Server(tmp_path / "data", drift_days=5, fit_processes=1) as server:
        wait_until(lambda: len(server.rows("served")) < kept)
        assert served(server.client, model)["n_rows"] == 6


@pytest.mark.slow
def test_a_locked_catalog_holds_up_no_prediction_and_loses_no_count(tmp_path):
    with Server(tmp_path / "data", fit_processes=1) as server:
        model = fit_loans(server.client)
        with server.catalog() as catalog:
            catalog.execute("BEGIN IMMEDIATE")
            ok(predict(server.client, model, loans(5)))
            assert served(server.client, model)["n_rows"] == 0  # its save now waits for the lock
            ok(predict(server.client, model, loans(6)))
        wait_until(lambda: served(server.client, model)["n_rows"] == 11)


def test_prometheus_gets_the_inputs_that_matter_of_aliased_models(client):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000, 14))
    request = {"model": {"type": "ols"}, "X": x.tolist(), "y": x[:, :12].sum(axis=1).tolist()}
    for name in ("watched", "unwatched"):
        ok(client.post("/v1/models", json=request | {"name": name}), 201)
        shifted = x + np.array([0.1] * 13 + [2])
        ok(client.post(f"/v1/models/{name}/predict", json={"X": shifted.tolist()}))
    point(client, "watched@live", 1)
    found = served(client, "watched")

    def effects():
        own = [each for each in samples(client) if each.name == "betahat_drift_input_effect"]
        assert "unwatched" not in {each.labels["model"] for each in own}
        return {x.labels["input"]: x.value for x in own if x.labels["model"] == "watched"}

    shown = wait_until(effects)
    assert shown == {x["name"]: x["effect"] for x in [*found["inputs"][:9], input_of(found, "x14")]}


@pytest.mark.slow
def test_the_report_shows_the_rows_and_evaluations_over_time(server, client):
    model = fit_loans(client)
    assert not Page(client.get(f"/v1/models/{model}/report")).prose("#over-time")
    for columns in (loans(5_000, seed=1), loans(5_000, seed=2), SHIFTED):
        make_older(server, model, 24 * 3)
        ok(predict(client, model, columns))
        served(client, model)
        ok(client.post(f"/v1/models/{model}/evaluate", json={"columns": columns, "record": True}))
    page = Page(client.get(f"/v1/models/{model}/report"))
    prose = page.prose("#over-time")
    assert "11,000 rows. Together they show no drift" in prose
    assert "UTC, have drifted" in prose
    assert {"Rows served each day", "The loss of each evaluation"} <= {*page.texts("h3")}
    latest = ok(client.get(f"/v1/models/{model}/evaluations"))["items"][0]
    assert f"1,000 {latest['metrics']['rmse']:.4g}" in prose


def test_names_stay_text_in_the_report(server, client):
    model = fit_awkward_text(client, {"type": "lda"})
    record = dict.fromkeys(TEXTS[2:], 1) | {TEXTS[0]: TEXTS[0]}
    for _ in range(2):
        make_older(server, model, 5)
        ok(client.post(f"/v1/models/{model}/predict", json={"records": [record] * 50}))
        served(client, model)
    page = Page(client.get(f"/v1/models/{model}/report"))
    assert set(record) <= set(page.texts("#over-time", "td"))
    assert not {"script", "img"} & {tag for tag, _ in page.elements}


@pytest.mark.slow
def test_each_model_of_format_1_uses_what_it_has_and_says_so(tmp_path):
    folder, n_checked = FOLDERS / "format-1", 0
    with serving_a_copy(folder, tmp_path, job_slots=0) as server:
        for exchange in exchanges(folder):
            path, sent = exchange["path"], exchange["request"]
            if path.endswith("/predict") and "predictions" in exchange["reply"]:
                ref = path.split("/")[3]
                before = served(server.client, ref)["n_rows"]
                n_rows = len(ok(server.client.post(path, **sent))["predictions"])
                found = served(server.client, ref)
                assert found["n_rows"] == before + n_rows
                assert found["reference"] in ("sample", "deciles")
                assert "Refit" in found["notes"][0]
                n_checked += 1
        assert "traceback" not in json.dumps(server.log_lines())
    assert n_checked > 10
