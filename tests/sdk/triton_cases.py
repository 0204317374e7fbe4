"""Run by test_triton_client.py, against its server, in the environment that has tritonclient."""

import os

import httpx
import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

URL = os.environ["BETAHAT_URL"]
COLUMNS = {
    "area": np.array([64.1, 80, 101.7]),
    "age": np.array([12, 30, 55], np.int32),
    "city": np.array(["Oslo", "Tromsø", "Bergen"], object),
    "lift": np.array([True, False, True]),
    "price": np.array([425.5, 380, 470], np.float32),
}

both_modes = pytest.mark.parametrize("binary", [True, False], ids=["binary", "json"])


@pytest.fixture
def triton():
    with InferenceServerClient(URL.removeprefix("http://")) as client:
        yield client


def key():
    """New each time, because tritonclient adds a request's own headers to it."""
    return {"Authorization": f"Bearer {os.environ['BETAHAT_KEY']}"}


def tensor(name, array, binary=True):
    made = InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, binary_data=binary)


def tensors(binary=True, columns=COLUMNS):
    return [tensor(name, array, binary) for name, array in columns.items()]


def predict(ref, **body):
    if "X" not in body:
        body["columns"] = {name: array.tolist() for name, array in COLUMNS.items()}
    reply = httpx.post(f"{URL}/v1/models/{ref}/predict", json=body, headers=key())
    return reply.raise_for_status().json()


def outputs(result):
    names = [output["name"] for output in result.get_response()["outputs"]]
    return {name: result.as_numpy(name).tolist() for name in names}


def test_the_probes_need_no_key(triton):
    assert triton.is_server_live()
    assert triton.is_server_ready()


def test_server_metadata(triton):
    info = httpx.get(f"{URL}/openapi.json").json()["info"]
    expected = {"name": "betahat", "version": info["version"], "extensions": []}
    assert triton.get_server_metadata(key()) == expected


def test_model_metadata(triton):
    newest = triton.get_model_metadata("flats", headers=key())
    assert (newest["name"], newest["versions"]) == ("flats", ["1", "2"])
    datatypes = {entry["name"]: entry["datatype"] for entry in newest["inputs"]}
    assert datatypes == {"area": "FP64", "age": "FP64", "city": "BYTES", "lift": "BOOL"}
    assert newest["outputs"][0] == {"name": "predictions", "datatype": "FP64", "shape": [-1]}
    first = triton.get_model_metadata("flats", "1", headers=key())
    assert [entry["name"] for entry in first["inputs"]] == ["area", "age"]


def test_model_ready(triton):
    assert triton.is_model_ready("flats", headers=key())
    assert triton.is_model_ready("flats", "1", headers=key())
    assert not triton.is_model_ready("flats", "3", headers=key())
    assert not triton.is_model_ready("houses", headers=key())


@both_modes
def test_a_tensor_a_column(triton, binary):
    result = triton.infer("flats", tensors(binary), request_id="r1", headers=key())
    assert outputs(result) == {"predictions": predict("flats")["predictions"]}
    reply = result.get_response()
    assert (reply["id"], reply["model_name"], reply["model_version"]) == ("r1", "flats", "2")


def test_binary_and_json_tensors_in_one_request(triton):
    mixed = [tensor(name, array, i % 2 == 0) for i, (name, array) in enumerate(COLUMNS.items())]
    result = triton.infer("flats", mixed, headers=key())
    assert outputs(result) == {"predictions": predict("flats")["predictions"]}


@both_modes
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_one_matrix(triton, binary, dtype):
    matrix = np.column_stack([COLUMNS["area"], COLUMNS["age"]]).astype(dtype)
    result = triton.infer("flats", [tensor("input-0", matrix, binary)], "1", headers=key())
    expected = predict("flats@1", X=matrix.tolist())
    assert outputs(result) == {"predictions": expected["predictions"]}


@pytest.mark.parametrize(("name", "version"), [("flats", "live"), ("flats@live", "")])
def test_an_alias(triton, name, version):
    result = triton.infer(name, tensors(), version, headers=key())
    assert result.get_response()["model_version"] == "1"
    assert outputs(result) == {"predictions": predict("flats@1")["predictions"]}


@both_modes
def test_requested_outputs(triton, binary):
    options = {"interval": "prediction", "level": 0.8}
    wanted = [InferRequestedOutput(name, binary_data=binary) for name in ("upper", "lower")]
    result = triton.infer("flats", tensors(), outputs=wanted, parameters=options, headers=key())
    expected = predict("flats", **options)
    assert list(outputs(result).items()) == [(name, expected[name]) for name in ("upper", "lower")]


@both_modes
@pytest.mark.parametrize("name", ["city", "lift"])
def test_a_classifier(triton, name, binary):
    result, expected = triton.infer(name, tensors(binary), headers=key()), predict(name)
    names = ("predictions", "probabilities", "classes")
    assert outputs(result) == {output: expected[output] for output in names}


def test_a_compressed_request(triton):
    result = triton.infer("flats", tensors(), headers=key(), request_compression_algorithm="gzip")
    assert outputs(result) == {"predictions": predict("flats")["predictions"]}


@pytest.mark.parametrize(
    ("name", "city", "headers", "status", "word"),
    [
        ("flats", "Paris", key(), "400", "Paris"),
        ("houses", "Oslo", key(), "404", "houses"),
        ("flats", "Oslo", None, "401", "key"),
    ],
)
def test_an_error_has_its_status_and_message(triton, name, city, headers, status, word):
    columns = COLUMNS | {"city": np.full(3, city, object)}
    with pytest.raises(InferenceServerException) as raised:
        triton.infer(name, tensors(columns=columns), headers=headers)
    assert raised.value.status() == status
    assert word in raised.value.message()
