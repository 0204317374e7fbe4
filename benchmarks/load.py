"""Ways to load a local server and to watch what that costs it."""

import json
import re
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from http.client import HTTPConnection
from statistics import median
from typing import Any, TypeVar

import psutil

from tests.server import Server

T = TypeVar("T")
Side = tuple[Server, str, bytes]  # where to post, and what

_PATIENCE = 900  # seconds: the last of a burst waits for all the others
_PROBE_SECONDS = 0.01
_TURN_SECONDS = 1
_TURNS = 15


def exchange(server: Server, path: str, body: bytes) -> tuple[int, bytes]:
    """A POST's status and reply, by http.client, which sends a large body without copying it."""
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=_PATIENCE)) as connection:
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()


def post(server: Server, path: str, body: bytes) -> Any:
    status, reply = exchange(server, path, body)
    assert status < 300, reply
    return json.loads(reply)


def requests_a_second(server: Server, path: str, body: bytes, seconds: int) -> float:
    script = server.data_dir / "request.lua"
    script.write_text(
        'wrk.method = "POST"\n'
        'wrk.headers["Content-Type"] = "application/json"\n'
        f"wrk.body = [==[{body.decode()}]==]\n"
    )
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", script, server.url + path]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert not re.search("Non-2xx|Socket errors", report), report
    return float(report.partition("Requests/sec:")[2].split()[0])


def rates_in_turns(*sides: Side) -> list[float]:
    """Short turns, because a shared machine's speed drifts, and every side should feel it."""
    turns = [[requests_a_second(*side, _TURN_SECONDS) for side in sides] for _ in range(_TURNS)]
    return [median(rates) for rates in zip(*turns, strict=True)]


def latencies_during(work: Callable[[], object], probe: Callable[[], object]) -> list[float]:
    """Probes are due at a steady rate, and each is timed from when it was due.

    So a stall counts against every probe that it holds up, and not just the first.
    """
    latencies = []
    with ThreadPoolExecutor(1) as background:
        due = time.perf_counter()
        ended = background.submit(lambda: (work(), time.perf_counter())[1])
        while not ended.done() or due < ended.result():
            time.sleep(max(due - time.perf_counter(), 0))
            probe()
            latencies.append(time.perf_counter() - due)
            due += _PROBE_SECONDS
    return latencies


def memory(server: Server) -> int:
    """The summed PSS of the server and all its descendants, so a shared page counts once."""
    total = 0
    for process in [psutil.Process(server.process.pid), *server.descendants()]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def peak_during(work: Callable[[], T], gauge: Callable[[], int], every: float) -> tuple[T, int]:
    """The work's result, and the most that the gauge read meanwhile."""
    peak = 0
    with ThreadPoolExecutor(1) as background:
        working = background.submit(work)
        while not working.done():
            peak = max(peak, gauge())
            wait([working], timeout=every)
    return working.result(), peak
