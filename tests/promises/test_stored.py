"""What a release stored opens, whole, in this one. What a later one stored is left alone."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

import joblib
import pytest

from betahat import state
from betahat_service.schemas.specs import TYPES
from tests.promises.released import FOLDERS, KEEPING_ALL, NOWHERE, fix_times, move_imports
from tests.server import BETAHAT, Server, ok
from tests.service.jobs import ended

RELEASED = sorted(FOLDERS.iterdir())
each_folder = pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)


@contextmanager
def serving_a_copy(folder, place, **settings):
    copy = shutil.copytree(folder, place / "copy").resolve()
    fix_times(copy / "imports")
    move_imports(copy / "data", NOWHERE, copy / "imports")
    with Server(copy / "data", import_roots=copy / "imports", **KEEPING_ALL, **settings) as server:
        yield server


def exchanges(folder, imports=NOWHERE):
    lines = (folder / "exchanges.jsonl").read_text().replace(NOWHERE, str(imports)).splitlines()
    return [json.loads(line) for line in lines]


def assert_holds(found, recorded, where):
    """To rounding, and a reply may have gained fields."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert key in found, f"{where} {key}"
            assert_holds(found[key], value, f"{where} {key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for position, pair in enumerate(zip(found, recorded, strict=True)):
            assert_holds(*pair, f"{where} {position}")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-9, abs=1e-12), where
    else:
        assert (type(found), found) == (type(recorded), recorded), where


def run(*arguments):
    return subprocess.run([BETAHAT, *arguments], capture_output=True, text=True, timeout=60)


@each_folder
@pytest.mark.parametrize(
    "of_reports",
    [pytest.param(False, id="others"), pytest.param(True, id="reports", marks=pytest.mark.slow)],
)
def test_a_released_folder_gives_the_replies_that_it_gave(folder, of_reports, tmp_path):
    with serving_a_copy(folder, tmp_path, job_slots=0) as server:
        for exchange in exchanges(folder, server.data_dir.with_name("imports")):
            method, path, request, reply = exchange.values()
            if path.endswith("/report") != of_reports:
                continue
            response = server.client.request(method, path, **request)
            assert response.is_success, (path, response.text)
            if reply is not None:
                assert_holds(response.text if type(reply) is str else response.json(), reply, path)
        assert "with 0 faults" in run("check", "--data-dir", server.data_dir).stdout
        assert not [line for line in server.log_lines() if line["level"] != "info"]


@pytest.mark.slow
@each_folder
def test_a_job_that_was_waiting_runs_and_versions_go_on(folder, tmp_path):
    replies = {exchange["path"]: exchange["reply"] for exchange in exchanges(folder)}
    (waiting,) = (job for job in replies["/v1/jobs"]["items"] if job["state"] == "queued")
    newest = replies["/v1/models?name=sales"]["items"][0]["version"]
    with serving_a_copy(folder, tmp_path) as server:
        made = ended(server.client, waiting)["model_id"]
        new, old = (ok(server.client.get(f"/v1/models/{ref}")) for ref in (made, "sales@live"))
    assert new["version"] == newest + 1
    assert_holds(new["coefficients"], old["coefficients"], "coefficients")


@pytest.mark.slow
@pytest.mark.parametrize("folder", RELEASED[1:], ids=lambda folder: folder.name)
def test_a_released_bundle_imports_and_gives_the_replies_that_its_model_gave(folder, client):
    """Format 1 had no bundles."""
    with ZipFile(folder / "bundles.zip") as archive:
        imported = {
            Path(name).stem: ok(client.post("/v1/models/import", content=archive.read(name)), 201)
            for name in archive.namelist()
        }
    replayed = set()
    for exchange in exchanges(folder):
        method, path, request, reply = exchange.values()
        old, _, view = path.removeprefix("/v1/models/").partition("/")
        if old in imported and view in ("predict", "covariance", "diagnostics", "coefficients"):
            new = imported[old]["id"]
            found = ok(client.request(method, path.replace(old, new), **request))
            assert_holds(found, json.loads(json.dumps(reply).replace(old, new)), path)
            replayed.add(old)
    assert replayed == imported.keys() != set()


def test_whoever_can_open_a_model_knows_every_stored_class():
    code = "import betahat.pipeline.model, betahat.state; print(*betahat.state._classes)"
    known = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert set(known.stdout.split()) >= set(state._classes)


def test_the_folders_have_every_type_and_every_stored_class():
    tags, types = set(), set()
    for folder in RELEASED:
        types |= {e["reply"].get("type") for e in exchanges(folder) if type(e["reply"]) is dict}
        for artifact in folder.glob("data/models/*.joblib"):
            json.loads(joblib.load(artifact)["metadata"], object_hook=tags.update)
    advice = "Add a folder, with `python -m tests.promises.make_folder NAME`."
    assert types >= set(TYPES), advice
    assert tags >= set(state._classes), advice


@pytest.mark.slow
@pytest.mark.parametrize("command", ["serve --port 0", "worker", "check", "backup {}/backup"])
def test_a_folder_of_a_later_format_is_refused_untouched(command, tmp_path):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    data = shutil.copytree(RELEASED[-1] / "data", tmp_path / "data")
    with Server(data).catalog() as catalog, catalog:
        catalog.execute("UPDATE betahat_format SET version_num = '0999'")
    (data / "models" / f"m_{'0' * 24}.joblib").write_text("what a sweep would take")
    before = contents()
    result = run(*command.format(tmp_path).split(), "--data-dir", data)
    assert result.returncode == 1
    assert result.stderr.startswith(
        f"betahat: cannot use {data} as the data folder: a later release of betahat wrote it, in "
        "format 999, and this one reads up to format "
    )
    assert contents() == before


@pytest.mark.slow
def test_a_model_of_format_1_says_what_it_cannot_check(tmp_path):
    folder = FOLDERS / "format-1"
    replies = (exchange["reply"] for exchange in exchanges(folder))
    ids = {own.get("formula"): own.get("id") for own in replies if type(own) is dict}
    with serving_a_copy(folder, tmp_path, job_slots=0) as server:
        path = f"/v1/models/{ids['y ~ a + I(2 * a)']}"
        reply = ok(server.client.post(f"{path}/predict", json={"columns": {"a": [1]}}))
        assert reply["unchecked"] == ["not_estimable"]
        coefficients = ok(server.client.get(path))["coefficients"]
        assert [row["identified"] for row in coefficients] == [None, None, False]
        assert "not checked for not_estimable rows" in server.client.get(f"{path}/export").text
        assert "residuals were not checked" not in server.client.get(f"{path}/summary").text
