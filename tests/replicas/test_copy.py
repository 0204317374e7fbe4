"""`betahat copy`, from a data folder to PostgreSQL and S3."""

import subprocess

import psycopg
import pytest

from betahat_service.settings import Settings
from betahat_service.storage.opening import open_storage
from tests.replicas.commands import betahat
from tests.server import BETAHAT, Server, Worker, ok, wait_until
from tests.service.jobs import ended, submit
from tests.service.lines import OLS, at_one, fit_line, line, point

pytestmark = pytest.mark.system

KEYED = {"json": line(7), "headers": {"Idempotency-Key": "k"}}
PATHS = ["/v1/models", "/v1/datasets", "/v1/jobs", "/v1/names/a"]


def contents(client):
    return {path: ok(client.get(path)) for path in PATHS}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """It keeps running."""
    with Server(tmp_path_factory.mktemp("source") / "data", fit_processes=1, job_slots=0) as server:
        client = server.client
        for slope in (2, 3, 4):
            fit_line(client, slope, name="a")
        point(client, "a@live", 1)
        client.delete("/v1/models/a@3").raise_for_status()
        ok(client.post("/v1/models", **KEYED), 201)
        dataset = ok(client.post("/v1/datasets", content="x,y\n0,1\n1,3\n2,4\n"), 201)
        submit(client, {"fit": {"model": OLS, "target": "y", "dataset_id": dataset["id"]}})
        yield server


def test_replicas_go_on_from_where_the_folder_was(source, shared, start):
    before = contents(source.client)
    assert "5 files, with 0 faults" in betahat("copy", source.data_dir, **shared)
    [replica] = start(Server, job_slots=0)
    client = replica.client
    assert contents(client) == contents(source.client) == before
    assert (at_one(client, "a@live"), at_one(client, "a")) == (3, 4)
    assert client.post("/v1/models", **KEYED).headers["Idempotency-Replayed"] == "true"

    added = {
        "/v1/models": fit_line(client, name="a"),
        "/v1/datasets": ok(client.post("/v1/datasets", content="x\n1\n"), 201),
        "/v1/jobs": submit(client, {"fit": line()}),
    }
    assert added["/v1/models"]["version"] == 4
    for path, newest in added.items():
        assert ok(client.get(path))["items"][0]["id"] == newest["id"]
    start(Worker)
    assert ended(client, before["/v1/jobs"]["items"][0])["state"] == "succeeded"


def test_a_copy_that_was_cut_short_is_run_again_but_a_whole_one_is_not(
    source, postgres, s3, shared, tmp_path
):
    url = shared["database_url"]
    with open_storage(Settings(data_dir=tmp_path, **shared)), psycopg.connect(url) as gate:
        gate.execute("LOCK aliases IN EXCLUSIVE MODE")  # whose rows come after the models'
        command = [BETAHAT, "copy", "--data-dir", source.data_dir]
        copying = subprocess.Popen(command, env=Server(tmp_path, **shared).environment)
        try:
            wait_until(lambda: postgres.run("SELECT 1 FROM pg_locks WHERE NOT granted"), 60)
        finally:
            copying.kill()
            copying.wait()
    assert len(s3.keys(shared["storage_url"])) == 6
    assert postgres.run("SELECT id FROM models", url) == []

    assert "5 files, with 0 faults" in betahat("copy", source.data_dir, **shared)
    assert "already holds" in betahat("copy", source.data_dir, status=1, **shared)
    assert len(postgres.run("SELECT id FROM models", url)) == 3


def test_a_copy_needs_both_places_and_a_source(source, shared, tmp_path):
    half = shared | {"storage_url": ""}
    assert "BETAHAT_STORAGE_URL" in betahat("copy", source.data_dir, status=1, **half)
    assert "no catalog.sqlite" in betahat("copy", tmp_path / "none", status=1, **shared)
