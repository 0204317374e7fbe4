"""A real PostgreSQL server, on loopback alone."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.server import free_port, wait_until

PASSWORD = "not-for-any-log"

_STOPS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}  # as pg_ctl sends them
# It refuses to run as root.
_OWNER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.getuid() == 0 else {}


def _program(name):
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default="")
    assert found, "These tests need PostgreSQL: apt-get install postgresql"
    return found


class Postgres:
    def __init__(self):
        self.port = free_port()

    def url(self, database="postgres"):
        return f"postgresql://betahat:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """Gives its URL. Like most in use, it sorts text by a language's rules, not by bytes."""
        name = f"test_{secrets.token_hex(6)}"
        self.run(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        return self.url(name)

    def run(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.description and cursor.fetchall()

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [_program("postgres"), *options], cwd=self._folder, stdout=log, stderr=log, **_OWNER
            )
        wait_until(self._answers, 60)

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()
        with suppress(psycopg.OperationalError):
            return self.run("SELECT 1")

    def stop(self, mode="fast"):
        self.process.send_signal(_STOPS[mode])
        self.process.wait(60)

    @contextmanager
    def stopped(self, mode="fast"):
        self.stop(mode)
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        main = psutil.Process(self.process.pid)
        main.suspend()
        wait_until(lambda: main.status() == psutil.STATUS_STOPPED)  # it may be forking a backend
        processes = [main, *main.children()]
        try:
            _signal_each(processes, signal.SIGSTOP)
            yield
        finally:
            _signal_each(processes, signal.SIGCONT)

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="betahat-postgres-"))  # pytest's are private
        self._log = self._folder / "log"
        (self._folder / "password").write_text(PASSWORD)
        if _OWNER:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, _OWNER["user"])
        access = ["--username=betahat", "--pwfile=password", "--auth=scram-sha-256"]
        command = [_program("initdb"), "data", "--no-sync", "--no-locale", "-E", "UTF8", *access]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **_OWNER)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self._folder)


def _signal_each(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
