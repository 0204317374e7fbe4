"""Queries about a name's aliases. The caller owns the transaction."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from betahat_service.storage.schema import aliases, models


def point_alias(connection: Connection, *, name: str, alias: str, model_id: str) -> None:
    remove_alias(connection, name=name, alias=alias)
    connection.execute(insert(aliases).values(name=name, alias=alias, model_id=model_id))


def remove_alias(connection: Connection, *, name: str, alias: str) -> bool:
    """Whether there was one."""
    removal = delete(aliases).where(aliases.c.name == name, aliases.c.alias == alias)
    return connection.execute(removal).rowcount > 0


def aliases_of(connection: Connection, model_id: str) -> Sequence[str]:
    query = select(aliases.c.alias).where(aliases.c.model_id == model_id)
    return sorted(connection.scalars(query))  # PostgreSQL's order would depend on its locale


def versions_and_aliases(connection: Connection, name: str) -> tuple[list[int], dict[str, int]]:
    """In one query, so that the two agree."""
    query = select(models.c.version, aliases.c.alias).outerjoin(aliases)
    rows = connection.execute(query.where(models.c.name == name)).all()
    pointing = {alias: version for version, alias in rows if alias is not None}
    return sorted({version for version, _ in rows}), dict(sorted(pointing.items()))
