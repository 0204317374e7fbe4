"""The export route, from a real server."""

import pytest

from tests.server import refused
from tests.service.lines import fit_line


def test_a_table_in_a_schema_gets_prefixed_columns(client, database):
    path = f"/v1/models/{fit_line(client)['id']}/export"
    database.load({"x1": [1.0, None], "prediction": ["old", "old"]}, "my rows")
    schema = "public" if database.dialect == "postgresql" else "main"
    query = {"format": "sql", "dialect": database.dialect, "table": f"{schema}.my rows"}
    response = client.get(path, params=query | {"prefix": "new_"})
    assert response.headers["content-type"] == "text/plain; charset=utf-8"
    database.run(f"CREATE TABLE scored AS {response.text}")
    names, rows = database.run("SELECT * FROM scored")
    assert names == ["x1", "prediction", "new_prediction"]
    assert rows == [(1, "old", pytest.approx(3)), (None, "old", None)]


def test_the_defaults(client):
    path = f"/v1/models/{fit_line(client)['id']}/export"
    spelled_out = client.get(
        path, params={"format": "sql", "dialect": "postgresql", "table": "data"}
    )
    assert client.get(path).text == spelled_out.raise_for_status().text


@pytest.mark.parametrize(
    "query", ["format=onnx", "dialect=mysql", "table=", "table=a..b", "prefix=%00"]
)
def test_a_wrong_parameter_is_named(client, query):
    response = client.get(f"/v1/models/{fit_line(client)['id']}/export?{query}")
    assert query.partition("=")[0] in refused(response)


def test_a_kernel_model_is_refused(client):
    model = fit_line(client, model={"type": "kernel_ridge", "penalty": 1})
    assert "kernel model" in refused(client.get(f"/v1/models/{model['id']}/export"))
