"""Waiting for a job, with a progress bar."""

import time
from typing import Any
from urllib.parse import quote

from rich.progress import TaskProgressColumn

from betahat_service.client.connection import ClientError, Connection, NoAnswerError
from betahat_service.client.display import progress_bar

_FIRST_POLL_SECONDS, _LATER_POLL_SECONDS = 0.01, 0.5
_PATIENCE_SECONDS = 120


def run_job(server: Connection, request: dict[str, Any]) -> Any:
    """A job of this command's own, which ends when the command is interrupted."""
    job_id = server.request("POST", "/v1/jobs", json=request)["id"]
    try:
        return follow_job(server, job_id)
    except KeyboardInterrupt:
        cancel_job(server, job_id)
        raise


def follow_job(server: Connection, job_id: str) -> Any:
    """Gives the job once it has succeeded."""
    seconds, job = _FIRST_POLL_SECONDS, server.request("GET", _path(job_id))
    with progress_bar(TaskProgressColumn()) as bar:
        task = bar.add_task("Queued", total=1)
        while job["finished_at"] is None:
            state = "Queued" if job["state"] == "queued" else "Running"
            bar.update(task, description=state, completed=job["progress"])
            time.sleep(seconds := min(1.3 * seconds, _LATER_POLL_SECONDS))
            job = _poll(server, job_id)
    if job["state"] != "succeeded":
        raise ClientError(job["error"]["detail"] if job["error"] else "The job was cancelled.")
    return job


def cancel_job(server: Connection, job_id: str) -> Any:
    return server.request("POST", f"{_path(job_id)}/cancel")


def _poll(server: Connection, job_id: str) -> Any:
    """A job survives a restart of its server, so the waiting does too."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return server.request("GET", _path(job_id))
        except NoAnswerError as error:
            if time.monotonic() > deadline:
                raise NoAnswerError(f"{error} Then run `betahat wait {job_id}`.") from error
        time.sleep(_LATER_POLL_SECONDS)


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"
