"""Tests of the Pearson residuals' shape and order, each from sums over row blocks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from betahat.arrays import Floats
from betahat.blocks import Blocks, total
from betahat.inference.coefficients import Test
from betahat.inference.influence import WorkingRows


@dataclass(frozen=True)
class Shape:
    """The sums of the residuals' powers 0 to 4."""

    sums: Floats

    @classmethod
    def of(cls, residuals: Floats, copies: Floats) -> "Shape":
        return cls(copies @ np.vander(residuals, 5, increasing=True))

    def without(self, residuals: Floats, copies: Floats) -> "Shape":
        return Shape(self.sums - Shape.of(residuals, copies).sums)

    def skew_and_excess_kurtosis(self) -> tuple[float, float]:
        _, mean, second, third, fourth = self.sums / self.sums[0]
        variance = second - mean**2
        skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2
        return float(skew), float(kurtosis - 3)

    def jarque_bera(self) -> Test:
        skew, excess = self.skew_and_excess_kurtosis()
        statistic = float(self.sums[0] / 6 * (skew**2 + excess**2 / 4))
        return Test(statistic, float(chdtrc(2, statistic)))


def residual_shape(rows: Blocks[WorkingRows], sigma: float) -> Shape:
    return Shape(*total(rows, lambda r: (Shape.of(r.pearson / sigma, r.batch.copies).sums,)))


@dataclass(frozen=True)
class _Lags:
    """Products of each row of [u, e] with the rows one and two before it."""

    head: Floats  # up to two rows from each end, which meet those of the neighbouring blocks
    tail: Floats
    same: float  # Σ e²
    one: Floats  # Σ vᵢ·vᵢ₊₁ᵀ
    two: float  # Σ uᵢ·uᵢ₊₂

    @classmethod
    def of(cls, v: Floats) -> "_Lags":
        two = np.einsum("ij,ij->", v[:-2, :-1], v[2:, :-1])
        return cls(v[:2], v[-2:], float(v[:, -1] @ v[:, -1]), v[:-1].T @ v[1:], two)

    def merge(self, later: "_Lags") -> "_Lags":
        seam = _Lags.of(np.vstack([self.tail, later.head]))
        return _Lags(
            np.vstack([self.head, later.head])[:2],
            np.vstack([self.tail, later.tail])[-2:],
            self.same + later.same,
            self.one + later.one + np.outer(self.tail[-1], later.head[0]),
            self.two + later.two + seam.two,
        )


def durbin_watson(rows: Blocks[WorkingRows], n: int, sigma: float) -> Test:
    """d = eᵀAe/eᵀe, against positive autocorrelation in the rows' order.

    The p-value is the normal one from d's exact mean and variance, as `lmtest::dwtest` gives from
    100 rows on. They need tr(UᵀAU), tr(UᵀA²U) and tr((UᵀAU)²) for the orthonormal design U,
    where A has the bands (−1, 2, −1) and A² the bands (1, −4, 6, −4, 1), but for their corners.
    """
    lags = rows.reduce(
        lambda r: _Lags.of(np.column_stack([r.q * r.roots[:, None], r.pearson / sigma])),
        _Lags.merge,
    )
    ends, neighbours = np.array([lags.head[0], lags.tail[-1]]), [lags.head[-1], lags.tail[0]]
    rank = ends.shape[1] - 1
    bands = lags.one + lags.one.T + ends.T @ ends
    statistic = float(2 - bands[-1, -1] / lags.same)
    if n < 5 or n - rank < 2:
        return Test(statistic)

    uau = 2 * np.eye(rank) - bands[:-1, :-1]
    corners = np.sum((ends * (2 * np.array(neighbours) - 4 * ends))[:, :-1])
    uaau = 6 * rank - 8 * np.trace(lags.one[:-1, :-1]) + 2 * lags.two + corners
    p = 2 * (n - 1) - np.trace(uau)
    q = 2 * (3 * n - 4) - 2 * uaau + np.sum(uau * uau)
    mean = p / (n - rank)
    variance = 2 * (q - p * mean) / ((n - rank) * (n - rank + 2))
    return Test(statistic, float(ndtr((statistic - mean) / np.sqrt(variance))))
