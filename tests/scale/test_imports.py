"""Registering Parquet files where they lie."""

import datetime
import io
import os
import shutil
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from betahat_service.storage.files import LocalFile
from betahat_service.tables.parquet.files import RowGroups, TableFile
from tests.server import Server, ok, refused
from tests.service.cli.test_safekeeping import betahat
from tests.service.jobs import run_job
from tests.service.tables.uploading import encrypted, parquet, with_int128

pytestmark = pytest.mark.slow

LINE = {"x": [0, 0, 1, 1, 2, 2], "y": [2, 0, 4, 2, 6, 4]}
FIT = {"model": {"type": "ols"}, "formula": "y ~ x"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def importer(root, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("importer") / "data", import_roots=root) as running:
        yield running


@pytest.fixture
def folder(root, tmp_path):
    (root / tmp_path.name).mkdir()
    return root / tmp_path.name


@pytest.fixture
def register(importer):
    return lambda uri, **fields: importer.client.post(
        "/v1/datasets/import", json={"uri": str(uri), **fields}
    )


def write(path, columns=LINE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def contents(client, dataset):
    content = client.get(f"/v1/datasets/{dataset['id']}/download?format=parquet").content
    return pq.read_table(io.BytesIO(content)).to_pydict()


def test_an_import_is_used_like_any_dataset_and_its_files_are_left_alone(
    importer, register, folder
):
    client, file = importer.client, write(folder / "å b%20.parquet", row_group_size=4)
    before = file.read_bytes()
    response = register(file.as_uri(), name="line")
    dataset = ok(response, 201)
    assert (dataset["name"], dataset["uri"], dataset["n_rows"]) == ("line", file.as_uri(), 6)
    assert ok(client.get(response.headers["location"])) == dataset
    table = {"dataset_id": dataset["id"]}
    model = ok(client.post("/v1/models", json=FIT | table), 201)
    assert [row["estimate"] for row in model["coefficients"]] == pytest.approx([1, 2])
    job = run_job(client, {"score": table | {"model": model["id"]}})
    scored = contents(client, {"id": job["dataset_id"]})
    assert scored == LINE | {"prediction": pytest.approx([1, 1, 3, 3, 5, 5])}
    assert client.get(f"{response.headers['location']}/download").text.startswith('"x","y"\n0,2\n')
    assert "0 faults" in betahat("check", "--data-dir", importer.data_dir)

    assert client.delete(response.headers["location"]).status_code == 204
    refused(client.post("/v1/models", json=FIT | table), 404)
    assert file.read_bytes() == before


@pytest.mark.parametrize("options", [{}, {"categorical": ["Small"], "missing_values": ["-1", "b"]}])
def test_cells_are_read_as_in_an_upload(importer, register, folder, options):
    columns = {
        "small": pa.array([1, -1, 3, None], pa.int8()),
        " single ": pa.array([0.5, float("nan"), 2, 3], pa.float32()),
        "money": [Decimal("0.10"), Decimal("2.25"), None, Decimal("1.00")],
        "long id": [1, 2, 3, 2**60 + 1],
        "text": [" a", "b", "NA", "e\N{COMBINING ACUTE ACCENT}"],
        "level": pa.array(["a ", "a", "", "b"]).dictionary_encode(),
        "large": pa.array(["a", None, "b", "b"], pa.large_string()),
        "day": [datetime.date(2026, 1, day) for day in range(1, 5)],
        "flag": [True, None, False, True],
        "nothing": [None] * 4,
        "nested": [[1], [2], [], None],
        "a.b": [1.0, 2, 3, 4],
        "__index_level_0__": [7, 8, 9, 10],
    }
    client, file = importer.client, write(folder / "odd.parquet", columns, row_group_size=2)
    uploaded = ok(client.post("/v1/datasets", content=file.read_bytes(), params=options), 201)
    imported = ok(register(file, **options), 201)
    assert [imported[k] for k in ("columns", "warnings")] == [
        uploaded[k] for k in ("columns", "warnings")
    ]
    assert contents(client, imported) == contents(client, uploaded)


def test_a_folder_is_read_in_natural_order_without_its_markers(importer, register, folder):
    write(folder / "part-10.parquet", {"b": [None], "a": pa.array([3], pa.int32())})
    write(folder / "part-2.parquet", {"a": [1.5], "b": ["x"]})
    write(
        folder / "part-3.parquet", {"a": pa.array([], pa.int64()), "b": pa.array([], pa.string())}
    )
    write(folder / "_temporary" / "part-1.parquet", {"a": [99]})
    for name in ("_SUCCESS", ".part-2.parquet.crc", "README.md"):
        (folder / name).touch()
    (folder / "loop").symlink_to(folder)
    assert contents(importer.client, ok(register(folder), 201)) == {"a": [1.5, 3], "b": ["x", None]}


def test_folders_named_after_a_column_give_that_column(importer, register, folder):
    columns = {"x": [1, 2, 3], "year": [2025, 2026, None], "zip": ["0150", "5003", "a/b"]}
    pq.write_to_dataset(pa.table(columns), folder, partition_cols=["year", "zip"])
    assert contents(importer.client, ok(register(folder), 201)) == columns


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"x": [1], "z": [1]}, 'differ in having "y", "z"'),
        ({"x": ["one"], "y": [1]}, 'Column "x" is of the type string in "b.parquet"'),
        ({"x": [1, float("inf")], "y": [1, 2]}, "infinite in row 7"),
        (b"x,y\n1,2\n", '"b.parquet" is not Parquet'),
        (b"", '"b.parquet" is not Parquet'),
    ],
)
def test_a_file_that_does_not_belong_is_named(register, folder, second, cause):
    write(folder / "a.parquet")
    path = folder / "b.parquet"
    path.write_bytes(second) if isinstance(second, bytes) else write(path, second)
    assert cause in refused(register(folder))


def test_what_is_no_table_is_refused(register, folder):
    assert "no files that end in .parquet" in refused(register(folder))
    assert "no file or folder" in refused(register(folder / "absent"), 404)
    assert "no usable rows" in refused(
        register(write(folder / "empty", {"x": pa.array([], pa.int8())}))
    )
    assert "cannot be read" in refused(register(folder / ("long" * 100)))
    os.mkfifo(folder / "pipe.parquet")
    assert "not a plain file" in refused(register(folder))
    for uri in ("relative.parquet", "", "http://127.0.0.1/a", "file://host/a", f"{folder}/\0"):
        assert "absolute path" in refused(register(uri))


def test_nothing_outside_the_roots_can_be_reached(client, register, root, folder, tmp_path):
    outside, sibling = (
        write(tmp_path / "t.parquet"),
        write(root.with_name(f"{root.name}2") / "t.parquet"),
    )
    (folder / "file").mkdir()
    (folder / "file" / "link.parquet").symlink_to(outside)
    (folder / "folder").mkdir()
    (folder / "folder" / "link").symlink_to(tmp_path)
    climb = os.path.relpath(outside, folder)
    for uri in (
        *(outside, sibling, tmp_path / "absent", "/", "s3://bucket/t.parquet"),
        *(f"{folder}/{climb}", f"{folder.as_uri()}/{climb.replace('..', '%2E%2E')}"),
        *(folder / "file", folder / "file" / "link.parquet"),
        *(folder / "folder", folder / "folder" / "link" / "t.parquet"),
    ):
        assert "BETAHAT_IMPORT_ROOTS" in refused(register(uri), 403), uri

    inside = write(folder / "t.parquet")
    (folder / "latest").symlink_to(inside)
    ok(register(folder / "latest"), 201)
    refused(client.post("/v1/datasets/import", json={"uri": str(inside)}), 403)  # no roots


def rewrite_keeping_size_and_time(file):
    before = file.stat()
    write(file, LINE | {"y": [2, 0, 4, 2, 7, 4]}, compression="none")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


@pytest.mark.parametrize("change", [rewrite_keeping_size_and_time, os.utime, os.remove])
def test_a_file_that_has_changed_is_an_error(importer, register, folder, change):
    client, file = importer.client, write(folder / "line.parquet", compression="none")
    os.utime(file, (0, 0))
    dataset = ok(register(folder), 201)["id"]
    change(file)
    for response in (
        client.post("/v1/models", json=FIT | {"dataset_id": dataset}),
        client.get(f"/v1/datasets/{dataset}/download"),
    ):
        assert '"line.parquet"' in refused(response, 409)
        assert response.json()["code"] == "dataset_changed"


def test_a_file_that_has_become_a_link_out_of_the_roots_is_not_read(
    importer, register, folder, tmp_path
):
    file = write(folder / "line.parquet")
    table = {"dataset_id": ok(register(file), 201)["id"]}
    file.symlink_to(shutil.move(file, tmp_path))
    refused(importer.client.post("/v1/models", json=FIT | table), 403)


def test_a_loop_of_links_is_no_way_out_of_the_roots(register, folder, tmp_path):
    write(tmp_path / "t.parquet")
    (folder / "loop").symlink_to("loop")
    (folder / "out").symlink_to(tmp_path)
    for name in ("t.parquet", "absent"):
        refused(register(f"{folder}/loop/../out/{name}"), 403)


def test_a_value_is_spelled_alike_whatever_its_type_in_a_file(importer, register, folder):
    for name, unit, number in (("a", "ns", pa.int64()), ("b", "ms", pa.float64())):
        day = pa.array([datetime.datetime(2026, 1, 1)], pa.timestamp(unit))
        write(folder / f"{name}.parquet", {"day": day, "id": pa.array([10**10]).cast(number)})
    found = contents(importer.client, ok(register(folder, categorical=["id"]), 201))
    assert [(len(cells), len(set(cells))) for cells in found.values()] == [(2, 1), (2, 1)]
    write(folder / "c.parquet", {"day": ["2026-01-01"], "id": [1]})
    assert "reads differently" in refused(register(folder))


def test_files_as_pandas_writes_them_go_together(importer, register, folder):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "note": ["a", "b", "c", "d"]})
    frame.iloc[[0, 1, 3]].to_parquet(folder / "1.parquet.gzip", compression="gzip")
    frame.iloc[:1].assign(note=float("nan")).to_parquet(folder / "2.parquet")
    (folder / "latest.parquet").symlink_to("2.parquet")
    found = contents(importer.client, ok(register(folder), 201))
    assert found == {"x": [1, 2, 4, 1], "note": ["a", "b", "d", None]}


def test_far_dates_and_periods_are_not_misread(importer, register, folder):
    months = pd.DataFrame({"month": pd.period_range("2026-01", periods=2, freq="M")})
    ends = pa.array(
        [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31)], pa.timestamp("us")
    )
    file = folder / "spark.parquet"
    pq.write_table(pa.table(months).append_column("end", ends), file, flavor="spark")
    uploaded = importer.client.post("/v1/datasets", content=file.read_bytes())
    for dataset in (ok(uploaded, 201), ok(register(file), 201)):
        assert [warning["columns"] for warning in dataset["warnings"]] == [["month"]]
        assert contents(importer.client, dataset) == {
            "end": ["0001-01-01 00:00:00.000000", "9999-12-31 00:00:00.000000"]
        }


def test_a_folders_number_may_be_tiny_or_missing(importer, register, folder):
    for value in ("1e-7", "2", "NULL", "nan"):
        write(folder / f"k={value}" / "part.parquet", {"x": [1]})
    dataset = ok(register(folder, missing_values=["NULL"]), 201)
    assert contents(importer.client, dataset)["k"] == [1e-7, 2, None, None]


@pytest.mark.parametrize(
    ("path", "columns", "cause"),
    [
        ("b.parquet", {"k": pa.array([b"\xff"]).view(pa.string())}, "text is UTF-8"),
        ("caf\udce9.parquet", {"k": ["a"]}, "is not UTF-8"),
        ("j=caf%E9/b.parquet", {"k": ["a"]}, "is not UTF-8"),
        ("k=b/b.parquet", {"j": ["a"]}, "differ in having"),
        ("_delta_log/0.json", {"k": ["a"]}, "Delta"),
    ],
    ids=["cell", "file", "folder", "column twice", "delta"],
)
def test_what_would_be_misread_is_refused(register, folder, path, columns, cause):
    write(folder / "a.parquet", {"k": ["a"]})
    (folder / path).parent.mkdir(exist_ok=True)
    (folder / path).write_bytes(parquet(**columns))
    assert cause in refused(register(folder))


def test_the_text_of_a_large_row_group_is_not_gathered_in_one_dictionary(tmp_path):
    columns = {"id": [f"{row:020}" for row in range(300_000)], "city": ["Oslo"] * 300_000}
    opener = LocalFile(write(tmp_path / "t.parquet", columns)).open
    run = RowGroups(TableFile(opener, [300_000]), [0], 0)
    _, batch = next(run.batches(list(columns), 1000, coded=True))
    assert list(map(pa.types.is_dictionary, batch.schema.types)) == [False, True]


@pytest.fixture(params=["upload", "import"])
def store(request, importer, register, folder):
    """Makes a dataset of a file's bytes, in each of the two ways."""

    def either(content, **fields):
        if request.param == "upload":
            return importer.client.post("/v1/datasets", content=content, params=fields)
        (folder / "file.parquet").write_bytes(content)
        return register(folder / "file.parquet", **fields)

    return either


def warned(dataset):
    return [(warning["code"], *warning["columns"]) for warning in dataset["warnings"]]


def test_delta_encoded_text_is_read(importer, store, tmp_path):
    ids, file = [f"id{k}" for k in range(300)], tmp_path / "v2.parquet"
    duckdb.sql(
        f"COPY (SELECT 'id' || range AS id FROM range(300)) TO '{file}' (parquet_version v2)"
    )
    assert "DELTA_LENGTH_BYTE_ARRAY" in pq.read_metadata(file).row_group(0).column(0).encodings
    assert contents(importer.client, ok(store(file.read_bytes()), 201)) == {"id": ids}
    write(file, {"id": ids}, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert contents(importer.client, ok(store(file.read_bytes()), 201)) == {"id": ids}


@pytest.mark.parametrize("plain_footer", [True, False])
@pytest.mark.parametrize("secret", ["x", "y"])
def test_encryption_is_named(store, secret, plain_footer):
    assert "is encrypted" in refused(store(encrypted(LINE, secret, plain_footer=plain_footer)))


def test_integers_of_128_bits_are_named(store):
    assert "128-bit integers" in refused(store(with_int128()))


def test_an_index_that_pandas_did_not_write_out_is_named(store):
    frame = pd.DataFrame({"x": [5, 1, 2]}, pd.RangeIndex(2001, 2004, name="year"))
    dataset = ok(store(frame.to_parquet()), 201)
    assert [column["name"] for column in dataset["columns"]] == ["x"]
    assert warned(dataset) == [("ignored_columns", "year")]
    assert warned(ok(store(frame.rename_axis(None).to_parquet()), 201)) == [("ignored_columns",)]
    for whole in frame.reset_index(), frame.assign(year=frame.index):
        assert warned(ok(store(whole.to_parquet()), 201)) == []


def test_categories_that_became_numbers_are_named(store):
    content = pd.DataFrame({"zone": [3, 1, 3], "city": list("aba")}, dtype="category").to_parquet()
    dataset = ok(store(content), 201)
    assert dataset["columns"][0]["kind"] == "numeric"
    assert warned(dataset) == [("categories_read_as_numbers", "zone")]
    assert warned(ok(store(content, categorical=["zone"]), 201)) == []


def test_na_among_codes_is_named_and_can_be_kept(importer, store):
    content = parquet(land=["NO", "NA", "SE", None], city=["Oslo", "NA", "Os", "Bø"])
    assert warned(ok(store(content), 201)) == [("text_read_as_missing", "land")]
    kept = ok(store(content, verbatim=["land"]), 201)
    assert warned(kept) == []
    assert contents(importer.client, kept) == {
        "land": ["NO", "NA", "SE", None],
        "city": ["Oslo", None, "Os", "Bø"],
    }
    assert warned(ok(store(parquet(land=["NO", "SE", None])), 201)) == []


@pytest.mark.parametrize(("categorical", "read"), [([], 0.1), (["x"], "0.1")])
def test_a_single_is_the_same_decimal_as_a_double(importer, register, folder, categorical, read):
    write(folder / "a.parquet", {"x": pa.array([0.1], pa.float32())})
    write(folder / "b.parquet", {"x": [0.1]})
    dataset = ok(register(folder, categorical=categorical), 201)
    assert contents(importer.client, dataset) == {"x": [read, read]}
