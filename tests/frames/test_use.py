"""Each job of the tutorial, from Python."""

import pickle
import sqlite3
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from betahat_frames import BetahatError, BetahatWarning, Client
from betahat_frames._requests import FIT_FIELDS
from betahat_service.schemas.fits import FitRequest
from tests.frames.conftest import PREDICT_KEY
from tests.server import ok

pytestmark = pytest.mark.filterwarnings("ignore::betahat_frames.BetahatWarning")


def test_a_refusal_has_the_problems_fields(bh, homes):
    with pytest.raises(BetahatError, match="Use `penalty`") as caught:
        bh.fit(homes, "price ~ area", "lasso", alpha=1)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code, error.detail) == (422, "invalid_request", str(error))
    assert error.errors[0]["location"].endswith("model.alpha")
    with pytest.raises(BetahatError, match='Did you mean "area"') as caught:  # from a failed job
        bh.fit(homes, "price ~ aera")
    assert caught.value.status == 422
    for ref in ("absent", "..", "a/b", "a?b"):
        with pytest.raises(BetahatError) as caught:
            bh.model(ref)
        assert caught.value.code == "not_found"


def test_a_field_goes_to_the_request_or_else_to_the_spec(bh, homes):
    tables = {"records", "columns", "X", "y", "dataset_id", "dataset_ids", "feature_names"}
    assert (
        set(FIT_FIELDS) == {f.alias or name for name, f in FitRequest.model_fields.items()} - tables
    )
    model = bh.fit(
        homes, "sold ~ 1", "glm", family="poisson", exposure="area", level=np.float32(0.5)
    )
    assert np.exp(model.coefficients.estimate[0]) == pytest.approx(
        homes.sold.sum() / homes.area.sum()
    )
    assert (model.spec.level, model.exposure) == (0.5, "area")


def test_a_warning_is_pythons_and_its_fix_refits(bh):
    x = np.arange(1.0, 301)
    frame = pd.DataFrame({"x": x, "y": x + x * np.random.default_rng(1).normal(size=300)})
    with pytest.warns(BetahatWarning) as caught:
        model = bh.fit(frame, "y ~ x")
    assert [each.message.code for each in caught] == [each.code for each in model.warnings]
    assert {each.filename for each in caught} == {__file__}
    [fix] = [each.fix for each in model.warnings if each.code == "heteroscedasticity"]
    robust = model.refit(frame, fix, level=0.9)
    expected = smf.ols("y ~ x", frame).fit(cov_type=robust.spec.covariance.upper())
    assert_allclose(robust.coefficients.std_error, expected.bse)
    assert (robust.parent, robust.spec.level) == (model.id, 0.9)


def test_a_model_shows_as_its_summary(bh, homes):
    model = bh.fit(homes.replace({"Oslo": "z<b>"}), "price ~ area + city")
    assert "city[z<b>]" in model.summary() == str(model)
    assert "city[z&lt;b&gt;]" in model._repr_html_()
    assert repr(model) == f"<Model {model.id}: ols of price>"


def test_a_model_without_coefficients_says_so(bh, homes):
    model = bh.fit(homes, "price ~ area", "kernel_ridge", penalty=1)
    with pytest.raises(BetahatError, match="coefficients"):
        model.coefficients  # noqa: B018


def test_coefficients_are_whole_where_the_reply_is_cut(bh, homes):
    model = bh.fit(homes, "price ~ area + city")
    whole = model.coefficients
    model._fields = {**model, "cut": True, "coefficients": model["coefficients"][:1]}
    pd.testing.assert_frame_equal(model.coefficients, whole)


def test_compare_evaluate_and_effects(bh, homes):
    small = {"formula": "price ~ area", "label": "small"}
    ranked = bh.compare(
        homes, "price ~ area + city", [small, "ols", {"type": "ridge", "penalty": 99}]
    )
    assert list(ranked.label) == ["ols", "small", "ridge"]
    assert ranked.mse.is_monotonic_increasing

    model, baseline = bh.fit(homes, "price ~ area + city"), bh.fit(homes, "price ~ area")
    evaluation = model.evaluate(homes, by="city", baseline=baseline)
    squares = (homes.price - model.predict(homes).prediction) ** 2
    assert evaluation.metrics.mse == evaluation["metrics"]["mse"] == pytest.approx(squares.mean())
    assert_allclose(evaluation.groups.mse, squares.groupby(homes.city).mean())
    assert evaluation.baseline.model_id == baseline.id
    effects = model.effects(homes, between={"area": np.array([40, 50])})
    assert effects.estimate[0] == pytest.approx(10 * model.coefficients.estimate[1])


def test_refit_promote_and_roll_back(bh, homes):
    later = homes.assign(area=homes.area + 60)
    first = bh.fit(homes, "price ~ area", name="rent")
    first.promote("live")
    assert (first.drift(later).drifted, first.drift(homes).drifted) == (True, False)
    assert first.drift(since=pd.Timestamp("2020-01-01", tz="UTC")).n_rows == 0
    second = bh.model("rent@live").refit(later)
    assert second.promote("live", require=later, note="June").previous_version == 1
    with pytest.raises(BetahatError) as caught:
        first.promote("live", require=later)
    assert caught.value.check["loss"] > caught.value.check["current_loss"]
    first.promote("live", expected_version=2)
    assert bh.model("rent@live") == first
    history = bh.history("rent")
    assert (list(history.version), history.note[1]) == ([1, 2, 1], "June")
    second.delete()
    assert list(bh.models(name="rent").id) == [first.id]
    assert list(bh.models(name="nobody").id) == []


@pytest.mark.slow
def test_a_model_leaves_as_a_report_as_sql_and_as_a_bundle(bh, server, homes, tmp_path):
    model = bh.fit(homes, "price ~ area + city")
    expected = model.predict(homes).prediction
    model.report(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_bytes() == bh.request("GET", f"/v1/models/{model.id}/report")
    database = sqlite3.connect(":memory:")
    homes.to_sql("homes", database)
    query = model.export(dialect="sqlite", table="homes")
    assert_allclose(pd.read_sql(query, database).prediction, expected)
    model.save(tmp_path / "m.betahat")
    loaded = bh.load(tmp_path / "m.betahat", name="loaded")
    assert (loaded.version, list(loaded.predict(homes).prediction)) == (1, list(expected))
    assert bh.request("PATCH", "/v1/models/loaded", {"tags": {"a": "b"}})["tags"] == {"a": "b"}
    with pytest.raises(BetahatError, match="must be a route"):
        bh.request("GET", f"{server.url}/health")


def test_a_file_is_scored_as_the_model_spells_its_levels(bh, homes, tmp_path):
    model = bh.fit(homes, "price ~ area + city")
    homes.to_csv(tmp_path / "new.csv", index=False)
    assert model.score(tmp_path / "new.csv", tmp_path / "out.parquet").n_rows == 90
    scored = pd.read_parquet(tmp_path / "out.parquet")
    assert list(scored) == [*homes, "prediction"]
    assert_allclose(scored.prediction, model.predict(homes).prediction)
    explained = model.predict(tmp_path / "new.csv", explain=True)
    assert_allclose(explained.filter(like="contribution").sum(axis=1), scored.prediction)


def test_a_dataset_is_sent_once_and_stands_for_its_frame(bh, client, homes):
    frame = homes.astype({"city": pd.CategoricalDtype(["Oslo", "NA", "Bergen"])})[::-1]
    with bh.upload(frame, name="homes") as dataset:
        model = bh.fit(dataset, "price ~ city")
        assert list(model.coefficients.term[1:]) == ["city[Bergen]", "city[NA]"]
        pd.testing.assert_frame_equal(model.predict(dataset), model.predict(frame))
        assert model.evaluate(bh.dataset(dataset.id)).n_rows == 90
        assert [each["id"] for each in ok(client.get("/v1/datasets"))["items"]] == model.dataset_ids


def test_a_predict_key_predicts(bh, homes):
    model = bh.fit(homes, "sold ~ area", "logistic", name="served")
    with Client(bh.url, PREDICT_KEY) as application:
        served = application.model("served")
        pd.testing.assert_frame_equal(served.predict(homes), model.predict(homes))
        with pytest.raises(BetahatError) as caught:
            served.evaluate(homes)
    assert caught.value.code == "forbidden"


def test_importing_it_brings_no_server_and_no_frame_library():
    code = "from betahat_frames import *; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"betahat", "betahat_service", "pandas", "polars"} & set(modules)
