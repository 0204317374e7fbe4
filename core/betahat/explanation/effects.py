"""How the prediction moves with one input, while the others stay at their typical values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.arrays import Floats
from betahat.design.encoder import Encoded
from betahat.design.levels import spell
from betahat.explanation.bands import Band, band
from betahat.explanation.typical import typical_row
from betahat.model import Model

_MULTIPLICATIONS = 2 * 10**9  # for ranking the inputs, and as many again for their curves
_CELL_COST = 200  # what a cell counts for among them, which also bounds the memory
_PROBES = [0, 1, 3, 5, 7, 9, 10]  # deciles
_MOST_LEVELS = 12


@dataclass(frozen=True)
class Effect:
    position: int  # among the inputs
    values: Floats
    levels: Sequence[str] | None  # the values' names, unless they lie on a line
    n_levels: int  # with those that are too rare to be shown
    predicted: Floats  # NaN where a term is undefined
    band: Band | None


@dataclass(frozen=True)
class Effects:
    model: Model

    @cached_property
    def features(self) -> list[int]:
        """The inputs but those that only an offset reads."""
        return sorted({position for part in self.model.encoder.parts for position in part.reads})

    @property
    def most_ranked(self) -> int:
        return max(self._rows_afforded // len(_PROBES), 12)

    def ranked(self, positions: Sequence[int]) -> list[int]:
        """By how far each input moves the prediction, furthest first. Some may not at all."""
        reach = {at: self._reach(predicted) for at, predicted in self._probed(positions)}
        moving = [position for position in positions if reach[position]]
        return sorted(moving or positions, key=lambda position: -reach[position])

    def of(self, position: int) -> Effect:
        encoder = self.model.encoder
        levels, choices = None, self._choices(position)
        if choices is None:
            deciles = encoder.inputs.deciles[position]
            count = int(np.clip(self._rows_afforded // 12, 5, 80))
            values = np.union1d(np.linspace(deciles[0], deciles[-1], count), deciles)
        else:
            values = self._telling(position, choices)
            known = encoder.inputs.levels.get(encoder.inputs.names[position])
            levels = [spell(known.labels[int(at)] if known else at) for at in values.tolist()]
        rows = encoder.encode(self._varied(position, values))
        predicted = self._predict(rows)
        n_levels = 0 if choices is None else len(choices)
        doubt = band(self.model, rows, predicted)
        return Effect(position, values, levels, n_levels, predicted, doubt)

    def _choices(self, position: int) -> Floats | None:
        """An input's only values, if it has such; the commonest first, where that is known."""
        inputs, sample = self.model.encoder.inputs, self.model.record.sample
        if levels := inputs.levels.get(inputs.names[position]):
            return np.argsort(-levels.counts, kind="stable").astype(np.float64)
        if factor := self.model.encoder.factors_by_input.get(position):
            return factor.values[np.argsort(factor.ranks != factor.commonest, kind="stable")]
        seen = inputs.deciles[position, [0, -1]]
        if sample is not None and seen.tolist() == [0, 1]:
            return seen if np.isin(sample.cells[:, position], seen).all() else None
        return None

    def _telling(self, position: int, choices: Floats) -> Floats:
        """The levels to show: the commonest, and those that predict most and least."""
        if len(choices) <= _MOST_LEVELS:
            return np.sort(choices)
        [(_, predicted)] = self._probed([position])
        by_size = np.argsort(predicted[:, np.ptp(predicted, axis=0).argmax()])
        shown = dict.fromkeys([*by_size[:3], *by_size[-3:], *range(_MOST_LEVELS)])
        return np.sort(choices[list(shown)[:_MOST_LEVELS]])

    def _probed(self, positions: Sequence[int]) -> Iterator[tuple[int, Floats]]:
        """Each input's predictions at some deciles, or at as many levels as can be afforded."""
        inputs, probes = self.model.encoder.inputs, []
        most = max(self._rows_afforded // len(positions), _MOST_LEVELS)
        for position in positions:
            choices = self._choices(position)
            probes.append(inputs.deciles[position, _PROBES] if choices is None else choices[:most])
        cells = np.vstack(list(map(self._varied, positions, probes)))
        predicted = self._predict(self.model.encoder.encode(cells)).reshape(len(cells), -1)
        ends = np.cumsum(list(map(len, probes)))
        return zip(positions, np.split(predicted, ends[:-1]), strict=True)

    @staticmethod
    def _reach(predicted: Floats) -> float:
        """Beyond rounding."""
        high, low = np.fmax.reduce(predicted), np.fmin.reduce(predicted)
        return float(np.where(high - low > 1e-14 * np.abs(high), high - low, 0).max())

    def _varied(self, position: int, values: Floats) -> Floats:
        cells = np.tile(self.typical, (len(values), 1))
        cells[:, position] = values
        return cells

    def _predict(self, rows: Encoded) -> Floats:
        predicted = self.model.fit.predictor(rows.x, rows.offset)
        predicted[~np.isfinite(rows.x).all(axis=1)] = np.nan
        for unseen in rows.unseen.values():
            predicted[unseen] = np.nan
        return np.where(np.isfinite(predicted), predicted, np.nan)

    @cached_property
    def typical(self) -> Floats:
        return typical_row(self.model.encoder)

    @cached_property
    def _rows_afforded(self) -> int:
        cells = len(self.typical) + self.model.encoder.width
        return _MULTIPLICATIONS // (self.model.fit.predictor.cost + _CELL_COST * cells)
