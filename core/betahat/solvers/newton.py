"""Minimises a mean loss plus a penalty by damped (proximal) Newton steps, a pass at a time.

The batches' columns should have size 1 and include any constant. θ has a row for each output.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat import progress
from betahat.arrays import Floats, Ints
from betahat.batch import Batch, Batches
from betahat.blocks import mapped, total
from betahat.errors import OptionError
from betahat.limits import Limits
from betahat.losses import Loss
from betahat.solvers.cholesky import solve_damped
from betahat.solvers.curvature import GramCurvature, require_room_for_active
from betahat.solvers.quadratic import ActiveSet, Penalty, strongest

TIGHT = 1e-15  # of the objective: what a last step may still promise
_MOST_STEPS = 200
_MOST_HALVINGS = 50


class Point(NamedTuple):
    theta: Floats
    loss: float  # the mean; infinite where θ is not allowed
    gradient: Floats


@dataclass(frozen=True)
class Objective:
    batches: Batches
    weight: float
    loss: Loss
    limits: Limits

    def eta(self, batch: Batch, theta: Floats) -> Floats:
        return batch.x @ theta.T + batch.offset[:, None]

    def at(self, theta: Floats) -> Point:
        def sums(batch: Batch) -> tuple[float, Floats]:
            losses, slopes = self.loss.evaluate(batch.y, self.eta(batch, theta))
            return float(batch.weights @ losses), (slopes * batch.weights[:, None]).T @ batch.x

        loss, gradient = total(self.batches, sums)
        finite = np.isfinite(loss) and np.isfinite(gradient).all()
        return Point(theta, loss / self.weight if finite else np.inf, gradient / self.weight)

    def hessian(self, theta: Floats, columns: Ints | slice, *, expected: bool = False) -> Floats:
        def block(batch: Batch) -> tuple[Floats]:
            narrow = replace(batch, x=batch.x[:, columns])
            return (self.loss.hessian(narrow, self.eta(batch, theta), expected=expected),)

        return total(self.batches, block)[0] / self.weight

    def start(self) -> Point:
        """The best of a few guesses at η, each projected on the columns, which are orthogonal."""
        loss = self.loss
        sums, offset = total(
            self.batches, lambda b: (b.weights @ loss.indicators(b.y), b.weights @ b.offset)
        )
        means, mean_offset = sums[None] / self.weight, offset / self.weight
        least_offset = self.batches.reduce(lambda b: float(b.offset.min()), min)
        constant = loss.link_of(means)

        def projections(batch: Batch) -> tuple[Floats, ...]:
            halfway = loss.link_of((loss.indicators(batch.y) + means) / 2)
            guesses = [halfway - batch.offset[:, None], constant - mean_offset]
            if least_offset < mean_offset:  # for links that allow only a positive η
                guesses.append(constant - least_offset)
            return tuple((batch.weights[:, None] * eta).T @ batch.x for eta in guesses)

        points = [self.at(sums / self.weight) for sums in total(self.batches, projections)]
        best = min(points, key=lambda point: point.loss)
        if not np.isfinite(best.loss):
            raise OptionError(
                "No coefficients were found that keep every mean in the family's range. Use the "
                "family's default `link`, or keep the intercept.",
                "model.link",
            )
        return best


@dataclass(frozen=True)
class Optimum:
    point: Point
    iterations: int
    converged: bool


def minimise(
    objective: Objective, start: Point, penalty: Penalty | None = None, tolerance: float = TIGHT
) -> Optimum:
    """`penalty` is over the entries of θ, row by row. `start` must have a finite loss."""
    penalty = penalty or Penalty(*np.zeros((2, start.theta.size)))
    point = start
    # Under separation or an exact fit the objective falls to 0, and is no yardstick any more.
    floor = (start.loss + penalty(start.theta.ravel())) / 100
    for iteration in range(1, _MOST_STEPS + 1):
        with progress.stage(1 - 0.7 ** (iteration - 1), 1 - 0.7**iteration, passes=2):
            step, complete = _newton_step(objective, point, penalty)
            before = penalty(point.theta.ravel())
            promise = before - penalty((point.theta + step).ravel()) - np.vdot(point.gradient, step)
            size = max(point.loss + before, floor)
            negligible = np.abs(step).max(initial=0) <= 1e-12 * np.abs(point.theta).max(initial=0)
            settled = complete and (abs(promise) <= tolerance * size or negligible)
            better = _line_search(objective, point, step, penalty, promise, slack=1e-10 * size)
        if better is None or settled:
            return Optimum(better or point, iteration, bool(settled))
        point = better
    return Optimum(point, _MOST_STEPS, False)


def fit_constant(objective: Objective, intercept: bool) -> Point:
    """The fit with the offset and the intercept alone, which is held at 0 if there is none."""

    def bare(batch: Batch) -> Batch:
        return replace(batch, x=np.full((len(batch.y), 1), float(intercept)))

    objective = replace(objective, batches=mapped(objective.batches, bare))
    with progress.stage(0, 0):
        return minimise(objective, objective.start()).point


def _newton_step(objective: Objective, point: Point, penalty: Penalty) -> tuple[Floats, bool]:
    """The step to the minimum of the local quadratic, and whether it heard every column."""
    theta, gradient = point.theta.ravel(), point.gradient.ravel()
    if not penalty.l1.any():
        hessian = objective.hessian(point.theta, slice(None)) + np.diag(penalty.l2)
        step = -solve_damped(hessian, gradient + penalty.l2 * theta) if len(theta) else theta
        return step.reshape(point.theta.shape), True

    # With L1, only a working set needs curvature: the columns in use, and those that want in.
    outputs, width = point.theta.shape
    in_use = ((theta != 0) | (penalty.l1 == 0)).reshape(outputs, width).sum(axis=0) > 0
    wish = np.where(in_use, 0, (np.abs(gradient) - penalty.l1).reshape(outputs, width).max(axis=0))
    joining = strongest(wish, in_use.sum())
    columns = np.append(np.flatnonzero(in_use), joining)
    entries = (width * np.arange(outputs)[:, None] + columns).ravel()
    require_room_for_active(len(entries), objective.limits)
    hessian = objective.hessian(point.theta, columns)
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
    for length in 0.5 ** np.arange(_MOST_HALVINGS):
        trial = objective.at(point.theta + length * step)
        if trial.loss + penalty(trial.theta.ravel()) <= before - 1e-4 * length * promise + slack:
            return trial
    return None
