"""The errors of a penalty path on held-out rows, as `cv.glmnet` defines them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, chain
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from betahat import progress
from betahat.arrays import Floats
from betahat.batch import Batch, affine
from betahat.blocks import Blocks, mapped, total
from betahat.design.design import Design
from betahat.losses import Loss
from betahat.moments import Moments, Piled
from betahat.penalties import Penalisation, Strength
from betahat.selection.folds import Folds
from betahat.solvers.penalised import LeavesOneOut, Problem, Solution

P = TypeVar("P", bound=Problem)

_WORST_CLASS_DEVIANCE = -2 * np.log(1e-5)  # cv.glmnet clips probabilities there
_SCORED_CELLS = 2**18


@dataclass(frozen=True)
class Setting(Generic[P]):
    """One choice of everything but the penalty's value."""

    penalisation: Penalisation
    l1_ratio: float
    pose: Callable[[Design], P]
    pose_moments: Callable[[Moments], P] | None = None  # where the rows' moments are enough
    gamma: float | None = None
    is_kernel: bool = False  # its coefficients belong to rows, and mean nothing to a reader

    def strengths(self, problem: Problem, values: Sequence[float] | Floats) -> list[Strength]:
        weight, deviation = problem.spread.weight, problem.spread.deviation[-1]
        return [self.penalisation.strength(v, self.l1_ratio, weight, deviation) for v in values]


class Curve(NamedTuple):
    error: Floats
    std_error: Floats

    @classmethod
    def of(cls, errors: Floats, weights: Floats) -> "Curve":
        """From a row of errors a fold."""
        mean = weights @ errors / weights.sum()
        variance = weights @ (errors - mean) ** 2 / weights.sum()
        return cls(
            np.nan_to_num(mean, nan=np.inf, posinf=np.inf), np.sqrt(variance / (len(errors) - 1))
        )


class Validation(Protocol):
    """`problem` is the setting, posed on all the rows."""

    def pose(self, setting: Setting[P]) -> P: ...

    def curve(self, setting: Setting[P], problem: P, values: Floats) -> Curve: ...

    def held_out(self, setting: Setting[P], value: float) -> Blocks[tuple[Batch, Floats]]:
        """Each row's linear predictor, from the fit that did not see it."""


@dataclass(frozen=True)
class LeaveOneOut:
    design: Design

    def pose(self, setting: Setting[P]) -> P:
        return setting.pose(self.design)

    def curve(self, setting: Setting[P], problem: P, values: Floats) -> Curve:
        def sums(block: tuple[Batch, Floats]) -> tuple[Floats, Floats]:
            squares = np.square(block[1] / unit)
            return block[0].weights @ squares, block[0].weights @ np.square(squares)

        size, unit = self.design.size, problem.spread.deviation[-1] or 1
        mean, square = np.array(total(self._left_out(setting, problem, values), sums)) / size.weight
        std_error = np.sqrt(np.maximum(square - mean**2, 0) / (size.rows - 1))
        return Curve(np.where(np.isnan(mean), np.inf, mean * unit**2), std_error * unit**2)

    def held_out(self, setting: Setting[P], value: float) -> Blocks[tuple[Batch, Floats]]:
        residuals = self._left_out(setting, self.pose(setting), np.array([value]))
        return mapped(residuals, lambda block: (block[0], block[0].y - block[1][:, 0]))

    def _left_out(
        self, setting: Setting[P], problem: P, values: Floats
    ) -> Blocks[tuple[Batch, Floats]]:
        assert isinstance(problem, LeavesOneOut)
        return problem.left_out(self.design.batches, setting.strengths(problem, values))


@dataclass(frozen=True)
class KFold:
    """Each fold is posed afresh, so that nothing of it leaks into the scaling of its fit."""

    design: Design
    folds: Folds
    loss: Loss

    def pose(self, setting: Setting[P]) -> P:
        if setting.pose_moments and self._moments_fit:
            return setting.pose_moments(reduce(Moments.merge, self._moments))
        return setting.pose(self.design)

    def curve(self, setting: Setting[P], problem: P, values: Floats) -> Curve:
        by_moments = setting.pose_moments is not None and self._moments_fit
        problems = self._problems(setting)

        def score(fold: int) -> tuple[Floats, float]:
            trained = next(problems)
            solutions = trained.solve(setting.strengths(trained, values))
            if by_moments:
                return _squared_errors(self._moments[fold], solutions), self._moments[fold].weight
            return self._deviances(fold, trained, solutions)

        errors, weights = zip(*progress.each(score, range(self.folds.count)), strict=True)
        return Curve.of(np.array(errors), np.array(weights))

    def held_out(self, setting: Setting[P], value: float) -> Blocks[tuple[Batch, Floats]]:
        def predictor(problem: P) -> Callable[[Batch], Floats]:
            [solution] = problem.solve(setting.strengths(problem, [value]))
            columns, coefficients = problem.columns, solution.coefficients[0]
            return lambda batch: affine(columns(batch.x), coefficients) + batch.offset

        return self.folds.predict(self.design, list(map(predictor, self._problems(setting))))

    def _problems(self, setting: Setting[P]) -> Iterator[P]:
        """One a fold, on all the other rows."""
        if not (setting.pose_moments and self._moments_fit):
            for fold in range(self.folds.count):
                yield setting.pose(self.folds.training(self.design, fold))
            return
        # Merging the others, unlike subtracting from the whole, keeps a constant column constant.
        before = list(accumulate(self._moments[:-1], Moments.merge))
        after = list(accumulate(self._moments[:0:-1], Moments.merge))[::-1]
        between = map(Moments.merge, before[:-1], after[1:])
        yield from map(setting.pose_moments, chain(after[:1], between, before[-1:]))

    @property
    def _moments_fit(self) -> bool:
        return self.design.limits.fits((3 * self.folds.count + 6) * self.design.width**2)

    @cached_property
    def _moments(self) -> list[Moments]:
        """Of each fold, in one pass."""

        def of_batch(batch: Batch) -> dict[int, Piled]:
            folds, bare = self.folds.of(batch), replace(batch, cells=batch.cells[:, :0])
            return {k: Piled.of([bare.take(folds == k)]) for k in np.unique(folds).tolist()}

        def merge(left: dict[int, Piled], right: dict[int, Piled]) -> dict[int, Piled]:
            return left | {k: left[k].merge(new) if k in left else new for k, new in right.items()}

        by_fold = self.design.batches.reduce(of_batch, merge)
        return [by_fold[fold].moments() for fold in range(self.folds.count)]

    def _deviances(
        self, fold: int, problem: Problem, solutions: list[Solution]
    ) -> tuple[Floats, float]:
        stacked = np.concatenate([solution.coefficients for solution in solutions]).T
        worst = _WORST_CLASS_DEVIANCE if self.design.classes else np.inf

        def sums(batch: Batch) -> tuple[Floats, float]:
            eta = affine(problem.columns(batch.x), stacked) + batch.offset[:, None]
            losses, _ = self.loss.evaluate(
                batch.y.repeat(len(solutions)), eta.reshape(-1, self.loss.outputs)
            )
            deviances = np.minimum(2 * losses, worst).reshape(len(eta), -1)
            return batch.weights @ deviances, float(batch.weights.sum())

        most_rows = max(_SCORED_CELLS // max(stacked.shape), 1)
        parts = self.folds.held_out(self.design, fold).flat_map(lambda b: b.split(most_rows))
        deviances, weight = total(parts, sums)
        return deviances / weight, weight


def _squared_errors(held_out: Moments, solutions: list[Solution]) -> Floats:
    """A residual is [x, y]·v − b for v = (−β, 1), so its mean square follows from the moments."""
    coefficients = np.concatenate([solution.coefficients for solution in solutions])
    v = np.column_stack([-coefficients[:, 1:], np.ones(len(solutions))])
    variances = np.maximum(np.sum(v @ held_out.scatter * v, axis=1), 0) / held_out.weight
    errors: Floats = variances + (v @ held_out.mean - coefficients[:, 0]) ** 2
    return errors
