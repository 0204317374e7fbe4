"""Minimises a mean loss plus a penalty by damped (proximal) Newton steps, a pass at a time."""

from dataclasses import dataclass, replace

import numpy as np

from betahat import progress
from betahat.arrays import Floats
from betahat.batch import Batch
from betahat.blocks import mapped, total
from betahat.solvers.cholesky import solve_damped
from betahat.solvers.curvature import GramCurvature
from betahat.solvers.hessians import Hessians
from betahat.solvers.objective import Objective, Point
from betahat.solvers.quadratic import ActiveSet, Penalty, strongest

# Of the objective: what a last step may still promise. Only an exact step squares its error.
_TIGHT, _TIGHT_IF_RECYCLED = 1e-15, 1e-18
_MOST_STEPS = 200
_MOST_HALVINGS = 50


@dataclass(frozen=True)
class Optimum:
    point: Point
    iterations: int
    converged: bool


def minimise(
    hessians: Hessians, start: Point, penalty: Penalty | None = None, tolerance: float = 0
) -> Optimum:
    """`penalty` is over the entries of θ, row by row. `start` must have a finite loss."""
    penalty = penalty or Penalty(*np.zeros((2, start.theta.size)))
    point, last_promise = start, np.inf
    # Under separation or an exact fit the objective falls to 0, and is no yardstick any more.
    floor = (start.loss + penalty(start.theta.ravel())) / 100
    for iteration in range(1, _MOST_STEPS + 1):
        with progress.stage(1 - 0.7 ** (iteration - 1), 1 - 0.7**iteration, passes=2):
            step, complete = _newton_step(hessians, point, penalty)
            promise = -penalty.change(point.theta.ravel(), step.ravel()) - np.vdot(
                point.gradient, step
            )
            size = max(point.loss + penalty(point.theta.ravel()), floor)
            negligible = np.abs(step).max(initial=0) <= 1e-12 * np.abs(point.theta).max(initial=0)
            enough = tolerance or (_TIGHT if hessians.are_exact else _TIGHT_IF_RECYCLED)
            settled = complete and (abs(promise) <= enough * size or negligible)
            better = _line_search(hessians.objective, point, step, penalty, promise, 1e-10 * size)
        if settled or (better is None and hessians.are_exact):
            return Optimum(better or point, iteration, bool(settled))
        hessians.learn(point, better, promise / last_promise)
        point, last_promise = better or point, promise
    return Optimum(point, _MOST_STEPS, False)


def fit_constant(objective: Objective, intercept: bool) -> Point:
    """The fit with the offset and the intercept alone, which is held at 0 if there is none."""

    def bare(batch: Batch) -> Batch:
        return replace(batch, x=np.full((len(batch.y), 1), float(intercept)))

    batches = objective.limits.keep_beside(mapped(objective.batches, bare), objective.rows)
    objective = replace(objective, batches=batches, basis=None)
    with progress.stage(0, 0):
        if intercept and (exact := _at_the_mean(objective)):
            return exact
        return minimise(Hessians(objective), objective.start()).point


def _at_the_mean(objective: Objective) -> Point | None:
    """Without an offset, the best constant predicts the mean, if the link can reach that."""
    loss = objective.loss
    sums, offsets = total(
        objective.batches, lambda b: (b.weights @ loss.indicators(b.y), b.offset.any())
    )
    point = objective.at(loss.link_of(sums[None] / objective.weight).T)
    is_flat = np.abs(point.gradient).max() <= 1e-14 * point.loss < np.inf
    return point if is_flat and not offsets else None


def _newton_step(hessians: Hessians, point: Point, penalty: Penalty) -> tuple[Floats, bool]:
    """The step to the minimum of the local quadratic, and whether it heard every column."""
    theta, gradient = point.theta.ravel(), point.gradient.ravel()
    outputs, width = point.theta.shape
    if not penalty.l1.any():
        _, hessian = hessians.at(point, np.arange(width))
        matrix = hessian + np.diag(penalty.l2)
        step = -solve_damped(matrix, gradient + penalty.l2 * theta) if len(theta) else theta
        return step.reshape(point.theta.shape), True

    # With L1, only a working set needs curvature: the columns in use, and those that want in.
    in_use = ((theta != 0) | (penalty.l1 == 0)).reshape(outputs, width).sum(axis=0) > 0
    wish = np.where(in_use, 0, (np.abs(gradient) - penalty.l1).reshape(outputs, width).max(axis=0))
    joining = strongest(wish, in_use.sum())
    entries, hessian = hessians.at(point, np.append(np.flatnonzero(in_use), joining))
    linear = hessian @ theta[entries] - gradient[entries]
    solver = ActiveSet(GramCurvature(hessian), linear, theta[entries])
    solver.minimise(penalty.on(entries))
    step = np.zeros_like(theta)
    step[entries] = solver.beta - theta[entries]
    return step.reshape(outputs, width), len(joining) == np.count_nonzero(wish > 0)


def _line_search(
    objective: Objective, point: Point, step: Floats, penalty: Penalty, promise: float, slack: float
) -> Point | None:
    """Halves the step until it keeps a part of its promise. `slack` allows for rounding."""
    before = point.loss + penalty(point.theta.ravel())
    # Along a direction without curvature a step is vast, and promises far more than there is.
    longest = 10 * before / promise if promise > 10 * before > 0 else 1
    for length in longest * 0.5 ** np.arange(_MOST_HALVINGS):
        trial = objective.at(point.theta + length * step)
        if trial.loss + penalty(trial.theta.ravel()) <= before - 1e-4 * length * promise + slack:
            return trial
    return None
