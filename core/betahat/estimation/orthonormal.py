"""A likelihood over orthonormal columns, so that their condition cannot hurt Newton."""

from collections.abc import Awaitable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from betahat.data.arrays import Floats, row_norms
from betahat.data.batch import Batch
from betahat.data.block_root import BlockRoot
from betahat.data.blocks import mapped
from betahat.data.summaries import known, together
from betahat.design.design import Design
from betahat.estimation.problems import factorise_codes
from betahat.estimation.starts import draw_sample, edge_counts, head_start, pilot
from betahat.inference.information import Information, coded_information
from betahat.likelihoods.losses import GlmLoss, Loss
from betahat.solvers import newton
from betahat.solvers.block_factor import BlockFactor
from betahat.solvers.hessians import Hessians, SparseHessians
from betahat.solvers.newton import Optimum
from betahat.solvers.objective import Objective, TargetSums
from betahat.solvers.r_factor import SMALL, WELL_CONDITIONED, RFactor, condition_number, factor


@dataclass(frozen=True)
class Orthonormal:
    design: Design
    r_factor: RFactor
    basis: Floats  # θ·basisᵀ are the coefficients
    objective: Objective
    sample: Batch | None  # of a long table, in the objective's columns

    @classmethod
    def of(cls, design: Design, loss: Loss, check: Awaitable[Any] | None = None) -> "Orthonormal":
        size, entries = design.size, loss.outputs * (design.width + design.intercept)
        _, moments, targets, sample = design.ask(
            together(
                check or known(None),
                design.moments(),
                TargetSums.summary(loss),
                draw_sample(size, entries, design.limits),
            )
        )
        whole = factor(design.batches, design.intercept, moments)
        r_factor = RFactor.of(whole, design.column_order)
        basis = r_factor.root() * np.sqrt(size.weight)
        objective = Objective(design.batches, size, targets, loss, design.limits, basis)
        has_plain_units = (np.abs(np.log10(row_norms(r_factor.upper.T))) < 50).all()
        is_tame = has_plain_units and condition_number(r_factor.upper) <= WELL_CONDITIONED
        if size.rows * r_factor.rank <= SMALL or not is_tame:
            objective = objective.explicit()
            sample = sample and replace(sample, x=sample.x.in_basis(basis))
        return cls(design, r_factor, basis, objective, sample)

    def under(self, loss: Loss) -> "Orthonormal":
        return replace(self, objective=replace(self.objective, loss=loss))

    def maximise(self, start: Floats | None = None) -> Optimum:
        objective, entries = self.objective, self.objective.loss.outputs * self.r_factor.rank
        hessians, point = Hessians(objective, entries), None
        if start is not None:
            point = objective.at(start, hessians.ahead)
        elif self.sample is not None:
            point = pilot(hessians, self.sample, entries)
        return newton.minimise(hessians, point or objective.start(hessians.ahead), information=True)

    def coefficients(self, optimum: Optimum) -> Floats:
        """A row an output."""
        return optimum.point.theta @ self.basis.T

    def information(self, optimum: Optimum) -> Information:
        return Information.at(self.design, self.objective, optimum, self.r_factor)


@dataclass(frozen=True)
class CodedOrthonormal:
    """The same for a GLM that keeps its codes."""

    design: Design
    r_factor: BlockFactor
    basis: BlockRoot
    objective: Objective
    head_start: Floats  # in θ

    @classmethod
    def of(cls, design: Design, loss: GlmLoss, check: Awaitable[Any]) -> "CodedOrthonormal":
        first = together(
            check, TargetSums.summary(loss), edge_counts(loss), factorise_codes(design)
        )
        _, targets, (counts,), r_factor = design.ask(first)
        size, basis = design.size, r_factor.basis * np.sqrt(design.size.weight)

        def formed(batch: Batch) -> Batch:
            return replace(batch, x=basis.formed(batch.x))

        batches = mapped(design.batches, formed)
        batches = design.limits.keep_beside(batches, size.rows * basis.n_formed)
        objective = Objective(batches, size, targets, loss, design.limits, basis.of_formed)
        ahead = head_start(design, loss, counts, targets.indicators[0] / targets.weight)
        return cls(
            design, r_factor, basis, objective, r_factor.products(ahead) @ basis / size.weight
        )

    def under(self, loss: Loss) -> "CodedOrthonormal":
        return replace(self, objective=replace(self.objective, loss=loss))

    def maximise(self, start: Floats | None = None) -> Optimum:
        objective = self.objective
        if start is None:
            start = objective.best_of([own + self.head_start for own in objective.guesses()]).theta
        return newton.minimise(SparseHessians(objective), objective.at(start, "sparse"))

    def coefficients(self, optimum: Optimum) -> Floats:
        return np.asarray((self.basis @ optimum.point.theta[0])[None])

    def information(self, optimum: Optimum) -> Information:
        [beta] = self.coefficients(optimum)
        return coded_information(self.design, self.objective, optimum, self.r_factor, beta)


Likelihood: TypeAlias = Orthonormal | CodedOrthonormal


def orthonormal(design: Design, loss: Loss, check: Awaitable[Any] | None = None) -> Likelihood:
    """Its first pass may be shared by a `check` of the rows."""
    if design.encoder.keeps_codes and isinstance(loss, GlmLoss):
        return CodedOrthonormal.of(design, loss, check or known(None))
    return Orthonormal.of(design.with_dense_columns(), loss, check)
