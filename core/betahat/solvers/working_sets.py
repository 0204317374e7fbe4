"""An L1 path of a wide design, solved on the few columns that can matter and checked on all."""

from collections.abc import Iterator, Sequence

import numpy as np

from betahat.arrays import Floats
from betahat.solvers.curvature import RowCurvature
from betahat.solvers.quadratic import ActiveSet, Penalty

_PENALTIES_A_CHECK = 8  # one product checks them all, for little more than reading Z once
_SPARE_COLUMNS = 200


def follow_wide(
    curvature: RowCurvature, linear: Floats, penalties: Sequence[Penalty]
) -> Iterator[tuple[Floats, bool]]:
    """Each solution, and whether it converged."""
    beta, gradient, done = np.zeros(len(linear)), -linear, 0
    chosen = np.zeros(len(linear), np.bool_)
    while ahead := penalties[done : done + _PENALTIES_A_CHECK]:
        chosen |= beta != 0
        wishes = np.where(chosen, 0, np.abs(gradient) / ahead[0].l1)
        chosen[np.argsort(-wishes)[: _SPARE_COLUMNS + chosen.sum() // 2]] = True
        columns = np.flatnonzero(chosen)
        narrow = curvature.on(columns)
        solver = ActiveSet(narrow, linear[columns], beta[columns])
        path = [(solver.beta.copy(), ok) for ok in solver.follow(p.on(columns) for p in ahead)]

        fitted = np.array([own for own, _ in path]) @ narrow.transposed
        gradients = fitted @ curvature.transposed.T - linear
        for penalty, (own, converged), gradient in zip(ahead, path, gradients, strict=True):
            beta = np.zeros(len(linear))
            beta[columns] = own
            if ((np.abs(gradient) > penalty.l1) & ~chosen).any():
                break  # a column was missed: the set grows, and this penalty is solved again
            done += 1
            yield beta, converged
        else:
            chosen[:] = False
