"""Work on a dataset's file. The server names these tasks, but only a worker imports pyarrow."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from betahat_service.schemas.datasets import DatasetColumn, DatasetDescription, UploadQuery
from betahat_service.schemas.models import ModelWarning
from betahat_service.storage.blobs import Blobs, checksum
from betahat_service.storage.datasets import dataset_file
from betahat_service.tables.upload_options import UploadOptions
from betahat_service.tables.upload_summary import UploadSummary

if TYPE_CHECKING:
    from betahat_service.tables.parquet_table import ParquetTable


@dataclass(frozen=True)
class Written:
    """A dataset that is ready to be stored."""

    file: Path
    name: str | None
    checksum: str
    description: bytes

    @classmethod
    def of(cls, file: Path, name: str | None, summary: UploadSummary) -> Self:
        description = DatasetDescription(
            n_rows=summary.n_rows,
            columns=[DatasetColumn(**asdict(column)) for column in summary.columns],
            warnings=[ModelWarning.of(notice) for notice in summary.warnings],
        )
        return cls(file, name, checksum(file), description.model_dump_json().encode())


def convert(upload: Path, stored: Path, query: UploadQuery, most_bytes: int) -> Written:
    from betahat_service.tables.upload import convert_upload

    options = UploadOptions(**query.model_dump(exclude={"name"}, exclude_none=True))
    return Written.of(stored, query.name, convert_upload(upload, stored, options, most_bytes))


def open_table(blobs: Blobs, dataset_id: str) -> "ParquetTable":
    from betahat_service.tables.parquet_table import ParquetTable

    with dataset_file(blobs, dataset_id) as path:
        return ParquetTable(path)


def write_csv(blobs: Blobs, dataset_id: str, target: Path) -> None:
    from betahat_service.tables.csv_download import csv_chunks

    with dataset_file(blobs, dataset_id) as path, target.open("wb") as download:
        download.writelines(csv_chunks(path))
