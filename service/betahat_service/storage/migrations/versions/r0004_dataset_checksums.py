"""The SHA-256 of each dataset's file."""

import sqlalchemy as sa
from alembic import context, op

from betahat_service.storage.files import checksum

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("checksum", sa.String, nullable=False, server_default=""))
    datasets = sa.table("datasets", sa.column("id"), sa.column("checksum"))
    for dataset_id in op.get_bind().scalars(sa.select(datasets.c.id)).all():
        file = context.config.attributes["root"] / "datasets" / f"{dataset_id}.parquet"
        if file.exists():
            own_row = datasets.update().where(datasets.c.id == dataset_id)
            op.execute(own_row.values(checksum=checksum(file)))
