"""What a model's smooths and random intercepts came to: curves, levels and tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.encoding.encoder import Part, Shrunk
from betahat.encoding.expressions import Cell
from betahat.encoding.variables import Smooth, Spline
from betahat.estimation.predictors import Linear, linear_part
from betahat.estimation.results import Shrinkage
from betahat.inference.coefficients import WaldTable, wald_table
from betahat.inference.covariance import Covariance, Test
from betahat.pipeline.model import Model

_POINTS = 101


class Curve(NamedTuple):
    x: Floats
    figures: WaldTable  # on the scale of the link


@dataclass(frozen=True)
class ShrunkTerm:
    model: Model
    shrunk: Shrunk
    found: Shrinkage

    @property
    def label(self) -> str:
        return self.shrunk.label

    @property
    def part(self) -> Part:
        encoder = self.model.encoder
        return encoder.parts[encoder.terms[self.shrunk.term].parts[0]]

    @property
    def size(self) -> int:
        """A smooth's columns, or a factor's levels."""
        return self.part.width(False) - (not self.shrunk.is_smooth)

    def levels(self) -> WaldTable:
        """Of a random intercept. A level is no parameter, so it has no test."""
        linear, covariance, level = self._posterior
        columns = self._columns[: self.size]
        errors = covariance.std_errors()[columns]
        figures = wald_table(linear.coefficients[columns], errors, covariance.df, level)
        untested = np.full(self.size, np.nan)
        return figures._replace(statistic=untested, p_value=untested)

    def curve(self) -> Curve:
        """Of a smooth, over its training range. It averages 0 on the training rows."""
        linear, covariance, level = self._posterior
        knots = self.knots
        x = np.union1d(np.linspace(knots[0], knots[-1], _POINTS), self._along_knots())
        basis, among = self._basis(x), self._columns
        errors = covariance.of_combinations(among, basis).std_errors()
        return Curve(
            x, wald_table(basis @ linear.coefficients[among], errors, covariance.df, level)
        )

    def test(self) -> tuple[int, Test]:
        """That a smooth is flat: Wald's test of its values, at about the rank that it uses.

        The directions that the penalty has all but removed would only dilute it (Wood, 2013). The
        rank is rounded up, and the strengths count as known, so the p-value is approximate.
        """
        (linear, covariance, _), among = self._posterior, self._columns
        if covariance.unknown[among].any() or any(
            np.isin(among, [*own.pivots, *own.others]).any() for own in self.model.fit.undetermined
        ):
            return 0, Test()
        upper = np.linalg.qr(self._basis(self._along_knots()), mode="r")
        directions = np.linalg.svd(upper @ covariance.rows(among), full_matrices=False).U
        rank = int(np.clip(np.ceil(self.found.test_df - 0.05), 1, self.size))
        combinations = directions[:, :rank].T @ upper
        tested = covariance.of_combinations(among, combinations)
        estimates = combinations @ linear.coefficients[among]
        return tested.wald(estimates, np.arange(rank), np.empty((rank, 0)))

    @property
    def argument(self) -> str:
        """What it is a smooth of."""
        return self._smooth.argument

    @property
    def knots(self) -> Floats:
        return self._smooth.knots

    def _along_knots(self) -> Floats:
        """Values that lie about as the training ones do."""
        places = np.arange(len(self.knots))
        return np.interp(np.linspace(0, places[-1], _POINTS), places, self.knots)

    def _basis(self, x: Floats) -> Floats:
        return Spline(Cell(0), self.knots, self._smooth.coefficients)(x[:, None])

    @property
    def _smooth(self) -> Smooth:
        assert isinstance(self.part.variable, Smooth)
        return self.part.variable

    @property
    def _columns(self) -> Ints:
        return np.arange(self.shrunk.columns.start, self.shrunk.columns.stop)

    @property
    def _posterior(self) -> tuple[Linear, Covariance, float]:
        """The predictor has all the coefficients and their covariance, unlike the table."""
        fit, linear = self.model.fit, linear_part(self.model.fit.predictor)
        assert linear.covariance is not None
        assert fit.coefficients is not None
        return linear, linear.covariance, fit.coefficients.level


def shrunk_terms(model: Model, *, smooth: bool) -> list[ShrunkTerm]:
    """The smooths, or else the random intercepts. An ensemble's members each have their own."""
    pairs = zip(model.encoder.shrunk, model.fit.shrinkage, strict=False)
    return [ShrunkTerm(model, own, found) for own, found in pairs if own.is_smooth == smooth]
