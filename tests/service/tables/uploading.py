"""Runs the upload conversion on bytes, and reads back what it stored."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from betahat_service.storage.files import LocalFile
from betahat_service.tables.parquet_files import TableFile, read_footer
from betahat_service.tables.parquet_table import AsStored, ParquetTable
from betahat_service.tables.upload import convert_upload
from betahat_service.tables.upload_options import UploadOptions
from betahat_service.tables.upload_summary import UploadSummary


@dataclass
class Stored:
    path: Path
    summary: UploadSummary

    def table(self, **options):
        opener = LocalFile(self.path).open
        schema, group_rows = read_footer(opener)
        return ParquetTable([TableFile(opener, group_rows)], AsStored(schema), **options)

    @property
    def columns(self):
        return pq.read_table(self.path).to_pydict()

    @property
    def warnings(self):
        return [(notice.code, *notice.columns) for notice in self.summary.warnings]


def upload(folder, content, most_bytes=10**9, **options):
    source, target = folder / "upload", folder / "stored.parquet"
    source.write_bytes(content.encode() if isinstance(content, str) else content)
    return Stored(target, convert_upload(source, target, UploadOptions(**options), most_bytes))


def parquet(**columns):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()
