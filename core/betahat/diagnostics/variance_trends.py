"""Looks for a variance that changes with the features, in the squared Pearson residuals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from betahat.data.arrays import Floats, scaled
from betahat.data.block_root import unrotated_gram
from betahat.data.summaries import summed, together
from betahat.design.design import Design
from betahat.diagnostics.curvature import TrialPowers, WithPowers
from betahat.inference.covariance import Test
from betahat.inference.working_model import FULL_LEVERAGE, WorkingModel, WorkingRows
from betahat.solvers.block_factor import BlockFactor, Factorisation
from betahat.solvers.cholesky import solve_bordered
from betahat.solvers.r_factor import RFactor

_VARIES = 1e-10


@dataclass(frozen=True)
class BreuschPagan:
    test: Test
    df: int
    correlations: Floats  # of the squared residuals with the intercept and each design column


@dataclass(frozen=True)
class SquareTrend:
    """A variance that changes towards both ends of a column, which has no linear trend to find."""

    powers: TrialPowers
    place: int  # among their columns
    test: Test  # Koenker's, on the column's square alone
    mean_square: float  # of the residuals
    mean: float  # of the column's square
    score: float  # its sum with the excess of the squared residuals

    @property
    def column(self) -> int:
        return int(self.powers.columns[self.place])

    async def robust_z(self) -> float:
        """Which no one row can raise."""

        def variance(rows: WorkingRows) -> tuple[float]:
            square = self.powers.square(rows, self.place) - self.mean
            excess = rows.pearson**2 / self.mean_square - 1
            return (float(rows.batch.frequencies @ (square * excess) ** 2),)

        return float(abs(self.score) / np.sqrt((await summed(variance))[0]))


@dataclass(frozen=True)
class VarianceTrends:
    breusch_pagan: BreuschPagan
    corrected: Test  # the same, rid of what the fit itself does to the residuals of small groups
    by_square: list[SquareTrend]

    @classmethod
    async def measure(
        cls, design: Design, powers: TrialPowers, model: WorkingModel, working: Factorisation
    ) -> "VarianceTrends":
        mean_square = model.dispersion * model.df_residual / design.size.observations
        linear, by_square = await together(
            _breusch_pagan(design, model, working), _square_trends(powers, mean_square)
        )
        return cls(*linear, by_square)


async def _breusch_pagan(
    design: Design, model: WorkingModel, working: Factorisation
) -> tuple[BreuschPagan, Test]:
    """Koenker's (1981) form: n·R² of the squared residuals u on the design, in its basis q.

    For the corrected test, each residual's own variance, 1 − h, is divided out. The m residuals of
    a group also move together, so the group adds m/(m − 1) = Σ h/(1 − h) to the statistic, not 1.
    """
    is_orthonormal = model.loss.link == "identity" and not design.size.has_precisions

    def sums(block: WithPowers) -> tuple[Floats, Floats, Any, float]:
        rows, frequencies = block[0], block[0].batch.frequencies
        squares, slack = rows.pearson**2 / model.dispersion, 1 - rows.leverage
        corrected = np.where(rows.leverage < FULL_LEVERAGE, squares / slack, 1)
        values = np.array([np.ones(len(slack)), squares - 1, corrected - 1]).T
        weighted = scaled(values, frequencies)
        return (
            values.T @ weighted,
            rows.q.transposed_times(weighted),
            0 if is_orthonormal else unrotated_gram(rows.q, frequencies),
            float(frequencies @ (rows.leverage / np.maximum(slack, 0.5))),
        )

    (own, with_q, gram, shares), n = await summed(sums), design.size.observations
    cross = with_q[:, 1:] - np.outer(with_q[:, 0], own[0, 1:] / n)
    variations = own.diagonal()[1:] - own[0, 1:] ** 2 / n
    regression = _Regression(None if is_orthonormal else gram, with_q[:, 0], cross, n)
    df, explained, slopes = (
        regression.by_block_factor(working)
        if isinstance(working, BlockFactor)
        else regression.by_r_factor(working)
    )
    if not df or not variations[0] > 1e-12 * n:
        return BreuschPagan(Test(), 0, np.zeros(len(working.kept))), Test()
    plain, corrected = n * explained / variations * [1, model.rank / shares]
    correlations = np.nan_to_num(slopes / np.sqrt(variations[0]), posinf=0, neginf=0)
    return BreuschPagan(_chi_squared(plain, df), df, correlations), _chi_squared(corrected, df)


class _Regression(NamedTuple):
    """Of some centred columns on q and a constant.

    Either way gives its degrees of freedom, their explained sums of squares, and the product of the
    first with each design column, once that is centred and of length 1.
    """

    gram: Any  # as `unrotated_gram` sums it; None if q is orthonormal
    sums: Floats  # of q
    cross: Floats
    n: float

    def by_r_factor(self, working: RFactor) -> tuple[int, Floats, Floats]:
        gram = np.eye(working.rank) if self.gram is None else self.gram
        scatter = gram - np.outer(self.sums, self.sums / self.n)
        lengths = np.sqrt(gram.diagonal())[:, None]
        values, vectors = eigh(scatter / lengths / lengths.T, check_finite=False)
        values, vectors = values[values > _VARIES], vectors[:, values > _VARIES]
        cross = vectors.T @ (self.cross / lengths)
        # The design's columns are q·upper. Their parts along a constant would add only rounding.
        upper = vectors.T @ (lengths * working.upper)
        products = cross[:, 0] @ upper / np.sqrt(values @ upper**2)
        return len(values), (1 / values) @ cross**2, working.padded(products)

    def by_block_factor(self, working: BlockFactor) -> tuple[int, Floats, Floats]:
        solved = both = np.column_stack([self.sums, self.cross])
        if self.gram is not None:
            solved = solve_bordered(working.basis.of_formed.around(self.gram), both)
        products = both.T @ solved
        outside = self.n - products[0, 0]  # what q lacks of a constant
        explained = products.diagonal()[1:]
        if lacks_constant := outside > _VARIES * self.n:
            explained = explained + products[0, 1:] ** 2 / outside
        # The lengths are under the fit's weights, which is near enough to name a column.
        lengths = working.deviations() * np.sqrt(self.n)
        with_columns = working.products(working.basis @ self.cross[:, 0])
        return working.rank - 1 + lacks_constant, explained, with_columns / lengths * working.kept


async def _square_trends(powers: TrialPowers, mean_square: float) -> list[SquareTrend]:
    """For each numeric column's square s. `mean_square` is that of the residuals."""

    def sums(block: WithPowers) -> tuple[Floats, Floats, Floats]:
        rows, squares = block[0], block[1][:, TrialPowers.OF_FITTED :]
        frequencies, excess = rows.batch.frequencies, rows.pearson**2 / mean_square - 1
        by_excess = np.array([frequencies, frequencies * excess])
        own = np.array([frequencies.sum(), by_excess[1] @ excess])
        return own, by_excess @ squares, np.vecdot(scaled(squares, frequencies).T, squares.T)

    # For the excess u of the squared residuals, whose sum is 0: Σu², Σs, Σu·s and Σs².
    (n, variation), (sum_s, sum_us), sum_ss = await summed(sums)
    scatter = sum_ss - sum_s**2 / n
    statistics = n * sum_us**2 / (variation * scatter)
    return [
        SquareTrend(
            powers, at, _chi_squared(statistics[at], 1), mean_square, sum_s[at] / n, sum_us[at]
        )
        for at in np.flatnonzero((scatter > 1e-9 * sum_ss) & (variation > 1e-16 * n)).tolist()
    ]


def _chi_squared(statistic: float, df: int) -> Test:
    return Test(float(statistic), float(chdtrc(df, statistic)))
