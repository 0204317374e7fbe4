"""Minimises a mean loss f plus a penalty P by damped Newton steps, with one pass for each.

The step d minimises gᵀd + ½·dᵀHd + P(θ + d), for f's gradient g and Hessian H. Without L1 that is
one linear solve, and for a GLM it is iteratively reweighted least squares (McCullagh and Nelder,
Generalized Linear Models, section 2.5). With L1 it is a proximal Newton step (Lee, Sun and
Saunders, 2014), which `quadratic` finds.

The Newton decrement, −gᵀd − P(θ + d) + P(θ), is about twice what there is left to gain. It says
when to stop, and does not depend on the units of θ.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.errors import OptionError
from betahat.likelihoods.penalties import Penalty
from betahat.solvers.barrier import Slacks, edges, with_barrier
from betahat.solvers.constrained import minimise_within
from betahat.solvers.hessians import Hessians, SparseHessians
from betahat.solvers.objective import CurvatureKind, Objective, Point
from betahat.solvers.quadratic import ActiveSet, GramCurvature, step_keeping_signs, strongest

_MOST_STEPS = 200
_MOST_HALVINGS = 50
_MOST_BLOCKED = 3  # steps that an edge may cut short, before a barrier takes over
_BARRIER_STAGES = 11  # each brings the rows that press on an edge ten times nearer
_NEAREST, _TOUCHING = 1e-10, 1e-6  # slacks, as shares of the mean one


class Tolerance(NamedTuple):
    """The Newton decrement of the last step, as a share of the objective."""

    exact: float  # such a step squares its error
    recycled: float  # one with a recycled Hessian only shrinks it


TIGHT = Tolerance(1e-15, 1e-18)
ROUGH = Tolerance(1e-5, 1e-8)  # for a fold: its held-out error then has five digits or more


@dataclass(frozen=True)
class Optimum:
    point: Point  # without `information` asked for, its loss and gradient may be a step old
    iterations: int
    converged: bool
    at_boundary: bool = False  # some row's mean is at the end of its range


def minimise(
    hessians: Hessians,
    start: Point,
    penalty: Penalty | None = None,
    tolerance: Tolerance = TIGHT,
    *,
    information: bool = False,
) -> Optimum:
    """`penalty` is over the entries of θ, row by row. `start` must have a finite loss.

    With `information`, the optimum is evaluated, and with it the expected curvature there.
    """
    objective, penalty = hessians.objective, penalty or Penalty.zero(start.theta.size)
    if not any(edges(objective.loss)):
        return _descend(hessians, start, penalty, tolerance, information=information)
    optimum = _descend(
        hessians, start, penalty, information=information, most_blocked=_MOST_BLOCKED
    )
    scale = Slacks.at(objective, start.theta).mean
    if not optimum.converged:
        inside = _follow_barrier(hessians, start, penalty, scale)
        optimum = replace(inside, iterations=optimum.iterations + inside.iterations)
    touches = Slacks.at(objective, optimum.point.theta).least < _TOUCHING * scale
    return replace(optimum, at_boundary=bool(touches and optimum.converged))


def _descend(
    hessians: Hessians,
    start: Point,
    penalty: Penalty,
    tolerance: Tolerance = TIGHT,
    *,
    information: bool = False,
    most_blocked: int = _MOST_STEPS,
) -> Optimum:
    is_unbounded = not any(edges(hessians.objective.loss))  # then any last step is allowed
    last: CurvatureKind | None = "expected" if information else None
    point, last_decrement, n_blocked = start, np.inf, 0
    # Under separation or an exact fit the objective falls to 0, and is no yardstick any more.
    floor = 0.0
    for iteration in range(1, _MOST_STEPS + 1):
        with progress.stage(1 - 0.7 ** (iteration - 1), 1 - 0.7**iteration, passes=1):
            step, complete = _newton_step(hessians, point, penalty, tolerance)
            theta, flat_step = point.theta.ravel(), step.ravel()
            decrement = -penalty.change(theta, flat_step) - float(np.vdot(point.gradient, step))
            before = point.loss + penalty(theta)
            size = max(before, floor)
            floor = floor or size / 100
            enough = size * (tolerance.exact if hessians.are_exact else tolerance.recycled)
            is_negligible = complete and _is_negligible(step, point.theta)
            settled = is_negligible or (complete and abs(decrement) <= enough)
            if settled and is_unbounded and not information:
                return Optimum(Point(point.theta + step, *point[1:3]), iteration, converged=True)
            if is_negligible and point.hessian is not None and hessians.objective.loss.is_canonical:
                # This is the optimum to rounding, so another pass would find the same.
                final = Point(point.theta + step, point.loss, point.gradient, None, point.hessian)
                return Optimum(final, iteration, converged=True)
            curvature = last if settled else hessians.ahead
            trial_at = partial(_along, hessians.objective, point.theta, step, curvature)
            better, blocked = _line_search(trial_at, before, penalty, decrement, size)
        n_blocked += blocked
        if settled or (better is None and hessians.are_exact) or n_blocked >= most_blocked:
            return Optimum(better or point, iteration, bool(settled))
        hessians.learn(point, better, decrement / last_decrement)
        point, last_decrement = better or point, decrement
    return Optimum(point, _MOST_STEPS, converged=False)


def _is_negligible(step: Floats, theta: Floats) -> bool:
    return bool(np.abs(step).max(initial=0) <= 1e-12 * np.abs(theta).max(initial=0))


def _follow_barrier(hessians: Hessians, start: Point, penalty: Penalty, scale: float) -> Optimum:
    """Minimises under ever weaker barriers. `scale` is an ordinary row's slack."""
    objective, theta = hessians.objective, start.theta
    with suppress(OptionError):  # a start from the last penalty's optimum may be on the edge
        inside = penalty.allowed(objective.start().theta)
        if penalty.region is None or objective.at(inside).loss < np.inf:
            theta = theta + (inside - theta) / 10
    before, strength, iterations = theta, start.loss * scale / 100, 0
    for stage in range(_BARRIER_STAGES):
        barred = with_barrier(objective, strength / 100**stage)
        # The minimum moves in step with √ε, so its next move is about a tenth of its last.
        guess = barred.at(penalty.allowed(theta + (theta - before) / 10 * (stage > 1)))
        if guess.loss == np.inf:
            guess = barred.at(theta)
        with progress.stage(1, 1):
            found = _descend(hessians.under(barred), guess, penalty)
        before, theta, iterations = theta, found.point.theta, iterations + found.iterations
        if Slacks.at(objective, theta).least < _NEAREST * scale:
            break
    return Optimum(objective.at(theta), iterations, found.converged)


def best_constant(objective: Objective, intercept: bool) -> Floats:
    """The intercepts of the fit that has no features. They are 0 if the model has none."""
    loss = objective.loss
    known = objective.targets.best_constant(loss) if intercept else np.zeros(loss.outputs)
    if known is not None:
        return known
    objective = objective.without_features()
    with progress.stage(0, 0):
        return minimise(Hessians(objective), objective.start("observed")).point.theta[:, 0]


def _newton_step(
    hessians: Hessians, point: Point, penalty: Penalty, tolerance: Tolerance
) -> tuple[Floats, bool]:
    """The step to the minimum of the local quadratic, and whether no column was kept out."""
    if isinstance(hessians, SparseHessians):
        return hessians.step(point, penalty)
    if penalty.region is not None:
        return _step_within(hessians, point, penalty)
    theta, gradient = point.theta.ravel(), point.gradient.ravel()
    outputs, width = point.theta.shape
    if not penalty.l1.any():
        step = hessians.smooth_step(point, penalty.l2, tolerance.exact) if len(theta) else theta
        return step.reshape(point.theta.shape), True
    if point.hessian is not None:  # along a path, the signs seldom change from one step to the next
        on_face = step_keeping_signs(point.hessian, gradient, theta, penalty)
        if on_face is not None:
            hessians.are_exact = True
            return on_face.reshape(outputs, width), True

    # With L1, only a working set needs curvature: the columns in use, and those that want in.
    in_use = ((theta != 0) | (penalty.l1 == 0)).reshape(outputs, width).sum(axis=0) > 0
    excess = (np.abs(gradient) - penalty.l1).reshape(outputs, width).max(axis=0)
    violation = np.where(in_use, 0, excess)
    joining = strongest(violation, in_use.sum())
    entries, hessian = hessians.at(point, np.append(np.flatnonzero(in_use), joining))
    linear = hessian @ theta[entries] - gradient[entries]
    solver = ActiveSet(GramCurvature(hessian), linear, theta[entries])
    solver.minimise(penalty.on(entries))
    step = np.zeros_like(theta)
    step[entries] = solver.beta - theta[entries]
    return step.reshape(outputs, width), len(joining) == np.count_nonzero(violation > 0)


def _step_within(hessians: Hessians, point: Point, penalty: Penalty) -> tuple[Floats, bool]:
    """In a region, on the same kind of working set. Intercepts and chains are always in it."""
    theta, gradient, region = point.theta.ravel(), point.gradient.ravel(), penalty.region
    assert region is not None
    can_move = region.lower < region.upper
    in_use = (theta != 0) | (can_move & (penalty.l1 == 0)) | region.chained
    in_use[0] = True
    in_use = in_use.reshape(point.theta.shape).sum(axis=0) > 0
    pulls = np.maximum(gradient * (region.lower < 0), -gradient * (region.upper > 0))
    violation = np.where(in_use, 0, (pulls - penalty.l1).reshape(point.theta.shape).max(axis=0))
    joining = strongest(violation, in_use.sum())
    entries, hessian = hessians.at(point, np.append(np.flatnonzero(in_use), joining))
    start, step = theta[entries], np.zeros_like(theta)
    linear = hessian @ start - gradient[entries]
    found, is_least = minimise_within(GramCurvature(hessian), linear, start, penalty.on(entries))
    step[entries] = found - start
    is_complete = is_least and len(joining) == np.count_nonzero(violation > 0)
    return step.reshape(point.theta.shape), is_complete


def _line_search(
    trial_at: Callable[[float], Point],
    before: float,
    penalty: Penalty,
    decrement: float,
    size: float,
) -> tuple[Point | None, bool]:
    """Halves the step's length until it gains a part of its decrement (Armijo's rule).

    It allows for rounding in an objective of this `size`. Gives the point, if there is one, and
    whether a longer step went where the loss is not defined.
    """
    # Along a direction without curvature a step is vast, and promises far more than there is.
    length, blocked = 10 * before / decrement if decrement > 10 * before > 0 else 1.0, False
    for _ in range(_MOST_HALVINGS):
        trial = trial_at(length)
        after = trial.loss + penalty(trial.theta.ravel())
        if after <= before - 1e-4 * length * decrement + 1e-10 * size:
            return trial, blocked
        length, blocked = length / 2, blocked or trial.loss == np.inf
    return None, blocked


def _along(
    objective: Objective,
    theta: Floats,
    step: Floats,
    curvature: CurvatureKind | None,
    length: float,
) -> Point:
    """A step that had to be shortened may be again, so its curvature is not asked for yet."""
    return objective.at(theta + length * step, curvature if length == 1 else None)
