"""A mean loss as a function of coefficients θ, which have a row for each of the loss's outputs."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from betahat.arrays import Floats, Ints, product, take_columns
from betahat.batch import Batch, Batches, affine, with_ones
from betahat.blocks import mapped, total
from betahat.errors import OptionError
from betahat.limits import Limits
from betahat.losses import Loss


class Point(NamedTuple):
    theta: Floats
    loss: float  # the mean; infinite where θ is not allowed
    gradient: Floats


@dataclass(frozen=True)
class Objective:
    """θ multiplies columns Z that have size 1 and include any constant.

    Z is the batches' x or, with a `basis`, [1, x]·basis. That product is then never formed: the
    basis is applied to θ and to the sums, which costs the square of its condition number.
    """

    batches: Batches
    rows: int
    weight: float
    loss: Loss
    limits: Limits
    basis: Floats | None = None

    def explicit(self) -> "Objective":
        """The same, with Z as the batches' x."""
        if (basis := self.basis) is None:
            return self
        rotated = mapped(self.batches, lambda batch: replace(batch, x=affine(batch.x, basis)))
        kept = self.limits.keep_beside(rotated, self.rows * basis.shape[1])
        return replace(self, batches=kept, basis=None)

    def times(self, batch: Batch, theta: Floats) -> Floats:
        """Z·θᵀ"""
        if self.basis is None:
            return product(batch.x, theta.T)
        return affine(batch.x, self.basis @ theta.T)

    def _back(self, batch: Batch, values: Floats) -> Floats:
        """valuesᵀ·W·Z"""
        weighted = values.T * batch.weights
        if self.basis is None:
            return weighted @ batch.x
        return np.column_stack([weighted.sum(axis=1), weighted @ batch.x]) @ self.basis

    def eta(self, batch: Batch, theta: Floats) -> Floats:
        return self.times(batch, theta) + batch.offset[:, None]

    def at(self, theta: Floats) -> Point:
        def sums(batch: Batch) -> tuple[float, Floats]:
            losses, slopes = self.loss.evaluate(batch.y, self.eta(batch, theta))
            return float(batch.weights @ losses), self._back(batch, slopes)

        loss, gradient = total(self.batches, sums)
        finite = np.isfinite(loss) and np.isfinite(gradient).all()
        return Point(theta, loss / self.weight if finite else np.inf, gradient / self.weight)

    def hessian(
        self, theta: Floats, columns: Ints | None = None, *, expected: bool = False
    ) -> Floats:
        """`columns` are for an objective without a basis. θ must be zero in the others."""

        def block(batch: Batch) -> tuple[Floats]:
            if columns is not None:
                batch = replace(batch, x=take_columns(batch.x, columns))
            eta = self.eta(batch, theta if columns is None else theta[:, columns])
            if self.basis is not None:
                batch = replace(batch, x=with_ones(batch.x))
            return (self.loss.hessian(batch, eta, expected=expected),)

        matrix = total(self.batches, block)[0] / self.weight
        if self.basis is None:
            return matrix
        change: Floats = block_diag(*[self.basis] * self.loss.outputs)
        return change.T @ matrix @ change

    def start(self) -> Point:
        """The best of a few guesses at η, each projected on the columns, which are orthogonal."""
        loss = self.loss
        sums, offset = total(
            self.batches, lambda b: (b.weights @ loss.indicators(b.y), b.weights @ b.offset)
        )
        means, mean_offset = sums[None] / self.weight, offset / self.weight
        least_offset = self.batches.reduce(lambda b: float(b.offset.min()), min)
        constant = loss.link_of(means)

        def projections(batch: Batch) -> tuple[Floats, ...]:
            halfway = loss.link_of((loss.indicators(batch.y) + means) / 2)
            guesses = [halfway - batch.offset[:, None], constant - mean_offset]
            if least_offset < mean_offset:  # for links that allow only a positive η
                guesses.append(constant - least_offset)
            return tuple(self._back(batch, np.broadcast_to(eta, halfway.shape)) for eta in guesses)

        points = [self.at(sums / self.weight) for sums in total(self.batches, projections)]
        best = min(points, key=lambda point: point.loss)
        if not np.isfinite(best.loss):
            raise OptionError(
                "No coefficients were found that keep every mean in the family's range. Use the "
                "family's default `link`, or keep the intercept.",
                "model.link",
            )
        return best
