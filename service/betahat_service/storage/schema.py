"""The catalog's tables as they are now. A change here needs a migration."""

from sqlalchemy import (
    Boolean,
    Column,
    Float,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

metadata = MetaData()

models = Table(
    "models",
    metadata,
    Column("position", Integer, primary_key=True),  # orders lists, and is never reused
    Column("id", String, nullable=False, unique=True),
    Column("name", String),
    Column("version", Integer),
    Column("type", String, nullable=False),
    Column("created_at", String, nullable=False),
    Column("checksum", String, nullable=False),
    Column("description", LargeBinary, nullable=False),  # JSON, so that lists open no artifact
    UniqueConstraint("name", "version"),
    sqlite_autoincrement=True,
)

datasets = Table(
    "datasets",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("name", String),
    Column("created_at", String, nullable=False),
    Column("description", LargeBinary, nullable=False),  # JSON
    Column("checksum", String, nullable=False, server_default=""),
    sqlite_autoincrement=True,
)

names = Table(
    "names",
    metadata,
    Column("name", String, primary_key=True),
    Column("last_version", Integer, nullable=False),  # outlives deleted versions
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", String, primary_key=True),
    Column("alias", String, primary_key=True),
    Column("model_id", String, ForeignKey("models.id"), nullable=False, index=True),
)

jobs = Table(
    "jobs",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("kind", String, nullable=False),
    Column("checksum", String, nullable=False),  # of its request's file
    Column("state", String, nullable=False, index=True),
    Column("progress", Float, nullable=False),
    Column("attempt", Integer, nullable=False),  # only the latest attempt may write
    Column("crashes", Integer, nullable=False),
    Column("due_at", Float, index=True),  # when anyone may claim it; null once it has ended
    Column("is_overdue", Boolean),  # whether its lease has already run out once
    Column("created_at", String, nullable=False),
    Column("started_at", String),
    Column("finished_at", String),
    Column("model_id", String),
    Column("dataset_id", String),
    Column("result", LargeBinary),  # JSON, as is the next
    Column("error", LargeBinary),
    sqlite_autoincrement=True,
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", String, primary_key=True),
    Column("fingerprint", String, nullable=False),
    Column("holder", String, nullable=False),  # only this request may answer
    Column("due_at", Float, nullable=False),  # when the holder's lease ends, or the answer expires
    Column("created_id", String),
    Column("answer", LargeBinary),  # JSON
)
