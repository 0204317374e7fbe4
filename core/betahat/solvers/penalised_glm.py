"""Any loss with L1 and L2 penalties, along a path of them.

It minimises f(b, θ) + l1·Σ r·|θ| + (l2/2)·Σ (r·θ)², where θ multiplies the standardised columns,
the rates r turn it into the coefficients that are penalised, and the intercept b is free. Every θ
is 0 from l1 = max |∂f/∂θ|/r on, where the path begins. Each penalty then starts `newton` from a
forecast of its optimum (Park and Hastie, 2007; Friedman, Hastie and Tibshirani, 2010).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from betahat import progress
from betahat.data.arrays import Bools, Floats, Sparse
from betahat.data.batch import Batch, Batches, Size
from betahat.data.blocks import mapped
from betahat.data.coded_matrix import CodedMatrix, coded
from betahat.data.codes import with_transpose
from betahat.data.limits import Limits
from betahat.data.matrix import DenseMatrix, DesignMatrix
from betahat.data.moments import ColumnMoments
from betahat.data.summaries import gather, run, total
from betahat.likelihoods.losses import GlmLoss, Loss
from betahat.likelihoods.penalties import Penalty, Strength
from betahat.solvers import newton
from betahat.solvers.hessians import Hessians, SparseHessians
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective, Point, TargetSums, out_of_range
from betahat.solvers.penalised import (
    OnDesignColumns,
    Range,
    Solution,
    Standardisation,
    evenness,
    l1_range,
    l2_range,
    shrunken_df,
    warm_starts_for,
)
from betahat.solvers.ridge import spectrum
from betahat.solvers.sparse_quadratic import SparseQuadratic


@dataclass(frozen=True)
class GlmProblem(OnDesignColumns):
    """The objective's columns are z, or z·rotation."""

    column_moments: ColumnMoments
    scaling: Standardisation
    rotation: Floats | None
    rates: Floats
    objective: Objective
    empty: Point  # the fit without features
    has_l1: bool  # whether its penalties have an L1 part
    wide: bool
    at_edge: bool  # whether the intercept alone, which no penalty holds, runs off to an exact fit
    pattern: CodedMatrix | None = None
    grid_steps: int = 50

    @classmethod
    def of(
        cls,
        batches: Batches,
        size: Size,
        column_moments: ColumnMoments,
        loss: Loss,
        limits: Limits,
        *,
        intercept: bool,
        standardize: bool,
        has_l1: bool,
        pattern: CodedMatrix | None = None,
    ) -> "GlmProblem":
        """With the `pattern` of coded columns, their Hessian is kept sparse."""
        scaling = Standardisation.of(column_moments, intercept=intercept, standardize=standardize)
        rotation, rates = None, scaling.rates
        wide = len(rates) > size.rows
        if pattern is not None:  # centring would fill in the zeros, and the intercept does as well
            is_number = np.isin(np.arange(len(rates)) + 1, pattern.places)
            scaling = replace(scaling, centre=scaling.centre * is_number)
        elif wide and not has_l1:
            # An L2 penalty is the same in any orthogonal basis, and keeps β in the rows' span.
            (z,) = gather(batches, lambda b: (scaling.apply(b.x).dense(),))
            _, values, right = spectrum(z / rates)
            sizes = values / np.sqrt(size.rows)
            rotation, rates = right / rates[:, None] / sizes, 1 / sizes

        def columns(x: DesignMatrix) -> DesignMatrix:
            z = scaling.apply(x)
            return z if rotation is None else DenseMatrix(z.dense() @ rotation)

        scaled = mapped(batches, lambda batch: replace(batch, x=columns(batch.x)))
        kept = limits.keep_beside(
            scaled, size.rows * len(rates if pattern is None else pattern.places)
        )
        targets = run(kept, TargetSums.summary(loss))
        objective = Objective(kept, size, targets, loss, limits, intercept=intercept)
        empty, at_edge = empty_fit(objective, len(rates)), is_at_edge(objective)
        if empty.loss == np.inf:
            raise out_of_range()
        return cls(
            column_moments,
            scaling,
            rotation,
            rates,
            objective,
            empty,
            has_l1,
            wide,
            at_edge,
            pattern,
        )

    @property
    def largest_l1(self) -> float:
        """The weakest L1 penalty at which every coefficient is zero."""
        return float((np.abs(self.empty.gradient[:, 1:]) / self.rates).max(initial=0))

    def useful_range(self) -> Range:
        if self.at_edge:
            return Range(0, 0, 1)
        if self.has_l1:
            return l1_range(self.largest_l1, wide=self.wide, steps=self.grid_steps)
        # Each column's curvature in the empty model is about the intercept's, times its variance.
        information = intercept_information(self.objective, self.empty.theta)
        variances = 1 / self.rates**2
        curvatures = information.mean() * np.append(variances / 10, variances.sum())
        return l2_range(curvatures, self.grid_steps, floor=1e-6 * max(evenness(variances), 1e-2))

    def solve(self, strengths: Sequence[Strength], *, rough: bool = False) -> list[Solution]:
        hessians = self._sparse_hessians() or Hessians(
            self.objective, self.empty.theta.size, has_l1=self.has_l1
        )
        warm_starts = warm_starts_for(strengths[0], self.largest_l1)
        path, thetas = [*warm_starts, *strengths], [self.empty.theta]

        def advance(at: int) -> Optimum:
            if self.at_edge:
                return Optimum(self.empty, 0, converged=False)
            start = self.objective.at(_foreseen(thetas, path[: at + 1]), hessians.ahead)
            if start.loss == np.inf:
                start = self.objective.at(thetas[-1], hessians.ahead)
            tolerance = newton.ROUGH if rough or at < len(warm_starts) else newton.TIGHT
            optimum = newton.minimise(hessians, start, self._penalty(path[at]), tolerance)
            thetas.append(optimum.point.theta)
            return optimum

        optima = progress.each(advance, range(len(path)))[len(warm_starts) :]
        restored = self._restore(
            np.array([optimum.point.theta for optimum in optima]), strengths[0]
        )
        return [
            Solution(own, found.converged, found)
            for own, found in zip(restored, optima, strict=True)
        ]

    def _sparse_hessians(self) -> SparseHessians | None:
        if self.pattern is None:
            return None
        every = np.ones(self.empty.theta.size, np.bool_)
        return SparseHessians(self.objective, self.pattern.codes.longest_term(every))

    def _restore(self, thetas: Floats, strength: Strength) -> Floats:
        """The coefficients, by penalty, class and column. A path's penalties are all of a kind."""
        constants, slopes, n_classes = thetas[..., 0], thetas[..., 1:], thetas.shape[1]
        slopes = slopes if self.rotation is None else slopes @ self.rotation.T
        if n_classes > 1 and strength.l1 and not strength.l2:
            # L1 is least where a median class is at 0. An even count has a range of medians.
            slopes = slopes - np.quantile(slopes, 0.5, axis=1, method="lower", keepdims=True)
        restored = self.scaling.restore(constants, slopes)
        if n_classes > 1:  # a shift of every class's intercept changes nothing
            restored[..., 0] -= restored[..., 0].mean(axis=1, keepdims=True)
        return restored

    def effective_df(self, solution: Solution, strength: Strength) -> float:
        assert solution.optimum is not None
        theta = solution.optimum.point.theta
        if self.pattern is not None:
            return self._sparse_df(theta, self._penalty(strength).l2, self.pattern)
        columns = np.flatnonzero(np.append(True, theta[:, 1:].any(axis=0)))
        hessian = self.objective.hessian(theta, columns, expected=True)
        l2 = self._penalty(strength).l2.reshape(theta.shape)[:, columns].ravel()
        constant = np.tile(columns == 0, len(theta))

        def df(among: Bools) -> float:
            return shrunken_df(hessian[among][:, among], l2[among])

        return df((theta[:, columns] != 0).ravel() | constant) - df(constant)

    def _sparse_df(self, theta: Floats, l2: Floats, pattern: CodedMatrix) -> float:
        objective = self.objective
        gram = sparse_information(objective, theta)
        active = np.append(objective.intercept, theta[0, 1:] != 0)
        quadratic = SparseQuadratic(gram, active, pattern.codes.longest_term(active))
        return quadratic.effective_df(active, l2, pattern.places) - objective.intercept

    def _penalty(self, strength: Strength) -> Penalty:
        rates = self._entry_rates
        return Penalty(strength.l1 * rates, strength.l2 * rates**2)

    @cached_property
    def _entry_rates(self) -> Floats:
        return np.tile(np.append(0, self.rates), self.objective.loss.outputs)


def _foreseen(thetas: Sequence[Floats], strengths: Sequence[Strength]) -> Floats:
    """The next optimum of a path, by the parabola through the last three, if its steps are even.

    A coefficient that is 0 stays so, and none changes its sign: that is for Newton to find.
    """
    if len(strengths) < 4:
        return thetas[-1]
    a, b, c, d = map(sum, strengths[-4:])
    if not (abs(b * b - a * c) <= 0.01 * b * b and abs(c * c - b * d) <= 0.01 * c * c and d > 0):
        return thetas[-1]
    first, second, last = thetas[-3:]
    guess = np.where(first * last > 0, 3 * (last - second) + first, 2 * last - second)
    return np.where(guess * last > 0, guess, 0) if strengths[-1].l1 else guess


def intercept_information(objective: Objective, theta: Floats) -> Floats:
    """By output: the intercept's expected curvature, with θ's features left out."""
    ones = mapped(objective.batches, lambda b: replace(b, x=b.x.take_columns(slice(0))))
    alone = replace(objective, batches=ones, intercept=True)
    return alone.hessian(theta[:, :1], expected=True).diagonal()


def sparse_information(objective: Objective, theta: Floats) -> Sparse:
    loss = objective.loss
    assert isinstance(loss, GlmLoss)

    def information(batch: Batch) -> tuple[Sparse]:
        curvatures = loss.curvature(batch.y, objective.eta(batch, theta)[:, 0], expected=True)
        weights = curvatures * batch.weights / objective.size.weight
        return (coded(batch.x).scaled_half_gram(weights),)

    return with_transpose(total(objective.batches, information)[0])


def empty_fit(objective: Objective, width: int) -> Point:
    """The fit in which all of so many features have the coefficient 0."""
    theta = np.zeros((objective.loss.outputs, 1 + width))
    theta[:, 0] = newton.best_constant(objective, objective.intercept)
    return objective.at(theta)


def is_at_edge(objective: Objective) -> bool:
    """Whether an intercept runs off, as every target is at one end of the means' range."""
    if not (objective.intercept and isinstance(objective.loss, GlmLoss)):
        return False
    (low, high), (least, most) = objective.loss.mean_range, objective.targets.y_range
    return most <= low or least >= high
