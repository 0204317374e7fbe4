"""Stored tables."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("name", sa.String),
        sa.Column("created_at", sa.String, nullable=False),
        sa.Column("description", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
