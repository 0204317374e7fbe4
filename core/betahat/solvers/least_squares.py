"""Weighted least squares, as quickly as the design's condition allows and to its last digits.

With W^½·X = Q·R, the minimum of ‖W^½·(y − Xβ)‖² solves R·β = QᵀW^½·y, and (XᵀWX)⁻¹ = R⁻¹·R⁻ᵀ. Where
rounding in R would show, both are refined with residuals in extended precision (Björck, Numerical
Methods for Least Squares Problems, section 2.9).
"""

from dataclasses import dataclass, replace
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from betahat.data.arrays import Floats, Ints, gram
from betahat.data.batch import Batch, Batches
from betahat.data.block_root import Root
from betahat.data.moments import Moments
from betahat.data.summaries import total
from betahat.solvers import extended
from betahat.solvers.block_factor import Factorisation
from betahat.solvers.extended import Pair
from betahat.solvers.r_factor import (
    SMALL,
    WELL_CONDITIONED,
    RFactor,
    condition_number,
    gram_factor,
    qr_factor,
)

F = TypeVar("F", bound=Factorisation, covariant=True)
R = TypeVar("R", bound=Root, covariant=True)

_ILL_CONDITIONED = 1e4
_MOST_ROUNDS = 6
_EPSILON = np.finfo(float).eps


@dataclass(frozen=True)
class LeastSquares(Generic[F, R]):
    r_factor: F
    coefficients: Floats  # 0 where aliased
    root: R  # root·rootᵀ = (XᵀWX)⁻¹
    rss: float

    @staticmethod
    def of(r_factor: RFactor) -> "_Dense":
        """Solves R·β = Qᵀy."""
        estimates = solve_triangular(r_factor.upper, r_factor.projection, check_finite=False)
        return LeastSquares(
            r_factor, r_factor.padded(estimates), r_factor.root(), r_factor.residual**2
        )


_Dense: TypeAlias = LeastSquares[RFactor, Floats]
Solved: TypeAlias = LeastSquares[Factorisation, Root]


def solved_by(factor: Factorisation) -> Solved:
    """Without refinement."""
    if isinstance(factor, RFactor):
        return LeastSquares.of(factor)
    is_exact = np.sqrt(factor.rss) <= 4 * _EPSILON * factor.target_length
    return LeastSquares(factor, factor.coefficients, factor.basis, factor.rss * (not is_exact))


def least_squares(
    batches: Batches, intercept: bool, rows: int, moments: Moments | None, order: Ints | None = None
) -> _Dense:
    """`order` says which of collinear columns are kept: the earlier in it."""
    if moments and rows * len(moments.mean) > SMALL:
        quick = gram_factor(moments, intercept)
        if quick is not None:
            return LeastSquares.of(RFactor.of(quick, order))
    r_factor = RFactor.of(qr_factor(batches, intercept), order)
    fit, small = LeastSquares.of(r_factor), rows * len(r_factor.kept) <= SMALL
    if not r_factor.rank:
        return fit

    condition = condition_number(r_factor.upper)
    if small or condition > _ILL_CONDITIONED:
        fit = _refine_root(batches, fit)
    rounding_of_y = _EPSILON * np.linalg.norm(r_factor.projection)
    if small or condition > WELL_CONDITIONED or r_factor.residual < 100 * rounding_of_y:
        fit = _refine_coefficients(batches, fit)
    return replace(fit, rss=0.0) if np.sqrt(fit.rss) <= rounding_of_y else fit


def _scaled_columns(batch: Batch, r_factor: RFactor) -> tuple[Floats, Floats]:
    """The kept columns at about unit length, and their scales: powers of two, which are exact."""
    scales = np.ldexp(1.0, np.frexp(np.linalg.norm(r_factor.upper, axis=0))[1])
    return batch.x.dense(with_ones=True)[:, r_factor.kept] / scales, scales[:, None]


def _refine_root(batches: Batches, fit: _Dense) -> _Dense:
    """Q = X·root is orthonormal only to κ·ε. If QᵀWQ = UᵀU, then X·root·U⁻¹ is so to ε."""

    def products(batch: Batch) -> tuple[Floats]:
        x, scales = _scaled_columns(batch, fit.r_factor)
        q = extended.matmul(x, fit.root[fit.r_factor.kept] * scales).high
        return (gram(q, batch.weights),)

    upper = cholesky(total(batches, products)[0], check_finite=False)
    return replace(fit, root=solve_triangular(upper, fit.root.T, trans="T", check_finite=False).T)


def _refine_coefficients(batches: Batches, fit: _Dense) -> _Dense:
    """Iterates β += (XᵀWX)⁻¹·XᵀW(y − Xβ), with all but the inverse in extended precision.

    Each round shrinks the error by about κ·ε. This reaches what refining Björck's augmented
    system does, but keeps nothing per row, so it streams.
    """
    kept = fit.r_factor.kept
    root = fit.root[kept]
    beta = Pair(fit.coefficients[kept, None], np.zeros((len(root), 1)))

    def gradient(batch: Batch) -> tuple[Pair, float]:
        x, scales = _scaled_columns(batch, fit.r_factor)
        fitted = extended.matmul(x, beta.high * scales)
        fitted = Pair(-fitted.high, -fitted.low - x @ (beta.low * scales))
        y = extended.exact_sum(batch.y[:, None], -batch.offset[:, None])
        residual = extended.add(y, fitted)
        weights = batch.weights[:, None]
        weighted = extended.exact_product(weights, residual.high)
        sums = extended.matmul(x.T, weighted.high)
        low = sums.low + x.T @ (weighted.low + weights * residual.low)
        return Pair(sums.high * scales, low * scales), float(np.vdot(weighted.high, residual.high))

    for _ in range(_MOST_ROUNDS):
        sums, rss = batches.reduce(gradient, lambda a, b: (extended.add(a[0], b[0]), a[1] + b[1]))
        projection = root.T @ (sums.high + sums.low)
        step, rss = root @ projection, max(rss - float(np.vdot(projection, projection)), 0)
        beta = extended.add(beta, Pair(step, np.zeros_like(step)))
        if (np.abs(step) <= _EPSILON * np.abs(beta.high)).all():
            break
    return replace(fit, coefficients=fit.r_factor.padded(beta.high[:, 0]), rss=rss)
