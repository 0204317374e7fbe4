"""Runs other people's clients, which `make test-all` installs apart from betahat."""

import os
import subprocess
from pathlib import Path

from tests.server import Server

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
BIN = HERE.parents[1] / ".venv" / "sdk" / "bin"
KEY = "a-key-for-the-tests"


def keyed_server(folder, **settings):
    server = Server(folder / "data", api_keys=KEY, **settings)
    server.client.headers["Authorization"] = f"Bearer {KEY}"
    return server


def run(server, folder, *command, **variables):
    """The output of a command that must succeed."""
    assert BIN.is_dir(), "`make .venv/.sdk` installs the tools"
    environment = os.environ | {
        "BETAHAT_URL": server.url,
        "BETAHAT_KEY": KEY,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PYTEST_ADDOPTS": "",
        "NO_COLOR": "1",
        "no_proxy": "127.0.0.1",
    }
    environment.pop("FORCE_COLOR", None)
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=3600,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
