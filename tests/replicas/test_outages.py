"""PostgreSQL or S3 goes away and comes back, while the replicas keep running."""

import time

import pytest

from tests.replicas.commands import betahat
from tests.replicas.load import asking
from tests.replicas.postgres import PASSWORD
from tests.server import Server, Worker, metric, ok, refused, wait_until
from tests.service.jobs import ended, running, submit
from tests.service.lines import OLS, at_one, fit_line, line, point

pytestmark = pytest.mark.system

CSV = "x,y\n0,1\n1,3\n2,4\n"


def readiness(server):
    return ok(server.client.get("/ready"))["status"]


def assert_unavailable(reply, code):
    refused(reply, 503)
    assert (reply.json()["code"], reply.headers["Retry-After"]) == (code, "2")
    assert PASSWORD not in reply.text


def assert_calm(*servers):
    for server in servers:
        assert server.process.poll() is None
        assert PASSWORD not in server.log.read_text()
        assert [line for line in server.log_lines() if "traceback" in line] == []


def wait_for_more(replies, is_wanted, count=3):
    """From each client."""
    marks = [(received, len(received)) for received in replies]
    wait_until(lambda: all(sum(map(is_wanted, each[at:])) >= count for each, at in marks), 60)


def predict(client, _):
    return client.post("/v1/models/cached@live/predict", json={"X": [[1]]})


def fit(client, number):
    headers = {"Idempotency-Key": f"fit {number}"}
    return client.post("/v1/models", json=line(number, name="keyed"), headers=headers)


def queue(client, number):
    return client.post("/v1/jobs", json={"fit": line(number, name="queued")})


def upload(client, _):
    return client.post("/v1/datasets", content=CSV)


def cache_a_model(*replicas):
    fit_line(replicas[0].client, name="cached")
    point(replicas[0].client, "cached@live", 1)
    for replica in replicas:
        ok(predict(replica.client, 0))


def listed(client, kind, **filters):
    page = ok(client.get(f"/v1/{kind}", params={"limit": 1000, **filters}))
    assert page["next_cursor"] is None
    return page["items"]


def ids(items):
    return sorted(item["id"] for item in items)


def test_stopping_postgres_under_load_loses_nothing(start, postgres, shared, tmp_path):
    one, other, worker = start(Server, Server, Worker, log_level="debug", max_queued_jobs=10_000)
    cache_a_model(one, other)
    askers = [(one, predict), (other, predict), (one, fit), (other, queue), (other, upload)]
    with asking(*askers) as replies:
        predictions, writes = replies[:2], replies[2:]
        for mode in ("fast", "immediate"):
            wait_for_more(writes, lambda reply: reply.is_success)
            with postgres.stopped(mode):
                wait_for_more(writes, lambda reply: reply.is_error)
                wait_for_more(predictions, bool, 50)  # for longer than a look-up is trusted
                assert readiness(one) == readiness(other) == "degraded"
                assert metric(one.client, "betahat_workers") == 1
        wait_for_more(writes, lambda reply: reply.is_success)
    assert readiness(one) == readiness(other) == "ok"

    for received in predictions:
        assert {round(ok(reply)["predictions"][0], 9) for reply in received} == {3}
    for reply in (reply for received in writes for reply in received if reply.is_error):
        assert_unavailable(reply, "catalog_unavailable")

    client, (fits, jobs, uploads) = other.client, writes
    retried = [ok(fit(client, number), 201) for number in range(len(fits))]
    for number, (first, again) in enumerate(zip(fits, retried, strict=True)):
        assert first.is_error or first.json() == again
        assert at_one(client, f"keyed@{again['version']}") == 1 + number
    assert ids(listed(client, "models", name="keyed")) == ids(retried)

    # Without a key, a request whose commit was in doubt may have been stored too.
    results = {job["id"]: ended(client, job)["model_id"] for job in listed(client, "jobs")}
    assert ids(listed(client, "models", name="queued")) == sorted(results.values())
    for number, reply in enumerate(jobs):
        assert reply.is_error or at_one(client, results[reply.json()["id"]]) == 1 + number
    uploaded = [reply.json() for reply in uploads if reply.is_success]
    assert set(ids(uploaded)) <= set(ids(listed(client, "datasets")))
    assert "0 faults" in betahat("check", tmp_path / "none", **shared)
    assert_calm(one, other, worker)


def test_a_job_keeps_its_work_through_an_outage_longer_than_its_lease(start, postgres, shared):
    replica, worker = start(Server, Worker, job_slots=0, job_lease=2)
    [process] = worker.fit_processes()
    process.suspend()
    job = running(replica.client, submit(replica.client, {"fit": line()}))
    [rival] = start(Worker)
    [(due_at,)] = postgres.run("SELECT due_at FROM jobs", shared["database_url"])
    with postgres.stopped("immediate"):
        process.resume()
        wait_until(lambda: time.time() > due_at + 1 and "cannot be worked" in rival.log.read_text())
    job = ended(replica.client, job)
    assert (job["state"], job["crashes"]) == ("succeeded", 0)
    assert ids(listed(replica.client, "models")) == [job["model_id"]]
    assert "Job started" not in rival.log.read_text()
    assert_calm(replica, worker, rival)


def test_a_silent_database_stalls_neither_predictions_nor_writes_for_good(replica, postgres):
    cache_a_model(replica)
    client = replica.client
    large = {"X": [[1]] * 100_000}
    with asking((replica, predict)) as predictions, postgres.frozen():
        wait_for_more(predictions, bool, 50)
        assert readiness(replica) == "degraded"
        with asking(*[(replica, queue)] * 40) as writes:  # more than the server has threads
            wait_for_more(writes, bool, 1)
            ok(client.post("/v1/models/cached@live/predict", json=large))
        assert metric(client, "betahat_workers") == 1
    assert {reply.status_code for reply in predictions[0]} == {200}
    for reply in (reply for received in writes for reply in received):
        assert_unavailable(reply, "catalog_unavailable")
    wait_until(lambda: readiness(replica) == "ok")
    fit_line(client, 5, name="cached")
    assert at_one(client, "cached") == 6
    assert_calm(replica)


def test_without_s3_only_what_needs_a_file_waits(start, s3, shared):
    [replica] = start(Server)
    client = replica.client
    cache_a_model(replica)
    uncached, dataset, doomed = fit_line(client, 5), *(ok(upload(client, 0), 201) for _ in "ab")
    on_dataset = {"model": OLS, "target": "y", "dataset_id": dataset["id"]}
    [process] = replica.fit_processes()
    process.suspend()
    job = running(client, submit(client, {"fit": on_dataset}))
    with s3.stopped():
        process.resume()
        wait_until(lambda: "Job interrupted" in replica.log.read_text())
        ok(predict(client, 0))
        for reply in (
            *(write(client, 1) for write in (fit, queue, upload)),
            client.post("/v1/models", json=on_dataset),
            client.post(f"/v1/models/{uncached['id']}/predict", json={"X": [[1]]}),
            client.get(f"/v1/datasets/{dataset['id']}/download?format=parquet"),
        ):
            assert_unavailable(reply, "storage_unavailable")
        assert len(listed(client, "models")) == 2
        assert client.delete(f"/v1/datasets/{doomed['id']}").status_code == 204
    assert at_one(client, uncached["id"]) == 6
    ok(fit(client, 1), 201)
    job = ended(client, job)
    assert (job["state"], job["crashes"]) == ("succeeded", 0)
    wait_until(lambda: f"datasets/{doomed['id']}.parquet" not in s3.keys(shared["storage_url"]))
    assert_calm(replica)
