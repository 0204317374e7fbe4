"""Firth's (1993) fit for a canonical link, which adds ½·log det(information) to the log-likelihood.

Its score is that of a table in which each row, of leverage h, has h/2 more events and, if it is
binomial, h more trials. That table's information is nearly the curvature, and limited-memory BFGS
(Nocedal and Wright, Numerical Optimization, 7.2) learns the rest. A step takes two passes: one for
the information, and one for the leverages.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batch
from betahat.data.block_root import BlockRoot, Bordered, Root, rotated
from betahat.data.blocks import mapped
from betahat.likelihoods.losses import GlmLoss
from betahat.solvers.cholesky import Inverse
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import CurvatureKind, Objective, Point

_MOST_STEPS, _MOST_HALVINGS, _REMEMBERED = 200, 40, 20
_SETTLED = 1e-20  # the Newton decrement, as a share of a row's curvature
_NEAR = 1.0  # in log-likelihood: further out, a step's change of slope says little of the optimum


def inverse_curvature(objective: Objective, point: Point) -> Inverse:
    """Of the mean curvature in θ."""
    if isinstance(basis := objective.basis, BlockRoot):
        assert point.sparse is not None
        return Inverse.damped(basis.around(point.sparse))
    assert point.hessian is not None
    return Inverse.damped(Bordered.of(point.hessian))


def _in_columns(root: BlockRoot, basis: Root | None) -> Root:
    """From θ to the columns of the batches' matrix, which `basis` turns into θ's."""
    if isinstance(basis, BlockRoot):
        return replace(basis, own=basis.own * root.own, rest=basis @ root.rest)
    return root.rest if basis is None else basis @ root.rest


@dataclass(frozen=True)
class _Visit:
    point: Point
    inverse: Inverse
    value: float  # the mean loss, with the penalty


def minimise(objective: Objective, start: Floats) -> Optimum:
    """Its point is evaluated, with the curvature, and has the loss without the penalty."""
    kind: CurvatureKind = "sparse" if isinstance(objective.basis, BlockRoot) else "observed"
    weight = objective.size.weight

    def visit(theta: Floats) -> _Visit | None:
        if (point := objective.at(theta, kind)).loss == np.inf:
            return None
        inverse = inverse_curvature(objective, point)
        return _Visit(point, inverse, point.loss - inverse.log_determinant / (2 * weight))

    here, pairs, last = visit(start), list[tuple[Floats, Floats]](), None
    assert here is not None
    if not start.size:
        return Optimum(here.point, 0, converged=True)
    for iteration in range(1, _MOST_STEPS + 1):
        with progress.stage(1 - 0.7 ** (iteration - 1), 1 - 0.7**iteration, passes=2):
            theta, padded = here.point.theta, _with_pseudo_rows(objective, here)
            adjusted = padded.at(theta, kind)
            gradient = adjusted.gradient[0]
            if last is not None and (theta[0] - last[0]) @ (gradient - last[1]) > 0:
                pairs = [*pairs[-_REMEMBERED:], (theta[0] - last[0], gradient - last[1])]
            step = -_bfgs_solve(inverse_curvature(padded, adjusted), pairs, gradient)
            decrement = -float(gradient @ step)
            if decrement <= _SETTLED * np.exp(here.inverse.log_determinant / theta.size):
                return Optimum(here.point, iteration, converged=True)
            last = (theta[0], gradient) if decrement * weight < _NEAR else None
            rounding = 1e-10 * (here.point.loss + abs(here.value) + theta.size / weight)
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                trial = visit(theta + length * step)
                if trial and trial.value <= here.value - 1e-4 * length * decrement + rounding:
                    here = trial
                    break
            else:
                break
    return Optimum(here.point, iteration, converged=False)


def _with_pseudo_rows(objective: Objective, at: _Visit) -> Objective:
    loss, basis = objective.loss, objective.basis
    assert isinstance(loss, GlmLoss)
    theta, weight = at.point.theta[0], objective.size.weight
    root = _in_columns(at.inverse.root, basis)
    coefficients = theta if basis is None else basis @ theta

    def padded(batch: Batch) -> Batch:
        x, columns = batch.x, rotated(batch.x, root)
        eta, shares = x.times(coefficients) + batch.offset, batch.weights / weight
        leverage = shares * loss.curvature(batch.y, eta, expected=True) * columns.row_squares()
        weights = batch.weights + leverage * loss.is_logistic
        return replace(batch, y=(batch.weights * batch.y + leverage / 2) / weights, weights=weights)

    return replace(objective, batches=mapped(objective.batches, padded))


def _bfgs_solve(
    inverse: Inverse, pairs: Sequence[tuple[Floats, Floats]], gradient: Floats
) -> Floats:
    """H⁻¹·gradient, after updates that map each pair's step to its change of gradient."""
    shares = []
    for step, change in reversed(pairs):
        shares.append(step @ gradient / (step @ change))
        gradient = gradient - shares[-1] * change
    result = inverse.root.solve(gradient)
    for (step, change), share in zip(pairs, reversed(shares), strict=True):
        result = result + (share - change @ result / (step @ change)) * step
    return result
