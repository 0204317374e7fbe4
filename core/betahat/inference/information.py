"""The expected information where a fit stopped, and whether that point is a true maximum."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import LinAlgError, block_diag, cholesky, null_space, solve_triangular
from scipy.sparse import diags_array, eye_array, hstack, vstack

from betahat.data.arrays import Bools, Floats, Ints, Sparse, row_norms
from betahat.data.batch import Batch
from betahat.data.block_root import Root
from betahat.data.blocks import mapped
from betahat.data.draws import uniform
from betahat.data.moments import SparseMoments
from betahat.data.summaries import collect, run, summed, together, total
from betahat.design.design import Design
from betahat.inference.estimability import Undetermined, null_space_of, separated
from betahat.likelihoods.losses import GlmLoss
from betahat.solvers import separation
from betahat.solvers.block_factor import BlockFactor, Factorisation
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective, Point
from betahat.solvers.r_factor import RFactor

_NEAR = 1e-5  # of the room that the mean target has: far more than a separated row is left with


@dataclass(frozen=True)
class Information:
    """Under separation, it is over the directions that have a finite estimate."""

    root: Root  # root·rootᵀ is its inverse, in the coefficients
    diverging: Bools  # the coefficients that have no finite estimate
    is_interior: bool  # false if the maximum is at infinity, or where a mean leaves its range
    working: Factorisation | None  # of the design under the working weights, for one output
    separated: tuple[Undetermined, ...]

    @classmethod
    def at(
        cls, design: Design, objective: Objective, optimum: Optimum, prior: RFactor
    ) -> "Information":
        """θ multiplies the `prior` factor's orthonormal columns, scaled to size 1."""
        point, basis = optimum.point, prior.root() * np.sqrt(objective.size.weight)
        to_coefficients: Floats = block_diag(*[basis] * objective.loss.outputs)
        matrix = point.information
        if matrix is None:
            matrix = objective.hessian(point.theta, expected=True)
        free = np.empty((len(matrix), 0))
        if len(matrix) and not separation.is_certainly_finite(objective, point, matrix):
            free = separation.undetermined_directions(objective.explicit(), point, matrix)
        finite = null_space(free.T) if free.size else np.eye(len(matrix))
        diverging = row_norms(to_coefficients @ free) > 1e-6 * row_norms(to_coefficients)
        directions = separated(design, basis, free)
        try:
            upper = cholesky(finite.T @ matrix @ finite, check_finite=False)
        except LinAlgError:
            return cls(np.empty((len(diverging), 0)), diverging, False, None, directions)

        inverse = finite @ solve_triangular(upper, np.eye(len(upper)), check_finite=False)
        step = inverse @ (point.gradient.ravel() @ inverse)
        at_an_end = diverging.any() or optimum.at_boundary
        is_interior = not (at_an_end or _heads_for_an_edge(objective, point, step))
        root = to_coefficients @ inverse / np.sqrt(objective.size.weight)
        has_r_factor = is_interior and objective.loss.outputs == 1
        working = replace(prior, upper=upper @ prior.upper) if has_r_factor else None
        return cls(root, diverging, is_interior, working, directions)


def _heads_for_an_edge(objective: Objective, point: Point, step: Floats) -> bool:
    """The loss flattens out on the way to one, so the solver alone sees convergence."""
    loss = objective.loss
    if not isinstance(loss, GlmLoss) or loss.is_logistic:  # those reach one only by separation
        return False
    is_change_in_eta = loss.link == "log" and loss.mean_range[1] == np.inf
    if is_change_in_eta and objective.longest_row * np.linalg.norm(step) <= 0.1:
        return False
    return _moves_a_mean_far(objective, point, step)


def _moves_a_mean_far(objective: Objective, point: Point, step: Floats) -> bool:
    """Whether another scoring step would move one by much of the room that it has left."""
    loss = objective.loss
    assert isinstance(loss, GlmLoss)

    def moves(batch: Batch) -> bool:
        eta, shift = objective.times(batch, np.array([point.theta[0], step])).T
        mean = loss.mean(eta + batch.offset)
        return bool((np.abs(mean.slope * shift) > 0.1 * loss.room(mean)).any())

    return objective.batches.reduce(moves, max)


@dataclass(frozen=True)
class FittedRows:
    loss: GlmLoss
    coefficients: Floats
    near: float  # a mean with less room than this is near the end of its range

    @classmethod
    def of(cls, objective: Objective, coefficients: Floats, near: float = _NEAR) -> "FittedRows":
        loss, targets = objective.loss, objective.targets
        assert isinstance(loss, GlmLoss)
        typical = loss.mean(loss.link_of(targets.indicators / targets.weight))
        return cls(loss, coefficients, near * float(loss.room(typical)[0]))

    def eta(self, batch: Batch) -> Floats:
        return batch.x.times(self.coefficients) + batch.offset

    def weights(self, batch: Batch) -> Floats:
        return batch.weights * self.loss.curvature(batch.y, self.eta(batch), expected=True)

    def are_near(self, batch: Batch) -> Bools:
        return self.loss.room(self.loss.mean(self.eta(batch))) < self.near

    def are_perfect(self, batch: Batch) -> Bools:
        """Near the end of the range at which their target lies."""
        return np.asarray(self.are_near(batch) & (self.loss.runs_off(batch.y) != 0))


def coded_information(
    design: Design, objective: Objective, optimum: Optimum, prior: BlockFactor, beta: Floats
) -> Information:
    """Of a GLM that keeps its codes.

    Under separation, the rows that are predicted perfectly end up with next to no weight. The null
    space of the others then holds every direction that might separate, and it is small and sparse.
    So the linear program that decides is too, and the fit's own coefficients usually solve it.
    """
    rows = FittedRows.of(objective, beta)

    factor, n_left_out = working_factor(design, prior, rows, rows.are_perfect)
    is_separated = False
    if n_left_out:
        separated = _separated_rows(design, rows, null_space_of(design, "separated", factor))
        is_separated = bool(len(separated))
        if len(separated) < n_left_out:
            factor, _ = working_factor(design, prior, rows, lambda b: np.isin(b.rows, separated))

    directions = null_space_of(design, "separated", factor) if is_separated else ()
    diverging = np.zeros(len(beta), np.bool_)
    for own in directions:
        diverging[own.pivots] = diverging[own.others] = True
    is_interior = factor.rank == prior.rank and not optimum.at_boundary
    if is_interior and not rows.loss.is_canonical:
        plain = replace(objective, batches=design.batches, basis=None)
        (n_near,) = total(design.batches, lambda batch: (rows.are_near(batch).sum(),))
        if n_near:
            point = plain.at(beta[None])
            step = factor.basis.solve(point.gradient[0]) * design.size.weight
            is_interior = not _moves_a_mean_far(plain, point, step)
    return Information(factor.basis, diverging, is_interior, factor, directions)


def working_factor(
    design: Design,
    prior: BlockFactor,
    rows: FittedRows,
    left_out: Callable[[Batch], Bools] | None = None,
) -> tuple[BlockFactor, int]:
    """The design's factor under the working weights, and how many rows have none."""

    def weighted(batch: Batch) -> Batch:
        weights = rows.weights(batch)
        if left_out is not None:
            weights = np.where(left_out(batch), 0, weights)
        y = uniform(batch.rows, 0)  # it plays no part, so it is one that nothing fits
        return replace(batch, weights=weights, y=y, offset=np.zeros(len(y)))

    batches, means = mapped(design.batches, weighted), np.append(prior.moments.shift[1:-1], 0)
    moments, (count,) = run(batches, together(SparseMoments.summary(means), summed(_n_unused)))
    return BlockFactor.of(batches, moments, prior.kept, design.limits), int(count)


def _n_unused(batch: Batch) -> tuple[int]:
    return (int(np.count_nonzero(batch.weights == 0)),)


def _separated_rows(design: Design, rows: FittedRows, free: tuple[Undetermined, ...]) -> Ints:
    """The most whose margins some combination of the `free` directions makes positive at once."""
    if not free:
        return np.empty(0, np.int64)
    directions = hstack([own.directions(design.width + 1) for own in free], format="csr")
    tolerances = np.concatenate([own.tolerances for own in free])

    def margins(batch: Batch) -> tuple[Ints, Sparse]:
        batch = batch.take(rows.are_perfect(batch))
        along = (diags_array(rows.loss.runs_off(batch.y)) @ batch.x.sparse() @ directions).tocsr()
        along.data[np.abs(along.data) <= tolerances[along.indices]] = 0
        along.eliminate_zeros()
        moved = np.flatnonzero(np.diff(along.indptr))
        return batch.rows[moved], along[moved]

    numbers, blocks = zip(*collect(design.batches, margins), strict=True)
    moved, along = np.concatenate(numbers), vstack(blocks, format="csr")
    guess = rows.coefficients[np.concatenate([own.pivots for own in free])]
    if (along @ guess > 0).all():
        return moved

    from scipy.optimize import linprog  # slow to import, and seldom needed

    n_rows, n_directions = along.shape
    program = linprog(  # the most Σ s, for s from 0 to 1 and at most each row's margin
        np.append(np.zeros(n_directions), -np.ones(n_rows)),
        A_ub=hstack([-along, eye_array(n_rows)], format="csr"),
        b_ub=np.zeros(n_rows),
        bounds=[(None, None)] * n_directions + [(0, 1)] * n_rows,
    )
    return moved if program.x is None else moved[program.x[n_directions:] > 0.5]
