"""The curvature for Newton's steps: worked out at each or, where that is dear, recycled."""

import numpy as np

from betahat.arrays import Floats, Ints
from betahat.solvers.curvature import require_room_for_active
from betahat.solvers.objective import Objective, Point

_SLOW = 0.05  # a step's promise over the one before
_DEAR_ENTRIES, _DEAR_PRODUCTS = 32, 10**7


class Hessians:
    """If θ has many `entries`, BFGS updates keep one Hessian in use while the steps shrink fast.

    That takes more passes, each without the rows × entries² of a Hessian. So it is only for large
    problems that lie in memory.
    """

    def __init__(self, objective: Objective, entries: int = 0) -> None:
        self.objective = objective
        self.are_exact = True
        is_dear = entries >= _DEAR_ENTRIES and objective.rows * entries**2 >= _DEAR_PRODUCTS
        self._recycles = is_dear and objective.batches.come_from_memory
        self._has_column = np.zeros(0, np.bool_)
        self._entries: Ints = np.empty(0, np.int64)
        self._matrix: Floats | None = None

    def guess(self, matrix: Floats) -> None:
        """For all the columns."""
        self._has_column = np.ones(len(matrix) // self.objective.loss.outputs, np.bool_)
        self._entries, self._matrix = np.arange(len(matrix)), matrix if self._recycles else None

    def at(self, point: Point, columns: Ints) -> tuple[Ints, Floats]:
        """The entries of θ that it is over, which are those of `columns` at least, and itself."""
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
        change, foreseen = (
            (after.gradient - before.gradient).ravel()[self._entries],
            self._matrix @ step,
        )
        found, expected = change @ step, foreseen @ step
        if not expected / 2 < found < 2 * expected:  # the loss is far from this quadratic
            self._matrix = None
            return
        pair = np.array([change, foreseen])
        self._matrix += pair.T @ (pair / [[found], [-expected]])
