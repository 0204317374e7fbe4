"""Waiting for a job, with a progress bar."""

import time
from typing import Any
from urllib.parse import quote

from rich.progress import TaskProgressColumn

from betahat_service.client.connection import ClientError, Connection
from betahat_service.client.display import progress_bar

_FIRST_POLL_SECONDS, _LATER_POLL_SECONDS = 0.01, 0.5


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
    seconds = _FIRST_POLL_SECONDS
    with progress_bar(TaskProgressColumn()) as bar:
        task = bar.add_task("Queued", total=1)
        while (job := server.request("GET", _path(job_id)))["finished_at"] is None:
            state = "Queued" if job["state"] == "queued" else "Running"
            bar.update(task, description=state, completed=job["progress"])
            time.sleep(seconds := min(1.3 * seconds, _LATER_POLL_SECONDS))
    if job["state"] != "succeeded":
        raise ClientError(job["error"]["detail"] if job["error"] else "The job was cancelled.")
    return job


def cancel_job(server: Connection, job_id: str) -> Any:
    return server.request("POST", f"{_path(job_id)}/cancel")


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"
