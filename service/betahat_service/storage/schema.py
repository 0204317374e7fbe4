"""The catalog's tables as they are now. A change here needs a migration."""

from sqlalchemy import (
    Column,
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
