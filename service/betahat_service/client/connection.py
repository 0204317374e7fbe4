"""Requests to the server, with every failure turned into one readable message."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import httpx
from rich.progress import DownloadColumn

from betahat_service.client.arguments import KEY_VARIABLE
from betahat_service.client.display import progress_bar

_CHUNK_BYTES = 2**20
_LONG_UPLOAD_BYTES = 10**7


class ClientError(Exception):
    pass


class NoAnswerError(ClientError):
    """The server is away, and may come back."""


class Connection:
    def __init__(self, http: httpx.Client) -> None:
        self._http = http

    def request(self, method: str, path: str, **details: Any) -> Any:
        content = self._send(method, path, **details).content
        try:
            return json.loads(content) if content else None
        except ValueError:
            raise ClientError(f"{self._server} is not a betahat server. Check --url.") from None

    def document(self, path: str, query: Mapping[str, Any]) -> bytes:
        return self._send("GET", path, params=query).content

    def _send(self, method: str, path: str, **details: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **details)
            if not response.is_success:
                is_away = response.status_code in (502, 503, 504)  # as a proxy may say too
                raise (NoAnswerError if is_away else ClientError)(_problem(response))
            return response
        except httpx.HTTPError as error:
            raise NoAnswerError(
                f"No answer from {self._server} ({error}). Start `betahat serve`, or give --url."
            ) from error

    def items(self, path: str, query: Mapping[str, Any]) -> Iterator[Any]:
        page = self.request("GET", path, params=query)
        yield from page["items"]
        while cursor := page.get("next_cursor"):
            page = self.request("GET", path, params={**query, "cursor": cursor})
            yield from page["items"]

    @contextmanager
    def temporary_dataset(self, file: Path, query: Mapping[str, Any]) -> Iterator[Any]:
        dataset = self._upload(file, query)
        path, is_away = f"/v1/datasets/{dataset['id']}", False
        try:
            yield dataset
        except NoAnswerError as error:
            is_away = True
            raise ClientError(f"{error} The uploaded file stays, as {path}.") from error
        finally:
            if not is_away:
                self.request("DELETE", path)

    def _upload(self, file: Path, query: Mapping[str, Any]) -> Any:
        size = file.stat().st_size
        progress = progress_bar(DownloadColumn(), is_wanted=size >= _LONG_UPLOAD_BYTES)

        def chunks(source: BinaryIO) -> Iterator[bytes]:
            sending = progress.add_task("Uploading", total=size)
            while chunk := source.read(_CHUNK_BYTES):
                yield chunk
                progress.advance(sending, len(chunk))
            progress.add_task("Reading", total=None, completed=size)

        with file.open("rb") as source, progress:
            headers = {"Content-Type": "application/octet-stream"}
            return self.request(
                "POST", "/v1/datasets", params=query, headers=headers, content=chunks(source)
            )

    @property
    def _server(self) -> httpx.URL:
        return self._http.base_url.copy_with(userinfo=b"")


def _problem(response: httpx.Response) -> str:
    if response.status_code == httpx.codes.UNAUTHORIZED:
        return f"The server needs a key that it knows. Set {KEY_VARIABLE} to one."
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        return str(response.json()["detail"])
    return f"The server answered {response.status_code} {response.reason_phrase}. Check --url."
