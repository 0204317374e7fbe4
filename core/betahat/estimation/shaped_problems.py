"""Poses a design under a shaped penalty, in the way that suits how it is stored."""

from betahat.data.moments import ColumnMoments, SparseMoments
from betahat.design.design import Design
from betahat.likelihoods.losses import Loss
from betahat.likelihoods.regions import Shape
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.shaped_glm import ShapedGlm
from betahat.solvers.shaped_squares import ShapedSquares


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
