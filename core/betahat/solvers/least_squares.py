"""Weighted least squares, as quickly as the design's condition allows and to its last digits."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from betahat.arrays import Floats, gram
from betahat.batch import Batch, Batches, with_ones
from betahat.blocks import total
from betahat.solvers import extended
from betahat.solvers.extended import Pair
from betahat.solvers.triangle import (
    SMALL,
    WELL_CONDITIONED,
    Triangle,
    condition_number,
    gram_factor,
    qr_factor,
)

_ILL_CONDITIONED = 1e4
_MOST_ROUNDS = 6
_EPSILON = np.finfo(float).eps


@dataclass(frozen=True)
class LeastSquares:
    triangle: Triangle
    coefficients: Floats  # 0 where aliased
    root: Floats  # root·rootᵀ = (XᵀWX)⁻¹
    rss: float


def least_squares(batches: Batches, intercept: bool, rows: int, width: int) -> LeastSquares:
    small = rows * width <= SMALL
    wide = width > rows  # its Gram matrix is singular, and may be vast
    quick = None if small or wide else gram_factor(batches, intercept)
    triangle = Triangle.of(qr_factor(batches, intercept) if quick is None else quick)
    estimates = solve_triangular(triangle.upper, triangle.projection, check_finite=False)
    fit = LeastSquares(triangle, triangle.padded(estimates), triangle.root(), triangle.residual**2)
    if quick is not None or not triangle.rank:
        return fit

    condition = condition_number(triangle.upper)
    if small or condition > _ILL_CONDITIONED:
        fit = _refine_root(batches, fit)
    if small or condition > WELL_CONDITIONED:
        fit = _refine_coefficients(batches, fit)
    rounding_of_y = _EPSILON * np.linalg.norm(triangle.projection)
    return replace(fit, rss=0.0) if np.sqrt(fit.rss) <= rounding_of_y else fit


def _scaled_columns(batch: Batch, triangle: Triangle) -> tuple[Floats, Floats]:
    """The kept columns at about unit length, and their scales: powers of two, which are exact."""
    scales = np.ldexp(1.0, np.frexp(np.linalg.norm(triangle.upper, axis=0))[1])
    return with_ones(batch.x)[:, triangle.kept] / scales, scales[:, None]


def _refine_root(batches: Batches, fit: LeastSquares) -> LeastSquares:
    """Q = X·root is orthonormal only to κ·ε. If QᵀWQ = UᵀU, then X·root·U⁻¹ is so to ε."""

    def products(batch: Batch) -> tuple[Floats]:
        x, scales = _scaled_columns(batch, fit.triangle)
        q = extended.matmul(x, fit.root[fit.triangle.kept] * scales).high
        return (gram(q, batch.weights),)

    upper = cholesky(total(batches, products)[0], check_finite=False)
    return replace(fit, root=solve_triangular(upper, fit.root.T, trans="T", check_finite=False).T)


def _refine_coefficients(batches: Batches, fit: LeastSquares) -> LeastSquares:
    """Iterates β += (XᵀWX)⁻¹·XᵀW(y − Xβ), with all but the inverse in extended precision.

    Each round shrinks the error by about κ·ε. This reaches what refining Björck's augmented
    system does, but keeps nothing per row, so it streams.
    """
    kept = fit.triangle.kept
    root = fit.root[kept]
    beta = Pair(fit.coefficients[kept, None], np.zeros((len(root), 1)))

    def gradient(batch: Batch) -> tuple[Pair, float]:
        x, scales = _scaled_columns(batch, fit.triangle)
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
    return replace(fit, coefficients=fit.triangle.padded(beta.high[:, 0]), rss=rss)
