"""The triangular factor R of the weighted matrix [1, x, y], and the rank that it reveals."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cholesky, qr, solve_triangular, svdvals

from betahat.arrays import Bools, Floats
from betahat.batch import Batch, Batches
from betahat.moments import Moments

SMALL = 50_000  # cells: below this, full accuracy takes no time worth saving
WELL_CONDITIONED = 1e2  # the Gram route loses the square of this: four digits
# On unit-length columns, exact collinearity leaves under 2e-14 and NIST's Filip has 1e-9.
_COLLINEAR = 1e-12


def gram_factor(batches: Batches, intercept: bool) -> Floats | None:
    """R by Cholesky, in a third of the time of QR. None where that would cost digits."""
    moments = Moments.of(batches)
    products = moments.products(centred=intercept)
    if intercept and not moments.spread().deviation.all():
        return None
    try:
        upper = cholesky(products, check_finite=False)
    except LinAlgError:
        return None
    nearly_exact_fit = upper[-1, -1] * WELL_CONDITIONED < np.sqrt(products[-1, -1])
    if nearly_exact_fit or condition_number(upper[:-1, :-1]) > WELL_CONDITIONED:
        return None
    factor = np.zeros((len(upper) + 1,) * 2)
    factor[intercept : len(upper) + intercept, 1:] = upper
    if intercept:
        factor[0] = np.sqrt(moments.weight) * np.append(1, moments.mean)
    return factor


def qr_factor(batches: Batches, intercept: bool) -> Floats:
    """R by merging each block's own (TSQR). Without an intercept, its column is zero."""

    def of_batch(batch: Batch) -> Floats:
        stacked = np.empty((len(batch.y), batch.x.shape[1] + 2), order="F")
        stacked[:, 0], stacked[:, 1:-1], stacked[:, -1] = intercept, batch.x, batch.y - batch.offset
        stacked *= np.sqrt(batch.weights)[:, None]
        return _upper(stacked[:, not intercept :])

    factor = batches.reduce(of_batch, lambda a, b: _upper(np.vstack([a, b])))
    return factor if intercept else np.column_stack([np.zeros(len(factor)), factor])


def factor(batches: Batches, intercept: bool) -> Floats:
    quick = gram_factor(batches, intercept)
    return qr_factor(batches, intercept) if quick is None else quick


def _upper(matrix: Floats) -> Floats:
    _, upper = qr(matrix, mode="raw", overwrite_a=True, check_finite=False)
    return np.asarray(upper, np.float64)


def condition_number(matrix: Floats) -> float:
    """With each column scaled to unit length, so that it does not depend on units."""
    if not matrix.size:
        return 1.0
    values = svdvals(matrix / np.linalg.norm(matrix, axis=0), check_finite=False)
    return float(values[0] / values[-1])


@dataclass(frozen=True)
class Triangle:
    """R for the columns that are not aliased."""

    kept: Bools  # over the intercept and the design columns
    upper: Floats
    projection: Floats  # of y on the orthonormal columns
    residual: float  # the length of the rest of y

    @classmethod
    def of(cls, factor: Floats) -> "Triangle":
        """Goes from left to right, as R does, so that of collinear columns the later is dropped."""
        lengths = np.linalg.norm(factor, axis=0)
        lengths[lengths == 0] = 1
        unit = factor / lengths
        kept = np.zeros(len(lengths) - 1, np.bool_)
        rank = 0
        for column in range(len(kept)):
            if _is_independent(unit, kept, rank, column):
                _reflect(unit[rank : column + 1, column:])
                kept[column] = True
                rank += 1
        y = unit[:, -1] * lengths[-1]
        upper = unit[:rank, :-1][:, kept] * lengths[:-1][kept]
        return cls(kept, upper, y[:rank], float(np.linalg.norm(y[rank:])))

    @property
    def rank(self) -> int:
        return len(self.upper)

    def padded(self, values: Floats) -> Floats:
        """Rows for the kept columns, with zeros put in for the others."""
        every = np.zeros((len(self.kept), *values.shape[1:]))
        every[self.kept] = values
        return every

    def root(self) -> Floats:
        """R⁻¹, padded: [1, x]·root has orthonormal columns, and root·rootᵀ = (XᵀWX)⁻¹."""
        return self.padded(solve_triangular(self.upper, np.eye(self.rank), check_finite=False))


def _is_independent(unit: Floats, kept: Bools, rank: int, column: int) -> bool:
    pivot = np.linalg.norm(unit[rank : column + 1, column])
    if not _COLLINEAR < pivot < 1e-2:
        return bool(pivot > _COLLINEAR)
    # A small difference of large columns (end − start) is as noisy as they are, so the pivot is
    # weighed against the size of the combination that nearly makes this column.
    earlier = unit[:rank, :-1][:, kept]
    combination = solve_triangular(earlier, unit[:rank, column], check_finite=False)
    return bool(pivot > _COLLINEAR * max(1, np.linalg.norm(combination) / 10))


def _reflect(block: Floats) -> None:
    """Zeroes the first column below its top, in place, by a Householder reflection."""
    if block[1:, 0].any():
        normal = block[:, 0].copy()
        normal[0] += np.copysign(np.linalg.norm(normal), normal[0])
        block -= np.outer(normal, 2 / (normal @ normal) * (normal @ block))
        block[1:, 0] = 0
