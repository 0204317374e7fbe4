"""The columns that a model reads: what training saw of each, and how their cells are coded."""

from functools import cached_property

import numpy as np

from betahat.arrays import Bools, Floats, Ints
from betahat.design.levels import Levels, labelled
from betahat.errors import DataError, quote
from betahat.state import stored
from betahat.table import Frame


@stored("inputs")
class Inputs:
    """Each array has a row an input. A categorical cell is coded as its level's position."""

    names: tuple[str, ...]
    levels: dict[str, Levels]
    n_missing: Ints
    deciles: Floats  # of a categorical input, only the ends have a meaning: its extreme codes
    typical: Floats  # the mean or the commonest level; NaN where nothing may be imputed

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def categorical(self) -> Bools:
        return np.array([name in self.levels for name in self.names], np.bool_)

    def code(self, frame: Frame) -> Floats:
        """The frame's cells, which are these inputs in order, in the model's own coding."""
        for position in frame.labels:
            if self.names[position] not in self.levels:
                self._refuse_text(frame, position)
        if not self.levels:
            return frame.cells
        cells = frame.cells.copy()
        for name, levels in self.levels.items():
            position = self.positions[name]
            cells[:, position] = levels.recode(*labelled(frame, position))
        return cells

    def _refuse_text(self, frame: Frame, position: int) -> None:
        for index in np.flatnonzero(~np.isnan(frame.cells[:, position]))[:1]:
            label = frame.labels[position][int(frame.cells[index, position])]
            raise DataError(
                f"Column {quote(self.names[position])} must hold numbers, but row "
                f"{frame.rows[index]} holds {quote(label)}. Send a plain number, or null."
            )
