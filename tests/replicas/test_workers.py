"""`betahat worker` runs the jobs that replicas take in, each to one result."""

import psutil
import pytest

from tests.server import Server, Worker, ok, wait_until
from tests.service.jobs import LONG_JOB, cancel, ended, job_once, run_job, running, submit
from tests.service.lines import at_one, line

pytestmark = pytest.mark.system

FIT = {"fit": line(name="once")}


@pytest.fixture
def held(start):
    """A replica, and a job that runs in a worker's process, which is held still."""
    replica, worker = start(Server, Worker, job_slots=0, job_lease=2)
    [process] = worker.fit_processes()
    process.suspend()
    return replica.client, worker, process, running(replica.client, submit(replica.client, FIT))


def assert_one_result(client, job, crashes):
    job = ended(client, job)
    assert (job["state"], job["crashes"]) == ("succeeded", crashes)
    assert [model["id"] for model in ok(client.get("/v1/models"))["items"]] == [job["model_id"]]
    assert at_one(client, "once@1") == 3


def test_another_worker_finishes_the_job_of_one_that_is_killed(start, held, s3, shared):
    client, worker, process, job = held
    start(Worker)
    worker.kill()
    process.kill()
    assert_one_result(client, job, crashes=1)
    model = f"models/{ended(client, job)['model_id']}.joblib"
    wait_until(lambda: s3.keys(shared["storage_url"]) == {"catalog.id", model})


def test_a_worker_that_is_stopped_hands_its_job_back(start, held):
    client, worker, _, job = held
    assert worker.stop() == 0
    assert ok(client.get(f"/v1/jobs/{job['id']}"))["state"] == "queued"
    start(Worker)
    assert_one_result(client, job, crashes=0)

    long = job_once(client, submit(client, LONG_JOB), lambda now: now["progress"])
    cancel(client, long)
    run_job(client, {"fit": line()})  # in the one slot, so the cancel has reached the worker


def test_a_stalled_worker_that_wakes_stores_no_second_result(start, held):
    client, worker, process, job = held
    frozen = psutil.Process(worker.process.pid)
    frozen.suspend()  # perhaps with the write lock, which PostgreSQL then takes from it
    try:
        process.resume()
        start(Worker)
        ended(client, job)
    finally:
        frozen.resume()
    wait_until(lambda: "Job interrupted" in worker.log.read_text())
    assert_one_result(client, job, crashes=1)
