"""Each change's effect in a block of rows, summed by group, with the Jacobian of those sums.

With the means μ(η), η = X·β and the gradient g = ∂μ/∂η, in one row

    a contrast is   μ(η₁) − μ(η₀),   with the Jacobian  g(η₁)·X₁ − g(η₀)·X₀
    a slope is      g·(Ẋ·β),         with the Jacobian  ġ·X + g·Ẋ

where a dot is the derivative in the input.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from betahat.data.arrays import Bools, Floats, Ints, Sparse
from betahat.data.matrix import DenseMatrix, DesignMatrix
from betahat.encoding.derivatives import slope_of
from betahat.encoding.encoder import Encoded
from betahat.encoding.expressions import positions_read
from betahat.errors import OptionError, quote
from betahat.explanation.changes import Change, Contrasts, Slope, Terms
from betahat.explanation.open_effects import OpenRows, Sum
from betahat.explanation.responses import Local, Response
from betahat.inference.estimability import CAUSES
from betahat.inference.face_covariance import FaceCovariance
from betahat.pipeline.model import Model
from betahat.pipeline.original_scale import OriginalScale

_STEP = 1e-5  # of a design column's deviation, for a central difference
_NEGLIGIBLE = 1e-6  # a probability, or a share of an effect, that only separation has left


class Sums(NamedTuple):
    """Of one effect. Each has a first axis of groups."""

    values: Floats  # by outcome
    jacobian: Floats  # by outcome, and coefficient of each linear predictor; empty if not wanted
    doubts: Bools  # by `CAUSES`: whether any row's effect is left open
    at_limits: Floats  # by outcome: above 0 if rows whose means have run off make any real part
    moves: Bools  # whether any row's η moves by a held coefficient, and whether by a free one

    def merge(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))  # which for truth values is "or"

    @property
    def is_decided(self) -> Bools:
        """By constraints. Its size still varies with the rows' means, but its sign cannot."""
        return self.moves[:, 0] & ~self.moves[:, 1]


@dataclass(frozen=True)
class Averaged:
    """What is averaged, of which model."""

    model: Model
    response: Response | None
    scale: OriginalScale | None
    wants_jacobian: bool
    n_groups: int

    @cached_property
    def held_and_free(self) -> Floats | None:
        """If constraints bind, two random directions: of the held coefficients, and of the rest."""
        table = self.model.fit.coefficients
        if table is None or not isinstance(bound := table.covariance, FaceCovariance):
            return None
        draws = np.random.default_rng(0).uniform(1, 2, len(bound.held))[bound.leaders]
        return np.column_stack([draws * bound.held, draws * ~bound.held])


class _Setting(NamedTuple):
    """The rows with one cell set."""

    own: Encoded  # the terms that read it
    means: Floats
    gradient: Floats | None


@dataclass
class Rows:
    averaged: Averaged
    x: DesignMatrix
    offset: Floats
    cells: Floats  # with a spare last column. They are changed in place, and put back
    weights: Floats
    groups: Ints

    def effects(self, change: Change) -> Iterator[Sums]:
        if isinstance(change, Slope):
            yield self._slope(change)
            return
        actual = self.cells[:, change.position].copy()
        fitted = change.fitted.encode(self.cells).x
        try:
            base = self._set(change, change.base, fitted)
            for value in change.values.tolist():
                yield self._contrast(change, base, self._set(change, value, fitted), fitted)
        finally:
            self.cells[:, change.position] = actual

    @cached_property
    def _eta(self) -> Floats:
        """Without the offset."""
        assert self.averaged.response is not None
        return self.x.times(self.averaged.response.coefficients)

    @cached_property
    def _local(self) -> Local:
        assert self.averaged.response is not None
        return self.averaged.response.at(self._eta + self.offset[:, None])

    def _part_of_eta(self, x: DesignMatrix, terms: Terms) -> Floats:
        assert self.averaged.response is not None
        coefficients = self.averaged.response.coefficients[np.append(0, terms.columns)]
        coefficients[0] = 0
        return x.times(coefficients)

    def _slope(self, slope: Slope) -> Sums:
        moved = [(terms.encode(self.cells).x, terms) for terms in slope.derivatives]
        offset = np.zeros(len(self.cells))
        for expression in slope.offsets:
            offset += slope_of(expression, self.cells, slope.position)
        response, jacobian = self.averaged.response, self._no_jacobian()
        if response is None:
            values = self._by_differences(moved, offset)
        else:
            change = sum((self._part_of_eta(*own) for own in moved), offset[:, None])
            change = np.broadcast_to(change, self._eta.shape)
            values = self._local.slopes(change)
            if self.averaged.wants_jacobian:
                gradient = self._local.gradient()
                jacobian = self._through(self.x, self._local.bend(change), gradient)
                for x, terms in moved:
                    jacobian[..., terms.columns] += self._through(x, gradient, gradient)[..., 1:]
        moves: Sum = [(slope.span, x, terms) for x, terms in moved]
        return Sums(
            self._by_group(slope.unit * values),
            slope.unit * jacobian,
            self._any(self._doubts(moves, [])),
            self._at_limits(values, None if response is None else self._local.means, []),
            self._moves(moves),
        )

    def _by_differences(self, moved: list[tuple[DesignMatrix, Terms]], offset: Floats) -> Floats:
        """A kernel is smooth in the design's columns, whatever made those."""
        x, along = self.x.dense(), np.zeros((len(self.x), self.x.width))
        for own, terms in moved:
            along[:, terms.columns - 1] += own.dense()
        deviations = self.averaged.model.record.deviations
        speeds = np.abs(along) / np.where(deviations > 0, deviations, np.inf)
        fastest = np.maximum(speeds.max(axis=1, initial=0), np.abs(offset))
        steps = _STEP / np.where(fastest == 0, 1, fastest)
        ahead, behind = (
            self._predicted(DenseMatrix(x + step[:, None] * along), self.offset + step * offset)
            for step in (steps, -steps)
        )
        return (ahead - behind) / (2 * steps[:, None])

    def _predicted(self, x: DesignMatrix, offset: Floats) -> Floats:
        model, scale = self.averaged.model, self.averaged.scale
        predicted = model.fit.predictor(x, offset).reshape(len(x), -1)
        if len(model.classes) == 2:
            return predicted[:, [model.fit.decision.positive]]
        return predicted if scale is None else scale.mean(predicted)

    def _set(self, change: Contrasts, value: float, fitted: DesignMatrix) -> _Setting:
        self.cells[:, change.position] = value
        own, response = change.varied.encode(self.cells), self.averaged.response
        offset, offsets = self.offset, [expression for _, expression in change.whole.offsets]
        if any(change.position in positions_read(expression) for expression in offsets):
            offset = np.sum([expression(self.cells) for expression in offsets], axis=0)
        if own.x.undefined() is not None or not np.isfinite(offset).all():
            raise OptionError(
                f"A term has no value in some rows when {quote(change.input)} is set as its effect "
                "needs. In `between`, give two values like those that the model was fitted to.",
                "between",
            )
        if response is None:
            return _Setting(own, self._predicted(*change.whole.encode(self.cells)[:2]), None)
        eta = self._part_of_eta(own.x, change.varied) + offset[:, None]
        if not response.is_linear:  # or else the other terms cancel
            eta += self._eta - self._part_of_eta(fitted, change.fitted)
        local = response.at(eta)
        return _Setting(
            own, local.means, local.gradient() if self.averaged.wants_jacobian else None
        )

    def _contrast(
        self, change: Contrasts, base: _Setting, other: _Setting, fitted: DesignMatrix
    ) -> Sums:
        jacobian, terms, response = self._no_jacobian(), change.varied, self.averaged.response
        if response is not None and base.gradient is not None and other.gradient is not None:
            moved = None if response.is_linear else other.gradient - base.gradient
            jacobian = self._through(self.x, moved, base.gradient)
            to, at = (self._through(s.own.x, s.gradient, base.gradient) for s in (other, base))
            jacobian[..., terms.columns] = (to - at)[..., 1:]
        moves: Sum = [(1, other.own.x, terms), (-1, base.own.x, terms)]
        start: Sum = [(1, base.own.x, terms), (-1, fitted, terms)]
        values, doubts = other.means - base.means, self._doubts(moves, start)
        for unseen in (*base.own.unseen.values(), *other.own.unseen.values()):
            doubts[:, 0] |= unseen
        return Sums(
            self._by_group(values),
            jacobian,
            self._any(doubts),
            self._at_limits(values, base.means, start),
            self._moves(moves),
        )

    def _doubts(self, moves: Sum, start: Sum) -> Bools:
        doubts = np.zeros((len(self.x), len(CAUSES)), np.bool_)
        for rows in self._open_rows:
            doubts[:, CAUSES.index(rows.found.cause)] |= rows.under(moves, start)
        return doubts

    def _at_limits(self, values: Floats, means: Floats | None, start: Sum) -> Floats:
        """Such a row's effect is only where the fit stopped: next to 0, or else vast."""
        separated = [own for own in self._open_rows if own.found.cause == "separated"]
        if means is None or not separated or not separated[0].is_curved:
            return np.zeros((self.averaged.n_groups, values.shape[1]))
        is_at_limit = np.logical_or.reduce([own.at(start) for own in separated])[:, None]
        if means.shape[1] > 1:  # the other classes still compete
            is_at_limit = is_at_limit & (np.minimum(means, 1 - means) < _NEGLIGIBLE)
        if_all_are_0 = 1e-200 * (is_at_limit - 1 + _NEGLIGIBLE)  # then every row must be at one
        return self._by_group(np.abs(values) * (is_at_limit - _NEGLIGIBLE) + if_all_are_0)

    def _moves(self, moves: Sum) -> Bools:
        if (directions := self.averaged.held_and_free) is None:
            return np.zeros((self.averaged.n_groups, 2), np.bool_)
        along = np.zeros((len(self.x), 2))
        for factor, x, terms in moves:
            along += factor * x.times(np.pad(directions[terms.columns], ((1, 0), (0, 0))))
        return self._any(along != 0)

    @cached_property
    def _open_rows(self) -> list[OpenRows]:
        response = self.averaged.response
        is_curved = response is None or not response.is_linear
        return [OpenRows(own, self.x, is_curved) for own in self.averaged.model.fit.undetermined]

    @cached_property
    def _sparse(self) -> Sparse:
        return self.x.sparse()

    def _no_jacobian(self) -> Floats:
        return np.empty((self.averaged.n_groups, 0, 0, 0))

    def _through(self, x: DesignMatrix, factors: Floats | None, like: Floats) -> Floats:
        """Σ weight·factor·X, by group, outcome, linear predictor and column. None stands for 0."""
        shape = self.averaged.n_groups, *like.shape[1:], x.width + 1
        if factors is None:
            return np.zeros(shape)
        weighted = factors.reshape(len(x), -1) * self.weights[:, None]
        if self.averaged.n_groups == 1:
            return x.transposed_times(weighted).T.reshape(shape)
        is_dense = x.row_floats >= x.width
        rows = x.dense(with_ones=True) if is_dense else self._sparse if x is self.x else x.sparse()
        sums = [self._members(column) @ rows for column in weighted.T]
        return np.stack([own if is_dense else own.toarray() for own in sums], 1).reshape(shape)

    def _members(self, values: Floats) -> Sparse:
        """A row for each group, with these values at its members."""
        shape = len(values), self.averaged.n_groups
        return csr_array((values, self.groups, np.arange(len(values) + 1)), shape).T

    def _by_group(self, values: Floats) -> Floats:
        """Weighted sums."""
        if self.averaged.n_groups == 1:
            return self.weights[None] @ values
        return np.asarray(self._members(self.weights) @ values)

    def _any(self, marks: Bools) -> Bools:
        by_group = np.zeros((self.averaged.n_groups, marks.shape[1]), np.bool_)
        if marks.any():
            rows, columns = np.nonzero(marks)
            by_group[self.groups[rows], columns] = True
        return by_group
