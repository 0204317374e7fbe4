"""The columns that a fit with smooths is solved in, and the way back to its coefficients.

The coefficients are β₀ + T·θ, where β₀ is the fit of the free columns alone. Levels and penalised
columns keep their own entries of θ. The other free columns are made orthonormal, so that their
condition cannot hurt. One that is aliased, or that separates the rows, stays as β₀ has it.
"""

from collections.abc import Awaitable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.batch import Batch
from betahat.data.block_root import BlockRoot, Root
from betahat.data.coded_matrix import CodedMatrix
from betahat.data.codes import NO_COLUMN
from betahat.data.matrix import DenseMatrix, DesignMatrix
from betahat.data.summaries import known, together
from betahat.design.design import Design
from betahat.design.reduced import Narrowing, free_design
from betahat.diagnostics.design_checks import aliased_notices
from betahat.estimation.orthonormal import orthonormal
from betahat.estimation.problems import factorise
from betahat.inference.estimability import Aliasing, Undetermined
from betahat.likelihoods.losses import GlmLoss
from betahat.notices import Notice
from betahat.solvers.block_factor import BlockFactor, Factorisation
from betahat.solvers.least_squares import solved_by
from betahat.solvers.objective import Objective, TargetSums
from betahat.solvers.r_factor import RFactor


@dataclass(frozen=True)
class FreeFit:
    """The plain fit of the free columns. Each array is over the intercept and those.

    A penalty bounds every other direction, so all that is aliased or separated shows here.
    """

    design: Design
    narrowing: Narrowing
    factor: Factorisation
    objective: Objective
    coefficients: Floats
    aliasing: Aliasing
    diverging: Bools
    separated: tuple[Undetermined, ...] = ()

    @classmethod
    def of(cls, whole: Design, loss: GlmLoss, check: Awaitable[Any] | None) -> "FreeFit":
        design, narrowing = free_design(whole)
        if loss.is_least_squares:
            first = together(check or known(None), TargetSums.summary(loss), factorise(design))
            _, targets, factor = design.ask(first)
            objective = Objective(design.batches, design.size, targets, loss, design.limits)
            start, aliasing = solved_by(factor).coefficients, Aliasing.of(design, factor)
            none = np.zeros(design.width + 1, np.bool_)
            return cls(design, narrowing, factor, objective, start, aliasing, none)
        problem = orthonormal(design, loss, check)
        # After a head start, a separated base level has too little curvature for a sound step.
        optimum = problem.maximise(
            problem.objective.start().theta if design.encoder.keeps_codes else None
        )
        information = problem.information(optimum)
        if optimum.at_boundary:  # a curve may keep clear of the edge that a line runs into
            optimum = replace(optimum, point=problem.objective.start())
        return cls(
            design,
            narrowing,
            problem.r_factor,
            problem.objective,
            problem.coefficients(optimum)[0],
            Aliasing.of(design, problem.r_factor),
            information.diverging,
            information.separated,
        )

    @property
    def held(self) -> Bools:
        """Without these, no direction separates the rows."""
        held = np.zeros(self.design.width + 1, np.bool_)
        for directions in self.separated:
            held[directions.pivots] = True
        return held

    @property
    def undetermined(self) -> tuple[Undetermined, ...]:
        """In the columns of the whole design."""
        columns = self.narrowing.columns
        return tuple(
            replace(own, pivots=columns[own.pivots], others=columns[own.others])
            for own in (*self.aliasing.undetermined, *self.separated)
        )

    @property
    def notices(self) -> list[Notice]:
        notices = list(aliased_notices(self.design, self.aliasing))
        if not self.diverging.any():
            return notices
        names, columns = self.design.name(self.diverging)
        message = (
            f"The features predict some rows perfectly, so no finite estimate exists for {names}: "
            "the values shown are only where the fit stopped, and have no standard errors. Make a "
            "factor with rare levels random, as in (1 | g), or remove a feature that gives the "
            "target away."
        )
        return [Notice("separation", message, columns), *notices]


@dataclass(frozen=True)
class MixedColumns:
    """θ is over the `coded` columns of X, then its `numbers`, then X·`formed`."""

    start: Floats  # β₀
    coded: Ints
    n_own: int  # the first of those are the levels of one term
    numbers: Ints
    formed: Floats
    keeps_codes: bool

    @classmethod
    def of(
        cls, design: Design, narrowing: Narrowing, factor: Factorisation, start: Floats
    ) -> "MixedColumns":
        """`factor` has kept the free columns that may move."""
        encoder, root = design.encoder, factor.root()
        is_direct = np.zeros(design.width + 1, np.bool_)
        for shrunk in encoder.shrunk:
            is_direct[shrunk.penalised] = True
        if isinstance(root, BlockRoot):
            levels = (root.diagonal() != 0) | root.rest[:, : root.n_coded].any(axis=1)
            is_direct[narrowing.columns[levels]] = True
            root = root.rest[:, root.n_coded :]
        is_number = np.ones(design.width + 1, np.bool_)
        own = np.empty(0, np.int64)
        if encoder.keeps_codes:
            is_number = np.isin(np.arange(design.width + 1), encoder.pattern.places)
            for layout, span in zip(encoder.layouts, encoder.spans, strict=True):
                if not layout.numbers and np.count_nonzero(is_direct[1:][span]) > len(own):
                    own = layout.start + np.flatnonzero(is_direct[1:][span])
        others = np.setdiff1d(np.flatnonzero(is_direct & ~is_number), own, assume_unique=True)
        return cls(
            narrowing.padded(start, design.width),
            np.append(own, others),
            len(own),
            np.flatnonzero(is_direct & is_number),
            narrowing.padded(root, design.width) * np.sqrt(design.size.weight),
            encoder.keeps_codes,
        )

    @property
    def direct(self) -> Ints:
        return np.append(self.coded, self.numbers)

    @property
    def n_numbers(self) -> int:
        return len(self.numbers) + int(self.formed.shape[1])

    @property
    def width(self) -> int:
        return len(self.coded) + self.n_numbers

    def places(self) -> Ints:
        """Of each column of X in θ, or `NO_COLUMN`."""
        places = np.full(len(self.start), NO_COLUMN)
        places[self.direct] = np.arange(len(self.direct))
        return places

    def __call__(self, batch: Batch) -> Batch:
        x, count = batch.x, len(self.numbers)
        formed = x.times(np.column_stack([self.formed, self.start]))
        # Any column stands in for the formed ones at first, so that one copy makes the array.
        stand_ins = np.resize(self.numbers[:1], self.n_numbers - count)
        numbers = x.numeric(np.append(self.numbers, stand_ins) - 1) if count else formed[:, :-1]
        numbers[:, count:] = formed[:, :-1]
        mixed: DesignMatrix = DenseMatrix(numbers, has_ones=False)
        if len(self.coded):
            assert isinstance(x, CodedMatrix)
            codes = x.codes.moved(self.places(), self.width)
            mixed = CodedMatrix(
                codes, np.asfortranarray(numbers), np.arange(len(self.coded), self.width)
            )
        return replace(batch, x=mixed, offset=batch.offset + formed[:, -1])

    def coefficients(self, theta: Floats) -> Floats:
        return self.start + self._times(theta)

    def root(self, in_theta: BlockRoot) -> Root:
        """T·root"""
        rest = self._times(in_theta.rest)
        if not self.keeps_codes:
            return rest
        return BlockRoot(self.coded[: self.n_own], in_theta.own, rest, self.n_numbers)

    def _times(self, theta: Floats) -> Floats:
        count = len(self.direct)
        product = self.formed @ theta[count:]
        product[self.direct] += theta[:count]
        return product


def without_columns(design: Design, factor: Factorisation, held: Bools) -> Factorisation:
    if not held.any():
        return factor
    if isinstance(factor, BlockFactor):
        return BlockFactor.of(design.batches, factor.moments, factor.kept & ~held, design.limits)
    columns = factor.padded(factor.upper.T).T * ~held
    return RFactor.swept(np.pad(columns, ((0, 0), (0, 1))))
