"""A fit whose answers are known by heart, for tests of what surrounds the mathematics."""

import json
import socket

from tests.server import ok

OLS = {"type": "ols"}


def line(slope=2, **fields):
    """A request whose fit is y = 1 + slope·x1, with residuals of ±1."""
    xs = [0, 0, 1, 1, 2, 2]
    ys = [1 + slope * x + (-1) ** row for row, x in enumerate(xs)]
    return {"model": OLS, "X": [[x] for x in xs], "y": ys} | fields


def fit_line(client, slope=2, **fields):
    return ok(client.post("/v1/models", json=line(slope, **fields)), 201)


def at_one(client, ref):
    """The line's height at x1 = 1."""
    [value] = ok(client.post(f"/v1/models/{ref}/predict", json={"X": [[1]]}))["predictions"]
    return round(value, 9)


def start_fit(server, *, held_back=0):
    """Gives the open connection of a fit that was sent, but for its last `held_back` bytes."""
    body = json.dumps(line()).encode()
    head = b"POST /v1/models HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n" % len(body)
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(head + body[: len(body) - held_back])
    return connection


def status_of(connection):
    with connection, connection.makefile("rb") as reply:
        return int(reply.readline().split()[1])
