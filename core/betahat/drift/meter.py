"""Counts rows into a model's own bins. Training rows and new ones both go through it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints, every
from betahat.data.blocks import spans
from betahat.data.matrix import DesignMatrix
from betahat.drift.bins import bin_counts, bins_of, cycles, numeric_factors
from betahat.drift.counts import PREDICTED, PREDICTION_SUM, ROWS, Counts
from betahat.encoding.dates import CALENDAR
from betahat.encoding.encoder import Encoder
from betahat.encoding.expressions import Expression, positions_read
from betahat.encoding.levels import UNSEEN
from betahat.encoding.variables import Factor
from betahat.estimation.predictors import Explains, Linear, Predictor, shares

_LEVELS_A_ROW = 8  # listing a row's entries costs as much as summing over so many levels

_ROWS_AT_ONCE = 4_096


@dataclass(frozen=True)
class Contributions:
    """What each input adds to the linear predictor, where that is a sum of one part an input."""

    coefficients: Floats
    owners: Ints  # of each column of X: its one input, or else the number of inputs
    offsets: list[tuple[int, Expression]]  # those that read one input
    is_additive: Bools  # by input: whether no term or offset reads it together with another
    keeps_codes: bool

    @classmethod
    def of(cls, encoder: Encoder, predictor: Predictor) -> "Contributions | None":
        if (coefficients := _coefficients(predictor)) is None:
            return None
        nobody = len(encoder.inputs.names)
        is_additive = np.ones(nobody, np.bool_)

        def owner(reads: set[int]) -> int:
            if len(reads) == 1:
                return min(reads)
            is_additive[list(reads)] = False
            return nobody

        reads = (set(encoder.reads(term)) for term in encoder.terms)
        of_terms = np.fromiter(map(owner, reads), np.intp)
        offsets = [(owner(positions_read(own)), own) for _, own in encoder.offsets]
        return cls(
            coefficients,
            np.append(nobody, of_terms[encoder.term_of_column]),
            [(at, own) for at, own in offsets if at != nobody],
            is_additive,
            encoder.keeps_codes,
        )

    def sums(self, x: DesignMatrix, cells: Floats, weights: Floats) -> Floats:
        """By input. `x` was made from the `cells`."""
        size = len(self.is_additive) + 1
        if self.keeps_codes and _LEVELS_A_ROW * len(x) < x.width:  # at no cost for each level
            entries = x.sparse().tocoo()
            products = entries.data * weights[entries.row] * self.coefficients[entries.col]
            sums = np.bincount(self.owners[entries.col], products, size)
        else:
            sums = np.bincount(self.owners, x.transposed_times(weights) * self.coefficients, size)
        by_input = sums[:-1].astype(np.float64)
        for position, offset in self.offsets:
            by_input[position] += weights @ offset(cells)
        return by_input


def _coefficients(predictor: Predictor) -> Floats | None:
    """An average of models has a linear predictor only if no link stands between."""
    if isinstance(predictor, Explains):
        return predictor.coefficients
    parts = []
    for share, member in shares(predictor):
        if not isinstance(member, Linear) or member.link != "identity":
            return None
        parts.append(share * member.coefficients)
    return np.asarray(np.sum(parts, axis=0))


def scores_of(predictions: Floats, positive: int) -> Floats:
    """A number a row: the mean, the positive class's probability, or else the likeliest class."""
    if predictions.ndim == 1:
        return predictions
    if predictions.shape[1] == 2:
        return predictions[:, positive]
    return np.where(np.isnan(predictions[:, 0]), np.nan, predictions.argmax(axis=1))


@dataclass(frozen=True)
class Meter:
    encoder: Encoder
    cuts: Floats  # a row an input, then one for the predictions
    dropping: Ints  # the inputs for whose gaps the fit dropped rows
    contributions: Contributions | None

    @cached_property
    def _cycles(self) -> dict[int, str]:
        return cycles(self.encoder)

    @cached_property
    def _factors(self) -> dict[int, Factor]:
        return numeric_factors(self.encoder)

    def empty(self) -> Counts:
        return Counts.empty(self.cuts)

    def bins_of(self, cells: Floats) -> Ints:
        """By input and row."""
        return bins_of(self._columns(cells), self.cuts[:-1])

    def _columns(self, cells: Floats) -> Floats:
        columns = np.array(cells.T, order="C")
        for position, part in self._cycles.items():
            columns[position] = CALENDAR[part](columns[position])
        return columns

    def add_inputs(self, counts: Counts, cells: Floats, weights: Floats) -> None:
        """The cells are in the model's coding, with their gaps and unseen levels."""
        counts.vector[ROWS] += weights.sum()
        for rows in spans(len(cells), _ROWS_AT_ONCE):
            self._add_inputs(counts, cells[rows], weights[rows])

    def _add_inputs(self, counts: Counts, cells: Floats, weights: Floats) -> None:
        table = counts.bins[:-1]
        missing = np.isnan(cells)
        unseen, are_single = self._unseen(cells, missing), every(weights == 1)
        if are_single and not (missing.any() or unseen.any()):
            table[:, :-1] += bin_counts(self._columns(cells), self.cuts[:-1])
            return
        bins = self.bins_of(cells)
        if unseen.any():
            counts.unseen[:] += weights @ unseen
            bins[unseen.T] = table.shape[1] - 1
        bins += table.shape[1] * np.arange(len(table))[:, None]
        if missing.any():
            counts.missing[:] += weights @ missing
            # Rows with gaps often differ in other inputs too, and the fit never saw such rows.
            bins[(missing | missing[:, self.dropping].any(axis=1, keepdims=True)).T] = table.size
        of_cells = None if are_single else np.tile(weights, len(table))
        table += np.bincount(bins.ravel(), of_cells, table.size + 1)[:-1].reshape(table.shape)

    def _unseen(self, cells: Floats, missing: Bools) -> Bools:
        unseen, inputs = np.zeros_like(missing), self.encoder.inputs
        if inputs.levels:
            unseen = (cells == UNSEEN) & inputs.categorical
        for position, factor in self._factors.items():
            own = cells[:, position]
            nearest = factor.values.take(factor.values.searchsorted(own), mode="clip")
            unseen[:, position] = (nearest != own) & ~missing[:, position]
        return unseen

    def add_predictions(
        self, counts: Counts, scores: Floats, cells: Floats, weights: Floats, x: DesignMatrix | None
    ) -> None:
        """A score is NaN where there is none. The cells have their gaps filled, and made `x`."""
        if not (has_one := np.isfinite(scores)).all():
            scores, cells, weights, x = scores[has_one], cells[has_one], weights[has_one], None
        if not len(scores):
            return
        counts.vector[[PREDICTED, PREDICTION_SUM]] += weights.sum(), weights @ scores
        bins = bins_of(scores[None, :], self.cuts[-1:])[0]
        counts.bins[-1] += np.bincount(bins, weights, counts.bins.shape[1])
        if self.contributions is not None:
            x = self.encoder.encode(cells).x if x is None else x
            counts.contributions[:] += self.contributions.sums(x, cells, weights)
