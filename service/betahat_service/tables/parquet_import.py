"""Parquet files that stay where they are, and are converted as they are read, as an upload is."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from betahat.blocks import total
from betahat.errors import DataError, quote, quote_some
from betahat_service.tables.manifest import ImportedColumn
from betahat_service.tables.missing_markers import MissingMarkers
from betahat_service.tables.parquet_columns import Kind, ParquetColumn, kind_of
from betahat_service.tables.parquet_files import Run, TableFile
from betahat_service.tables.parquet_table import (
    UNNAMED,
    Cluster,
    Columns,
    ParquetTable,
    Slab,
    unnamed_columns,
)
from betahat_service.tables.text_cells import Cells
from betahat_service.tables.upload_header import Heading, read_header
from betahat_service.tables.upload_options import UploadOptions
from betahat_service.tables.upload_summary import UploadSummary
from betahat_service.tables.upload_survey import summarise

_TYPES: dict[str, pa.DataType] = {
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "text": pa.string(),
}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


@dataclass(frozen=True)
class AsImported(Columns):
    columns: Sequence[ImportedColumn]
    missing_values: Sequence[str] | None

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            pa.field(c.name, _TYPES[c.kind], metadata=UNNAMED if c.is_generated else None)
            for c in self.columns
        )

    def slabs(
        self, run: Run, names: Sequence[str], most_rows: int, *, coded: bool
    ) -> Iterator[Slab]:
        by_name, constants = {column.name: column for column in self.columns}, run.file.constants
        wanted, missing = [by_name[name] for name in names], MissingMarkers(self.missing_values)

        def convert(column: ImportedColumn, batch: pa.RecordBatch, row: int) -> Cells:
            kind = _TYPES[column.kind]
            if column.source in constants:
                value: Cells = pa.scalar(constants[column.source], pa.string()).cast(kind)
                cells: Cells = pa.repeat(value, len(batch))
            elif pa.types.is_null((cells := batch[column.source]).type):
                return cells.cast(kind)
            heading = Heading(column.name, column.is_generated, is_text=column.kind == "text")
            return ParquetColumn(heading, missing).convert(cells, row)

        in_file = [column.source for column in wanted if column.source not in constants]
        for row, batch in run.batches(in_file, most_rows, coded=coded):
            yield Slab(row, len(batch), {c.name: convert(c, batch, row) for c in wanted})


def constants_of(path: str, schema: pa.Schema) -> dict[str, str | None]:
    """The columns that Spark, pandas and DuckDB write as folders: year=2026/part-0.parquet."""
    pairs = (map(unquote, step.split("=", 1)) for step in path.split("/")[:-1] if "=" in step)
    return {
        name: None if value == _NO_VALUE else value
        for name, value in pairs
        if name not in schema.names
    }


def survey(
    files: Mapping[str, TableFile],
    schemas: Mapping[str, pa.Schema],
    options: UploadOptions,
    cluster: Cluster | None,
) -> tuple[list[ImportedColumn], UploadSummary]:
    """Reads every cell once, so that no fault waits for the first fit. The keys are paths."""
    kinds = _common_kinds(files, schemas)
    unnamed = set(unnamed_columns(next(iter(schemas.values()))))
    headings = read_header(["" if name in unnamed else name for name in kinds], options.categorical)
    columns, left_out = [], []
    for (source, kind), heading in zip(kinds.items(), headings, strict=True):
        if kind is None:
            left_out.append(heading.name)
        else:
            kind = "text" if heading.is_text else "number" if kind == "empty" else kind
            columns.append(ImportedColumn(heading.name, source, kind, heading.is_generated))
    if not columns:
        raise DataError("The Parquet files have no column of numbers, text or booleans.")

    def counts(slab: Slab) -> tuple[np.ndarray]:
        return (np.array([(c.null_count, c.type == pa.string()) for c in slab.columns.values()]),)

    table = ParquetTable(list(files.values()), AsImported(columns, options.missing_values), cluster)
    n_missing, n_as_text = total(table.slabs(table.names), counts)[0].T.tolist()
    # Whole numbers too long for a double came as text, and so must the rest of their column.
    columns = [replace(c, kind="text") if n else c for c, n in zip(columns, n_as_text, strict=True)]
    missing = dict(zip(table.names, n_missing, strict=True))
    columns = [c for c in columns if not (c.is_generated and missing[c.name] == table.n_rows)]
    schema = AsImported(columns, None).schema
    return columns, summarise(schema, table.n_rows, missing, left_out)


def _common_kinds(
    files: Mapping[str, TableFile], schemas: Mapping[str, pa.Schema]
) -> dict[str, Kind | None]:
    common: dict[str, Kind | None] = {}
    for path, schema in schemas.items():
        kinds = {field.name: kind_of(field.type) for field in schema}
        if len(kinds) < len(schema):
            raise DataError(f"Two columns of {quote(path)} have the same name. Rename one.")
        for name, value in files[path].constants.items():
            is_number = value is None or _PLAIN_NUMBER.fullmatch(value)
            kinds[name] = "number" if is_number and common.get(name) != "text" else "text"
        if common and (odd := sorted(common.keys() ^ kinds.keys())):
            raise DataError(
                f"{quote(path)} and the files before it differ in having {quote_some(odd)}. Import "
                "files with the same columns."
            )
        for name, kind in kinds.items():
            if common.get(name, "empty") == "empty" or name in files[path].constants:
                common[name] = kind
            elif kind not in (common[name], "empty"):
                raise DataError(
                    f"Column {quote(name)} is of the type {schema.field(name).type} in "
                    f"{quote(path)}, unlike in the files before it. Give it one type in all."
                )
    return common
