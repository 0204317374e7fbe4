"""The `betahat` command against a real server."""

import json
import os
import pty
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import nan

import pandas as pd
import pytest

from betahat_service.client import coefficient_display, display, validation_display
from betahat_service.client.text_tables import cell
from tests.server import BETAHAT, Server, free_port, metric, ok, wait_until
from tests.service.jobs import LONG_JOB, ended, job_once, submit
from tests.service.lines import at_one, fit_line, line

KEY = "key-91c7"
# y = 1 + 2x, and 10 more with 3+ rooms
HOMES = "x;rooms;y\n0,5;2;2\n1;2;3\n2;3+;15\n3;3+;17\n4;2;9\n;2;1\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("client") / "data", api_keys=KEY) as running:
        running.client.headers["Authorization"] = f"Bearer {KEY}"
        yield running


def environment(server, key=KEY):
    own = {"BETAHAT_URL": server.url, "BETAHAT_KEY": key, "TERM": "xterm", "PYTHONUTF8": "1"}
    return own | {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}


@pytest.fixture
def betahat(server, tmp_path):
    (tmp_path / "homes.csv").write_text(HOMES)

    def run(*arguments, status=0, stderr=subprocess.PIPE, key=KEY):
        result = subprocess.run(
            [BETAHAT, *arguments],
            cwd=tmp_path,
            env=environment(server, key),
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        assert result.returncode == status, result.stderr
        assert ok(server.client.get("/v1/datasets"))["items"] == []
        return result

    return run


def rows(output):
    return [line.split() for line in output.splitlines()]


def test_a_fit_may_have_a_column_for_every_level_and_no_checks(betahat):
    flags = ("--contrasts", "one_hot", "--no-diagnostics", "--set", "model.penalty=1", "--json")
    model = json.loads(
        betahat("fit", "homes.csv", "y ~ factor(x)", "--model", "ridge", *flags).stdout
    )
    assert model["coefficients"][1]["term"] == "factor(x)[0.5]"
    assert (model["contrasts"], model["residuals_checked"]) == ("one_hot", False)


def test_a_fit_names_what_it_absorbs(betahat):
    lines = rows(betahat("fit", "homes.csv", "y ~ x | rooms", "--categorical", "rooms").stdout)
    assert lines[1] == ["Absorbed:", "rooms,", "2", "levels"]
    assert [line[:2] for line in lines[4:6]] == [["x", "2"], []]


def test_a_fit_takes_a_subset_and_a_date_format(betahat, tmp_path):
    (tmp_path / "days.csv").write_text("on,y\n1/1/24,0\n2/1/24,2\n3/1/24,4\n1/2/24,-9\n")
    flags = ("--subset", "month(on) == 1", "--date-format", "%d/%m/%y", "--json")
    model = json.loads(betahat("fit", "days.csv", "y ~ days(on)", *flags).stdout)
    assert model["coefficients"][1]["estimate"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("V1,V2\non,y\n2024-01-01,1\n2024-01-02,2\n", "`skip_rows`=1"),
        ("on,y\n2024-01-01,1\n2024-01-02,2\nTotal,3\n", "`skip_footer`=1"),
    ],
)
def test_a_fit_that_the_layout_spoils_names_the_option(betahat, tmp_path, content, advice):
    (tmp_path / "days.csv").write_text(content)
    assert advice in betahat("fit", "days.csv", "y ~ days(on)", status=1).stderr


def test_fit_predict_and_list(betahat, tmp_path):
    fit = betahat("fit", "homes.csv", "--name", "homes", "y ~ .", "--categorical", "rooms")
    assert ["rooms[3+]", "10"] in [row[:2] for row in rows(fit.stdout)]
    assert "warning: 1 of 6 rows were dropped" in fit.stderr

    (tmp_path / "new.csv").write_text("rooms,x\n02,1\n2,2.5\n")
    predict = betahat("predict", "homes@1", "new.csv", "--set", "on_unusable=null")
    assert rows(predict.stdout) == [
        ["row", "prediction", "flags"],
        ["0", "NA", "unseen_level:", "rooms"],
        ["1", "6"],
    ]

    [header, model] = rows(betahat("models", "--name", "homes").stdout)
    assert dict(zip(header, model, strict=True)).items() >= {("type", "ols"), ("n_rows", "5")}


@pytest.mark.slow
def test_a_stray_word_matters_only_in_a_column_that_is_used(betahat, tmp_path):
    (tmp_path / "notes.csv").write_text("x,pool,y\n1,0,3\n2,see notes,5\n3,4,7\n5,0,11\n")
    betahat("fit", "notes.csv", "y ~ x", "--name", "notes")
    assert rows(betahat("predict", "notes", "notes.csv").stdout)[2] == ["1", "5"]
    assert 'line 3 has "see notes"' in betahat("fit", "notes.csv", "y ~ .", status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("name", "read"), [("s.csv", pd.read_csv), ("s.parquet", pd.read_parquet)])
def test_predictions_are_saved_beside_their_rows(betahat, tmp_path, name, read):
    betahat("fit", "homes.csv", "y ~ .", "--name", "saved", "--categorical", "rooms")
    said = betahat("predict", "saved", "homes.csv", "-o", name, "--set", "on_unusable=null").stdout
    assert said.startswith("Scored 6 rows, of which 1 were unusable.")
    assert rows(said)[-1] == ["x", "missing_value", "1"]
    saved = read(tmp_path / name)
    assert list(saved) == ["x", "rooms", "y", "prediction"]
    assert list(saved.prediction) == pytest.approx([2, 3, 15, 17, 9, nan], nan_ok=True)
    assert ".csv or .parquet" in betahat("predict", "saved", name, "-o", "s.gz", status=2).stderr
    nowhere = ["-o", "absent/s.csv", "--set", "on_unusable=null"]
    assert "No such file" in betahat("predict", "saved", "homes.csv", *nowhere, status=1).stderr


def test_a_column_that_was_not_stored_is_named(betahat, tmp_path):
    pd.DataFrame({"x": [1, 2], "y": [1, 3], "tags": [[1], []]}).to_parquet(tmp_path / "t.parquet")
    assert 'warning: "tags" held neither' in betahat("fit", "t.parquet", "y ~ .").stderr


@pytest.mark.slow
def test_models_are_compared_best_first(betahat, client, tmp_path):
    (tmp_path / "line.csv").write_text(
        "x,y\n" + "".join(f"{k},{k + k % 3}\n" for k in range(30)) + ",1\n"
    )
    ridges = [f'--model={{"type": "ridge", "penalty": {penalty}}}' for penalty in (100, 1)]
    arguments = ["compare", "line.csv", "y ~ x", *ridges, "--model", "ols", "--set", "folds=3"]
    shown = betahat(*arguments).stdout
    assert [row[:3] for row in rows(shown)[2:4]] == [["2", "ridge", "2"], ["3", "ridge", "1"]]
    assert "Ranked by mse on 30 rows in 3 folds." in shown
    (job, *_) = ok(client.get("/v1/jobs?kind=compare"))["items"]
    waited = betahat("wait", job["id"])
    assert waited.stdout.endswith(shown)
    assert "warning: 1 of 31 rows were dropped" in waited.stderr

    request = line(model=None) | {"candidates": [{"model": {"type": "ols"}}], "replicates": 9}
    header = rows(betahat("wait", submit(client, {"bias_variance": request})["id"]).stdout)[3]
    assert header == ["label", "expected_error", "variance", "bias_squared_plus_noise"]


def test_set_reaches_the_spec_and_the_roles(betahat):
    fields = ["model.penalty=0.5", "missing=impute", 'exclude=["rooms"]', "tags.by=me"]
    options = ["--model", "lasso", "--categorical", "rooms", "--json"]
    result = betahat("fit", "homes.csv", "y ~ .", *options, *(f"--set={f}" for f in fields))
    model = json.loads(result.stdout)
    assert (model["type"], model["penalty"]["value"], model["n_rows"]) == ("lasso", 0.5, 6)
    assert [column["name"] for column in model["inputs"]] == ["x"]
    assert model["tags"] == {"by": "me"}


def test_control_characters_never_reach_the_terminal(betahat, tmp_path):
    (tmp_path / "odd.csv").write_text("x,y\n1,a\n2,b\x1b[2J\n3,a\n4,b\x1b[2J\n")
    betahat("fit", "odd.csv", "y ~ x", "--model", "logistic", "--name", "odd")
    output = betahat("predict", "odd", "odd.csv").stdout
    assert rows(output)[0] == ["row", "prediction", "probability_a", r"probability_b\x1b[2J"]
    assert "\x1b" not in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "homes.csv", "y ~ rooms"], 'line 4 has "3+"'),
        (["fit", "homes.csv", "y ~ room", "--categorical", "rooms"], 'Did you mean "rooms"'),
        (["fit", "absent.csv", "y ~ x"], "absent.csv"),
        (["fit", "homes.csv", "y ~ x", "--set", "formula.a=1"], "no object"),
        (["predict", "absent", "homes.csv"], 'no model "absent"'),
    ],
)
def test_a_failure_prints_its_cause_and_exits_with_1(betahat, arguments, message):
    result = betahat(*arguments, status=1)
    assert result.stderr.startswith("error: ")
    assert message in result.stderr
    assert not result.stdout


def test_an_absent_server_is_named(betahat):
    url = f"http://127.0.0.1:{free_port()}"
    assert f"No answer from {url}" in betahat("models", "--url", url, status=1).stderr


def test_a_long_upload_shows_progress_on_a_terminal(betahat, tmp_path):
    (tmp_path / "long.csv").write_text(
        "x,y,note\n" + "".join(f"{k},{k % 7},{'a' * 1000}\n" for k in range(11_000))
    )
    screen, terminal = pty.openpty()
    with ThreadPoolExecutor(1) as pool:
        shown = pool.submit(read_until_closed, screen)
        try:
            betahat("fit", "long.csv", "y ~ x", stderr=terminal)
        finally:
            os.close(terminal)
    assert b"Uploading" in shown.result()


def test_a_missing_key_is_named(betahat):
    assert "Set BETAHAT_KEY" in betahat("models", key="", status=1).stderr


def test_an_alias_is_moved(betahat, client):
    for slope in (2, 5):
        fit_line(client, slope, name="moved")
    assert betahat("alias", "moved@live", "2").stdout == "moved@live is version 2.\n"
    assert betahat("alias", "moved@live", "1").stdout == "moved@live is version 1. It was 2.\n"
    assert at_one(client, "moved@live") == 3


@pytest.mark.slow
def test_waiting_shows_a_jobs_progress_until_it_is_cancelled(betahat, client):
    job, next_job = submit(client, LONG_JOB), submit(client, {"fit": line()})
    screen, terminal = pty.openpty()
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(betahat, "wait", job["id"], stderr=terminal, status=1)
        shown = b""
        while len(set(re.findall(rb"Running.*?(\d+)%", shown))) < 2:
            shown += os.read(screen, 4096)
        assert job["id"] in betahat("jobs", "--state", "running").stdout
        assert "cancelled" in betahat("cancel", job["id"]).stdout
        waiting.result()
    os.close(terminal)
    assert b"error: The job was cancelled." in read_until_closed(screen)
    assert betahat("wait", next_job["id"]).stdout.count(ended(client, next_job)["model_id"]) == 1


@pytest.mark.slow
def test_interrupting_a_fit_cancels_its_job(betahat, server, client, tmp_path):
    ahead = submit(client, LONG_JOB)
    job_once(client, ahead, lambda now: now["state"] == "running")
    command = [BETAHAT, "fit", "homes.csv", "y ~ x", "--categorical", "rooms"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment(server)) as fitting:
        [own] = wait_until(lambda: ok(client.get("/v1/jobs?state=queued"))["items"])
        polls = {"route": "/v1/jobs/{id}"}
        before = metric(client, "betahat_requests_total", **polls)
        wait_until(lambda: metric(client, "betahat_requests_total", **polls) > before)
        fitting.send_signal(signal.SIGTERM)
    assert fitting.returncode == 130
    assert ended(client, own)["state"] == "cancelled"
    betahat("cancel", ahead["id"])


@pytest.mark.slow
def test_waiting_outlasts_a_restart(tmp_path):
    with Server(tmp_path / "data", fit_processes=1, job_slots=0) as server:
        job = submit(server.client, {"fit": line()})
        command = [BETAHAT, "wait", job["id"]]
        waiting = subprocess.Popen(command, env=environment(server), stdout=subprocess.PIPE)
        wait_until(lambda: metric(server.client, "betahat_requests_total", route="/v1/jobs/{id}"))
        server.stop()
        del server.environment["BETAHAT_JOB_SLOTS"]
        server.start()
        assert b"succeeded" in waiting.communicate()[0]


def read_until_closed(descriptor):
    shown = b""
    with os.fdopen(descriptor, "rb", buffering=0) as screen, suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    return shown


@pytest.mark.slow
def test_report_and_export(betahat, server, tmp_path):
    path = f"/v1/models/{fit_line(server.client, name='leaving')['id']}"
    betahat("report", "leaving", "--output", "saved.html")
    assert (tmp_path / "saved.html").read_text() == server.client.get(f"{path}/report").text
    assert betahat("report", "leaving@1").stdout == (tmp_path / "saved.html").read_text()
    assert "nobody" in betahat("report", "nobody", "-o", "saved.html", status=1).stderr
    assert "leaving@1" in (tmp_path / "saved.html").read_text()

    sql = server.client.get(f"{path}/export?dialect=sqlite&table=homes").text
    assert betahat("export", "leaving", "--dialect", "sqlite", "--table", "homes").stdout == sql


@pytest.mark.slow
def test_a_files_warnings_are_shown_once(betahat, tmp_path):
    (tmp_path / "lands.csv").write_text("shop,land,y\nA,NA,1\nB,NO,2\nC,SE,4\nTotal,SE,7\n")
    plain = betahat("fit", "lands.csv", "y ~ land").stderr
    assert (plain.count("looks like totals"), plain.count("was read as missing")) == (1, 1)
    kept = betahat("fit", "lands.csv", "y ~ land", "--verbatim", "land", "--json")
    assert json.loads(kept.stdout)["inputs"][0]["levels"] == ["NA", "NO", "SE"]


@pytest.fixture
def sales(betahat, tmp_path):
    """Twice as many are sold in a shop with 3+ rooms, and each x adds a tenth."""
    lines = [
        f"{x},{rooms},{round(10 * (1 + (rooms == '3+')) * 1.1**x) + (-1) ** x}"
        for x in range(12)
        for rooms in ("2", "3+")
    ]
    (tmp_path / "sales.csv").write_text("\n".join(["x,rooms,n", *lines]))
    poisson = ("--model", '{"type": "glm", "family": "poisson"}', "--categorical", "rooms")
    betahat("fit", "sales.csv", "n ~ x + rooms", *poisson, "--name", "sales")
    return poisson


@pytest.mark.slow
def test_evaluate_shows_tables_and_saves_a_page(betahat, sales, tmp_path):
    betahat("fit", "sales.csv", "n ~ 1", *sales, "--name", "flat")
    flags = ("--by", "rooms", "--bins", "2", "--along", "x", "--baseline", "flat")
    output = betahat("evaluate", "sales", "sales.csv", *flags, "--subset", "x < 6").stdout
    answer = json.loads(betahat("evaluate", "sales", "sales.csv", *flags, "--json").stdout)
    assert [group["level"] for group in answer["groups"]] == ["2", "3+"]
    assert answer["baseline"]["difference"] < 0
    assert "On the 12 rows that both can score" in output
    assert ["3+", "6", "154"] in [line[:3] for line in rows(output)]
    assert betahat("evaluate", "sales", "sales.csv", *flags, "-o", "page.html").stdout == ""
    assert "This model is the better." in (tmp_path / "page.html").read_text()


def test_evaluate_sets_nothing_side_by_side_that_does_not_compare(server):
    x, n = list(range(12)), [0, 2, 1, 5, 2, 9, 4, 14, 7, 25, 11, 40]
    columns = {"x": x, "z": [None, None, *x[2:]], "n": n}

    def fitted(formula, power):
        request = {"model": {"type": "glm", "family": "tweedie", "power": power}}
        request |= {"formula": formula, "columns": columns}
        return ok(server.client.post("/v1/models", json=request), 201)["id"]

    request = {"columns": columns, "baseline": fitted("n ~ log(z)", 1.2)}
    answer = ok(server.client.post(f"/v1/models/{fitted('n ~ x', 1.8)}/evaluate", json=request))
    _, _, header, *lines = validation_display.evaluation(answer)
    assert " ".join(header.split()) == "metric on 12 rows baseline, on 10"
    [deviances] = [line for line in lines if "mean_deviance" in line]
    assert f"mean_deviance is {cell(answer['baseline']['model_loss'])} and" in deviances


def test_a_coefficient_that_is_not_identified_is_marked(server):
    columns = {"a": [1, 2, 3, 4, 6], "z": [0, 1, 0, 0, 1], "y": [1, 3, 2, 5, 4]}
    request = {"model": {"type": "ols"}, "formula": "y ~ a + I(2 * a) + z", "columns": columns}
    model = ok(server.client.post("/v1/models", json=request), 201)["id"]
    for query in ({}, {"with": model}):
        answer = ok(server.client.get(f"/v1/models/{model}/coefficients", params=query))
        lines = coefficient_display.coefficients(answer)
        assert [line.split()[0] for line in lines if "(?)" in line] == ["a", "(?)"]


def test_deviances_of_different_families_are_not_set_in_one_column(server):
    def header(*specs):
        request = {"target": "n", "columns": {"x": list(range(30)), "n": [1, 0, 4, 2, 3] * 6}}
        request["candidates"] = [{"model": {"type": "glm", "family": own}} for own in specs]
        return next(
            display.comparison(ok(server.client.post("/v1/analyses/compare", json=request)))
        )

    assert "mean_deviance" not in header("poisson", "gaussian")
    assert "mean_deviance" in header("poisson", "poisson")


@pytest.mark.slow
def test_effects_and_tests(betahat, sales):
    flags = ("--scale", "link", "--between", "rooms", "3+", "2", "--between", "x", "0", "10")
    *_, rooms, x = rows(betahat("effects", "sales", "sales.csv", *flags).stdout)
    assert (rooms[:5], x[:5]) == (["rooms", "2", "-", "3+", "3+"], ["x", "10", "-", "0", "0"])
    assert (float(rooms[5]), float(x[5])) == pytest.approx((-0.693, 0.953), abs=0.03)
    tested = betahat("hypotheses", "sales", '{"x": 10}', '{"terms": {"rooms[3+]": 1}, "value": 1}')
    assert float(rows(tested.stdout)[1][4]) == pytest.approx(float(x[5]))
    assert "on 2 degrees of freedom" in tested.stdout
    dropped = rows(betahat("drop1", "sales.csv", "n ~ x * rooms", *sales).stdout)
    assert dropped[-1][:2] == ["x:rooms", "1"]


@pytest.mark.slow
def test_coefficients_are_shown_or_saved(betahat, sales, tmp_path):
    betahat(
        "fit", "sales.csv", "n ~ rooms", *sales, "--set", "base_levels.rooms=3+", "--name", "other"
    )
    result = betahat("coefficients", "sales", "--variable", "rooms", "--with", "other")
    assert rows(result.stdout)[1][:5] == ["rooms", "2", "(base)", "12", "1"]
    assert "base" in result.stderr
    betahat("coefficients", "sales", "-o", "table.csv")
    assert pd.read_csv(tmp_path / "table.csv")["exp_estimate"][1] == pytest.approx(1.1, abs=0.01)
    betahat("coefficients", "sales", "-o", "table.xlsx")
    assert (tmp_path / "table.xlsx").read_bytes().startswith(b"PK")


@pytest.mark.slow
def test_several_models_are_shown_as_a_paper_prints_them(betahat, tmp_path):
    lines = [f"{at % 5},{at % 7},{at % 4},{at * at % 11}\n" for at in range(60)]
    (tmp_path / "panel.csv").write_text("".join(["firm,x,z,y\n", *lines]))
    clustered = ("--model", '{"type": "ols", "covariance": "cluster", "cluster": "firm"}')
    cells = []
    for name, formula in (("short", "y ~ x | firm"), ("long", "y ~ x + z | firm")):
        shown = betahat("fit", "panel.csv", formula, *clustered, "--name", name).stdout
        assert "Standard errors: clustered by firm" in shown
        cells += [[row[1], f"({row[2]})"] for row in rows(shown) if row[:1] in (["x"], ["z"])]
    shown = betahat("coefficients", "short", "--with", "long").stdout
    assert rows(shown)[1:4] == [["x", *cells[0], *cells[1]], ["z", *cells[2]], []]
    assert "(2) long: y on 60 rows, absorbing firm; estimates, with standard errors" in shown
    effects = betahat("coefficients", "short", "--with", "long", "--variable", "firm").stdout
    assert [row[:2] for row in rows(effects)[1:6]] == [["firm", level] for level in "01234"]


@pytest.mark.slow
def test_predictions_show_their_reasons(betahat, sales):
    header, *_, last = rows(betahat("predict", "sales", "sales.csv", "--reasons", "1").stdout)
    assert (header[2:], last[2]) == (["reason_1", "reason_1_contribution"], "x")
