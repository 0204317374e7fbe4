"""The coefficients in which a shaped penalty is solved: one with factors, bounds or monotone terms.

The columns are scaled by powers of two, and those of a chain not at all. So a coefficient that
meets its bound or its neighbour in the solver's units does so exactly in the user's.
"""

from dataclasses import dataclass

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.coded_matrix import CodedMatrix
from betahat.data.moments import ColumnMoments
from betahat.likelihoods.penalties import Penalty, Strength
from betahat.likelihoods.regions import Region, Shape
from betahat.solvers.constrained import SparseCurvature, on_face, orthant
from betahat.solvers.penalised import Range, Standardisation, evenness, l2_range, shrunken_df
from betahat.solvers.quadratic import Curvature
from betahat.solvers.sparse_quadratic import SparseQuadratic


@dataclass(frozen=True)
class Coordinates:
    """θ = units·β, but for the intercept, which is that of the centred columns."""

    column_moments: ColumnMoments
    scaling: Standardisation
    units: Floats  # like the next three, by entry of θ
    rates: Floats  # the penalty falls on rates·θ
    factors: Floats
    region: Region
    intercept: bool
    pattern: CodedMatrix | None  # of coded columns, whose curvature is kept sparse

    @classmethod
    def of(
        cls,
        columns: ColumnMoments,
        shape: Shape,
        *,
        intercept: bool,
        standardize: bool,
        pattern: CodedMatrix | None = None,
        outputs: int = 1,
    ) -> "Coordinates":
        """With several `outputs`, the shape must have no chains."""
        plain = Standardisation.of(columns, intercept=intercept, standardize=standardize)
        varies, region = np.isfinite(plain.scale), shape.region
        sizes = np.where(varies, plain.scale, 1)
        units = np.where(region.chained[1:], 1, np.ldexp(1.0, np.frexp(sizes)[1]))
        rates = np.where(varies, plain.rates * sizes, float(not standardize)) / units
        is_centred = pattern is None or np.isin(np.arange(len(units)) + 1, pattern.places)
        scale = np.where(varies | np.logical_not(is_centred), units, np.inf)
        units, rates = np.append(1, units), np.append(0, rates)
        lower, upper = region.lower * units, region.upper * units
        # One that is constant and not centred would else share the intercept's value at no cost.
        is_idle = np.append(False, ~varies & np.logical_not(is_centred)) & ~region.chained
        lower[is_idle] = upper[is_idle] = np.clip(0, lower, upper)[is_idle]
        if not intercept:
            lower[0] = upper[0] = 0
        return cls(
            columns,
            Standardisation(plain.centre * is_centred, scale, rates[1:]),
            np.tile(units, outputs),
            np.tile(rates, outputs),
            np.tile(shape.factors, outputs),
            Region(np.tile(lower, outputs), np.tile(upper, outputs), region.chains),
            intercept,
            pattern,
        )

    def penalty(self, strength: Strength) -> Penalty:
        rates = self.factors * self.rates
        return Penalty(strength.l1 * rates, strength.l2 * rates * self.rates, region=self.region)

    @property
    def origin(self) -> Floats:
        """As near to 0 as the bounds allow."""
        return self.region.nearest(0 * self.units)

    @property
    def infinite_penalty(self) -> Penalty:
        region = self.region.holding(self.factors > 0, self.origin)
        return Penalty.zero(len(self.units), region)

    def largest_l1(self, gradient: Floats) -> float:
        """From the gradient under the infinite penalty. No stronger one changes the fit."""
        rates = self.penalty(Strength(1, 0)).l1
        return float((np.abs(gradient[rates > 0]) / rates[rates > 0]).max(initial=0))

    def l2_range(self, curvatures: Floats, steps: int, floor: float) -> Range:
        """From the diagonal of the loss's curvature."""
        l2 = self.penalty(Strength(0, 1)).l2
        is_shrunk = (l2 > 0) & (curvatures > 0)
        halving = curvatures[is_shrunk] / l2[is_shrunk]
        return l2_range(np.append(halving / 10, halving.sum()), steps, floor * evenness(halving))

    def restore(self, theta: Floats) -> Floats:
        beta = self.region.nearest(theta) / self.units
        beta = beta.reshape(-1, len(self.scaling.centre) + 1)
        beta[:, 0] -= beta[:, 1:] @ self.scaling.centre
        return beta + 0.0  # which has no negative zeros

    def effective_df(
        self, curvature: Curvature | SparseCurvature, theta: Floats, strength: Strength
    ) -> float:
        """Of the fit on θ's face, intercepts and all."""
        penalty = self.penalty(strength)
        if not len((face := orthant(penalty, theta).face(theta)).moving):
            return 0.0
        l2 = penalty.l2 @ face.spanning
        if not isinstance(curvature, SparseCurvature):
            return shrunken_df(on_face(curvature, face), l2)
        assert self.pattern is not None
        own, numbers = curvature.on(face), np.flatnonzero(np.isin(face.moving, self.pattern.places))
        usable = own.diagonal > 0
        # A floor under the penalty counts a free direction without curvature as 0.
        l2 = np.maximum(l2, 1e-10 * own.diagonal) if l2.any() else l2
        return SparseQuadratic(own.gram, usable, own.term).effective_df(usable, l2, numbers)

    @property
    def longest_term(self) -> Ints:
        assert self.pattern is not None
        return self.pattern.codes.longest_term(np.ones(len(self.units), np.bool_))
