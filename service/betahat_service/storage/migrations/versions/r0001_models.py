"""Models, and the version counter of each name."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("id", sa.String, nullable=False, unique=True),
        sa.Column("name", sa.String),
        sa.Column("version", sa.Integer),
        sa.Column("type", sa.String, nullable=False),
        sa.Column("created_at", sa.String, nullable=False),
        sa.Column("checksum", sa.String, nullable=False),
        sa.Column("description", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("name", "version"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "names",
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("last_version", sa.Integer, nullable=False),
    )
