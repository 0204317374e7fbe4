"""Looks for a curve that the model misses, by asking what added powers would explain.

The candidates are the square and cube of the fitted values (Ramsey's RESET), and the square of
each numeric column, which also finds a curve in a feature that has no linear effect.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import fdtrc

from betahat.arrays import Floats, Ints, row_norms
from betahat.blocks import Blocks, total
from betahat.design.design import Design
from betahat.design.variables import Factor
from betahat.inference.coefficients import Test
from betahat.inference.influence import FULL_LEVERAGE, WorkingModel, WorkingRows
from betahat.solvers.triangle import Triangle

_NEW = 1e-9  # a candidate with less of its square outside the design adds nothing


@dataclass(frozen=True)
class Curve:
    test: Test
    share: float  # of the residual sum of squares that it explains
    mixture: Floats  # of the candidates


@dataclass(frozen=True)
class _Candidates:
    columns: Ints
    centres: Floats  # of the fitted values, then of those columns
    scales: Floats

    def __call__(self, rows: WorkingRows) -> Floats:
        fitted = rows.eta - rows.batch.offset
        values = np.column_stack([fitted, fitted, rows.batch.x[:, self.columns]])
        values -= self.centres
        values /= self.scales
        powers = np.square(values)
        powers[:, 1] *= values[:, 1]
        powers *= rows.roots[:, None]
        return powers


class Curves:
    def __init__(
        self, design: Design, model: WorkingModel, triangle: Triangle, rows: Blocks[WorkingRows]
    ) -> None:
        self._rows, self._df = rows, model.df_residual
        self._candidates = candidates = _candidates(design, model, triangle)

        def sums(rows: WorkingRows) -> tuple[Floats, Floats, Floats, Floats, float]:
            powers, copies = candidates(rows), rows.batch.copies
            counted = powers * copies[:, None]
            return (
                rows.q.T @ (counted * rows.roots[:, None]),
                np.einsum("ij,ij->j", counted, powers),
                counted[:, :2].T @ powers[:, :2],
                rows.pearson @ counted,
                float(copies @ rows.pearson**2),
            )

        self._overlap, squares, pair, self._scores, self._rss = total(rows, sums)
        self.reset = self._reset(pair)
        self.by_column = self._squares(squares)

    def _reset(self, pair: Floats) -> Curve:
        mixture = np.zeros(len(self._scores))
        values, vectors = eigh(
            pair - self._overlap[:, :2].T @ self._overlap[:, :2], check_finite=False
        )
        new = values > _NEW * pair.trace()
        mixture[:2] = vectors[:, new] @ (self._scores[:2] @ vectors[:, new] / values[new])
        return self._curve(mixture, int(new.sum()))

    def _squares(self, squares: Floats) -> list[tuple[int, Curve]]:
        """The few design columns whose squares explain most, best first."""
        outside = squares - np.sum(self._overlap**2, axis=0)
        slopes = np.where(outside > _NEW * squares, self._scores / outside, 0)
        best = 2 + np.argsort(-(slopes * self._scores)[2:], kind="stable")[:3]
        return [
            (
                int(self._candidates.columns[i - 2]),
                self._curve(slopes * (np.arange(len(slopes)) == i), 1),
            )
            for i in best
            if slopes[i]
        ]

    @property
    def n_columns(self) -> int:
        return len(self._candidates.columns)

    def _curve(self, mixture: Floats, added: int) -> Curve:
        df = self._df - added
        if not added or df <= 0:
            return Curve(Test(), 0, mixture)
        share = min(float(mixture @ self._scores) / self._rss, 1 - 1e-15)
        f = share / added / ((1 - share) / df)
        return Curve(Test(f, float(fdtrc(added, df, f))), share, mixture)

    def robust_z(self, curve: Curve) -> float:
        """The curve's HC3 z-value, which neither one odd row nor unequal variance can raise."""
        explained = curve.share * self._rss

        def spread(rows: WorkingRows) -> tuple[float]:
            within = rows.roots * (rows.q @ (self._overlap @ curve.mixture))
            added = self._candidates(rows) @ curve.mixture - within
            slack = np.maximum(1 - rows.leverage - added**2 / explained, 1 - FULL_LEVERAGE)
            return (float(rows.batch.copies @ (added * (rows.pearson - added) / slack) ** 2),)

        return float(explained / np.sqrt(total(self._rows, spread)[0]))


def _candidates(design: Design, model: WorkingModel, triangle: Triangle) -> _Candidates:
    encoder = design.encoder
    columns = np.array(
        [
            span.start
            for term, span in zip(encoder.terms, encoder.spans, strict=True)
            if len(term.parts) == span.stop - span.start == 1
            and not isinstance(encoder.parts[term.parts[0]].variable, Factor)
            and triangle.kept[span.start + 1]
        ],
        np.int64,
    )
    fitted = triangle.upper @ model.coefficients[triangle.kept]
    places = np.cumsum(triangle.kept)[columns + 1] - 1
    coordinates = np.column_stack([fitted, fitted, triangle.upper[:, places]])
    if triangle.kept[0]:  # the first coordinate is the mean, and the others the spread about it
        centres, coordinates = coordinates[0] / triangle.upper[0, 0], coordinates[1:]
        scales = row_norms(coordinates.T) / abs(triangle.upper[0, 0])
    else:
        centres, scales = 0 * coordinates[0], row_norms(coordinates.T) / np.sqrt(design.size.weight)
    return _Candidates(columns, centres, np.where(scales > 1e-12 * np.abs(centres), scales, np.inf))
