import pytest

from tests.service.exports.databases import connect

_DIALECTS = ["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.system)]


@pytest.fixture(scope="module", params=_DIALECTS)
def database(request):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None
    with connect(request.param, postgres) as connected:
        yield connected
