"""Maximum likelihood with absorbed factors.

Newton's method runs on the levels and the slopes together, with a sparse Hessian. At its optimum,
the slopes have the information of a plain GLM: that of the columns less their levels' effects under
the working weights, with the levels' part of η as an offset.
"""

from collections.abc import Awaitable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.data.arrays import Floats
from betahat.data.batch import Batch
from betahat.data.blocks import mapped
from betahat.data.coded_matrix import coded
from betahat.data.summaries import run, summed, together
from betahat.design.design import Design
from betahat.errors import quote_some
from betahat.estimation.orthonormal import Orthonormal
from betahat.estimation.problems import factorise
from betahat.estimation.within import Within, open_levels, within_design
from betahat.inference.estimability import Undetermined
from betahat.inference.information import FittedRows
from betahat.likelihoods.losses import GlmLoss, Loss
from betahat.notices import Notice
from betahat.solvers import newton
from betahat.solvers.absorption import Absorption, left_of
from betahat.solvers.hessians import SparseHessians
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective, TargetSums

_PERFECT = 1e-9  # of the room that the mean target has
_FEW_ROWS_A_LEVEL = 20  # the bias is about their reciprocal


@dataclass(frozen=True)
class AbsorbedLikelihood:
    """θ has the levels' effects, and the slopes of the within columns once they are orthonormal."""

    design: Design
    within: Within  # under the prior weights, with a first guess at η for its target
    basis: Floats
    objective: Objective

    @classmethod
    def of(
        cls, design: Design, loss: GlmLoss, check: Awaitable[Any], clusters: tuple[str, ...]
    ) -> "AbsorbedLikelihood":
        first = together(check, TargetSums.summary(loss), design.column_moments())
        _, targets, columns = design.ask(first)
        size, mean = design.size, targets.indicators[0] / targets.weight

        def guessed(batch: Batch) -> Batch:
            return replace(batch, y=loss.link_of((batch.y + mean) / 2))

        columns = replace(
            columns,
            mean=np.append(columns.mean[:-1], 0),
            squares=np.append(columns.squares[:-1], 0),
        )
        within = Within.of(
            replace(design, batches=mapped(design.batches, guessed)), columns, clusters
        )
        root = within.design.ask(factorise(within.design)).root()
        assert isinstance(root, np.ndarray)
        n_aliased = len(root) - 1 - root.shape[1]
        basis = np.pad(root[1:], ((0, 0), (0, n_aliased))) * np.sqrt(size.weight)
        effects = within.effects

        def orthonormal(batch: Batch) -> Batch:
            numbers = np.asfortranarray(left_of(batch, effects)[:, :-1] @ basis)
            return replace(batch, x=replace(coded(batch.x), numbers=numbers))

        batches = design.limits.keep_beside(
            mapped(design.batches, orthonormal), size.rows * len(basis)
        )
        objective = Objective(batches, size, targets, loss, design.limits, intercept=False)
        return cls(design, within, basis, objective)

    def under(self, loss: Loss) -> "AbsorbedLikelihood":
        return replace(self, objective=replace(self.objective, loss=loss))

    def maximise(self, start: Floats | None = None) -> Optimum:
        objective, absorption = self.objective, self.within.absorption
        if start is None:
            targets, level = objective.targets, np.zeros((1, self.design.width + 1))
            constant = objective.loss.link_of(targets.indicators[None] / targets.weight)
            level[:, absorption.factors[0]] = constant - targets.offset_range[0]
            start = objective.best_of([self.within.effects[None, :, -1], level]).theta
        hessians = SparseHessians(objective, absorption.system.own)
        return newton.minimise(hessians, objective.at(start, "sparse"))

    def coefficients(self, optimum: Optimum) -> Floats:
        theta, own = optimum.point.theta[0], slice(1, len(self.basis) + 1)
        slopes = self.basis @ theta[own]
        coefficients = theta - self.within.effects[:, :-1] @ slopes
        coefficients[own] = slopes
        return np.asarray(coefficients[None])

    def profiled(self, optimum: Optimum) -> tuple[Within, Orthonormal, Optimum]:
        """The plain likelihood that has the same optimum and information in the slopes."""
        [beta], before = self.coefficients(optimum), self.within
        rows, slopes = FittedRows.of(self.objective, beta), beta[1 : len(self.basis) + 1]
        weighted = mapped(self.design.batches, lambda b: replace(b, weights=rows.weights(b)))
        absorption = run(
            weighted, Absorption.measure(before.absorption.factors, before.absorption.means)
        )
        effects = absorption.effects()
        effects[:, -1] = beta + effects[:, :-1] @ slopes
        whole = replace(self.design, absorbed=before.whole.absorbed)
        design = within_design(whole, effects, before.mixing)
        plain = Orthonormal.of(design, self.objective.loss)
        theta = plain.r_factor.upper @ beta[: len(slopes) + 1][plain.r_factor.kept]
        theta = theta[None] / np.sqrt(design.size.weight)
        if optimum.at_boundary:  # the slopes alone have no room to move there
            found = replace(optimum, point=plain.objective.at(theta, "expected"))
        else:
            found = plain.maximise(theta)
        found = replace(
            found,
            iterations=optimum.iterations,
            converged=found.converged and optimum.converged,
            at_boundary=optimum.at_boundary,
        )
        return Within(whole, before.absorption, effects, before.mixing, design), plain, found

    def separated_levels(self, optimum: Optimum) -> list[Undetermined]:
        """Where rows that are predicted perfectly are all that ties some levels to the others."""
        before = self.within.absorption
        rows = FittedRows.of(self.objective, self.coefficients(optimum)[0], _PERFECT)
        (count,) = self.design.ask(summed(lambda batch: (rows.are_perfect(batch).sum(),)))
        if not count:
            return []
        others = mapped(
            self.design.batches, lambda b: replace(b, weights=np.where(rows.are_perfect(b), 0.0, 1))
        )
        rest = run(others, Absorption.measure(before.factors, before.means))
        if rest.rank == before.rank:
            return []
        lost = np.flatnonzero((before.weights > 0) & (rest.weights == 0))
        alone = Undetermined.of(self.design, "separated", lost, lost[:0], np.empty((0, len(lost))))
        linked = open_levels(self.design, rest, "separated") if rest.rank else []
        return [alone] * bool(len(lost)) + linked


def absorbed_notices(design: Design, loss: GlmLoss, *, separated: bool) -> list[Notice]:
    encoder, notices = design.encoder, []
    labels = [label for label, _ in encoder.absorbed]
    columns = encoder.inputs_of([span.start for _, span in encoder.absorbed])
    if separated:
        message = (
            f"The levels of {quote_some(labels)} predict some rows perfectly between them, so some "
            "of their effects have no finite estimate. Merge rare levels, or absorb fewer factors."
        )
        notices.append(Notice("separation", message, columns))
    label, span = max(encoder.absorbed, key=lambda pair: pair[1].stop - pair[1].start)
    each = max(design.size.observations, design.size.weight) / (span.stop - span.start)
    if loss.family.name == "binomial" and each < _FEW_ROWS_A_LEVEL:
        message = (
            f"There are {each:.3g} rows to a level of {quote_some([label])}. With so few, the "
            "slopes of a binary outcome are biased away from 0, however many levels there are. "
            "Gather more rows a level, or compare with `ols` on the outcome as 0 and 1."
        )
        notices.append(Notice("few_rows_per_level", message, encoder.inputs_of([span.start])))
    return notices
