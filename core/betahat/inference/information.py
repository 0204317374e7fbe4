"""The expected information where a fit stopped, and whether that point is a true maximum."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, block_diag, cholesky, null_space, solve_triangular

from betahat.arrays import Bools, Floats, row_norms
from betahat.batch import Batch
from betahat.losses import GlmLoss
from betahat.solvers import separation
from betahat.solvers.objective import Objective, Point


@dataclass(frozen=True)
class Information:
    """Under separation, it is over the directions that have a finite estimate."""

    upper: Floats  # its Cholesky factor in θ
    root: Floats  # root·rootᵀ is its inverse, in the coefficients
    diverging: Bools  # the coefficients that have no finite estimate
    unknown: Bools  # those that have no standard error
    is_interior: bool  # false if the maximum is at infinity, or where a mean leaves its range

    @classmethod
    def at(cls, objective: Objective, point: Point, basis: Floats) -> "Information":
        """θ·basisᵀ are the coefficients."""
        to_coefficients: Floats = block_diag(*[basis] * objective.loss.outputs)
        matrix = objective.hessian(point.theta, expected=True)
        free = np.empty((len(matrix), 0))
        if len(matrix) and not separation.is_certainly_finite(objective, point, matrix):
            free = separation.undetermined_directions(objective.explicit())
        finite = null_space(free.T) if free.size else np.eye(len(matrix))
        diverging = row_norms(to_coefficients @ free) > 1e-6 * row_norms(to_coefficients)
        try:
            upper = cholesky(finite.T @ matrix @ finite, check_finite=False)
        except LinAlgError:
            nothing = np.empty((len(diverging), 0))
            return cls(nothing, nothing, diverging, np.ones_like(diverging), is_interior=False)

        inverse = finite @ solve_triangular(upper, np.eye(len(upper)), check_finite=False)
        step = inverse @ (point.gradient.ravel() @ inverse)
        is_interior = not diverging.any() and not _heads_for_an_edge(objective, point, step)
        root = to_coefficients @ inverse / np.sqrt(objective.weight)
        return cls(upper, root, diverging, diverging, is_interior)


def _heads_for_an_edge(objective: Objective, point: Point, step: Floats) -> bool:
    """Whether another scoring step would still move a mean by much of the room that it has left.

    The loss flattens out on the way to such an edge, so the solver alone sees convergence.
    """
    loss = objective.loss
    if not isinstance(loss, GlmLoss) or loss.is_logistic:  # those reach one only by separation
        return False

    def moves(batch: Batch) -> bool:
        eta, shift = objective.times(batch, np.array([point.theta[0], step])).T
        mean = loss.mean(eta + batch.offset)
        return bool((np.abs(mean.slope * shift) > 0.1 * loss.room(mean)).any())

    return objective.batches.reduce(moves, max)
