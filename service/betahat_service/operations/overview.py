"""The page that lists the models."""

from dataclasses import dataclass

import msgspec

from betahat_service.reports.command import Address, first_command
from betahat_service.reports.pages import render
from betahat_service.service import Service
from betahat_service.storage import catalog
from betahat_service.storage.aliases import aliases_of

_MODELS_A_PAGE = 50


class _Warning(msgspec.Struct):
    code: str
    message: str


class _Outline(msgspec.Struct):
    """What the page shows of a description, whose other fields can run to megabytes."""

    type: str
    target: str
    n_rows: int
    warnings: list[_Warning]


@dataclass(frozen=True)
class _Listed:
    position: int
    entry: catalog.Entry
    outline: _Outline
    aliases: list[str]


def overview(
    service: Service, address: Address, *, root: str, name: str | None, cursor: int | None
) -> bytes:
    with service.database.reading() as connection:
        found = catalog.list_models(
            connection, name=name, model_type=None, before=cursor, limit=_MODELS_A_PAGE + 1
        )
        rows = [(at, entry, msgspec.json.decode(text, type=_Outline)) for at, entry, text in found]
        models = [
            _Listed(at, entry, outline, list(aliases_of(connection, entry.id)))
            for at, entry, outline in rows[:_MODELS_A_PAGE]
        ]
    return render(
        "models.html",
        models=models,
        next_cursor=models[-1].position if len(rows) > len(models) else None,
        name=name,
        is_later=cursor is not None,
        root=root,
        first_command=first_command(address),
    )
