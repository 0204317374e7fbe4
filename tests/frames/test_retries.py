"""The client behind a proxy that is busy, or loses answers."""

import threading
from contextlib import contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from uuid import uuid4

import pytest

from betahat_frames import BetahatError, BetahatWarning, Client, _connection, _temporary
from tests.frames.conftest import KEY
from tests.server import free_port, ok

pytestmark = pytest.mark.slow

LOST = "the server's answer is lost"


@contextmanager
def proxied(server, faults):
    """`faults` has, by "METHOD /start/of/path", what befalls the first requests."""

    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body = b"".join(self.chunks())
            route = f"{self.command} {self.path}"
            fault = next(
                (x.pop(0) for start, x in faults.items() if x and route.startswith(start)), None
            )
            if isinstance(fault, tuple):
                return self.answer(*fault, b"")
            passed = ("Content-Type", "Accept", "Idempotency-Key")
            headers = {name: self.headers[name] for name in passed if name in self.headers}
            reply = server.client.request(self.command, self.path, content=body, headers=headers)
            if callable(fault):
                fault()
            return None if fault else self.answer(reply.status_code, reply.headers, reply.content)

        do_GET = do_POST = do_PUT = do_DELETE = relay  # noqa: N815

        def chunks(self):
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while "Transfer-Encoding" in self.headers:
                size = int(self.rfile.readline(), 16)
                yield self.rfile.read(size + 2)[:-2]
                if not size:
                    break

        def answer(self, status, headers, content):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            with Client(f"http://127.0.0.1:{proxy.server_port}", KEY) as client:
                yield client
        finally:
            proxy.shutdown()
    assert not any(faults.values())


@pytest.fixture
def pauses(monkeypatch):
    """The connection's clock moves only by its own pauses."""
    taken = []
    clock = SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken))
    monkeypatch.setattr(_connection, "time", clock)
    return taken


def test_lost_answers_fit_once_and_leave_no_dataset(server, bh, homes, pauses):
    routes = ("POST /v1/datasets", "POST /v1/jobs", "GET /v1/jobs/", "DELETE /v1/datasets/")
    before = len(server.rows("jobs"))
    with proxied(server, {route: [LOST, LOST] for route in routes}) as client:
        model = client.fit(homes, "price ~ area + city", name="once")
    assert len(server.rows("jobs")) == before + 1
    assert list(bh.models(name="once").id) == [model.id]


def test_a_bundle_is_loaded_once(server, bh, homes, tmp_path, pauses):
    bh.fit(homes, "price ~ area + city").save(tmp_path / "bundle")
    with proxied(server, {"POST /v1/models/import": [LOST]}) as client:
        assert client.load(tmp_path / "bundle", name="brought").version == 1


def test_a_move_that_may_have_been_made_is_not_made_again(server, bh, homes, pauses):
    bh.fit(homes, "price ~ area + city", name="moved-once")
    faults = {"PUT": [(429, {}), LOST]}
    with proxied(server, faults) as client, pytest.raises(BetahatError) as caught:
        client.model("moved-once").promote("live")
    assert caught.value.code == "no_answer"
    assert len(bh.history("moved-once")) == 1


def test_retry_after_is_honoured(server, pauses):
    busy = [(429, {"Retry-After": "7"}), (503, {"Retry-After": "31"}), (503, {"Retry-After": "?"})]
    with proxied(server, {"GET": busy}) as client:
        client.models()
    assert pauses == [7, 31, 0.4]


@pytest.mark.parametrize("waits", [["50"] * 3, ["Fri, 01 Jan 2100 00:00:00 GMT"]])
def test_patience_ends(server, pauses, waits):
    busy = [(429, {"Retry-After": wait}) for wait in waits]
    with proxied(server, {"GET": busy}) as client, pytest.raises(BetahatError) as caught:
        client.models()
    assert (caught.value.status, pauses) == (429, [50] * (len(waits) - 1))


def test_a_server_that_was_never_there_is_not_waited_for(pauses):
    with pytest.raises(BetahatError, match="No answer from") as caught:
        Client(f"http://127.0.0.1:{free_port()}").models()
    assert (caught.value.code, pauses) == ("no_answer", [])


def test_a_dataset_that_stays_costs_no_model_and_is_swept_later(server, client, homes, monkeypatch):
    with (
        proxied(server, {"DELETE": [(500, {})]}) as bh,
        pytest.warns(BetahatWarning, match="deleted"),
    ):
        assert bh.fit(homes, "price ~ area + city").n_rows == 90

    def left_by_a_new_client():
        with Client(server.url, KEY) as other:
            other.fit(homes, "price ~ area + city")
        return [each["name"] for each in ok(client.get("/v1/datasets"))["items"]]

    with Client(server.url, KEY) as owner, owner.upload(homes, name=uuid4().hex) as kept:
        assert len(left_by_a_new_client()) == 2
        monkeypatch.setattr(_temporary, "_ABANDONED_AFTER", timedelta(0))
        assert left_by_a_new_client() == [kept.name]
