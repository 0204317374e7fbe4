"""A stored table, as the core reads it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from betahat.blocks import LocalBlocks
from betahat.table import Frame, Label
from betahat_service.errors import damaged_dataset
from betahat_service.tables.text_cells import Cells

UNNAMED = {b"betahat.unnamed": b"true"}  # the metadata of a field whose name was generated

_FRAME_CELLS = 2**20


def unnamed_columns(schema: pa.Schema) -> list[str]:
    return [field.name for field in schema if field.metadata == UNNAMED]


class ParquetTable:
    """Holds its file open, so that deleting the dataset does not disturb a reader."""

    ordered = True
    sparse = False

    def __init__(self, path: Path, frame_cells: int = _FRAME_CELLS) -> None:
        self._dataset_id = path.stem
        source = pa.OSFile(str(path), "rb")
        # Without `pre_buffer=False`, pyarrow keeps all that it has read.
        opened = partial(pq.ParquetFile, source, pre_buffer=False, page_checksum_verification=True)
        with self._intact():
            self._plain = opened()
            self.schema = schema = self._plain.schema_arrow
            text = [field.name for field in schema if field.type == pa.string()]
            self._coded = opened(metadata=self._plain.metadata, read_dictionary=text)
        self._frame_cells = frame_cells
        self.names = schema.names
        self.n_rows = self._plain.metadata.num_rows
        self.unnamed = frozenset(unnamed_columns(schema))

    def read(self, names: Sequence[str]) -> LocalBlocks[Frame]:
        return LocalBlocks(lambda: self._frames(names))

    def batches(self, most_rows: int) -> Iterator[pa.RecordBatch]:
        """All columns, as they were stored."""
        with self._intact():
            yield from self._plain.iter_batches(most_rows, use_threads=False)

    def _frames(self, names: Sequence[str]) -> Iterator[Frame]:
        rows = max(1, self._frame_cells // max(1, len(names)))
        columns = list(dict.fromkeys(names))
        start = 0
        with self._intact():
            for batch in self._coded.iter_batches(rows, columns=columns, use_threads=False):
                yield _as_frame(batch, names, start)
                start += len(batch)

    @contextmanager
    def _intact(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowInvalid, UnicodeDecodeError) as error:
            raise damaged_dataset(self._dataset_id) from error


@dataclass(frozen=True)
class BatchTable:
    """Some rows of a stored table, which keep their numbers."""

    batch: pa.RecordBatch
    first_row: int
    ordered = True
    sparse = False
    unnamed = ()

    @property
    def names(self) -> list[str]:
        return self.batch.schema.names

    @property
    def n_rows(self) -> int:
        return len(self.batch)

    def read(self, names: Sequence[str]) -> LocalBlocks[Frame]:
        return LocalBlocks(lambda: [_as_frame(self.batch, names, self.first_row)])


def _as_frame(batch: pa.RecordBatch, names: Sequence[str], start: int) -> Frame:
    cells = np.empty((len(batch), len(names)), order="F")
    labels: dict[int, Sequence[Label]] = {}
    for position, name in enumerate(names):
        column: Cells = batch[name]
        if column.type == pa.string():
            column = column.dictionary_encode()
        if pa.types.is_dictionary(column.type):
            labels[position] = column.dictionary.to_pylist()
            column = column.indices
        elif column.type == pa.bool_():
            labels[position] = (False, True)
        cells[:, position] = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return Frame(np.arange(start, start + len(batch)), cells, labels)
