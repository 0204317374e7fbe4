"""Running `betahat` to its end."""

import subprocess

from tests.server import BETAHAT, Server


def betahat(command, data_dir, *, status=0, environment=None, **settings):
    """Gives all that it printed."""
    server = Server(data_dir, port=0, **settings)
    done = subprocess.run(
        [BETAHAT, command, "--data-dir", data_dir],
        env=server.environment | (environment or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=90,
    )
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout
    return done.stdout
