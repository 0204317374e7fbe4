"""The errors of a penalty path on held-out rows, as `cv.glmnet` defines them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, chain
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats, Ints
from betahat.data.batch import Batch
from betahat.data.blocks import Blocks, mapped
from betahat.data.moments import BufferedMoments, Moments
from betahat.data.summaries import Summary, known, together, total
from betahat.design.design import Design
from betahat.likelihoods.losses import Loss
from betahat.likelihoods.penalties import Penalisation, Strength
from betahat.likelihoods.regions import Shape
from betahat.selection.resampling import FoldRule, Folds
from betahat.solvers.penalised import LeavesOneOut, Problem, Solution
from betahat.solvers.penalised_glm import GlmProblem
from betahat.solvers.shaped_glm import ShapedGlm

P = TypeVar("P", bound=Problem)

_ByFold: TypeAlias = tuple[dict[int, BufferedMoments], list[Batch]]

_WORST_CLASS_DEVIANCE = -2 * np.log(1e-5)  # cv.glmnet clips probabilities there
_SCORED_CELLS = 2**18


@dataclass(frozen=True)
class Setting(Generic[P]):
    """One choice of everything but the penalty's value."""

    penalisation: Penalisation
    l1_ratio: float
    build: Callable[[Design], P]
    build_from_moments: Callable[[Moments], P] | None = None  # where the rows' moments are enough
    gamma: float | None = None
    is_kernel: bool = False  # its coefficients belong to rows, and mean nothing to a reader
    intercept: bool = True
    shape: Shape | None = None

    def y_scale(self, problem: Problem) -> float:
        """What glmnet divides y by."""
        return problem.column_moments.y_scale(intercept=self.intercept)

    def strengths(self, problem: Problem, values: Sequence[float] | Floats) -> list[Strength]:
        weight, scale = problem.column_moments.weight, self.y_scale(problem)
        return [self.penalisation.strength(v, self.l1_ratio, weight, scale) for v in values]


class ErrorCurve(NamedTuple):
    error: Floats
    std_error: Floats
    is_degenerate: bool = False  # some fold's fit saw only one value of the target

    @classmethod
    def of(cls, errors: Floats, weights: Floats) -> "ErrorCurve":
        """From a row of errors a fold."""
        mean = weights @ errors / weights.sum()
        variance = weights @ (errors - mean) ** 2 / weights.sum()
        return cls(
            np.nan_to_num(mean, nan=np.inf, posinf=np.inf), np.sqrt(variance / (len(errors) - 1))
        )


class Validation(Protocol):
    """`problem` is the setting, posed on all the rows."""

    def build(self, setting: Setting[P]) -> P: ...

    def curve(self, setting: Setting[P], problem: P, values: Floats) -> ErrorCurve: ...

    def held_out(self, setting: Setting[P], value: float) -> Blocks[tuple[Batch, Floats]]:
        """Each row's linear predictor, from the fit that did not see it."""


@dataclass(frozen=True)
class LeaveOneOut:
    design: Design

    def build(self, setting: Setting[P]) -> P:
        return setting.build(self.design)

    def curve(self, setting: Setting[P], problem: P, values: Floats) -> ErrorCurve:
        def sums(block: tuple[Batch, Floats]) -> tuple[Floats, Floats]:
            squares = np.square(block[1] / unit)
            return block[0].weights @ squares, block[0].weights @ np.square(squares)

        size, unit = self.design.size, problem.column_moments.deviation[-1] or 1
        mean, square = np.array(total(self._left_out(setting, problem, values), sums)) / size.weight
        std_error = np.sqrt(np.maximum(square - mean**2, 0) / (size.rows - 1))
        return ErrorCurve(np.where(np.isnan(mean), np.inf, mean * unit**2), std_error * unit**2)

    def held_out(self, setting: Setting[P], value: float) -> Blocks[tuple[Batch, Floats]]:
        residuals = self._left_out(setting, self.build(setting), np.array([value]))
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
    moments: Sequence[Moments] | None  # of each fold from the lowest, if of use and there is room

    @classmethod
    def of(cls, design: Design, rule: FoldRule, loss: Loss, *, by_moments: bool) -> "KFold":
        count = rule.count if rule.column is None else len(design.groups[rule.column])
        if not (by_moments and design.limits.fits((3 * count + 6) * design.width**2)):
            return cls(design, design.ask(rule.folds(design)), loss, None)
        folds, moments = design.ask(_folds_with_moments(design, rule))
        return cls(design, folds, loss, moments)

    def build(self, setting: Setting[P]) -> P:
        return setting.build(self.design)

    def curve(self, setting: Setting[P], problem: P, values: Floats) -> ErrorCurve:
        moments = self.moments if setting.build_from_moments else None
        degenerate = []
        problems = self._problems(setting)

        def score(fold: int) -> tuple[Floats, float]:
            trained = next(problems)
            degenerate.append(_has_one_target(trained))
            solutions = trained.solve(setting.strengths(trained, values), rough=True)
            if moments:
                held_out = moments[fold + self.folds.is_forward]
                return _squared_errors(held_out, solutions), held_out.weight
            return self._deviances(fold, trained, solutions)

        errors, weights = zip(*progress.each(score, range(self.folds.count)), strict=True)
        curve = ErrorCurve.of(np.array(errors), np.array(weights))
        return curve._replace(is_degenerate=any(degenerate) and not _has_one_target(problem))

    def held_out(self, setting: Setting[P], value: float) -> Blocks[tuple[Batch, Floats]]:
        def predictor(problem: P) -> Callable[[Batch], Floats]:
            [solution] = problem.solve(setting.strengths(problem, [value]))
            columns, coefficients = problem.columns, solution.coefficients[0]
            return lambda batch: columns(batch.x).times(coefficients) + batch.offset

        return self.folds.predict(self.design, list(map(predictor, self._problems(setting))))

    def _problems(self, setting: Setting[P]) -> Iterator[P]:
        """One a fold, on the rows that it may see."""
        if not (setting.build_from_moments and self.moments):
            for fold in range(self.folds.count):
                yield setting.build(self.folds.training(self.design, fold))
            return
        # Merging the others, unlike subtracting from the whole, keeps a constant column constant.
        before = list(accumulate(self.moments[:-1], Moments.merge))
        if self.folds.is_forward:
            yield from map(setting.build_from_moments, before)
            return
        after = list(accumulate(self.moments[:0:-1], Moments.merge))[::-1]
        between = map(Moments.merge, before[:-1], after[1:])
        yield from map(setting.build_from_moments, chain(after[:1], between, before[-1:]))

    def _deviances(
        self, fold: int, problem: Problem, solutions: list[Solution]
    ) -> tuple[Floats, float]:
        stacked = np.concatenate([solution.coefficients for solution in solutions]).T
        worst = _WORST_CLASS_DEVIANCE if self.design.classes else np.inf

        def sums(batch: Batch) -> tuple[Floats, float]:
            eta = problem.columns(batch.x).times(stacked) + batch.offset[:, None]
            losses, _ = self.loss.evaluate(
                batch.y.repeat(len(solutions)), eta.reshape(-1, self.loss.outputs)
            )
            deviances = np.minimum(2 * losses, worst).reshape(len(eta), -1)
            return batch.weights @ deviances, float(batch.weights.sum())

        width = len(solutions) if self.design.encoder.keeps_codes else len(stacked)
        most_rows = max(_SCORED_CELLS // max(width, stacked.shape[1]), 1)
        parts = self.folds.held_out(self.design, fold).flat_map(lambda b: b.split(most_rows))
        deviances, weight = total(parts, sums)
        return deviances / weight, weight


async def _folds_with_moments(design: Design, rule: FoldRule) -> tuple[Folds, list[Moments]]:
    """In one pass: the rows that must wait for the deal are kept, and the others summed.

    Groups and times take a pass before it, since no row's fold is known until all are seen.
    """
    n_rows = design.size.rows
    blocked = await rule.folds(design) if rule.blocking and rule.column is None else None

    def places(batch: Batch) -> Ints:
        if blocked is None:
            return rule.before_the_deal(batch, n_rows)
        return blocked.of(batch) + blocked.is_forward

    def by_fold(batch: Batch, folds: Ints) -> dict[int, BufferedMoments]:
        wanted = np.unique(folds[folds >= 0]).tolist()
        return {fold: BufferedMoments.of([batch.take(folds == fold)]) for fold in wanted}

    def of_batch(batch: Batch) -> _ByFold:
        bare, folds = replace(batch, cells=batch.cells[:, :0]), places(batch)
        return by_fold(bare, folds), bare.where(folds < 0)

    def merge(left: _ByFold, right: _ByFold) -> _ByFold:
        old, new = left[0], right[0]
        both = {fold: old[fold].merge(own) for fold, own in new.items() if fold in old}
        return old | new | both, left[1] + right[1]

    deal = known(blocked) if blocked else rule.folds(design)
    folds, found = await together(deal, Summary(of_batch, merge))
    dealt = [Batch.join(found[1])] if found[1] else []
    sums, _ = reduce(merge, [(by_fold(own, folds.of(own)), []) for own in dealt], found)
    moments = [sums[fold].moments() for fold in sorted(sums)]
    await design.adopt(reduce(Moments.merge, moments))
    return folds, moments


def _has_one_target(problem: Problem) -> bool:
    is_at_edge = isinstance(problem, GlmProblem | ShapedGlm) and problem.at_edge
    return is_at_edge or not problem.column_moments.deviation[-1]


def _squared_errors(held_out: Moments, solutions: list[Solution]) -> Floats:
    """A residual is [x, y]·v − b for v = (−β, 1), so its mean square follows from the moments."""
    coefficients = np.concatenate([solution.coefficients for solution in solutions])
    v = np.column_stack([-coefficients[:, 1:], np.ones(len(solutions))])
    variances = np.maximum(np.sum(v @ held_out.scatter * v, axis=1), 0) / held_out.weight
    errors: Floats = variances + (v @ held_out.mean - coefficients[:, 0]) ** 2
    return errors
