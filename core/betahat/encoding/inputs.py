"""The columns that a model reads: what training saw of each, and how their cells are coded."""

from dataclasses import field
from functools import cached_property

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.table import Frame, Label
from betahat.encoding.dates import DateColumn, with_dates_read
from betahat.encoding.expressions import Apply, Cell, Combine, Constant, Expression, Filled
from betahat.encoding.levels import MISSING, Levels
from betahat.errors import DataError, quote
from betahat.state import stored, transient


@stored("inputs")
class Inputs:
    """Each array has a row an input. A categorical cell is coded as its level's position."""

    names: tuple[str, ...]
    levels: dict[str, Levels]
    n_missing: Ints
    deciles: Floats  # of a categorical input, only the ends have a meaning: its extreme codes
    typical: Floats  # the mean or the commonest level; NaN where nothing may be imputed
    dates: dict[str, DateColumn] = field(default_factory=dict)  # coded in seconds since 1970
    indicated: tuple[str, ...] = ()  # those whose gaps have a level or a term of their own
    gap_shares: Floats | None = transient()  # of the rows used, or else of all where they were not

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def categorical(self) -> Bools:
        return np.array([name in self.levels for name in self.names], np.bool_)

    @cached_property
    def fillings(self) -> Floats:
        """What an imputed cell becomes. An indicated gap stays one until it is encoded."""
        fillings = self.typical.copy()
        fillings[[self.positions[name] for name in self.indicated]] = np.nan
        return fillings

    def cell(self, name: str) -> Cell | Filled:
        position = self.positions[name]
        if name not in self.indicated:
            return Cell(position)
        levels = self.levels.get(name)
        return Filled(position, float(len(levels.labels) if levels else self.typical[position]))

    def level_names(self, operand: Expression) -> list[str] | None:
        """By code, if it is a categorical input as it stands."""
        if isinstance(operand, Cell | Filled) and self.categorical[operand.position]:
            names = self.levels[self.names[operand.position]].names.names
            return [*names, MISSING] if isinstance(operand, Filled) else list(names)
        return None

    def code(self, frame: Frame) -> Floats:
        """The frame's cells, which are these inputs in order, in the model's own coding."""
        if self.dates:
            dates = ((self.positions[name], name, own) for name, own in self.dates.items())
            frame = with_dates_read(frame, dates)
        return self.code_levels(frame)

    def code_levels(self, frame: Frame) -> Floats:
        """For a frame whose dates have been read."""
        for position in frame.labels:
            if self.names[position] not in self.levels:
                self._refuse_text(frame, position)
        if not self.levels:
            return frame.cells
        cells = frame.cells.copy(order="K")
        for name, levels in self.levels.items():
            position = self.positions[name]
            cells[:, position] = levels.codes_of(frame, position)
        return cells

    def _refuse_text(self, frame: Frame, position: int) -> None:
        for index in np.flatnonzero(~np.isnan(frame.cells[:, position]))[:1]:
            label = frame.labels[position][int(frame.cells[index, position])]
            raise DataError(
                f"Column {quote(self.names[position])} must hold numbers, but row "
                f"{frame.rows[index]} holds {quote(label)}. Send a plain number, or null."
            )


def spellings_of(*inputs: Inputs) -> dict[str, str]:
    """Of their dates, by column."""
    return {name: dates.spelling for own in inputs for name, dates in own.dates.items()}


@stored("target")
class Target:
    label: str
    inputs: Inputs
    expression: Expression
    classes: tuple[Label, ...] | None

    @property
    def is_logarithm(self) -> bool:
        match self.expression:
            case Apply(function) | Combine((Apply(function), Constant()), ("/",)):  # log(y, base)
                return function.startswith("log")
        return False

    @property
    def is_natural_logarithm(self) -> bool:
        return isinstance(self.expression, Apply) and self.expression.function in ("log", "log1p")
