"""The list of models at `/`."""

import subprocess

from tests.server import Server, refused
from tests.service.lines import fit_line, point
from tests.service.pages.document import TEXTS, Page, fit_columns


def test_from_the_first_command_to_several_pages(tmp_path):
    with Server(tmp_path / "data") as server:
        client, empty = server.client, server.client.get("/")
        assert empty.headers["content-security-policy"].startswith("default-src 'none'")
        [command] = Page(empty).texts("pre")
        subprocess.run(["sh", "-c", f"{command} --noproxy '*' --fail --silent"], check=True)
        assert Page(client.get("/")).texts("td")[:3] == ["first@1", "ols", "price"]

        models = [fit_line(client, name="line")["id"] for _ in range(50)]
        point(client, "line@live", 50)
        columns = {"x": [1, 2, 3], "twin": [1, 2, 3], TEXTS[4]: [1, 3, 2]}
        fit_columns(client, {"type": "ols"}, columns, target=TEXTS[4])

        page = Page(client.get("/"))
        assert {"line@50", "live", "aliased", TEXTS[4]} <= set(page.texts("td"))
        links = page.attributes("a", "href")
        assert {f"/v1/models/{models[-1]}/report", "/?name=line"} <= set(links)
        older = Page(client.get(links[-1])).texts("td", "a")
        assert older == ["line@1", "first@1"]
        assert Page(client.get("/?name=first")).texts("td", "a") == ["first@1"]
        assert TEXTS[0] in Page(client.get("/", params={"name": TEXTS[0]})).prose("h1")
        assert "cursor" in refused(client.get("/?cursor=x"))


def test_the_docs_serve_only_their_own_files(client):
    assert "script-src 'self'" in client.get("/docs").headers["content-security-policy"]
    refused(client.get("/docs/nothing.js"), 404)
    refused(client.post("/docs/swagger-ui.css"), 405)
