"""Jobs on a server that stays up."""

import pytest

from betahat_service.api import examples
from tests.server import Server, ok, refused, wait_until
from tests.service.jobs import LONG_JOB, cancel, ended, job_once, run_job, running, submit
from tests.service.lines import at_one, fit_line, line


def test_a_fit_job_stores_the_model_that_a_request_would(server, client):
    response = client.post("/v1/jobs", json={"fit": line(4, name="by-job"), "score": None})
    queued = ok(response, 202)
    assert (queued["kind"], queued["state"], queued["progress"]) == ("fit", "queued", 0)
    job = ended(client, queued)
    assert ok(client.get(response.headers["location"])) == job
    assert (job["state"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    model = ok(client.get("/v1/models/by-job"))
    assert model["id"] == job["model_id"]
    assert model["coefficients"] == fit_line(client, 4)["coefficients"]
    assert cancel(client, job) == job
    wait_until(lambda: not (server.data_dir / "jobs" / f"{job['id']}.json").exists())


@pytest.mark.parametrize("kind", ["compare", "bias_variance"])
def test_an_analysis_job_gives_the_reply_of_its_route(client, kind):
    direct = ok(client.post(f"/v1/analyses/{kind.replace('_', '-')}", json=examples.ANALYSIS))
    assert run_job(client, {kind: examples.ANALYSIS})["result"] == direct


def test_a_large_request_is_queued_too(client):
    large = line(X=[[k % 3] for k in range(150_000)], y=[1 + 2 * (k % 3) for k in range(150_000)])
    assert at_one(client, run_job(client, {"fit": large})["model_id"]) == 3


def test_a_failed_job_holds_the_problem_that_a_request_would_get(client):
    ragged = line(X=[[1], [2, 3]])
    job = ended(client, submit(client, {"fit": ragged}))
    assert (job["state"], job["model_id"], job["crashes"]) == ("failed", None, 0)
    assert job["error"] == ok(client.post("/v1/models", json=ragged), 422)


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({}, 422, "exactly one of"),
        (line(), 422, '"model", "X", "y"'),
        ({"fit": line(), "compare": examples.ANALYSIS}, 422, "exactly one of"),
        ({"fit": []}, 422, "`fit` must be an object"),
        ({"fit": line(model={"type": "ridge", "alpha": 1})}, 422, "Use `penalty`"),
        ({"fit": line(X=None, y=None)}, 422, "has no table"),
        ({"fit": line(X=None, y=None, dataset_id="d_gone")}, 404, "d_gone"),
        ({"score": {"model": "nobody", "dataset_id": "d_gone"}}, 404, "nobody"),
        ({"score": {"model": "nobody"}}, 422, "`dataset_id` is required"),
    ],
)
def test_a_wrong_request_is_refused_at_once(client, request_, status, cause):
    newest = ok(client.get("/v1/jobs?limit=1"))["items"][:1]
    assert cause in refused(client.post("/v1/jobs", json=request_), status)
    after = ok(client.get("/v1/jobs?limit=1"))["items"]
    assert [job["id"] for job in after] == [job["id"] for job in newest]


def test_a_fault_is_located_in_the_whole_request(client):
    response = client.post("/v1/jobs", json={"fit": line(model={"type": "ols", "level": 2})})
    assert [fault["location"] for fault in ok(response, 422)["errors"]] == ["fit.model.level"]


@pytest.mark.slow
def test_progress_rises_and_a_cancel_ends_the_process(tmp_path):
    with Server(tmp_path / "data", fit_processes=1) as server:
        client, [process] = server.client, server.fit_processes()
        long, skipped, last = (submit(client, r) for r in (LONG_JOB, *[{"fit": line()}] * 2))
        early = job_once(client, long, lambda now: now["progress"] > 0)["progress"]
        assert job_once(client, long, lambda now: now["progress"] > early)["progress"] < 1

        assert cancel(client, skipped)["state"] == "cancelled"
        assert cancel(client, long)["state"] == "cancelled"
        wait_until(lambda: not process.is_running())
        stored = ended(client, last)["model_id"]
        assert [model["id"] for model in ok(client.get("/v1/models"))["items"]] == [stored]
        assert ended(client, long)["result"] is None
        wait_until(lambda: not server.files("jobs") | server.files("scratch"))

        def listed(query):
            return [job["id"] for job in ok(client.get(f"/v1/jobs?{query}"))["items"]]

        assert listed("state=cancelled") == [skipped["id"], long["id"]]
        assert listed("state=cancelled&kind=fit") == [skipped["id"]]
        cursor = ok(client.get("/v1/jobs?limit=2"))["next_cursor"]
        assert listed(f"cursor={cursor}") == [long["id"]]
    assert {entry["level"] for entry in server.log_lines()} == {"info"}


def test_a_job_leaves_a_process_to_requests(client):
    job = running(client, submit(client, LONG_JOB))
    waiting = submit(client, LONG_JOB)
    fit_line(client)
    assert ok(client.get(f"/v1/jobs/{waiting['id']}"))["state"] == "queued"
    assert [cancel(client, each)["state"] for each in (waiting, job)] == ["cancelled"] * 2


@pytest.mark.slow
def test_jobs_have_limits_of_their_own_and_expire(tmp_path):
    settings = {"job_time_limit": 2, "max_queued_jobs": 1, "job_retention": 3, "fit_processes": 1}
    with Server(tmp_path / "data", **settings) as server:
        client, [process] = server.client, server.fit_processes()
        process.suspend()
        endless = running(client, submit(client, LONG_JOB))
        short = submit(client, {"fit": line()})
        turned_away = client.post("/v1/jobs", json={"fit": line()})
        assert "BETAHAT_MAX_QUEUED_JOBS" in refused(turned_away, 429)
        assert "BETAHAT_JOB_TIME_LIMIT" in ended(client, endless)["error"]["detail"]
        model_id = ended(client, short)["model_id"]

        wait_until(lambda: not ok(client.get("/v1/jobs"))["items"])
        assert "BETAHAT_JOB_RETENTION" in refused(client.get(f"/v1/jobs/{short['id']}"), 404)
        assert at_one(client, model_id) == 3
