"""A server whose one fit process is held still, so that a fit lasts as long as a test needs."""

import pytest

from tests.server import Server, ok, refused, wait_until
from tests.service.lines import at_one, fit_line, line, start_fit, status_of


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy") / "data"
    with Server(folder, fit_processes=1, queue_size=1) as running:
        yield running


@pytest.fixture
def worker(server):
    fit_line(server.client, name="earlier")
    [process] = server.fit_processes()
    process.suspend()
    return process


def admitted_fit(server, **options):
    before = len(server.files("scratch"))
    connection = start_fit(server, **options)
    wait_until(lambda: len(server.files("scratch")) > before)
    return connection


def n_models(server):
    return len(ok(server.client.get("/v1/models"))["items"])


def test_a_full_queue_turns_fits_away_but_not_predictions(server, client, worker):
    admitted = [admitted_fit(server), admitted_fit(server)]
    for response in (
        client.post("/v1/models", json=line()),
        client.post("/v1/models/earlier/predict", json={"X": [[1]] * 200_000}),
    ):
        assert "BETAHAT_QUEUE_SIZE" in refused(response, 429)
        assert int(response.headers["retry-after"]) > 0
    assert at_one(client, "earlier") == 3
    assert ok(client.get("/ready"))
    worker.resume()
    assert [status_of(connection) for connection in admitted] == [201, 201]


def test_a_client_that_hangs_up_cancels_its_fit(server, worker):
    before = n_models(server)
    running, unfinished = admitted_fit(server), admitted_fit(server, held_back=1)
    wait_until(lambda: any(file.stat().st_size for file in server.files("scratch")))
    ok(server.client.get("/ready"))  # by now the first has gone to the worker
    running.close()
    unfinished.close()
    wait_until(lambda: not worker.is_running() and not server.files("scratch"))
    fit_line(server.client)
    assert n_models(server) == before + 1
    assert "Traceback" not in server.log.read_text()


def test_a_dying_worker_fails_only_its_own_request(server, worker):
    before = n_models(server)
    first, second = admitted_fit(server), admitted_fit(server)
    ok(server.client.get("/ready"))
    worker.kill()
    assert sorted([status_of(first), status_of(second)]) == [201, 503]
    assert n_models(server) == before + 1
