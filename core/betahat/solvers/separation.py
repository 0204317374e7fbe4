"""Decides exactly whether a likelihood has a finite maximum, and if not, what runs off.

A direction d separates if no row's margin along it is negative and some are positive: the loss
then falls for ever along d. The objective's columns must be orthonormal, times √weight.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, eigvalsh

from betahat.arrays import Bools, Floats, row_kronecker
from betahat.batch import Batch
from betahat.blocks import top, total
from betahat.solvers.cholesky import solve_damped
from betahat.solvers.objective import Objective, Point

_ZERO = 1e-9  # a margin this small, along a direction of size 1, is rounding


def is_certainly_finite(objective: Objective, point: Point, information: Floats) -> bool:
    """Whether the fit itself proves that no direction separates.

    The gradient is a sum of the rows' margins with positive weights, and a Newton step δ corrects
    each weight by a share of about xᵀδ to make that sum 0. If no weight can change sign, then no
    direction has margins that are all ≥ 0 and not all 0 (Stiemke's lemma).
    """
    values = eigvalsh(information, check_finite=False)
    if not values[0] > 1e-10 * values[-1]:
        return False
    step = solve_damped(information, point.gradient.ravel()).reshape(point.theta.shape)
    return (
        objective.batches.reduce(lambda b: float(np.abs(objective.times(b, step)).max()), max)
        < 1e-4
    )


def undetermined_directions(objective: Objective) -> Floats:
    """An orthonormal basis, in columns, of the directions in which θ has no finite estimate.

    They are those that only the separated rows could have pinned down.
    """
    search = _Search(objective, [])
    while (direction := search.next_direction()) is not None:
        search.found.append(direction)
    values, vectors = eigh(search.gram_of_rest(), check_finite=False)
    return vectors[:, (values <= 1e-11 * max(values[-1], 1)) & bool(search.found)]


@dataclass(frozen=True)
class _Search:
    objective: Objective
    found: list[Floats]  # separating directions; each frees the margins that it makes positive

    def margins(self, batch: Batch, direction: Floats) -> Floats:
        theta = direction.reshape(self.objective.loss.outputs, -1)
        return self.objective.loss.margins(batch.y, batch.x @ theta.T)

    def rates(self, batch: Batch) -> Floats:
        """By row, margin and output: the margin's slope in η, or 0 if it is already freed."""
        loss = self.objective.loss
        units = np.eye(loss.outputs)
        rates = np.stack([loss.margins(batch.y, np.tile(u, (len(batch.y), 1))) for u in units], 2)
        return rates * self.binding(batch)[..., None] if self.found else rates

    def binding(self, batch: Batch) -> Bools:
        binding: Bools = np.all([self.margins(batch, d) <= 100 * _ZERO for d in self.found], axis=0)
        return binding

    def next_direction(self) -> Floats | None:
        """Maximises the sum of the binding margins, none negative, over a growing set of them."""
        from scipy.optimize import linprog  # slow to import, and seldom needed

        batches = self.objective.batches
        (gain,) = total(batches, lambda b: ((self.rates(b).sum(axis=1).T @ b.x).ravel(),))
        constraints = np.empty((0, len(gain)))
        while True:
            program = linprog(
                -gain,
                A_ub=-constraints,
                b_ub=np.zeros(len(constraints)),
                bounds=(-1, 1),
                options={"primal_feasibility_tolerance": _ZERO / 10},
            )
            if program.x is None or gain @ program.x <= 1000 * _ZERO:
                return None
            shortfalls, rates, x = self.worst_margins(program.x, 200 + 4 * len(gain))
            broken = row_kronecker(rates, x)[shortfalls > _ZERO]
            grown = np.unique(np.vstack([constraints, broken]), axis=0)
            if len(grown) == len(constraints):
                return program.x if self.frees_any(program.x) else None
            constraints = grown

    def worst_margins(self, direction: Floats, count: int) -> tuple[Floats, Floats, Floats]:
        def worst(batch: Batch) -> tuple[Floats, Floats, Floats]:
            margins = self.margins(batch, direction) * self.binding(batch)
            at = np.arange(len(margins)), margins.argmin(axis=1)
            return -margins[at], self.rates(batch)[at], batch.x

        return top(self.objective.batches, worst, count)

    def frees_any(self, direction: Floats) -> bool:
        def count(batch: Batch) -> tuple[int]:
            return (
                int(((self.margins(batch, direction) > 100 * _ZERO) & self.binding(batch)).sum()),
            )

        return total(self.objective.batches, count)[0] > 0

    def gram_of_rest(self) -> Floats:
        def products(batch: Batch) -> tuple[Floats]:
            rows = (row_kronecker(rates, batch.x) for rates in self.rates(batch).swapaxes(0, 1))
            return (np.sum([block.T @ block for block in rows], axis=0),)

        return total(self.objective.batches, products)[0]
