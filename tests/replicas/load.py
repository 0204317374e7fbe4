"""Clients that keep asking, and remember every reply."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import httpx

_MOST_REQUESTS = 5_000
_PAUSE_SECONDS = 0.02


@contextmanager
def asking(*askers):
    """Each is a server and `ask(client, number)`. Gives a growing list of replies for each."""
    done, replies = Event(), [[] for _ in askers]

    def keep_asking(asker, received):
        server, ask = asker
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
            while not done.is_set() and len(received) < _MOST_REQUESTS:
                received.append(ask(client, len(received)))
                time.sleep(_PAUSE_SECONDS)

    with ThreadPoolExecutor(len(askers)) as threads:
        ends = threads.map(keep_asking, askers, replies)
        try:
            yield replies
        finally:
            done.set()
            list(ends)
