from contextlib import ExitStack
from itertools import count

import pytest

from tests.server import Server


@pytest.fixture
def shared(postgres, s3):
    """The settings that make servers replicas of each other."""
    return {"database_url": postgres.new_database(), "storage_url": s3.new_prefix()}


@pytest.fixture
def start(shared, tmp_path):
    """Starts replicas or workers together, each with a data folder of its own."""
    numbers = count()

    def start_together(*kinds, **settings):
        settings = {"fit_processes": 1} | shared | settings
        started = [kind(tmp_path / f"replica-{next(numbers)}", **settings) for kind in kinds]
        for each in started:
            running.push(each.launch())
        return [each.await_ready() for each in started]

    with ExitStack() as running:
        yield start_together


@pytest.fixture
def replica(start):
    return start(Server)[0]
