"""Metrics and logs, with two workers."""

import re

import psutil
import pytest

from tests.server import Server, a_client_of_each_worker, metric, refused, samples, wait_until
from tests.service.jobs import run_job
from tests.service.lines import at_one, fit_line, line

pytestmark = pytest.mark.slow

REQUESTS, PREDICT = "betahat_requests_total", "/v1/models/{ref}/predict"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    (folder / "file").touch()
    running = Server(folder / "data", workers=2, fit_processes=1)
    # So that matplotlib has something to say.
    running.environment["MPLCONFIGDIR"] = str(folder / "file" / "unwritable")
    with running:
        yield running


def logged(server, **fields):
    return [entry for entry in server.log_lines() if entry.items() >= fields.items()]


def test_labels_hold_nothing_from_a_request(server, client):
    def call(number):
        client.get(f"/v1/models/secret-{number}")
        client.get(f"/secret-{number}")
        client.post(f"/v2/models/secret-{number}/infer")
        client.request(["LOCK", "COPY", "PURGE"][number % 3], "/health")

    def labels():
        """Those of drift are of stored models, and come when other tests' counts arrive."""
        own = (each for each in samples(client) if not each.name.startswith("betahat_drift"))
        return {str(sorted(sample.labels.items())) for sample in own}

    call(0)
    labels()  # a scrape is itself a request
    before = labels()
    for number in range(1, 20):
        call(number)
    assert labels() == before
    assert not re.search("secret|LOCK", str(before))


def test_each_reply_has_an_id_that_finds_it_in_the_log(server, client):
    replies = [
        client.post("/v1/models?private=1", json=line()),
        client.get("/v1/models/%0A%22forged"),
        client.get("/v1/models", headers={"X-Request-ID": "trace-7"}),
        client.get("/v1/models", headers={"X-Request-ID": '"}{ ' * 3 + "x"}),
        client.post("/v1/models", headers={"Origin": "https://evil.example"}),
    ]
    ids = [reply.headers["x-request-id"] for reply in replies]
    assert len(set(ids)) == len(ids)
    assert ids[2] == "trace-7"
    assert re.fullmatch("[0-9a-f-]+", ids[3])
    for reply, request_id in zip(replies, ids, strict=True):
        [entry] = wait_until(lambda known=request_id: logged(server, request_id=known))
        assert (entry["status"], entry["path"]) == (reply.status_code, reply.url.path)
        assert entry["seconds"] > 0
    assert "private" not in server.log.read_text()


def test_a_jobs_lines_carry_its_id(server, client):
    job = run_job(client, {"fit": line()})
    wait_until(lambda: logged(server, job_id=job["id"], message="Job succeeded"))
    assert metric(client, "betahat_job_attempts_total", kind="fit", outcome="succeeded") == 1
    assert metric(client, "betahat_jobs", state="succeeded") == 1


def test_an_unforeseen_failure_tells_its_cause_only_to_the_log(server, client):
    with server.catalog() as catalog:
        catalog.execute("ALTER TABLE datasets RENAME TO mislaid")
        response = client.get("/v1/datasets")
        catalog.execute("ALTER TABLE mislaid RENAME TO datasets")
    assert "table" not in refused(response, 500)
    [entry] = logged(
        server, request_id=response.headers["x-request-id"], message="Unexpected failure"
    )
    assert "no such table" in entry["traceback"]


def test_every_worker_gives_the_sum_of_all_also_of_one_that_died(server):
    clients = a_client_of_each_worker(server, 2)
    model = fit_line(server.client)["id"]
    for client, count in zip(clients, (3, 4), strict=True):
        for _ in range(count):
            at_one(client, model)
        client.get("/health")  # a request is counted just after its reply
    for client in clients:
        assert metric(client, REQUESTS, route=PREDICT, method="POST", status="200") == 7
        assert metric(client, "betahat_request_duration_seconds_count", route=PREDICT) == 7
        assert metric(client, "betahat_models") == len(server.rows("models"))
    wait_until(lambda: metric(clients[0], "betahat_workers") == 2)
    assert not logged(server, path=f"/v1/models/{model}/predict")

    doomed = logged(server, message="Application startup complete.")[0]["pid"]
    psutil.Process(doomed).kill()
    wait_until(lambda: len(logged(server, message="Application startup complete.")) == 3)
    for client in a_client_of_each_worker(server, 2):
        assert metric(client, REQUESTS, route=PREDICT) == 7
        assert metric(client, "betahat_workers") == 2


def test_what_a_library_says_in_a_fit_process_is_a_line_of_the_log(server, client):
    assert client.get(f"/v1/models/{fit_line(client)['id']}/report").is_success
    assert any("MPLCONFIGDIR" in line["message"] for line in server.log_lines())
