"""The core's `Table`, straight from a dict of columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from betahat.data import blocks
from betahat.data.table import Frame


@dataclass(frozen=True)
class ArrayTable:
    """A column is a list or an array, in which None and what is not finite are missing.

    One that mixes kinds of values fails if it is read, and only then.
    """

    columns: Mapping
    block_rows: int | None = None
    unnamed: Collection[str] = ()

    ordered = False
    fills_absent = False

    @property
    def names(self):
        return tuple(self.columns)

    @property
    def n_rows(self):
        [n_rows] = set(map(len, self.columns.values()))
        return n_rows

    def read(self, names):
        cells, labels = np.empty((self.n_rows, len(names)), order="F"), {}
        for at, name in enumerate(names):
            cells[:, at], own_labels = _cells_and_labels(self.columns[name])
            if own_labels:
                labels[at] = own_labels
        cells[np.isinf(cells)] = np.nan
        whole = Frame(np.arange(len(cells)), cells, labels)
        rows = self.block_rows or blocks.block_rows(len(names))
        return blocks.LocalBlocks(lambda: iter(whole.split(rows)))


def _cells_and_labels(values):
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return values, []
    if isinstance(values, np.ndarray) and values.dtype.kind in "bU":  # the same, but quickly
        labels, first, codes = np.unique(values, return_index=True, return_inverse=True)
        return first.argsort().argsort()[codes], labels[first.argsort()].tolist()
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    labels = list(dict.fromkeys(value for value in values if isinstance(value, str | bool)))
    if not labels:
        return np.array(values, float), []
    codes = {label: code for code, label in enumerate(labels)} | {None: np.nan}
    return np.array([codes[value] for value in values], float), labels
