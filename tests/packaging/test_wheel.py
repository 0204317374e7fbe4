"""The wheel holds all that a server needs, and names all that it imports."""

import json
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.server import Server, ok

pytestmark = pytest.mark.system

ROOT = Path(__file__).parents[2]


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


class InstalledServer(Server):
    def __init__(self, data_dir, venv):
        super().__init__(data_dir)
        self.venv = venv
        self.environment.pop("PYTHONPATH", None)

    @property
    def command(self):
        return [self.venv / "bin" / "betahat", *super().command[1:]]


def test_the_wheel_serves_from_a_clean_environment(tmp_path):
    pip, venv = [sys.executable, "-m", "pip"], tmp_path / "venv"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    sources = {
        path.relative_to(ROOT / folder).as_posix()
        for folder in ("core", "service")
        for path in (ROOT / folder).glob("betahat*/**/*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources

    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pins = ["--constraint", ROOT / "constraints.txt"]
    run(*pip, "--python", venv / "bin" / "python", "install", "--no-compile", *pins, wheel)

    request = json.loads((ROOT / "examples" / "flats.json").read_bytes())
    row = {"area": 64, "age": 10, "city": "Oslo"}
    with chdir(tmp_path), InstalledServer(tmp_path / "data", venv) as server:
        client = server.client
        model = ok(client.post("/v1/models", json=request), 201)
        answer = ok(client.post("/v1/models/flats/predict", json={"records": [row]}))
        ok(client.post("/v1/datasets", content="area,price\n38,205\n45,301\n"), 201)
        assert client.get("/docs").is_success
    assert server.process.returncode == 0

    beta = {entry["term"]: entry["estimate"] for entry in model["coefficients"]}
    expected = beta["(Intercept)"] + 64 * beta["area"] + 10 * beta["age"] + beta["city[Oslo]"]
    assert answer["predictions"] == pytest.approx([expected])
