"""Minimises ½·βᵀGβ − cᵀβ and a penalty, for the sparse G of coded columns.

With an L1 penalty, thousands of levels may join or leave at once, so it moves between whole
orthants (Keskar, Nocedal, Öztoprak and Wächter, 2016). It guesses the signs, solves for the minimum
with those signs, and goes as far towards that as pays, stopping each coefficient at 0.
"""

from dataclasses import dataclass

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints, Sparse
from betahat.likelihoods.penalties import Penalty
from betahat.solvers.sparse_system import SparseSystem

_MOST_ORTHANTS, _MOST_HALVINGS = 500, 12
_SLACK = 1e-10  # by which a slope may pass its penalty, and its coefficient still stay at 0


@dataclass(frozen=True)
class SparseQuadratic:
    gram: Sparse
    usable: Bools  # the other coefficients stay at 0
    term: Ints  # the longest one's columns

    def system(self, l2: Floats, among: Bools | None = None) -> SparseSystem:
        face = self.usable if among is None else self.usable & among
        return SparseSystem.of(self.gram, face, self.term, l2)

    def step(self, start: Floats, gradient: Floats, penalty: Penalty) -> tuple[Floats, bool]:
        """To the minimum, and whether it got there. `gradient` is without the penalty's."""
        slopes = gradient + penalty.l2 * start
        if not penalty.l1.any():
            return -self.system(penalty.l2).solve(slopes), True
        beta, is_least = start.copy(), False  # whether it is the least of its own orthant
        for _ in range(_MOST_ORTHANTS):
            joining = self.usable & (beta == 0) & (np.abs(slopes) > penalty.l1 * (1 + _SLACK))
            joining &= penalty.l1 > 0
            if is_least and not joining.any():
                return beta - start, True
            signs = np.where(joining, -np.sign(slopes), np.sign(beta)) * (penalty.l1 > 0)
            direction = self._within(signs, joining, slopes, penalty)
            change, is_whole = self._along(beta, direction, signs, slopes, penalty)
            if is_least and not change[joining].any():  # what is left to gain is rounding
                return beta - start, True
            beta, is_least = beta + change, is_whole
            slopes = slopes + self.gram @ change + penalty.l2 * change
        return beta - start, False

    def _within(self, signs: Floats, joining: Bools, slopes: Floats, penalty: Penalty) -> Floats:
        """Newton's step for these signs, without those that would join against their own."""
        face, right = (signs != 0) | (penalty.l1 == 0), -(slopes + penalty.l1 * signs)
        while True:
            direction = self.system(penalty.l2, face).solve(right)
            if not (wrong := joining & (direction * signs < 0)).any():
                return direction
            face &= ~wrong

    def _along(
        self, beta: Floats, direction: Floats, signs: Floats, slopes: Floats, penalty: Penalty
    ) -> tuple[Floats, bool]:
        """A change that lowers the objective, and whether it is the whole of `direction`."""
        to_zero = np.where(direction * signs < 0, -beta / direction, np.inf)
        if (first := to_zero.min()) >= 1:
            return direction, True

        def change_at(length: float) -> Floats:
            return np.where(to_zero <= length, -beta, length * direction)

        def gain(change: Floats) -> float:
            bend = (self.gram @ change + penalty.l2 * change) / 2
            return -float(change @ (slopes + penalty.l1 * signs + bend))

        sure = change_at(first)
        for length in np.geomspace(1, max(first, 1e-16), _MOST_HALVINGS)[:-1]:
            if gain(change := change_at(length)) > gain(sure):
                return change, False
        return sure, False

    def effective_df(self, among: Bools, l2: Floats, numbers: Ints) -> float:
        """tr(G·(G + diag(l2))⁻¹) over some columns. NaN if there are too many to invert."""
        if not (system := self.system(l2, among)).is_factored:
            return np.nan
        # A floor under the penalty counts a direction without curvature as 0, and not as 1.
        floored = l2 if l2.any() else 1e-10 * self.gram.diagonal()
        root = self.system(floored, among).root(len(l2), numbers)
        df = len(system.own) + len(system.rest) - float(floored @ root.row_norms() ** 2)
        return df if l2.any() else float(np.round(df))
