"""A real S3 server, SeaweedFS, on loopback alone."""

import os
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.server import free_port, wait_until

BUCKET = "betahat"

_KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
_PORTS = [
    f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
]


def _weed():
    found = shutil.which("weed", path=Path(sys.prefix, "seaweedfs", "bin")) or shutil.which("weed")
    assert found, "These tests need SeaweedFS, which `make test-all` installs"
    return found


class S3:
    def __init__(self, folder):
        self._folder, self._log = Path(folder), Path(folder, "log")
        ports = set()
        while len(ports) < len(_PORTS):
            ports.add(free_port())
        self._ports = dict(zip(_PORTS, ports, strict=True))
        # With keys and an endpoint, no client looks for a cloud's.
        self.environment = _KEYS | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_REGION": "us-east-1",
        }
        self._store = S3Store(
            BUCKET,
            config={name.lower(): value for name, value in self.environment.items()},
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def new_prefix(self):
        return f"s3://{BUCKET}/{secrets.token_hex(6)}"

    def put(self, url, content):
        """Bytes, or a file's path."""
        self._store.put(_key(url), content)

    def delete(self, url):
        self._store.delete(_key(url))

    def keys(self, url):
        """From that prefix on."""
        listed = self._store.list(_key(url)).collect()
        return {entry["path"].removeprefix(f"{_key(url)}/") for entry in listed}

    def start(self):
        options = self._ports | {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.electionTimeout": "200ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            "volume.preStopSeconds": 0,
            "s3": "true",
            "s3.port.iceberg": 0,
        }
        command = [_weed(), "server", *(f"-{name}={value}" for name, value in options.items())]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | _KEYS, stdout=log, stderr=log
            )
        try:
            wait_until(self._takes_writes, 90)
        except BaseException:
            self.stop()
            raise

    def _takes_writes(self):
        assert self.process.poll() is None, self._log.read_text()
        with suppress(httpx.TransportError, BaseError, FileNotFoundError):
            # To the filer, a bucket is a folder.
            filer = f"http://127.0.0.1:{self._ports['filer.port']}"
            httpx.post(f"{filer}/buckets/{BUCKET}/", trust_env=False)
            # The first can slip through before it pauses, for 15 seconds, to find its volumes.
            return [self._store.put("probe", b"probe") for _ in range(2)]

    def stop(self):
        self.process.kill()
        self.process.wait()
        for port in self._ports.values():  # it puts these in /tmp, whatever its folder
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


def _key(url):
    return url.removeprefix(f"s3://{BUCKET}/")
