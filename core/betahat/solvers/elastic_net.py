"""Least squares with an L1 penalty, and any L2 beside it (Zou and Hastie, 2005).

On standardised columns Z, the mean of ½·(y − Zβ)² is ½·βᵀGβ − cᵀβ and a constant, for G = ZᵀWZ/Σw
and c = ZᵀWy/Σw. So a tall design needs only its moments, and `quadratic` does the rest. As in
glmnet (Friedman, Hastie and Tibshirani, 2010), each penalty of a path starts from the one before,
and a wide design is solved on the few columns that can matter, then checked on all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batches
from betahat.data.limits import Limits
from betahat.data.moments import ColumnMoments, Moments
from betahat.likelihoods.penalties import Penalty, Strength
from betahat.solvers.penalised import (
    OnDesignColumns,
    Range,
    Solution,
    Standardisation,
    l1_range,
    shrunken_df,
    warm_starts_for,
)
from betahat.solvers.quadratic import ActiveSet, Curvature, GramCurvature, RowCurvature
from betahat.solvers.ridge import weighted_rows

_PENALTIES_A_CHECK = 8  # one product checks them all, for little more than reading Z once
_SPARE_COLUMNS = 200


@dataclass(frozen=True)
class ElasticNetProblem(OnDesignColumns):
    column_moments: ColumnMoments
    scaling: Standardisation
    constant: float
    curvature: Curvature  # ZᵀWZ / Σw
    linear: Floats  # ZᵀWy / Σw

    @classmethod
    def tall(cls, moments: Moments, *, intercept: bool, standardize: bool) -> "ElasticNetProblem":
        columns = moments.diagonal()
        scaling = Standardisation.of(columns, intercept=intercept, standardize=standardize)
        products = (
            moments.products(centred=intercept)[:-1] / moments.weight / scaling.scale[:, None]
        )
        curvature = GramCurvature(products[:, :-1] / scaling.scale)
        return cls(columns, scaling, moments.mean[-1] * intercept, curvature, products[:, -1])

    @classmethod
    def wide(
        cls,
        batches: Batches,
        column_moments: ColumnMoments,
        limits: Limits,
        *,
        intercept: bool,
        standardize: bool,
    ) -> "ElasticNetProblem":
        scaling = Standardisation.of(column_moments, intercept=intercept, standardize=standardize)
        constant = column_moments.mean[-1] * intercept
        z, y = weighted_rows(batches, scaling, constant, column_moments.weight)
        return cls(
            column_moments,
            scaling,
            constant,
            RowCurvature(np.ascontiguousarray(z.T), limits),
            y @ z,
        )

    @property
    def largest_l1(self) -> float:
        """The weakest L1 penalty at which every coefficient is zero."""
        return float((np.abs(self.linear) / self.scaling.rates).max(initial=0))

    def useful_range(self) -> Range:
        return l1_range(self.largest_l1, wide=isinstance(self.curvature, RowCurvature), steps=100)

    def solve(self, strengths: Sequence[Strength], *, rough: bool = False) -> list[Solution]:
        warm_starts = warm_starts_for(strengths[0], self.largest_l1)
        penalties = [self.scaling.penalty(strength) for strength in (*warm_starts, *strengths)]
        path = follow(self.curvature, self.linear, penalties)
        betas, converged = zip(
            *progress.each(lambda _: next(path), penalties)[len(warm_starts) :], strict=True
        )
        restored = self.scaling.restore(self.constant, np.array(betas))
        return list(map(Solution, restored[:, None], converged))

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        active = np.flatnonzero(solution.coefficients[0, 1:])
        return shrunken_df(
            self.curvature.block(active, active), self.scaling.penalty(strength).l2[active]
        )


def follow(
    curvature: Curvature, linear: Floats, penalties: Sequence[Penalty]
) -> Iterator[tuple[Floats, bool]]:
    """Each solution, and whether it converged."""
    if isinstance(curvature, RowCurvature):
        return follow_wide(curvature, linear, penalties)
    solver = ActiveSet(curvature, linear, np.zeros(len(linear)))
    return ((solver.beta.copy(), converged) for converged in solver.follow(penalties))


def follow_wide(
    curvature: RowCurvature, linear: Floats, penalties: Sequence[Penalty]
) -> Iterator[tuple[Floats, bool]]:
    beta, gradient, done = np.zeros(len(linear)), -linear, 0
    chosen = np.zeros(len(linear), np.bool_)
    while ahead := penalties[done : done + _PENALTIES_A_CHECK]:
        chosen |= beta != 0
        violations = np.where(chosen, 0, np.abs(gradient) / ahead[0].l1)
        chosen[np.argsort(-violations)[: _SPARE_COLUMNS + chosen.sum() // 2]] = True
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
