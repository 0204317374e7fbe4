"""The servers that the tests start can be reached from this machine alone."""

import psutil
import pytest

pytestmark = pytest.mark.system


@pytest.mark.parametrize("name", ["postgres", "s3"])
def test_every_socket_is_on_loopback(request, name):
    sockets = psutil.Process(request.getfixturevalue(name).process.pid).net_connections()
    assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}
