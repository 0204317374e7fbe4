import gc
import os

import pytest
from threadpoolctl import threadpool_limits

pytest.register_assert_rewrite("tests.server", "tests.service.exports.agreement")
from tests.server import Server  # noqa: E402


def pytest_collection_modifyitems(items):
    """Files are handed out in order. The core's are short, so last they keep every worker busy."""
    items.sort(key=lambda item: item.nodeid.startswith("tests/core/"))


def pytest_collection_finish():
    """Each full garbage collection would walk all the tests, and all that they import."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """Tests run side by side, and small problems are slower on threads."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared. A test that needs other settings, or an empty catalog, starts its own `Server`."""
    with Server(tmp_path_factory.mktemp("server") / "data") as running:
        yield running


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture(scope="session")
def postgres():
    """For `system` tests. Each process has its own, so a test may stop it."""
    from tests.replicas.postgres import Postgres

    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """As `postgres`. From here on, the AWS_* variables name it, also in what a test starts."""
    from tests.replicas.s3 import S3

    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        with S3(tmp_path_factory.mktemp("s3")) as running:
            for name, value in running.environment.items():
                patch.setenv(name, value)
            yield running
