"""Predictions from Arrow, Parquet and CSV, and as Arrow and CSV."""

import csv
import gzip
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from betahat_service.media_types import ARROW, CSV, JSON, PARQUET, reply_form
from tests.server import Server, ok, refused
from tests.service.lines import fit_line

EFFECTS = {"1.1": 0, "1.10": 10, "NA": 20, "007": 30, "2": 40}
FORMS = pytest.mark.parametrize("form", [ARROW, PARQUET, CSV], ids=["arrow", "parquet", "csv"])


def written(table, form, **options):
    table, sink = pa.table(table), io.BytesIO()
    if form == ARROW:
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as to:
            to.write_table(table, max_chunksize=1000)
    elif form == PARQUET:
        with pyarrow.parquet.ParquetWriter(sink, table.schema) as to:
            for batch in table.to_batches():
                to.write_batch(batch)
    else:
        pyarrow.csv.write_csv(table, sink)
    return sink.getvalue()


def send(client, path, body, form, accept=JSON, **query):
    content = body if isinstance(body, str | bytes) else written(body, form)
    headers = {"Content-Type": form, "Accept": accept}
    return client.post(path, content=content, headers=headers, params=query)


def columns_of(response):
    assert response.status_code == 200, response.text
    if response.headers["content-type"] == ARROW:
        return pa.ipc.open_stream(response.content).read_all().to_pydict()
    assert response.headers["content-type"].startswith(CSV)
    return pyarrow.csv.read_csv(io.BytesIO(response.content)).to_pydict()


def fitted(client, kind, columns):
    request = {"model": {"type": kind}, "target": "y", "columns": columns}
    request["categorical"] = [name for name in columns if name == "code"]
    return f"/v1/models/{ok(client.post('/v1/models', json=request), 201)['id']}/predict"


@pytest.fixture(scope="module")
def path(server):
    """y = 2x + the code's effect."""
    codes, x = [code for code in EFFECTS for _ in range(4)], [0, 0, 1, 1] * len(EFFECTS)
    y = [2 * x[row] + EFFECTS[code] + (-1) ** row for row, code in enumerate(codes)]
    return fitted(server.client, "ols", {"x": x, "code": codes, "y": y})


@pytest.fixture(scope="module")
def line(server):
    return f"/v1/models/{fit_line(server.client)['id']}/predict"


@FORMS
@pytest.mark.parametrize("n_rows", [1, 70_000])
def test_a_file_is_answered_as_the_same_rows_in_json(client, path, form, n_rows):
    rng = np.random.default_rng(0)
    rows = {
        "code": rng.choice(list(EFFECTS), n_rows).tolist(),
        "x": rng.normal(size=n_rows).tolist(),
    }
    options = {"interval": "prediction", "level": 0.8}
    expected = ok(client.post(path, json={"columns": rows} | options))
    assert ok(send(client, path, rows, form, **options)) == expected
    effects = [EFFECTS[code] for code in rows["code"]]
    np.testing.assert_allclose(
        expected["predictions"], 2 * np.array(rows["x"]) + effects, atol=1e-9
    )


@pytest.mark.parametrize("accept", [ARROW, CSV])
@pytest.mark.parametrize("form", [JSON, ARROW, CSV])
def test_a_table_has_the_numbers_of_json_and_its_flags_in_headers(client, path, form, accept):
    rows = {"x": [0.5, None, 7.25, 1], "code": ["1.10", "2", "2", "new"]}
    options = {"interval": "confidence", "explain": True, "on_unusable": "null"}
    expected = ok(client.post(path, json={"columns": rows} | options))
    body = json.dumps({"columns": rows}) if form == JSON else rows
    response = send(client, path, body, form, accept, **options)
    assert columns_of(response) == {
        "prediction": expected["predictions"],
        "lower": expected["lower"],
        "upper": expected["upper"],
        **{
            f"contribution_{term}": [row and row[term] for row in expected["contributions"]]
            for term in ("(Intercept)", "x", "code")
        },
    }
    assert expected["predictions"] == pytest.approx([11, None, 54.5, None])
    assert response.headers["x-model-id"] == expected["model_id"]
    assert response.headers["x-flags"] == "missing_value=1, unseen_level=1, extrapolation=1"


def test_a_lone_null_keeps_its_line(client, line):
    reply = send(client, line, {"x1": [0, None, 0]}, ARROW, CSV, on_unusable="null")
    assert [len(row) for row in csv.reader(io.StringIO(reply.text))] == [1] * 4


def test_a_label_stays_text_in_csv(client):
    labels = ["=1+1", "=1+1", 'a,"b"', "=1+1", 'a,"b"', 'a,"b"']
    path = fitted(client, "logistic", {"x": list(range(6)), "y": labels})
    as_csv, as_arrow = (
        columns_of(send(client, path, {"x": [0, 5]}, ARROW, accept)) for accept in (CSV, ARROW)
    )
    assert as_arrow["prediction"] == ["=1+1", 'a,"b"']
    assert as_csv == as_arrow | {"prediction": ["'=1+1", 'a,"b"']}
    assert list(as_arrow) == ["prediction", "probability_=1+1", 'probability_a,"b"']


@pytest.mark.parametrize("form", [ARROW, PARQUET])
@pytest.mark.parametrize(
    ("x", "code"),
    [
        (pa.array([0.1, None], pa.float32()), pa.array(["007", "NA"], pa.large_string())),
        (pa.array([0.1, np.nan]), pa.array(["007", "NA"]).dictionary_encode()),
        (pa.array(["0.1", None]).cast(pa.decimal128(3, 1)), pa.array([" 007 ", "NA"])),
    ],
)
def test_arrow_types_mean_what_they_do_in_an_upload(client, path, form, x, code):
    rows = {"unused": [[1], []], "X ": x, "code": code}
    reply = ok(send(client, path, rows, form, on_unusable="impute"))
    assert reply["predictions"] == pytest.approx([30.2, 21], rel=1e-13)


def coded(values, codes="int8", kind="string"):
    return pa.DictionaryArray.from_arrays(
        pa.array(range(len(values)), codes), pa.array(values, kind)
    )


NARROW_CODES = [coded(["007", *(f"{letter}{at}" for at in range(99))]) for letter in "ab"]


@pytest.mark.parametrize(
    ("form", "chunks"),
    [
        (ARROW, NARROW_CODES),
        (PARQUET, NARROW_CODES),
        (ARROW, [coded(["007", None]), coded([None, "2"])]),
        (ARROW, [coded(own, kind="string_view") for own in (["007", None], [None, "2"])]),
        (ARROW, [coded([None], kind="null"), coded([None, None], kind="null")]),
    ],
)
def test_each_batch_may_have_a_dictionary_of_its_own(client, path, form, chunks):
    codes = pa.chunked_array(chunks)
    body = {"x": [0] * len(codes), "code": codes}
    reply = ok(send(client, path, body, form, on_unusable="null"))
    assert reply["predictions"] == pytest.approx(list(map(EFFECTS.get, codes.to_pylist())))


def test_csv_takes_the_options_of_an_upload(client, path):
    text = "x;code;note\n0,5;1.10;é\n-999;2.0;1\n".encode("cp1252")
    options = {"encoding": "cp1252", "decimal": ",", "missing_values": "-999"}
    reply = ok(send(client, path, text, CSV, on_unusable="impute", **options))
    assert reply["predictions"] == pytest.approx([11, 41])


def test_a_body_may_be_compressed(client, line):
    packed = gzip.compress(written({"x1": [1]}, ARROW, compression="zstd"))
    headers = {"Content-Type": ARROW, "Content-Encoding": "gzip"}
    assert ok(client.post(line, content=packed, headers=headers))["predictions"] == pytest.approx(
        [3]
    )


@FORMS
def test_json_is_json_whatever_its_type(client, line, form):
    body = ' {"X": [[1]], "interval": "confidence"}'
    assert ok(send(client, line, body, form, interval="prediction", trace=1)) == ok(
        client.post(line, content=body)
    )


@pytest.mark.parametrize(
    ("accept", "form"),
    [
        ("", JSON),
        ("text/html", JSON),
        ("text/csv, */*;q=0.1", JSON),
        ("text/csv, application/json;q=0", CSV),
        ("TEXT/CSV; charset=utf-8", CSV),
        (f"text/csv;q=0.5, {ARROW}", ARROW),
    ],
)
def test_the_reply_is_json_wherever_that_is_acceptable(accept, form):
    assert reply_form(accept.encode()) == form


ONE_ROW = written({"x1": [1]}, ARROW)


@pytest.mark.parametrize(
    ("body", "form", "query", "status", "words"),
    [
        (ONE_ROW[:-20], ARROW, {}, 400, "cut short"),
        (ONE_ROW * 2, ARROW, {}, 400, "one stream"),
        (b"ARROW1\0\0" + ONE_ROW, ARROW, {}, 400, "Feather"),
        (b"", ARROW, {}, 400, "not an Arrow IPC stream"),
        (ONE_ROW, PARQUET, {}, 400, "Parquet"),
        ({"x1": pa.array([], pa.float64())}, ARROW, {}, 422, "empty"),
        ({"x1": [[1]]}, ARROW, {}, 422, "has the type"),
        ({"x1": ["1"]}, PARQUET, {}, 422, "must hold numbers"),
        ({"x1": [1, np.inf]}, ARROW, {}, 422, "infinite in row 1"),
        ({"x1": pa.array([1], pa.timestamp("s", "Mars/Base"))}, ARROW, {}, 422, "time zone"),
        ({"x2": [1]}, ARROW, {}, 422, '"x1"'),
        (pa.table([[1], [2]], ["x1", "x1"]), ARROW, {}, 422, '"x1"'),
        ("x1,a\n1,a\n,\n2,b\n", CSV, {}, 422, "Line 3"),
        ("x1\n1\n\n2\n", CSV, {}, 422, "Line 3"),
        ("x1\n" + "1\n" * 20 + "oops\n", CSV, {}, 422, "oops"),
        ("x1\n1\n", CSV, {"intervals": "confidence"}, 422, "`intervals`"),
        ("x1\n1\n", CSV, {"level": 95}, 422, "`level`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_body_names_its_fault(client, line, body, form, query, status, words):
    assert words in refused(send(client, line, body, form, ARROW, **query), status)


@pytest.mark.slow
def test_a_small_body_of_too_many_rows_is_refused(tmp_path):
    rows = {"x1": np.zeros(2 * 10**7, np.int8)}
    with Server(tmp_path / "data", max_fit_memory="400MB") as server:
        path = f"/v1/models/{fit_line(server.client)['id']}/predict"
        for body, form in ((written(rows, ARROW, compression="zstd"), ARROW), (rows, PARQUET)):
            assert "fewer rows" in refused(send(server.client, path, body, form))
