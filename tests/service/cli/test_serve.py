"""`betahat serve`: its flags and settings, and how it refuses to start."""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from betahat_service.settings import VARIABLES, Settings
from tests.server import Server, Worker


def failure(server, *flags):
    command = [*server.command, *flags]
    run = subprocess.run(
        command, env=server.environment, capture_output=True, text=True, timeout=60
    )
    assert run.returncode != 0
    assert "Traceback" not in run.stderr
    return run.stderr


def test_the_defaults_are_local_and_settings_take_units(monkeypatch):
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BETAHAT_MAX_FIT_MEMORY", "1GiB")
    monkeypatch.setenv("BETAHAT_PORT", "")
    settings = Settings()
    assert (settings.host, settings.port, settings.workers) == ("127.0.0.1", 8000, 1)
    assert settings.limits.memory_bytes == 2**30


def test_wrong_and_misspelt_settings_are_named_and_flags_win(tmp_path):
    server = Server(tmp_path / "data", queue_size=-1, port="none", wrokers=2)
    message = failure(server, "--workers", "0")
    assert (
        "BETAHAT_WROKERS is not a setting, and is ignored. Did you mean BETAHAT_WORKERS?" in message
    )
    assert "BETAHAT_QUEUE_SIZE: " in message
    assert "BETAHAT_WORKERS: " in message
    assert "BETAHAT_PORT" not in message


def test_a_data_folder_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "catalog.sqlite").write_text("Not a database, whatever its name. " * 10)
    assert f"cannot use {tmp_path} as the data folder" in failure(Server(tmp_path))


@pytest.mark.slow
def test_a_port_in_use_is_named(tmp_path):
    server = Server(tmp_path / "data", fit_processes=1)
    with socket.create_server(("127.0.0.1", server.port)):
        assert "address already in use" in failure(server).lower()


@pytest.mark.parametrize("name", sorted(VARIABLES))
def test_every_setting_is_documented(pytestconfig, name):
    assert f"`{name}`" in Path(pytestconfig.rootpath, "docs/reference/settings.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [{"api_keys": " , "}, {"cors_origins": "app.example.com"}, {"log_level": "loud"}]
    + [{"named_keys": pairs} for pairs in ("hidden", "hidden==", "a=hidden,b=hidden")],
    ids=str,
)
def test_a_setting_that_would_mislead_stops_the_server_and_shows_no_key(tmp_path, setting):
    message = failure(Server(tmp_path / "data", predict_keys="key-5e0c", **setting))
    assert f"BETAHAT_{next(iter(setting)).upper()}: " in message
    assert "key-5e0c" not in message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "keys", "is_warned"),
    [("0.0.0.0", "", True), ("0.0.0.0", "key-5e0c", False), ("localhost", "", False)],
)
def test_no_key_beyond_loopback_gets_a_warning_at_any_level(tmp_path, host, keys, is_warned):
    (tmp_path / "file").touch()  # as a data folder, it stops the server before it listens
    server = Server(tmp_path / "file", host=host, api_keys=keys, log_level="error")
    assert ("NO AUTHENTICATION" in failure(server)) == is_warned


def test_a_fit_gets_no_more_threads_than_the_cores_that_the_server_may_use(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert Settings().threads_per_fit == 1
    finally:
        os.sched_setaffinity(0, allowed)


LINKS = {  # of Services named betahat and betahat-dask
    "port": "tcp://10.96.0.11:80",
    "port_80_tcp": "tcp://10.96.0.11:80",
    "port_80_tcp_addr": "10.96.0.11",
    "port_80_tcp_port": 80,
    "port_80_tcp_proto": "tcp",
    "service_host": "10.96.0.11",
    "service_port": 80,
    "service_port_http_api": 80,
    "dask_port": "tcp://[fd00::12]:8786",
    "dask_port_8786_udp_addr": "fd00::12",
    "dask_service_host": "fd00::12",
}


def test_what_kubernetes_says_of_a_service_is_no_setting(monkeypatch):
    monkeypatch.setenv("BETAHAT_PORT", LINKS["port"])
    assert Settings().port == 8000  # and not the Service's, which may lead to any other


@pytest.mark.slow
def test_a_pod_starts_with_no_word_of_its_services(tmp_path):
    worker = Worker(tmp_path / "data", **LINKS, dask_port_number=8786, postgres_port=5432)
    with worker:  # it has no --port to win over the variable
        warnings = [line["message"] for line in worker.log_lines() if line["level"] == "warning"]
    assert [warning.split()[0] for warning in warnings] == [
        "BETAHAT_DASK_PORT_NUMBER",
        "BETAHAT_POSTGRES_PORT",
    ]
