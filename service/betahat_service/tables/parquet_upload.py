"""Converts any Parquet file to a stored table."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from betahat import progress
from betahat.errors import DataError, quote
from betahat_service.tables.csv_numbers import LARGEST_EXACT_INTEGER
from betahat_service.tables.missing_markers import MissingMarkers
from betahat_service.tables.parquet_table import unnamed_columns
from betahat_service.tables.parquet_writer import TableWriter
from betahat_service.tables.text_cells import Cells, normalised, null_where, trim
from betahat_service.tables.upload_header import Heading, read_header
from betahat_service.tables.upload_options import UploadOptions, too_large
from betahat_service.tables.upload_survey import Survey

_BATCH_CELLS = 2**20
_FEWEST_BATCH_ROWS = 256

_NUMBERS = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)
_LABELS = (
    types.is_boolean,
    types.is_string,
    types.is_large_string,
    types.is_string_view,
    types.is_date,
    types.is_time,
    types.is_timestamp,
)


def convert_parquet(source: Path, target: Path, options: UploadOptions, most_bytes: int) -> Survey:
    try:
        with pq.ParquetFile(source, pre_buffer=False, buffer_size=2**16) as file:
            _require_size(file.metadata, most_bytes)
            return _convert(file, target, options)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):  # our disk's fault, not the file's
            raise
        raise DataError(
            "The Parquet file is damaged or cut short. Write it again and upload that."
        ) from error


def _require_size(metadata: pq.FileMetaData, most_bytes: int) -> None:
    """A few bytes of Parquet can stand for any number of cells."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    size = max(metadata.num_rows * metadata.num_columns, sum(g.total_byte_size for g in groups))
    if size > most_bytes:
        raise too_large(most_bytes)


def _convert(file: pq.ParquetFile, target: Path, options: UploadOptions) -> Survey:
    schema = file.schema_arrow
    unnamed = set(unnamed_columns(schema))
    header = ["" if name in unnamed else name for name in schema.names]
    missing = MissingMarkers(options.missing_values)
    columns, left_out = {}, []
    for field, heading in zip(schema, read_header(header, options.categorical), strict=True):
        if _is_any(field.type, _NUMBERS + _LABELS):
            columns[field.name] = _Column(heading, missing)
        else:
            left_out.append(heading.name)
    if not columns:
        raise DataError("The Parquet file has no column of numbers, text or booleans.")

    def write(first: TableWriter | None) -> TableWriter:
        batch_rows = max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // len(columns))
        n_rows, row = max(1, file.metadata.num_rows), 0
        with TableWriter(target, [column.heading for column in columns.values()], first) as writer:
            for batch in file.iter_batches(batch_rows, columns=list(columns), use_threads=False):
                with progress.stage(row / n_rows, (row + len(batch)) / n_rows):
                    writer.write([c.convert(batch[name], row) for name, c in columns.items()])
                row += len(batch)
        return writer

    writer = write(None)
    survey = (writer if writer.is_complete else write(writer)).survey
    survey.left_out = left_out
    return survey


class _Column:
    def __init__(self, heading: Heading, missing: MissingMarkers) -> None:
        self.heading = heading
        self._missing = missing
        self._keeps_text = heading.is_text

    def convert(self, cells: Cells, first_row: int) -> Cells:
        if types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if types.is_floating(cells.type):
            cells = null_where(cells, pc.is_nan(cells))
        if not self._keeps_text:
            if types.is_boolean(cells.type):
                return cells
            if _is_any(cells.type, _NUMBERS):
                numbers = self._missing.clear_numbers(_as_doubles(cells))
                self._keeps_text = _loses_digits(cells, numbers)
                if not self._keeps_text:
                    return self._require_finite(numbers, first_row)
        return self._missing.clear_text(normalised(trim(cells.cast(pa.string()))))

    def _require_finite(self, numbers: Cells, first_row: int) -> Cells:
        infinite: Cells = pc.is_inf(numbers)
        if infinite.true_count:
            row = infinite.index(True).as_py()
            raise DataError(
                f"Column {quote(self.heading.name)} is infinite in row {first_row + row:,}. Mend "
                f"it, or list {numbers[row]} in `missing_values` if it means none.",
                "missing_values",
            )
        return numbers


def _is_any(kind: pa.DataType, tests: tuple[Callable[[pa.DataType], bool], ...]) -> bool:
    if isinstance(kind, pa.DictionaryType):
        kind = kind.value_type
    return any(test(kind) for test in tests)


def _as_doubles(cells: Cells) -> Cells:
    if types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # the direct cast can miss the nearest double
    return cells.cast(pa.float64(), safe=False)


def _loses_digits(cells: Cells, numbers: Cells) -> bool:
    is_whole = types.is_integer(cells.type) or getattr(cells.type, "scale", None) == 0
    return is_whole and (pc.max(pc.abs(numbers)).as_py() or 0) >= LARGEST_EXACT_INTEGER
