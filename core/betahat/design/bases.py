"""Learns R's `poly`, `ns` and `bs` bases from a column."""

from math import factorial, sqrt

import numpy as np

from betahat.arrays import Floats
from betahat.design.expressions import Expression
from betahat.design.samples import Sample
from betahat.design.variables import Polynomials, Spline


def orthogonal_polynomials(operand: Expression, sample: Sample, degree: int) -> Polynomials:
    """Stieltjes' procedure: each degree's recurrence comes from sums over the one before."""
    basis = Polynomials(operand, np.empty(0), np.array([sqrt(sample.size())]))
    for _ in range(degree):
        basis = _next_degree(basis, sample)
    return basis


def _next_degree(basis: Polynomials, sample: Sample) -> Polynomials:
    centres = np.append(basis.centres, sample.sum(lambda x: x * basis.with_constant(x)[:, -1] ** 2))
    unscaled = Polynomials(basis.operand, centres, np.append(basis.norms, 1.0))
    norm = sqrt(sample.sum(lambda x: unscaled.with_constant(x)[:, -1] ** 2))
    return Polynomials(basis.operand, centres, np.append(basis.norms, norm))


def quantile_knots(sample: Sample, count: int, boundary: Floats) -> Floats:
    """Evenly spaced quantiles. As in R from 4.3, those tied with a boundary move inwards."""
    low, high = boundary
    knots = sample.within(low, high).quantiles(np.linspace(0, 1, count + 2)[1:-1])
    if (knots > low).any():
        knots[knots == low] += (knots[knots > low].min() - low) / 8
    if (knots < high).any():
        knots[knots == high] -= (high - knots[knots < high].max()) / 8
    return knots


def spline_basis(
    operand: Expression,
    inner: Floats,
    boundary: Floats,
    *,
    degree: int,
    intercept: bool,
    natural: bool,
) -> Spline:
    from scipy.interpolate import BSpline  # slow to import, and predictions do not need it

    padded = np.sort(np.concatenate([inner, np.repeat(boundary, degree + 1)]))
    columns = np.eye(len(inner) + degree + 1)[:, 0 if intercept else 1 :]
    if natural:  # keep the combinations whose second derivative is zero at both ends
        curvature = BSpline(padded, columns, degree)(boundary, nu=2)
        columns = columns @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]

    knots = np.unique(padded)
    origins = np.append(knots[0], knots)
    spline = BSpline(padded, columns, degree)
    taylor = np.array([spline(origins, nu=k) / factorial(k) for k in range(degree + 1)])
    if natural:
        taylor[2:, [0, -1]] = 0  # straight lines beyond the boundary
    return Spline(operand, knots, taylor[::-1].copy())
