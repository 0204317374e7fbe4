"""Builds a solver's problem, in the way that suits how the design is stored: numbers or codes."""

import numpy as np

from betahat.data.moments import ColumnMoments, SparseMoments
from betahat.design.design import Design
from betahat.likelihoods.losses import Loss
from betahat.likelihoods.regions import Shape
from betahat.solvers.block_factor import BlockFactor, Factorisation
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.r_factor import WELL_CONDITIONED, RFactor, factor
from betahat.solvers.shaped_glm import ShapedGlm
from betahat.solvers.shaped_squares import ShapedSquares


async def factorise(design: Design, worst: float = WELL_CONDITIONED) -> Factorisation:
    """Its rank and basis. Past the `worst` condition number, it reads the rows again."""
    if design.encoder.keeps_codes:
        return await factorise_codes(design)
    whole = factor(design.batches, design.intercept, await design.moments(), worst)
    return RFactor.of(whole, design.column_order)


async def factorise_codes(design: Design) -> BlockFactor:
    moments = await SparseMoments.summary((await design.column_moments()).mean * design.intercept)
    usable = np.append(design.intercept, np.ones(design.width, np.bool_))
    return BlockFactor.of(design.batches, moments, usable, design.limits, design.column_order)


def admit_coded(design: Design) -> None:
    """The longest term is nearly free. Which of the others' cells are empty is not known yet."""
    if design.encoder.n_absorbed:
        width = design.encoder.regressors.width + 1
        design.limits.require_memory(
            width * (12 * width + 8 * design.width),
            f"A fit of {width - 1:,} columns beside {design.width + 1 - width:,} absorbed levels",
            "Absorb the other factors too, or use fewer features.",
        )
        return
    widths = [span.stop - span.start for span in design.encoder.spans]
    others = min(design.width - max(widths, default=0), design.size.rows)
    design.limits.require_memory(
        others * (3 * design.width + 3 * others),
        f"A fit of {max(widths, default=0):,} levels of one term beside {others:,} other columns",
        "Absorb the long factors, as in `y ~ x | firm + year`, or add a `penalty`.",
    )


def shaped_squares(
    design: Design, shape: Shape, *, standardize: bool = False, has_l1: bool = False
) -> ShapedSquares:
    moments = None if design.has_many_levels else design.ask(design.moments())
    columns = design.ask(design.column_moments())
    at = _coordinates(design, columns, shape, standardize, 1)
    if at.pattern is not None:
        sums = design.ask(SparseMoments.summary(columns.mean * design.intercept))
        return ShapedSquares.by_codes(at, sums, has_l1, design.width > design.size.rows)
    if moments is None:
        return ShapedSquares.by_rows(at, design.batches, design.limits, has_l1)
    return ShapedSquares.tall(at, moments, has_l1)


def shaped_glm(
    design: Design, shape: Shape, loss: Loss, *, standardize: bool = False, has_l1: bool = False
) -> ShapedGlm:
    at = _coordinates(design, design.ask(design.column_moments()), shape, standardize, loss.outputs)
    return ShapedGlm.of(at, design.batches, design.size, loss, design.limits, has_l1)


def _coordinates(
    design: Design, columns: ColumnMoments, shape: Shape, standardize: bool, outputs: int
) -> Coordinates:
    return Coordinates.of(
        columns,
        shape,
        intercept=design.intercept,
        standardize=standardize,
        pattern=design.encoder.pattern if design.has_many_levels and outputs == 1 else None,
        outputs=outputs,
    )
