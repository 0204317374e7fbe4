"""A stored table, as the core reads it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from betahat.blocks import LocalBlocks
from betahat.table import Frame, Label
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
        source = pa.OSFile(str(path), "rb")
        plain = pq.ParquetFile(source)
        schema = plain.schema_arrow
        self._file = pq.ParquetFile(
            source,
            metadata=plain.metadata,
            read_dictionary=[field.name for field in schema if field.type == pa.string()],
            pre_buffer=False,  # or pyarrow keeps all that it has read
        )
        self._frame_cells = frame_cells
        self.names = schema.names
        self.n_rows = plain.metadata.num_rows
        self.unnamed = frozenset(unnamed_columns(schema))

    def read(self, names: Sequence[str]) -> LocalBlocks[Frame]:
        return LocalBlocks(lambda: self._frames(names))

    def _frames(self, names: Sequence[str]) -> Iterator[Frame]:
        rows = max(1, self._frame_cells // max(1, len(names)))
        columns = list(dict.fromkeys(names))
        start = 0
        for batch in self._file.iter_batches(rows, columns=columns, use_threads=False):
            yield _as_frame(batch, names, start)
            start += len(batch)


def _as_frame(batch: pa.RecordBatch, names: Sequence[str], start: int) -> Frame:
    cells = np.empty((len(batch), len(names)), order="F")
    labels: dict[int, Sequence[Label]] = {}
    for position, name in enumerate(names):
        column: Cells = batch[name]
        if pa.types.is_dictionary(column.type):
            labels[position] = column.dictionary.to_pylist()
            column = column.indices
        elif column.type == pa.bool_():
            labels[position] = (False, True)
        cells[:, position] = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return Frame(np.arange(start, start + len(batch)), cells, labels)
