"""The embedded default needs none of the extras, and their settings are checked before use."""

import re
from argparse import Namespace

import pytest

from betahat_service.cli.settings import read_settings
from betahat_service.settings import Settings
from tests.replicas.commands import betahat
from tests.server import Server, ok
from tests.service.jobs import run_job
from tests.service.lines import OLS, at_one, fit_line

EXTRAS = {"dask", "distributed", "obstore", "psycopg"}


@pytest.mark.slow
def test_no_process_of_the_embedded_default_imports_an_extra(tmp_path):
    server = Server(tmp_path / "data", fit_processes=1, workers=2, import_roots=tmp_path)
    server.environment["PYTHONPROFILEIMPORTTIME"] = "1"  # each process logs what it imports
    with server:
        client = server.client
        assert at_one(client, fit_line(client)["id"]) == 3
        upload = ok(client.post("/v1/datasets", content="x,y\n0,1\n1,3\n2,4\n"), 201)
        [file] = server.files("datasets")
        imported = ok(client.post("/v1/datasets/import", json={"uri": str(file)}), 201)
        fit = run_job(client, {"fit": {"model": OLS, "target": "y", "dataset_id": imported["id"]}})
        run_job(client, {"score": {"model": fit["model_id"], "dataset_id": upload["id"]}})
    packages = set(re.findall(r"import time:.*\| +(\w+)", server.log.read_text()))
    assert {"uvicorn", "pyarrow"} <= packages  # only fit processes import the second
    assert not packages & EXTRAS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value", "extra"),
    [
        ("database_url", "postgresql://127.0.0.1/none", "postgres"),
        ("storage_url", "s3://bucket", "s3"),
        ("import_roots", "s3://bucket", "s3"),
        ("dask_address", "tcp://127.0.0.1:1", "dask"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, name, value, extra):
    hide = f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}))"
    (tmp_path / "sitecustomize.py").write_text(hide)
    without = {"PYTHONPATH": str(tmp_path)}
    said = betahat("serve", tmp_path / "data", status=1, environment=without, **{name: value})
    assert (
        said == f"betahat: BETAHAT_{name.upper()}: needs more packages. Install betahat[{extra}].\n"
    )


@pytest.mark.parametrize(
    "url",
    [
        "mysql://user:secret@127.0.0.1/db",
        "postgresql://user:secret",
        "postgresql://user:very@secret@127.0.0.1/db",
        "postgresql://user:very@secret/word@127.0.0.1/db",
    ],
)
def test_a_url_in_which_the_password_would_be_misread_is_refused_unshown(monkeypatch, url):
    monkeypatch.setenv("BETAHAT_DATABASE_URL", url)
    with pytest.raises(SystemExit, match="BETAHAT_DATABASE_URL: must be like") as refusal:
        read_settings(Namespace())
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://user:p%40ss:w0rd@db.example:5432/db?sslmode=require",
        "postgresql://user@[::1]:5432/db",
        "postgresql+psycopg:///db?host=/run/postgresql",
    ],
)
def test_the_usual_urls_are_taken(url):
    assert Settings(database_url=url).database_url.get_secret_value() == url
