"""The table of coefficients as it is handed over: its tallies, its files, and several models."""

import csv
import io
import json
import zipfile

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from betahat.errors import LimitError
from betahat_service.media_types import XLSX
from betahat_service.reports.coefficient_workbook import write_workbook
from betahat_service.reports.side_by_side import SideBySide, Tabled
from betahat_service.schemas.inspection import CoefficientPage
from tests.fitting import fit
from tests.promises.released import FOLDERS
from tests.promises.test_stored import exchanges, serving_a_copy
from tests.server import ok, refused
from tests.service.api.test_coefficients import all_items, fitted
from tests.service.lines import fit_line

OLS, POISSON = {"type": "ols"}, {"type": "glm", "family": "poisson"}
BANDS = "cut(age, c(-Inf, 25, 40.5, Inf))"
NAMING = ("variable", "level", "label", "term", "class_label")
N = 400


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    columns = {
        "age": rng.integers(18, 60, N),
        "city": rng.choice(list("abcde"), N, p=[0.4, 0.3, 0.24, 0.03, 0.03]),
        "kind": rng.choice(["u", "v"], N),
        "rooms": rng.integers(1, 4, N),
        "years": rng.uniform(0.1, 1, N),
        "w": rng.integers(1, 4, N),
        "y": rng.poisson(3, N),
    }
    return {name: cells.tolist() for name, cells in columns.items()}


def table(client, model, **query):
    return client.get(f"/v1/models/{model['id']}/coefficients", params=query)


@pytest.mark.parametrize("weight_kind", ["frequency", "precision"])
@pytest.mark.parametrize("last", ["+ kind * factor(rooms)", "| kind:factor(rooms)"])
def test_every_factor_has_its_rows_weight_and_exposure(client, rows, weight_kind, last):
    roles = {"weights": "w", "weight_kind": weight_kind, "exposure": "years"}
    roles["base_levels"] = {BANDS: "(25,40.5]"}
    model = fitted(client, POISSON, f"y ~ {BANDS} + lump(city, 60) {last}", rows, **roles)
    age, city, w, years = (np.array(rows[name]) for name in ("age", "city", "w", "years"))
    levels = {
        BANDS: np.select([age <= 25, age <= 40.5], ["(-Inf,25]", "(25,40.5]"], "(40.5,Inf]"),
        "lump(city, 60)": np.where(np.isin(city, ["d", "e"]), "(other)", city),
        "kind": rows["kind"],
        "factor(rooms)": list(map(str, rows["rooms"])),
        "kind:factor(rooms)": list(map("{}:{}".format, rows["kind"], rows["rooms"])),
    }
    levels["kind:rooms"] = levels["kind:factor(rooms)"]  # as it is named when absorbed
    exposures = years * w if weight_kind == "frequency" else years
    items = [item for item in all_items(client, model) if item["variable"] != "(Intercept)"]
    assert len(items) == (13 if "|" in last else 14)
    for item in items:
        own = np.array(levels[item["variable"]]) == item["level"]
        assert (item["n_rows"], item["weight"]) == (own.sum(), w[own].sum())
        assert item["exposure"] == pytest.approx(exposures[own].sum())


@pytest.mark.parametrize(("missing", "counts"), [("impute", [4, 2]), ("indicator", [3, 2, 1])])
def test_a_gap_counts_where_the_fit_put_it(client, missing, counts):
    columns = {"g": ["a", "a", "a", "b", "b", None], "y": [1, 2, 3, 4, 5, 7]}
    items = all_items(client, fitted(client, OLS, "y ~ g", columns, missing=missing), variable="g")
    assert [item["n_rows"] for item in items] == counts
    assert items[0]["weight"] is items[0]["exposure"] is None


@pytest.mark.parametrize(
    ("term", "labels"),
    [
        (BANDS, ["up to 25", "over 25, up to 40.5", "over 40.5"]),
        ("cut(age, c(-5, 30, Inf), right = FALSE)", ["at least -5, under 30", "at least 30"]),
        ('cut(age, c(0, 30, 99), labels = c("young", "old"))', ["young", "old"]),
        ("cut(age, c(-Inf, Inf)):kind", ["any × u", "any × v"]),
    ],
)
def test_bands_are_named_in_words(client, rows, term, labels):
    model = fitted(client, OLS, f"y ~ 0 + {term}", rows)
    assert [item["label"] for item in all_items(client, model)] == labels


@pytest.fixture(scope="module")
def pair(server, rows):
    """The second has a level, a term and a base of its own, and lacks a term."""
    request = {"exposure": "years", "subset": 'city != "e"'}
    first = fitted(server.client, POISSON, "y ~ city + kind * factor(rooms) + w", rows, **request)
    formula, bases = "y ~ age + factor(rooms) * kind + city", {"city": "b"}
    return first, fitted(server.client, POISSON, formula, rows, base_levels=bases)


@pytest.mark.parametrize("limit", [3, 1000])
def test_models_are_matched_by_term_and_each_keeps_its_own_figures(client, pair, limit):
    items = all_items(client, pair[0], limit=limit, **{"with": pair[1]["id"]})
    assert [item["term"] for item in items if not item["in_model"]] == ["city[e]", "age"]
    assert [item["term"] for item in items if not item["beside"][0]["in_model"]] == ["w"]
    assert [item["level"] for item in items[1:6]] == list("abcde")

    def by_term(named):
        return {
            frozenset(term.split(":")): {k: own[k] for k in own.keys() - {*NAMING, "beside"}}
            for term, own in named
            if own["in_model"]
        }

    for model, figures in zip(pair, (items, [item["beside"][0] for item in items]), strict=True):
        alone = ((own["term"], own | {"in_model": True}) for own in all_items(client, model))
        assert by_term(zip((item["term"] for item in items), figures, strict=True)) == by_term(
            alone
        )


@pytest.mark.parametrize("last", ["| city", "+ (1 | city)"])
def test_fixed_and_random_effects_follow_the_terms_of_every_model(client, rows, last):
    first, other = (fitted(client, OLS, f"y ~ {x} {last}", rows) for x in ("age", "age + years"))
    terms = [item["term"] for item in all_items(client, first, **{"with": other["id"]})]
    assert terms[-7:-5] == ["age", "years"]


def test_the_reply_is_of_its_schema_and_names_its_models(client, pair):
    reply = table(client, pair[0], variable="age", **{"with": [own["id"] for own in pair]})
    page = CoefficientPage.model_validate_json(reply.content)
    assert [own.id for own in page.models] == [pair[0]["id"], pair[0]["id"], pair[1]["id"]]
    assert [own.in_model for own in page.items[0].beside] == [False, True]


@pytest.mark.parametrize(
    ("spec", "formula", "fields", "warned"),
    [
        (OLS, "y ~ city + ns(age, 3) + scale(years) + w", {}, []),
        (OLS, "y ~ city", {"base_levels": {"city": "c"}}, [("different_base", ["city"])]),
        (OLS, "y ~ w | city", {}, [("different_base", ["city"])]),
        (POISSON, "y ~ city", {}, [("different_scale", ["y"])]),
        (OLS, "log1p(y) ~ city", {}, [("different_scale", ["y"])]),
        (
            OLS,
            "y ~ ns(age, 3) + scale(years)",
            {"subset": "age > 30"},
            [("different_basis", ["age", "years"])],
        ),
    ],
)
def test_figures_that_do_not_compare_are_warned_of(client, rows, spec, formula, fields, warned):
    first = fitted(client, OLS, "y ~ city + ns(age, 3) + scale(years)", rows)
    other = fitted(client, spec, formula, rows, **fields)
    warnings = ok(table(client, first, **{"with": other["id"]}))["warnings"]
    assert [(own["code"], own["columns"]) for own in warnings] == warned


@pytest.mark.parametrize(("spec", "advice"), [(POISSON, "multiply"), (OLS, "their effects")])
def test_the_ratios_of_two_left_sides_are_said_to_multiply(client, rows, spec, advice):
    first, other = fitted(client, POISSON, "y ~ city", rows), fitted(client, spec, "w ~ city", rows)
    [warning] = ok(table(client, first, **{"with": other["id"]}))["warnings"]
    assert advice in warning["message"]


def test_classes_are_matched_too(client, rows):
    first = fitted(client, {"type": "logistic"}, "rooms ~ kind", rows)
    other = fitted(client, {"type": "lda"}, "rooms ~ age + kind", rows)
    items = all_items(client, first, variable="kind", **{"with": other["id"]})
    assert [(own["class_label"], own["beside"][0]["estimate"]) for own in items] == [
        (own["class_label"], own["estimate"]) for own in all_items(client, other, variable="kind")
    ]
    assert [line["class_label"] for line in from_csv(table(client, first, format="csv"))] == list(
        "222333"
    )


def test_a_wrong_request_is_told_why(client, pair):
    model, kernel = pair[0], fit_line(client, model={"type": "kernel_ridge", "penalty": 1})
    assert '"nobody"' in refused(table(client, model, **{"with": "nobody"}), 404)
    assert kernel["id"] in refused(table(client, model, **{"with": kernel["id"]}))
    assert "twice" in refused(table(client, model, **{"with": [model["id"]] * 2}))
    assert "8" in refused(table(client, model, **{"with": list("abcdefghi")}))
    assert "format" in refused(table(client, model, format="pdf"))
    assert "no coefficients" in refused(table(client, kernel, format="xlsx"))
    assert '"citty"' in refused(table(client, model, format="csv", variable="citty"))


def from_csv(response):
    assert response.headers["content-type"] == "text/csv; charset=utf-8", response.text
    return list(csv.DictReader(io.StringIO(response.text, newline="")))


def sheet(response, name):
    assert response.headers["content-type"] == XLSX, response.text
    book = CalamineWorkbook.from_filelike(io.BytesIO(response.content))
    return book.get_sheet_by_name(name).to_python()


def from_xlsx(response):
    header, *lines = sheet(response, "Coefficients")
    return [dict(zip(header, line, strict=True)) for line in lines]


@pytest.mark.parametrize(("form", "read"), [("csv", from_csv), ("xlsx", from_xlsx)])
def test_a_file_holds_what_json_does(client, pair, form, read):
    other = pair[1]["id"]
    response = table(client, pair[0], format=form, **{"with": other})
    assert response.headers["x-warnings"] == "different_base"
    assert response.headers["content-disposition"].endswith(f'-coefficients.{form}"')
    lines, items = read(response), all_items(client, pair[0], **{"with": other})
    assert {"exposure", "exp_conf_low", f"exp_conf_high_{other}"} <= lines[0].keys()
    assert not {"weight", f"exposure_{other}", "class_label"} & lines[0].keys()
    for line, item in zip(lines, items, strict=True):
        flat = item | {f"{field}_{other}": value for field, value in item["beside"][0].items()}
        for heading, cell in line.items():
            if type(value := flat[heading]) in (int, float):
                assert float(cell) == pytest.approx(value, rel=1e-15)
            elif isinstance(value, bool):
                assert cell == (value if form == "xlsx" else str(value).lower())
            else:
                assert cell == (value or "")
    part = read(table(client, pair[0], format=form, limit=2, cursor=1))
    assert [line["level"] for line in part] == ["a", "b"]


def test_a_workbook_says_what_was_fitted(client, pair):
    about = sheet(table(client, pair[0], format="xlsx", **{"with": pair[1]["id"]}), "About")
    assert [text for name, text in about if name == "Formula"] == [own["formula"] for own in pair]
    assert ["Exposure", "years"] in about
    assert about[-1][0] == "different_base"


def test_a_workbook_names_the_clusters_and_says_how_good_the_fit_is(client, rows):
    spec = OLS | {"covariance": "cluster", "cluster": "city"}
    model = fitted(client, spec, "y ~ age | city", rows)
    about = dict(sheet(table(client, model, format="xlsx"), "About"))
    assert about["Standard errors"] == "clustered by city"
    within = model["statistics"]["within_r_squared"]
    assert float(about["Within R²"]) == pytest.approx(within, rel=1e-3)


FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)"]
TEXTS = [
    *FORMULAS,
    "{=A1}",
    "007",
    "1e3",
    "TRUE",
    "http://a.example",
    "<r><t>x</t></r>",
    "a\x07,\n",
]


def test_cells_stay_text(client):
    columns = {"=g": TEXTS * 2, "y": list(range(2 * len(TEXTS)))}
    model = fitted(client, OLS, None, columns, target="y")
    levels = [item["level"] for item in all_items(client, model)][1:]
    assert len(levels) == len(TEXTS)
    response = table(client, model, format="xlsx")
    assert [line["level"] for line in from_xlsx(response)[1:]] == levels
    with zipfile.ZipFile(io.BytesIO(response.content)) as book:
        xml = b"".join(book.read(f"xl/worksheets/sheet{k}.xml") for k in (1, 2))
    assert b"<f" not in xml
    assert b"hyperlink" not in xml
    lines = from_csv(table(client, model, format="csv"))[1:]
    assert [line["level"] for line in lines] == ["'" * (own in FORMULAS) + own for own in levels]
    assert not any(line[field].startswith("=") for line in lines for field in NAMING[:4])


def test_a_text_too_long_for_a_cell_is_not_cut_in_silence(client):
    model = fitted(client, OLS, "y ~ g", {"g": ["a", "😀" * 17_000] * 2, "y": [1, 2, 3, 5]})
    assert "32,767" in refused(table(client, model, format="xlsx"))
    assert len(from_csv(table(client, model, format="csv"))[-1]["level"]) == 17_000


def test_a_workbook_has_no_more_rows_than_excel_takes(client, rows, tmp_path):
    summary = client.get(f"/v1/models/{fit_line(client)['id']}").json()
    del summary["coefficients"]
    one = Tabled.of("line", fit(OLS, rows, formula="y ~ age"), json.dumps(summary).encode())
    with pytest.raises(LimitError, match=r"1,048,576 rows.* takes 1,048,575"):
        write_workbook(SideBySide([one], None), range(2**20), tmp_path / "book")


@pytest.mark.slow
def test_a_model_of_format_1_gives_what_it_kept_and_says_what_it_did_not(tmp_path):
    folder = FOLDERS / "format-1"
    replies = (exchange["reply"] for exchange in exchanges(folder))
    [model, *_] = (
        own
        for own in replies
        if type(own) is dict and own.get("formula") == "log(y) ~ a * city + flag"
    )
    [city] = (own for own in model["inputs"] if own["name"] == "city")
    with serving_a_copy(folder, tmp_path, job_slots=0) as server:
        lines = from_xlsx(table(server.client, model, variable="city", format="xlsx"))
        assert {line["level"]: line["n_rows"] for line in lines} == dict(
            zip(city["levels"], city["level_counts"], strict=True)
        )
        record = {"a": 1, "city": city["levels"][0], "flag": True}
        for option in ({"reasons": 1}, {"original_scale": True}):
            path, request = f"/v1/models/{model['id']}/predict", {"records": [record]} | option
            assert "Fit it again" in refused(server.client.post(path, json=request))
