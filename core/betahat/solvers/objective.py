"""A mean loss as a function of coefficients θ, which have a row for each of the loss's outputs.

With η = Z·θᵀ + offset, it is f = Σ w·ℓ(y, η)/Σw. Its gradient is (∂ℓ/∂η)ᵀ·W·Z/Σw, and with one
output its Hessian is Zᵀ·diag(w·∂²ℓ/∂η²)·Z/Σw. All are sums over rows, so one pass gives them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import block_diag

from betahat.data.arrays import Floats, Ints, Sparse, every, scaled
from betahat.data.batch import Batch, Batches, Size
from betahat.data.block_root import Root
from betahat.data.blocks import mapped
from betahat.data.coded_matrix import coded
from betahat.data.codes import with_transpose
from betahat.data.limits import Limits
from betahat.data.matrix import DenseMatrix
from betahat.data.summaries import Summary, all_together, run, summed, total
from betahat.errors import OptionError
from betahat.likelihoods.losses import GlmLoss, Loss

CurvatureKind: TypeAlias = Literal["observed", "expected", "sparse"]
_Sums: TypeAlias = tuple[float, Floats, Any]


class Point(NamedTuple):
    theta: Floats
    loss: float  # the mean; infinite where θ is not allowed
    gradient: Floats
    hessian: Floats | None = None  # the observed curvature, if the same pass was asked for it
    information: Floats | None = None  # the expected one, likewise
    sparse: Sparse | None = None  # of coded columns: the observed one, before any basis


class TargetSums(NamedTuple):
    """Weighted, but for the extremes. The constant fits and the first guesses come from these."""

    weight: float
    indicators: Floats
    offset: float
    exposure: float  # of e to the offset
    offset_range: tuple[float, float]
    y_range: tuple[float, float]

    @classmethod
    def summary(cls, loss: Loss) -> "Summary[Batch, TargetSums]":
        def of_batch(batch: Batch) -> TargetSums:
            y, weights, offset = batch.y, batch.weights, batch.offset
            sums = weights.sum(), weights @ loss.indicators(y), float(weights @ offset)
            exposure = float(weights @ np.exp(offset)) if offset.any() else sums[0]
            return cls(*sums, exposure, (offset.min(), offset.max()), (y.min(), y.max()))

        return Summary(of_batch, cls._merge)

    def _merge(self, other: "TargetSums") -> "TargetSums":
        def spanning(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
            return min(a[0], b[0]), max(a[1], b[1])

        return TargetSums(
            self.weight + other.weight,
            self.indicators + other.indicators,
            self.offset + other.offset,
            self.exposure + other.exposure,
            spanning(self.offset_range, other.offset_range),
            spanning(self.y_range, other.y_range),
        )

    def best_constant(self, loss: Loss) -> Floats | None:
        """The intercepts of the fit without features, where they have a closed form."""
        means = self.indicators[None] / self.weight
        if any(self.offset_range):
            if not (isinstance(loss, GlmLoss) and loss.is_log_linear):
                return None
            means = self.indicators[None] / self.exposure
        low, high = loss.mean_range if isinstance(loss, GlmLoss) else (0, 1)
        constant = loss.link_of(means)[0]
        is_inside = ((means > low) & (means < high)).all() and np.isfinite(constant).all()
        return constant if is_inside else None


@dataclass(frozen=True)
class Objective:
    """θ multiplies columns Z that have size 1 and include any constant.

    Z is the batches' matrix X or, with a `basis`, X·basis. That product is then never formed: the
    basis is applied to θ and to the sums, which costs the square of its condition number.
    """

    batches: Batches
    size: Size
    targets: TargetSums
    loss: Loss
    limits: Limits
    basis: Root | None = None
    intercept: bool = True  # if false, Z's column of ones counts as zeros

    @property
    def longest_row(self) -> float:
        """A bound on the length of a row of Z, if its columns are orthonormal: leverage is ≤ 1."""
        return float(np.sqrt(self.size.weight / self.size.least_weight))

    def explicit(self) -> "Objective":
        """The same, with Z as the batches' x."""
        if not isinstance(basis := self.basis, np.ndarray):
            return self
        rotated = mapped(self.batches, lambda batch: replace(batch, x=batch.x.in_basis(basis)))
        kept = self.limits.keep_beside(rotated, self.size.rows * basis.shape[1])
        return replace(self, batches=kept, basis=None)

    def without_features(self) -> "Objective":
        """Z is only a column of ones."""
        bare = mapped(self.batches, lambda b: replace(b, x=DenseMatrix(b.cells[:, :0])))
        batches = self.limits.keep_beside(bare, self.size.rows)
        return replace(self, batches=batches, basis=None, intercept=True)

    def times(self, batch: Batch, theta: Floats) -> Floats:
        """Z·θᵀ"""
        return batch.x.times(theta.T if self.basis is None else self.basis @ theta.T)

    def transposed_times(self, batch: Batch, values: Floats) -> Floats:
        """valuesᵀ·W·Z"""
        sums = batch.x.transposed_times(scaled(values, batch.weights)).T
        if not self.intercept:
            sums[:, 0] = 0
        return sums if self.basis is None else sums @ self.basis

    def eta(self, batch: Batch, theta: Floats) -> Floats:
        return self.times(batch, theta) + batch.offset[:, None]

    def at(self, theta: Floats, curvature: CurvatureKind | None = None) -> Point:
        """The loss, its gradient and any curvature, in one pass."""
        return self._point(
            theta, curvature, *total(self.batches, partial(self._sums, theta, curvature))
        )

    def _sums(self, theta: Floats, curvature: CurvatureKind | None, batch: Batch) -> _Sums:
        eta, expected = self.eta(batch, theta), curvature == "expected"
        losses, slopes = self.loss.evaluate(batch.y, eta)
        matrix: Any = 0
        if curvature == "sparse":
            curvatures = self.loss.curvature_times(batch.y, eta, slopes)(batch.weights[:, None])
            matrix = coded(batch.x).scaled_half_gram(curvatures[:, 0])
        elif curvature:
            matrix = self.loss.hessian(batch, eta, slopes, expected=expected)
        return float(batch.weights @ losses), self.transposed_times(batch, slopes), matrix

    def _point(
        self,
        theta: Floats,
        curvature: CurvatureKind | None,
        loss: float,
        gradient: Floats,
        matrix: Any,
    ) -> Point:
        weight, is_finite = self.size.weight, isfinite(loss) and every(np.isfinite(gradient))
        return Point(
            theta,
            loss / weight if is_finite else np.inf,
            gradient / weight,
            self.in_theta(matrix) if curvature == "observed" else None,
            self.in_theta(matrix) if curvature == "expected" else None,
            with_transpose(matrix / weight) if curvature == "sparse" else None,
        )

    def hessian(
        self, theta: Floats, columns: Ints | None = None, *, expected: bool = False
    ) -> Floats:
        """`columns` start with 0, and need an objective without a basis. θ is 0 in the others."""

        def block(batch: Batch) -> tuple[Floats]:
            if columns is not None:
                batch = replace(batch, x=batch.x.take_columns(columns[1:] - 1))
            eta = self.eta(batch, theta if columns is None else theta[:, columns])
            return (self.loss.hessian(batch, eta, expected=expected),)

        return self.in_theta(total(self.batches, block)[0])

    def in_theta(self, sums: Floats) -> Floats:
        """The mean curvature in θ, from its sum in the coefficients of the batches' matrix."""
        matrix = sums / self.size.weight
        if not self.intercept:
            ones = slice(None, None, len(matrix) // self.loss.outputs)
            matrix[ones] = matrix[:, ones] = 0
        if self.basis is None:
            return matrix
        assert isinstance(self.basis, np.ndarray)
        change: Floats = block_diag(*[self.basis] * self.loss.outputs)
        return change.T @ matrix @ change

    def start(self, curvature: CurvatureKind | None = None) -> Point:
        return self.best_of(self.guesses(), curvature)

    def guesses(self) -> list[Floats]:
        """A few at η, each projected on the columns, which are orthogonal."""
        loss, weight, least_offset = self.loss, self.size.weight, self.targets.offset_range[0]
        means, mean_offset = self.targets.indicators[None] / weight, self.targets.offset / weight
        constant = loss.link_of(means)

        def projections(batch: Batch) -> tuple[Floats, ...]:
            halfway = loss.link_of((loss.indicators(batch.y) + means) / 2)
            guesses = [halfway - batch.offset[:, None], constant - mean_offset]
            if least_offset < mean_offset:  # for links that allow only a positive η
                guesses.append(constant - least_offset)
            return tuple(
                self.transposed_times(batch, np.broadcast_to(eta, halfway.shape)) for eta in guesses
            )

        return [sums / weight for sums in total(self.batches, projections)]

    def best_of(self, guesses: Sequence[Floats], curvature: CurvatureKind | None = None) -> Point:
        each = all_together(summed(partial(self._sums, theta, curvature)) for theta in guesses)
        found = zip(guesses, run(self.batches, each), strict=True)
        points = [self._point(theta, curvature, *sums) for theta, sums in found]
        best = min(points, key=lambda point: point.loss)
        if not np.isfinite(best.loss):
            raise out_of_range()
        return best


def out_of_range() -> OptionError:
    return OptionError(
        "No coefficients were found that keep every mean in the family's range. Use the family's "
        "default `link`, or keep the intercept.",
        "model.link",
    )
