"""The list of models at `/`."""

import subprocess

import pytest

from tests.server import Server, refused
from tests.service.lines import fit_line, point
from tests.service.pages.document import TEXTS, fit_columns
from tests.service.workbench.visitor import visit


@pytest.mark.slow
def test_from_the_first_command_to_several_pages(tmp_path):
    with Server(tmp_path / "data") as server:
        client, empty = server.client, visit(server.client, "/")
        assert empty.response.headers["content-security-policy"].startswith("default-src 'none'")
        command = f"{empty.one('pre').raw} --noproxy '*' --fail --silent"
        subprocess.run(["sh", "-c", command], check=True)
        assert visit(client, "/").texts("td a") == ["first", "first@1"]

        for _ in range(52):
            fit_line(client, name="a_line")
        point(client, "a_line@live", 1)
        home = visit(client, "/")
        assert home.texts("td a") == ["a_line", "a_line@52", "first", "first@1"]
        assert "live → 1" in home.texts(".chip")
        for page in (home.follow("a_line"), visit(client, "/?name=a_line")):
            assert page.texts(".cards a") == ["Version 1"]
            assert page.follow("Older versions").texts(".main a") == ["a_line@2", "a_line@1"]

        columns = {"x": [1, 2, 3], "twin": [1, 2, 3], TEXTS[4]: [1, 3, 2]}
        for _ in range(49):
            fit_columns(client, {"type": "ols"}, columns, target=TEXTS[4])
        home = visit(client, "/")
        assert "aliased" in home.texts(".chip")
        assert home.follow("Older models").texts(".main a") == ["first"]
        for text, found in {" IRS": ["first"], "_": ["a_line"], "%": [], "\0": []}.items():
            assert home.press("Search", {"q": text}).texts(".main a") == found
        assert "cursor" in refused(client.get("/?cursor=x"))


def test_the_docs_serve_only_their_own_files(client):
    assert "script-src 'self'" in client.get("/docs").headers["content-security-policy"]
    refused(client.get("/docs/nothing.js"), 404)
    refused(client.post("/docs/swagger-ui.css"), 405)
