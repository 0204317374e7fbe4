"""Submitting jobs and waiting for them."""

from tests.server import ok, wait_until
from tests.service.lines import line

# A minute or so of work, in thousands of steps.
LONG_JOB = {
    "bias_variance": line(model=None)
    | {"candidates": [{"model": {"type": "lasso"}}], "replicates": 3_000}
    | {"X": [[k, k % 7, k % 3] for k in range(50)], "y": [k % 11 for k in range(50)]}
}


def submit(client, request, **options):
    return ok(client.post("/v1/jobs", json=request, **options), 202)


def job_once(client, job, condition):
    def found():
        now = ok(client.get(f"/v1/jobs/{job['id']}"))
        return condition(now) and now

    return wait_until(found, 60)


def ended(client, job):
    return job_once(client, job, lambda now: now["finished_at"])


def running(client, job):
    return job_once(client, job, lambda now: now["state"] == "running")


def run_job(client, request):
    job = ended(client, submit(client, request))
    assert job["state"] == "succeeded", job["error"]
    return job


def cancel(client, job):
    return ok(client.post(f"/v1/jobs/{job['id']}/cancel"))
