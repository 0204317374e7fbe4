"""The coordinates of a penalised fit: z = (x − centre)/scale, so that every column has size 1."""

from dataclasses import dataclass

import numpy as np

from betahat.arrays import Floats
from betahat.moments import Spread
from betahat.penalties import Strength
from betahat.solvers.quadratic import Penalty


@dataclass(frozen=True)
class Scaling:
    centre: Floats
    scale: Floats  # infinite for a column that cannot matter, which makes its z and its β zero
    rates: Floats  # the penalty falls on rates·θ, where θ are the coefficients of z

    @classmethod
    def of(cls, spread: Spread, *, intercept: bool, standardize: bool) -> "Scaling":
        mean, deviation = spread.mean[:-1], spread.deviation[:-1]
        scale = deviation if intercept else np.hypot(deviation, mean)
        unit = np.where(deviation > 0, deviation, scale) if standardize else np.ones_like(scale)
        rates = np.divide(unit, scale, out=np.ones_like(scale), where=scale > 0)
        return cls(mean * intercept, np.where(scale > 0, scale, np.inf), rates)

    def apply(self, x: Floats) -> Floats:
        z = x - self.centre
        z /= self.scale
        return z

    def penalty(self, strength: Strength) -> Penalty:
        return Penalty(strength.l1 * self.rates, strength.l2 * self.rates**2)

    def restore(self, constant: Floats | float, theta: Floats) -> Floats:
        """Coefficients in the original units, intercept first, along the last axis."""
        slopes = theta / self.scale
        return np.concatenate([(constant - slopes @ self.centre)[..., None], slopes], axis=-1)
