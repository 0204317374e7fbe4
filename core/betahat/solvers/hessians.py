"""The curvature H for Newton's steps, in the cheapest of three ways that suits the problem.

- Exactly, at each step. That costs rows × entries², and is right wherever a pass costs more.
- Recycled, on a long table in memory: BFGS updates keep one H in use while the steps shrink fast.
- By products H·v alone, with about as many columns as rows, as a kernel has.

Nocedal and Wright, Numerical Optimization, has the last two in sections 6.1 and 7.1.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from betahat.data.arrays import Floats, Ints, Sparse
from betahat.data.batch import Batch
from betahat.data.block_root import BlockRoot
from betahat.data.summaries import collect
from betahat.likelihoods.penalties import Penalty
from betahat.solvers.cholesky import damped_solver, solve_bordered, solve_damped
from betahat.solvers.constrained import SparseCurvature, minimise_within
from betahat.solvers.objective import CurvatureKind, Objective, Point
from betahat.solvers.quadratic import require_room_for_active
from betahat.solvers.sparse_quadratic import SparseQuadratic

_LEFT_OUT = 10  # the sum of curvature over penalty, among the columns that have only a diagonal
_LOOSEST = 1e-2  # of the squared residual; tighter near the optimum, to keep Newton's rate
_STALE = 10  # products, after which a preconditioner is not used again
_MOST_PRODUCTS = 200
_SLOW = 0.05  # a step's decrement over the one before
_FEW_ENTRIES, _MANY_ENTRIES = 32, 128
_SQUARE = 8  # rows a column, up to which a product with the Hessian is far cheaper than forming it
_DEAR_ENTRIES, _DEAR_PRODUCTS = 32, 10**7


class TruncatedNewton:
    """Solves (H + diag(l2))·step = −gradient by conjugate gradients. The objective has no basis.

    Most of a kernel's columns matter far less than their penalty does. So the preconditioner has
    the block of H for the others, and only a diagonal for those. It is kept while it works well.
    """

    def __init__(self, objective: Objective) -> None:
        batches = collect(objective.batches, lambda batch: batch)
        self._objective, self._rows = objective, Batch.join(batches) if batches[1:] else batches[0]
        self._precondition: Callable[[Floats], Floats] | None = None

    def step(self, point: Point, l2: Floats, tolerance: float) -> Floats:
        objective, rows, shape = self._objective, self._rows, point.theta.shape
        eta, shares = objective.eta(rows, point.theta), rows.weights / objective.size.weight
        curvature = objective.loss.curvature_times(rows.y, eta)

        def times(direction: Floats) -> Floats:
            change = curvature(objective.times(rows, direction.reshape(shape)))
            sums = objective.transposed_times(rows, change).ravel()
            return sums / objective.size.weight + l2 * direction

        if self._precondition is None:
            # Each row's curvature along each output, of which the diagonal takes the mean.
            along = [curvature(np.tile(unit, (len(eta), 1))) @ unit for unit in np.eye(shape[0])]
            diagonal = rows.x.column_squares(shares * np.mean(along, axis=0))
            self._precondition = self._preconditioner(eta, diagonal, l2.reshape(shape))
        gradient = point.gradient.ravel() + l2 * point.theta.ravel()
        step, n_products = _conjugate_gradients(
            times, self._precondition, -gradient, point.loss, tolerance
        )
        if n_products > _STALE:
            self._precondition = None
        return step

    def _preconditioner(
        self, eta: Floats, diagonal: Floats, l2: Floats
    ) -> Callable[[Floats], Floats]:
        """`l2` has a row an output, and they are all alike."""
        objective, rows = self._objective, self._rows
        ratios = diagonal[1:] / l2[0, 1:]
        order = np.argsort(ratios)
        columns = np.sort(order[np.cumsum(ratios[order]) > _LEFT_OUT])
        narrow = replace(rows, x=rows.x.take_columns(columns))
        block = objective.in_theta(objective.loss.hessian(narrow, eta, expected=True))
        entries = (l2.shape[1] * np.arange(len(l2))[:, None] + np.append(0, columns + 1)).ravel()
        solve, whole_diagonal = damped_solver(block, l2.ravel()[entries]), (diagonal + l2).ravel()

        def precondition(residual: Floats) -> Floats:
            result = residual / whole_diagonal
            result[entries] = solve(residual[entries])
            return result

        return precondition


def _conjugate_gradients(
    times: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    loss: float,
    tolerance: float,
) -> tuple[Floats, int]:
    """Each iterate descends, so it is a sound step wherever this stops.

    An exact last step may leave the square of Newton's `tolerance`, so this one may too.
    """
    solution, residual, direction = np.zeros_like(right), right, precondition(right)
    size = float(residual @ direction)
    left = max(size * (size / max(loss, size, 1e-300)), loss * tolerance**2)
    enough, count = min(left, size * _LOOSEST), 0
    while size > enough and count < _MOST_PRODUCTS:
        product, count = times(direction), count + 1
        length = size / float(direction @ product)
        solution, residual = solution + length * direction, residual - length * product
        preconditioned, last_size = precondition(residual), size
        size = float(residual @ preconditioned)
        direction = preconditioned + size / last_size * direction
    return solution, count


class Hessians:
    """If θ has many `entries`, BFGS updates keep one Hessian in use while the steps shrink fast.

    That takes more passes, each without the rows × entries² of a Hessian. So it is only for large
    problems that lie in memory.
    """

    def __init__(self, objective: Objective, entries: int = 0, *, has_l1: bool = False) -> None:
        """Under an L1 penalty, a step needs the curvature of only some of θ's entries."""
        self.objective = objective
        self.are_exact = True
        is_dear = entries >= _DEAR_ENTRIES and objective.size.rows * entries**2 >= _DEAR_PRODUCTS
        self._recycles = is_dear and objective.batches.come_from_memory
        # What a point is asked for in the pass that evaluates it, to spare the next step a pass.
        is_whole = not has_l1 or entries <= _FEW_ENTRIES
        self.ahead: CurvatureKind | None = "observed" if is_whole and not self._recycles else None
        self._has_column = np.zeros(0, np.bool_)
        self._entries: Ints = np.empty(0, np.int64)
        self._matrix: Floats | None = None
        self._truncated: TruncatedNewton | None = None

    def under(self, objective: Objective) -> "Hessians":
        """Exact ones of the same kind, for another loss."""
        return Hessians(objective)

    def smooth_step(self, point: Point, l2: Floats, tolerance: float) -> Floats:
        """To the minimum of the local quadratic, where there is no L1 penalty."""
        objective, (outputs, width) = self.objective, point.theta.shape
        is_square = outputs * width >= _MANY_ENTRIES and objective.size.rows <= _SQUARE * width
        has_room = objective.limits.fits(4 * objective.size.rows * width)
        by_products = self._recycles and is_square and has_room and point.hessian is None
        if by_products and l2.reshape(outputs, width)[:, 1:].all():
            self._truncated = self._truncated or TruncatedNewton(objective)
            return self._truncated.step(point, l2, tolerance)
        _, hessian = self.at(point, np.arange(width))
        return -solve_damped(hessian, point.gradient.ravel() + l2 * point.theta.ravel(), l2)

    def guess(self, matrix: Floats) -> None:
        """For all the columns."""
        self._has_column = np.ones(len(matrix) // self.objective.loss.outputs, np.bool_)
        self._entries, self._matrix = np.arange(len(matrix)), matrix if self._recycles else None

    def at(self, point: Point, columns: Ints) -> tuple[Ints, Floats]:
        """The entries of θ that it is over, which are those of `columns` at least, and itself."""
        if point.hessian is not None:
            self.are_exact = True
            return np.arange(len(point.hessian)), point.hessian
        self.are_exact = self._matrix is None or not self._has_column[columns].all()
        if self._matrix is not None and not self.are_exact:
            return self._entries, self._matrix
        outputs, width = point.theta.shape
        require_room_for_active(outputs * len(columns), self.objective.limits)
        self._has_column = np.isin(np.arange(width), columns)
        if self._recycles:  # with those that are likely to join next
            slopes = np.where(self._has_column, 0, np.abs(point.gradient).max(axis=0))
            self._has_column[np.argsort(-slopes)[: 8 + len(columns) // 2]] = True
        columns = np.flatnonzero(self._has_column)
        self._entries = (width * np.arange(outputs)[:, None] + columns).ravel()
        matrix = self.objective.hessian(point.theta, None if len(columns) == width else columns)
        self._matrix = matrix if self._recycles else None
        return self._entries, matrix

    def learn(self, before: Point, after: Point | None, shrinkage: float) -> None:
        """H + y·yᵀ/yᵀs − Hs·(Hs)ᵀ/sᵀHs maps the step s to the gradient's change y."""
        if self._matrix is None or after is None or not (shrinkage < _SLOW or self.are_exact):
            self._matrix = None
            return
        step = (after.theta - before.theta).ravel()[self._entries]
        change = (after.gradient - before.gradient).ravel()[self._entries]
        foreseen = self._matrix @ step
        found, expected = change @ step, foreseen @ step
        if not expected / 2 < found < 2 * expected:  # the loss is far from this quadratic
            self._matrix = None
            return
        pair = np.array([change, foreseen])
        self._matrix += pair.T @ (pair / [[found], [-expected]])


class SparseHessians(Hessians):
    """For coded columns and one output: exactly at each step, and never as a dense matrix."""

    def __init__(self, objective: Objective, term: Ints | None = None) -> None:
        """`term` has the columns of the longest one, unless the objective has a basis."""
        super().__init__(objective)
        self.ahead, self._term = "sparse", term

    def under(self, objective: Objective) -> Hessians:
        return SparseHessians(objective, self._term)

    def quadratic(self, point: Point) -> SparseQuadratic:
        assert self._term is not None
        usable = np.append(self.objective.intercept, np.ones(point.theta.size - 1, np.bool_))
        return SparseQuadratic(self._sparse(point), usable, self._term)

    def step(self, point: Point, penalty: Penalty) -> tuple[Floats, bool]:
        if isinstance(basis := self.objective.basis, BlockRoot):
            return -solve_bordered(basis.around(self._sparse(point)), point.gradient.T).T, True
        if penalty.region is not None:
            assert self._term is not None
            [theta], curvature = point.theta, SparseCurvature(self._sparse(point), self._term)
            linear = curvature.times(theta) - point.gradient[0]
            found, is_least = minimise_within(curvature, linear, theta, penalty)
            return (found - theta)[None], is_least
        step, is_complete = self.quadratic(point).step(point.theta[0], point.gradient[0], penalty)
        return step[None], is_complete

    def _sparse(self, point: Point) -> Sparse:
        known = point if point.sparse is not None else self.objective.at(point.theta, "sparse")
        assert known.sparse is not None
        return known.sparse
