"""Queries about idempotency keys. The caller owns the transaction.

A key is first a lease, held by the request that works on it, and then that request's answer.
Either counts until `due_at`, after which the key is as good as new.
"""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from betahat_service.storage.dialects import Clock
from betahat_service.storage.schema import idempotency_keys as keys


def claim_key(
    connection: Connection, *, key: str, fingerprint: str, holder: str, lease_seconds: float
) -> Row[Any]:
    """Gives the key's row, which is another holder's if that one came first."""
    connection.execute(delete(keys).where(keys.c.key == key, keys.c.due_at < Clock()))
    if (taken := connection.execute(select(keys).where(keys.c.key == key)).first()) is not None:
        return taken
    claim = insert(keys).values(
        key=key, fingerprint=fingerprint, holder=holder, due_at=Clock() + lease_seconds
    )
    return connection.execute(claim.returning(keys)).one()


def extend_key(
    connection: Connection, *, key: str, holder: str, seconds: float, **answer: str | bytes
) -> bool:
    """False, and nothing is written, if another request has taken the key over."""
    extended = update(keys).where(*_held(key, holder)).values(due_at=Clock() + seconds, **answer)
    return connection.execute(extended).rowcount > 0


def release_key(connection: Connection, *, key: str, holder: str) -> None:
    connection.execute(delete(keys).where(*_held(key, holder)))


def expire_keys(connection: Connection) -> None:
    connection.execute(delete(keys).where(keys.c.due_at < Clock()))


def _held(key: str, holder: str) -> tuple[ColumnElement[bool], ...]:
    return keys.c.key == key, keys.c.holder == holder, keys.c.created_id.is_(None)
