"""The powers that a fit is tried against, to see whether its mean or its variance bends.

They are the square and cube of the fitted values, then the square of each numeric column, which
also finds a bend in a feature that has no linear effect.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np
from scipy.linalg import eigh
from scipy.special import fdtrc

from betahat.data.arrays import Floats, Ints, empty_beside, scaled
from betahat.data.summaries import summed
from betahat.design.design import Design
from betahat.encoding.variables import Factor
from betahat.inference.covariance import Test
from betahat.inference.working_model import FULL_LEVERAGE, WorkingModel, WorkingRows
from betahat.solvers.block_factor import Factorisation

WithPowers: TypeAlias = tuple[WorkingRows, Floats]

_NEW = 1e-9  # a power with less of its square outside the design adds nothing
_BEST_COLUMNS = 3
_FITTED, _COLUMNS = slice(2), slice(2, None)


@dataclass(frozen=True)
class TrialPowers:
    """Of standardised values, so that they stay apart from the values themselves."""

    OF_FITTED: ClassVar[int] = 2

    columns: Ints  # of the design
    centres: Floats  # for each power
    scales: Floats

    @classmethod
    def of(cls, design: Design, model: WorkingModel, r_factor: Factorisation) -> "TrialPowers":
        columns = _numeric_columns(design, r_factor)
        found = r_factor.centres_and_scales(model.coefficients, columns + 1, design.size.weight)
        centres, scales = (np.append(values[0], values) for values in found)
        return cls(columns, centres, np.where(scales > 1e-12 * np.abs(centres), scales, np.inf))

    def about(self, centre: float, scale: float) -> "TrialPowers":
        """With these for the fitted values. An infinite scale leaves their powers out."""
        centres, scales = self.centres.copy(), self.scales.copy()
        centres[_FITTED], scales[_FITTED] = centre, scale if scale > 1e-12 * abs(centre) else np.inf
        return TrialPowers(self.columns, centres, scales)

    def __call__(self, rows: WorkingRows) -> Floats:
        fitted = rows.eta - rows.batch.offset
        x = rows.batch.x
        numbers = x.dense() if len(self.columns) == x.width else x.numeric(self.columns)
        values = empty_beside(numbers, len(self.centres))
        values[:, : self.OF_FITTED] = fitted[:, None] - self.centres[0]
        np.subtract(numbers, self.centres[self.OF_FITTED :], out=values[:, self.OF_FITTED :])
        values *= 1 / self.scales
        third_factor = values[:, 1].copy()
        values *= values
        values[:, 1] *= third_factor
        return values

    def square(self, rows: WorkingRows, place: int) -> Floats:
        """Of one of the `columns`."""
        x, at = rows.batch.x.numeric(self.columns[[place]]), self.OF_FITTED + place
        return np.asarray(((x[:, 0] - self.centres[at]) / self.scales[at]) ** 2)


def _numeric_columns(design: Design, r_factor: Factorisation) -> Ints:
    """Those that are a term by themselves: no level, spline or interaction."""
    encoder = design.encoder
    columns = [
        span.start
        for term, span in zip(encoder.terms, encoder.spans, strict=True)
        if len(term.parts) == span.stop - span.start == 1
        and not isinstance(encoder.parts[term.parts[0]].variable, Factor)
        and r_factor.kept[span.start + 1]
    ]
    return np.array(columns, np.int64)


@dataclass(frozen=True)
class Curve:
    test: Test
    share: float  # of the residual sum of squares that it explains
    mixture: Floats  # of the powers


@dataclass(frozen=True)
class Curves:
    """The regression of the residuals on each power s, less its part Qᵀs within the design."""

    powers: TrialPowers
    df_residual: float
    overlap: Floats  # Qᵀs
    squares: Floats  # sᵀs
    pair: Floats  # the products of the fitted values' two powers
    scores: Floats  # sᵀe
    rss: float

    @classmethod
    async def measure(cls, powers: TrialPowers, df_residual: float) -> "Curves":
        def sums(block: WithPowers) -> tuple[Floats, Floats, Floats, Floats, float]:
            rows, values = block
            weighted = scaled(values, rows.batch.frequencies * rows.roots**2)
            frequencies = rows.batch.frequencies
            return (
                rows.q.transposed_times(weighted),
                np.vecdot(weighted.T, values.T),
                weighted[:, _FITTED].T @ values[:, _FITTED],
                (frequencies * rows.roots * rows.pearson) @ values,
                float(frequencies @ rows.pearson**2),
            )

        return cls(powers, df_residual, *await summed(sums))

    async def robust_z(self, curve: Curve) -> float:
        """The curve's HC3 z-value, which neither one odd row nor unequal variance can raise."""
        explained = curve.share * self.rss
        powers = self.powers
        inside = self.overlap @ curve.mixture

        def variance(rows: WorkingRows) -> tuple[float]:
            added = rows.roots * (powers(rows) @ curve.mixture - rows.q.times(inside))
            slack = np.maximum(1 - rows.leverage - added**2 / explained, 1 - FULL_LEVERAGE)
            errors = added / explained * (rows.pearson - added) / slack
            return (float(rows.batch.frequencies @ errors**2),)

        return float(1 / np.sqrt((await summed(variance))[0]))

    @cached_property
    def reset(self) -> Curve:
        """Ramsey's test: the square and cube of the fitted values."""
        pair = self.pair
        mixture, overlap = np.zeros(len(self.scores)), self.overlap[:, _FITTED]
        if not np.isfinite(pair).all():
            return self._curve(mixture, 0)
        values, vectors = eigh(pair - overlap.T @ overlap, check_finite=False)
        new = values > _NEW * pair.trace()
        mixture[_FITTED] = vectors[:, new] @ (self.scores[_FITTED] @ vectors[:, new] / values[new])
        return self._curve(mixture, int(new.sum()))

    @cached_property
    def by_column(self) -> dict[int, Curve]:
        """By design column, the few whose squares explain most, best first."""
        outside = self.squares - np.sum(self.overlap**2, axis=0)
        slopes = np.where(outside > _NEW * self.squares, self.scores / outside, 0)
        places = np.arange(len(slopes))
        best = np.argsort(-(slopes * self.scores)[_COLUMNS], kind="stable")[:_BEST_COLUMNS]
        return {
            int(column): self._curve(slopes * (places == place), 1)
            for column, place in zip(self.powers.columns[best], places[_COLUMNS][best], strict=True)
            if slopes[place]
        }

    def _curve(self, mixture: Floats, added: int) -> Curve:
        df = self.df_residual - added
        if not added or df <= 0:
            return Curve(Test(), 0, mixture)
        share = min(float(mixture @ self.scores) / self.rss, 1 - 1e-15)
        f = share / added / ((1 - share) / df)
        return Curve(Test(f, float(fdtrc(added, df, f))), share, mixture)
