"""Tests of the Pearson residuals' shape and order, each from sums over row blocks."""

from dataclasses import dataclass
from itertools import accumulate
from operator import mul

import numpy as np
from scipy.special import chdtrc, ndtr

from betahat.arrays import Floats, empty_beside, scaled
from betahat.blocks import Blocks, total
from betahat.inference.coefficients import Test
from betahat.inference.influence import WorkingRows


@dataclass(frozen=True)
class Shape:
    """The sums of the residuals' powers 0 to 4."""

    sums: Floats

    @classmethod
    def of(cls, residuals: Floats, copies: Floats) -> "Shape":
        return cls(
            np.array(
                [copies.sum(), *(copies @ power for power in accumulate([residuals] * 4, mul))]
            )
        )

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
class _Differences:
    """Sums over the differences D·[U, e] of neighbouring rows."""

    head: Floats  # up to two rows from each end, which meet those of the neighbouring blocks
    tail: Floats
    squares: float  # Σ e²
    products: Floats  # (D·[U, e])ᵀ·(D·[U, e])
    lagged: float  # Σ of each difference of U times the next

    @classmethod
    def of(cls, u: Floats, e: Floats) -> "_Differences":
        steps = empty_beside(u[1:], u.shape[1] + 1)
        np.subtract(u[1:], u[:-1], out=steps[:, :-1])
        steps[:, -1] = np.diff(e)
        head, tail = (np.column_stack([u[end], e[end]]) for end in (np.s_[:2], np.s_[-2:]))
        lagged = np.einsum("ij,ij->", steps[:-1, :-1], steps[1:, :-1])
        return cls(head, tail, float(e @ e), steps.T @ steps, lagged)

    def merge(self, later: "_Differences") -> "_Differences":
        seam, gap = (
            np.diff(np.vstack([self.tail, later.head]), axis=0),
            later.head[0] - self.tail[-1],
        )
        return _Differences(
            np.vstack([self.head, later.head])[:2],
            np.vstack([self.tail, later.tail])[-2:],
            self.squares + later.squares,
            self.products + later.products + np.outer(gap, gap),
            self.lagged + later.lagged + float(np.vdot(seam[:-1, :-1], seam[1:, :-1])),
        )


def durbin_watson(rows: Blocks[WorkingRows], n: int, sigma: float) -> Test:
    """d = eᵀAe/eᵀe for A = DᵀD, against positive autocorrelation in the rows' order.

    The p-value is the normal one from d's exact mean and variance, as `lmtest::dwtest` gives from
    100 rows on. They need tr(UᵀAU), tr((UᵀAU)²) and tr(UᵀA²U) for the orthonormal design U.
    The last is tr((DU)ᵀ·DDᵀ·DU), where DDᵀ has the bands (−1, 2, −1).
    """
    sums = rows.reduce(
        lambda r: _Differences.of(scaled(r.q, r.roots), r.pearson / sigma), _Differences.merge
    )
    statistic, uau = float(sums.products[-1, -1] / sums.squares), sums.products[:-1, :-1]
    df = n - len(uau)
    if n < 5 or df < 2:
        return Test(statistic)

    p = 2 * (n - 1) - np.trace(uau)
    q = 2 * (3 * n - 4) - 4 * (np.trace(uau) - sums.lagged) + np.sum(uau * uau)
    mean = p / df
    variance = 2 * (q - p * mean) / (df * (df + 2))
    return Test(statistic, float(ndtr((statistic - mean) / np.sqrt(variance))))
