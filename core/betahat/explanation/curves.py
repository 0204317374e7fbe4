"""How the prediction moves with one input, and the best band that the model can put around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, logit

from betahat.data.arrays import Floats, row_kronecker
from betahat.data.matrix import DesignMatrix
from betahat.encoding.dates import DAY
from betahat.encoding.encoder import Encoded, Encoder
from betahat.encoding.expressions import Cell, Filled, functions_applied
from betahat.encoding.levels import spell
from betahat.encoding.variables import Cross, Factor
from betahat.estimation.predictors import GivesIntervals, HasMembers
from betahat.inference.covariance import Covariance
from betahat.inference.estimability import DETERMINED
from betahat.likelihoods.families import unit_deviation
from betahat.pipeline.model import Model

BandKind: TypeAlias = Literal["confidence", "conformal", "members", "residuals"]
CONFORMAL_LEVEL = 0.9
_MULTIPLICATIONS = 2 * 10**9  # for ranking the inputs, and as many again for their curves
_CELL_COST = 200  # what a cell counts for among them, which also bounds the memory
_PROBES = [0, 1, 3, 5, 7, 9, 10]  # deciles
_MOST_LEVELS = 12
_MOST_VALUES, _MOST_STEPS = 80, 400
_CYCLES = {"hour": DAY // 24, "wday": DAY, "mday": DAY}  # the seconds in which each steps


class Band(NamedTuple):
    """In the shape of the predictions."""

    kind: BandKind
    low: Floats
    high: Floats


def band(model: Model, rows: Encoded, predicted: Floats) -> Band | None:
    predictor, table, family = model.fit.predictor, model.fit.coefficients, model.fit.family
    weights = np.full(len(predicted), _ordinary_weight(model))
    if table and table.covariance and table.covariance.complete and not model.encoder.n_absorbed:
        if not isinstance(predictor, GivesIntervals):
            return _about_probabilities(rows.x, predicted, table.covariance, table.level)
        low, high = predictor.interval(rows.x, rows.offset, weights, "confidence", table.level)
        blank = np.isnan(predicted).reshape(len(low), -1)[:, 0]
        low, high = np.where(blank, np.nan, [low, high])
        if model.classes:
            order = slice(None, None, 1 if model.fit.decision.positive else -1)
            low, high = np.array([[1 - high, low], [1 - low, high]]).swapaxes(1, 2)[..., order]
        return Band("confidence", low, high)
    if model.conformal and model.conformal.size * (1 - CONFORMAL_LEVEL) >= CONFORMAL_LEVEL:
        return Band("conformal", *model.conformal.interval(predicted, weights, CONFORMAL_LEVEL))

    ends = (0, 1) if model.classes else (family.support.low, family.support.high)
    if isinstance(predictor, HasMembers):
        half_width = np.std([member(rows.x, rows.offset) for member in predictor.members], axis=0)
        return Band("members", *np.clip([predicted - half_width, predicted + half_width], *ends))
    if model.classes:
        return None
    deviation = unit_deviation(family, predicted, weights)
    quartiles = model.record.residual_quartiles[[1, 3], None]
    return Band("residuals", *np.clip(predicted + quartiles * deviation, *ends))


def _ordinary_weight(model: Model) -> float:
    sample = model.record.sample
    return float(np.median(sample.weights)) if sample and model.weight_kind == "precision" else 1


def _about_probabilities(x: DesignMatrix, p: Floats, covariance: Covariance, level: float) -> Band:
    """The delta method: logit pₖ = ηₖ − log Σⱼ≠ₖ exp ηⱼ has the slope −pⱼ/(1 − pₖ) in ηⱼ."""
    whole, errors = x.dense(with_ones=True), np.empty_like(p)
    for k in range(p.shape[1]):
        is_own = np.arange(p.shape[1]) == k
        others = np.where(is_own, 0, p)
        jacobian = row_kronecker(
            (is_own - others / others.sum(axis=1, keepdims=True))[:, 1:], whole
        )
        errors[:, k] = covariance.of_combinations(
            np.arange(jacobian.shape[1]), jacobian
        ).std_errors()
    half_width = covariance.critical(level) * errors
    return Band("confidence", expit(logit(p) - half_width), expit(logit(p) + half_width))


@dataclass(frozen=True)
class EffectCurve:
    position: int  # among the inputs
    values: Floats
    levels: Sequence[str] | None  # the values' names, unless they lie on a line
    n_levels: int  # with those that are too rare to be shown
    predicted: Floats  # NaN where a term is undefined, or the fit does not determine it
    band: Band | None


@dataclass(frozen=True)
class EffectCurves:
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
        ranges = {at: self._range(predicted) for at, predicted in self._probed(positions)}
        moving = [position for position in positions if ranges[position]]
        return sorted(moving or positions, key=lambda position: -ranges[position])

    def of(self, position: int) -> EffectCurve:
        encoder = self.model.encoder
        levels, choices = None, self._choices(position)
        if choices is None:
            values = self._along(position)
        else:
            values = self._telling(position, choices)
            known = encoder.inputs.levels.get(encoder.inputs.names[position])
            levels = [spell(known.labels[int(at)] if known else at) for at in values.tolist()]
        rows = encoder.encode(self._varied(position, values))
        predicted = self._predict(rows)
        n_levels = 0 if choices is None else len(choices)
        doubt = band(self.model, rows, predicted)
        return EffectCurve(position, values, levels, n_levels, predicted, doubt)

    def _along(self, position: int) -> Floats:
        """Points that skip steps of a short cycle would beat with it, and draw a false season.

        So such a date takes every step, and only the latest if there are too many.
        """
        encoder, afforded = self.model.encoder, max(self._rows_afforded // 12, 5)
        deciles = encoder.inputs.deciles[position]
        first, last = deciles[[0, -1]]
        applied = (functions_applied(own.variable.operand, position) for own in encoder.parts)
        steps = [_CYCLES[function] for own in applied for function in own & _CYCLES.keys()]
        if steps and last - first >= min(steps):
            count = min((last - first) // min(steps) + 1, _MOST_STEPS, afforded)
            return np.asarray(last - min(steps) * np.arange(count)[::-1])
        return np.union1d(np.linspace(first, last, min(afforded, _MOST_VALUES)), deciles)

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
    def _range(predicted: Floats) -> float:
        """Beyond rounding."""
        high, low = np.fmax.reduce(predicted), np.fmin.reduce(predicted)
        return float(np.where(high - low > 1e-14 * np.abs(high), high - low, 0).max())

    def _varied(self, position: int, values: Floats) -> Floats:
        cells = np.tile(self.typical, (len(values), 1))
        cells[:, position] = values
        return cells

    def _predict(self, rows: Encoded) -> Floats:
        predicted = self.model.fit.predictor(rows.x, rows.offset)
        if (undefined := rows.x.undefined()) is not None:
            predicted[undefined > 0] = np.nan
        for unseen in rows.unseen.values():
            predicted[unseen] = np.nan
        for directions in self.model.fit.undetermined:
            if directions.cause == "not_estimable":
                predicted[directions.blame(rows.x) != DETERMINED] = np.nan
        return np.where(np.isfinite(predicted), predicted, np.nan)

    @cached_property
    def typical(self) -> Floats:
        return typical_row(self.model)

    @cached_property
    def _rows_afforded(self) -> int:
        cells = len(self.typical) + self.model.encoder.row_floats
        return _MULTIPLICATIONS // (self.model.fit.predictor.cost + _CELL_COST * cells)


def typical_row(model: Model) -> Floats:
    """Each input's commonest level, or its median. If that is of no use, a decile near it."""
    encoder, inputs = model.encoder, model.encoder.inputs
    row = inputs.deciles[:, 5].copy()
    for name, levels in inputs.levels.items():
        row[inputs.positions[name]] = levels.counts.argmax()
    for position, factor in encoder.factors_by_input.items():
        row[position] = _value_of(factor, factor.commonest)
    for position, value in _occurring_together(model):
        row[position] = value
    for decile in (4, 6, 3, 7, 2, 8, 0):
        for position in _unusable(encoder, row):
            row[position] = inputs.deciles[position, decile]
    return row


def _value_of(factor: Factor, level: int) -> float:
    return float(factor.values[factor.ranks == level][0])


def _occurring_together(model: Model) -> Iterator[tuple[int, float]]:
    """Values of the absorbed inputs. Their commonest may share no cell, or no linked group."""
    encoder, sample = model.encoder, model.record.sample
    parts = [encoder.parts[term.parts[0]] for term in encoder.absorbed_terms]
    positions = sorted({at for part in parts for at in part.reads})
    if sample is not None and len(positions) > 1:
        kept = sample.cells[:, positions]
        for row in kept[np.isfinite(kept).all(axis=1)][:1]:
            yield from zip(positions, row.tolist(), strict=True)
            return
    for part in parts:
        if isinstance(cells := part.variable, Factor) and isinstance(cells.operand, Cross):
            levels = cells.operand.levels_of(np.array([_value_of(cells, cells.commonest)]))
            for factor, [level] in zip(cells.operand.factors, levels, strict=True):
                if isinstance(factor.operand, Cell | Filled):
                    yield factor.operand.position, _value_of(factor, level)


def _unusable(encoder: Encoder, row: Floats) -> list[int]:
    """The numeric inputs of undefined terms, and of bands that held no training row."""
    unseen = encoder.encode(row[None]).unseen
    positions = [
        at
        for index, part in enumerate(encoder.parts)
        if index in unseen or not np.isfinite(part.variable(row[None])).all()
        for at in part.reads
    ]
    return [at for at in positions if not encoder.inputs.categorical[at]]
