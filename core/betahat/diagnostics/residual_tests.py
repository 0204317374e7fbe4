"""Tests of the Pearson residuals' shape and order, each from sums over row blocks."""

from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from betahat.data.arrays import Floats, Ints, Sparse, empty_beside, scaled
from betahat.data.block_root import BlockRoot, Rotated
from betahat.data.coded_matrix import CodedMatrix
from betahat.data.summaries import Summary, known, listed, summed, together
from betahat.inference.covariance import Test
from betahat.inference.working_model import WorkingModel, WorkingRows


@dataclass(frozen=True)
class PowerSums:
    """The sums of the residuals' powers 0 to 4."""

    sums: Floats

    @classmethod
    def of(cls, residuals: Floats, frequencies: Floats) -> "PowerSums":
        powers = accumulate([residuals] * 4, mul)
        return cls(np.array([frequencies.sum(), *(frequencies @ power for power in powers)]))

    @classmethod
    async def measure(cls, sigma: float) -> "PowerSums":
        def sums(rows: WorkingRows) -> tuple[Floats]:
            return (cls.of(rows.pearson / sigma, rows.batch.frequencies).sums,)

        return cls(*await summed(sums))

    def without(self, residuals: Floats, frequencies: Floats) -> "PowerSums":
        return PowerSums(self.sums - PowerSums.of(residuals, frequencies).sums)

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


class Neighbours(NamedTuple):
    """Sums over each row and the next, which tell a series from a table that was merely sorted."""

    n_pairs: float
    products: float  # of their residuals
    product_squares: float
    in_one_cluster: float
    y_rises: float
    y_falls: float
    fitted_moves: float  # the pairs whose linear predictors differ
    fitted_sum: float
    fitted_squares: float
    step_squares: float  # of the linear predictor's change
    scaled_step_squares: float  # the same, on the residuals' scale
    step_products: float  # of that change and the residual's

    @classmethod
    async def measure(cls, sigma: float, clusters: tuple[str, ...]) -> "Neighbours":
        def sums(series: Floats) -> Floats:
            (residuals, roots, fitted), changes = series[:3], np.diff(series)
            (rise, _, step, y), share_a_cluster = changes[:4], (changes[4:] == 0).any(axis=0)
            products, scaled_step = residuals[1:] * residuals[:-1], roots[1:] * step
            return np.array(
                [
                    *(len(step), products.sum(), products @ products),
                    *map(np.count_nonzero, (share_a_cluster, y > 0, y < 0, step)),
                    *(fitted[1:].sum(), fitted[1:] @ fitted[1:], step @ step),
                    *(scaled_step @ scaled_step, scaled_step @ rise),
                ]
            )

        def of_block(rows: WorkingRows) -> tuple[Floats, Floats, Floats]:
            batch = rows.batch
            groups = [batch.groups[column] for column in clusters]
            standard = rows.pearson / sigma, rows.roots / sigma
            series = np.array([*standard, rows.eta - batch.offset, batch.y, *groups])
            return series[:, 0].copy(), sums(series), series[:, -1].copy()

        def merge(a: tuple[Floats, ...], b: tuple[Floats, ...]) -> tuple[Floats, Floats, Floats]:
            return a[0], a[1] + sums(np.column_stack([a[2], b[0]])) + b[1], b[2]

        return cls(*(await Summary(of_block, merge))[1])

    @property
    def robust_z(self) -> float:
        """Of the residuals' correlation. Two outliers side by side give only 1."""
        return float(self.products / np.sqrt(self.product_squares))

    @property
    def is_sorted_by_target(self) -> bool:
        """In such a table the fit jumps from row to row and the target does not follow, so each
        jump goes whole into the residual. In a series, the target follows, or the fit is smooth."""
        if self.fitted_moves < self.n_pairs / 4:
            return min(self.y_rises, self.y_falls) <= 0.05 * (self.y_rises + self.y_falls)
        variation = self.fitted_squares - self.fitted_sum**2 / self.n_pairs
        jumps = self.step_squares > 0.3 * variation  # rows in no order would give 2
        return jumps and self.step_products < -0.5 * self.scaled_step_squares


class _Traces(NamedTuple):
    statistic: float
    uau: float
    uau_squared: float
    uaau: float


async def durbin_watson(model: WorkingModel, n: int) -> Test:
    """Durbin and Watson's d = eᵀAe/eᵀe, for A = DᵀD and the differences D of adjacent rows.

    It tests against positive autocorrelation in the rows' order. The p-value is the normal one from
    d's exact mean and variance, as `lmtest::dwtest` gives from 100 rows on. They need tr(UᵀAU),
    tr((UᵀAU)²) and tr(UᵀA²U) for the orthonormal design U.
    """
    sigma, df = np.sqrt(model.dispersion), n - model.rank
    if isinstance(model.root, BlockRoot):
        traces = await _by_lags(model.root.of_formed, model.rank, sigma)
    else:
        traces = await _by_differences(sigma)
    if n < 5 or df < 2:
        return Test(traces.statistic)
    p = 2 * (n - 1) - traces.uau
    q = 2 * (3 * n - 4) - 2 * traces.uaau + traces.uau_squared
    mean = p / df
    variance = 2 * (q - p * mean) / (df * (df + 2))
    return Test(traces.statistic, float(ndtr((traces.statistic - mean) / np.sqrt(variance))))


async def _by_differences(sigma: float) -> _Traces:
    """tr(UᵀA²U) is tr((DU)ᵀ·DDᵀ·DU), where DDᵀ has the bands (−1, 2, −1)."""

    def of_block(rows: WorkingRows) -> _Differences:
        return _Differences.of(scaled(rows.q.dense(), rows.roots), rows.pearson / sigma)

    sums = await Summary(of_block, _Differences.merge)
    statistic, uau = float(sums.products[-1, -1] / sums.squares), sums.products[:-1, :-1]
    return _Traces(statistic, uau.trace(), np.sum(uau * uau), 2 * (uau.trace() - sums.lagged))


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
        lagged = float(np.vecdot(steps[:-1, :-1].T, steps[1:, :-1].T).sum())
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


async def _by_lags(root: BlockRoot, rank: float, sigma: float) -> _Traces:
    """Differences of codes are no codes, but A is 2·I − S, for an S that pairs neighbours.

    S has ones beside the diagonal and in its two end cells. So S² has ones two off the diagonal, 2
    on it, and ones that pair the first two rows, and the last two. UᵀU is I, unless a penalty has
    shrunk U.
    """

    def lags(x: CodedMatrix, roots: Floats, first: Ints | slice, second: Ints | slice) -> Sparse:
        return x.take(first).sparse_products(x.take(second), roots[first] * roots[second])

    def dots(x: CodedMatrix, roots: Floats, first: Ints | slice, second: Ints | slice) -> float:
        q = Rotated(x, root)
        return float(q.take(first).row_products(q.take(second)) @ (roots[first] * roots[second]))

    def within(rows: WorkingRows) -> tuple[Sparse, float, float, float]:
        assert isinstance(rows.q, Rotated)
        x, residuals = rows.q.x, rows.pearson / sigma
        return (
            lags(x, rows.roots, np.s_[:-1], np.s_[1:]),
            dots(x, rows.roots, np.s_[:-2], np.s_[2:]),
            float(np.sum(np.diff(residuals) ** 2)),
            float(residuals @ residuals),
        )

    def ends(rows: WorkingRows) -> tuple[CodedMatrix, Floats, Floats]:
        assert isinstance(rows.q, Rotated)
        chosen = np.unique(np.clip([0, 1, len(rows.q) - 2, len(rows.q) - 1], 0, len(rows.q) - 1))
        return rows.q.x.take(chosen), rows.roots[chosen], rows.pearson[chosen] / sigma

    def doubled_gram(rows: WorkingRows) -> tuple[Sparse]:
        assert isinstance(rows.q, Rotated)
        return (lags(rows.q.x, rows.roots, np.s_[:], np.s_[:]),)

    (near, far, steps, squares), seams, doubled = await together(
        summed(within), listed(ends), summed(doubled_gram) if rank < root.shape[1] else known(None)
    )
    matrices, *columns = zip(*seams, strict=True)
    x, (roots, residuals) = matrices[0].above(matrices[1:]), map(np.concatenate, columns)
    blocks, last = np.repeat(np.arange(len(seams)), list(map(len, matrices))), len(x) - 1
    one, two = (np.flatnonzero(blocks[:-lag] != blocks[lag:]) for lag in (1, 2))
    outer = np.array([0, last])
    near = near + lags(x, roots, one, one + 1) + lags(x, roots, outer, outer) / 2
    far += dots(
        x, roots, np.append(two, outer), np.append(two + 2, np.clip([1, last - 1], 0, last))
    )
    steps += float(np.sum((residuals[one + 1] - residuals[one]) ** 2))

    usu = root.around(near)
    uau_squared = 4 * rank - 4 * usu.trace() + usu.sum_of_squares()
    if doubled is not None:
        uau_squared = root.around(doubled[0] - near).sum_of_squares()
    return _Traces(
        steps / squares,
        2 * rank - usu.trace(),
        uau_squared,
        6 * rank - 4 * usu.trace() + 2 * far,
    )
