import pytest
from threadpoolctl import threadpool_limits

pytest.register_assert_rewrite("tests.server")
from tests.server import Server  # noqa: E402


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
