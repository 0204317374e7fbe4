"""The row groups of a table's files: reading some, and dividing them into parts."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

# It turns whatever goes wrong in reading the file into a message about that file.
Opener: TypeAlias = Callable[[], AbstractContextManager[BinaryIO]]

_TEXT = (pa.string(), pa.large_string())
_CODED_BYTES = 2**22
_DELTAS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}  # pyarrow makes no dictionary of them
_BUFFER_BYTES = 2**20  # for each column, however large a row group is
_LOCAL_BYTES = 2**16  # where a read costs nothing, a page that passes the buffer by is copied less
_SMALL_GROUP_BYTES = 2**24
_SIGNATURE_BYTES = 28  # a nonce and a tag, after the plain footer of a file with encrypted columns


@dataclass(frozen=True, eq=False)
class TableFile:
    open: Opener
    group_rows: Sequence[int]
    constants: Mapping[str, str | None] = field(default_factory=dict)  # from its folders' names


def open_parquet(source: BinaryIO | Path, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        pre_buffer=False,  # or pyarrow keeps all that it has read
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's 9999-12-31 wraps to 1816
        **options,
    )


def read_footer(opener: Opener) -> tuple[pa.Schema, list[int]]:
    """The file's schema, and the rows in each group."""
    with opener() as source:
        file = open_parquet(source)
        _refuse_encrypted(source, file.metadata)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return file.schema_arrow, [group.num_rows for group in groups]


def _refuse_encrypted(source: BinaryIO, metadata: pq.FileMetaData) -> None:
    """pyarrow aborts the process if it is asked about a chunk of an encrypted column."""
    source.seek(-8, os.SEEK_END)
    if int.from_bytes(source.read(4), "little") == metadata.serialized_size + _SIGNATURE_BYTES:
        raise pa.ArrowInvalid("cannot decrypt its columns")


def fault_of(error: Exception) -> str:
    """What is wrong with a file, and the remedy, to follow its name."""
    if "decrypt" in str(error):
        return "is encrypted, in whole or in some columns. Write it again without encryption."
    if "more than 64 bits" in str(error):
        return "has a column of 128-bit integers. Cast it to Int64 or to text, and write it again."
    if isinstance(error, NotImplementedError) or "Not yet implemented" in str(error):
        return (
            "uses a type or an encoding that cannot be read here. Write it again with plain "
            "numbers, text and dates."
        )
    return "is not Parquet, or is damaged or cut short. Write it again."


@dataclass(frozen=True)
class RowGroups:
    """Row groups that follow each other in one file."""

    file: TableFile
    groups: list[int]
    first_row: int  # in the whole table

    def batches(
        self, columns: Sequence[str], most_rows: int, *, coded: bool
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Each with the number of its first row. With `coded`, text may come as a dictionary."""
        with self.file.open() as source:
            plain = open_parquet(source)
            file = open_parquet(
                source,
                metadata=plain.metadata,
                read_dictionary=self._codable(plain, columns) if coded else None,
                buffer_size=self._buffer_bytes(source, plain.metadata),
            )
            row = self.first_row
            for batch in file.iter_batches(
                most_rows, self.groups, list(columns), use_threads=False
            ):
                yield row, batch
                row += len(batch)

    def _buffer_bytes(self, source: BinaryIO, metadata: pq.FileMetaData) -> int:
        """With 0, a column's chunk is read whole, and no page of it is copied again."""
        if not isinstance(source, FileIO):
            return _BUFFER_BYTES
        sizes = (metadata.row_group(group).total_byte_size for group in self.groups)
        return 0 if max(sizes, default=0) <= _SMALL_GROUP_BYTES else _LOCAL_BYTES

    def _codable(self, file: pq.ParquetFile, columns: Sequence[str]) -> list[str]:
        text = {field.name for field in file.schema_arrow if field.type in _TEXT} & set(columns)
        groups = [file.metadata.row_group(group) for group in self.groups] if text else []
        return [
            path
            for at in range(file.metadata.num_columns)
            if (path := file.schema.column(at).path) in text
            and all(_is_codable(group.column(at)) for group in groups)
        ]


def _is_codable(chunk: pq.ColumnChunkMetaData) -> bool:
    """A dictionary grows through its whole row group, so only small text is read as one."""
    return chunk.total_uncompressed_size < _CODED_BYTES and _DELTAS.isdisjoint(chunk.encodings)


def partition(files: Sequence[TableFile], n_parts: int) -> list[list[RowGroups]]:
    """In order, into up to so many parts of about as many rows each."""
    n_rows = sum(sum(file.group_rows) for file in files)
    parts: dict[int, list[RowGroups]] = {}
    first_row = 0
    for file in files:
        for group, rows in enumerate(file.group_rows):
            if not rows:
                continue
            middle_row = first_row + rows // 2
            part = parts.setdefault(middle_row * n_parts // n_rows, [])
            if not part or part[-1].file is not file:
                part.append(RowGroups(file, [], first_row))
            part[-1].groups.append(group)
            first_row += rows
    return list(parts.values())
