"""A design of only some of its columns. Its rows and its learned transforms stay the same."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.batch import Batch
from betahat.data.blocks import block_rows, mapped
from betahat.data.matrix import DenseMatrix
from betahat.design.design import Design
from betahat.design.learning import with_storage_chosen
from betahat.encoding.encoder import Encoder, Part
from betahat.encoding.variables import RandomFactor, Smooth, Spline


def droppable_terms(encoder: Encoder) -> list[int]:
    """Those that no other contains, as R's `drop.scope`. An absorbed factor is not among them."""
    terms, holders = encoder.regressors.terms, dict[int, set[int]]()
    for at, term in enumerate(terms):
        for part in term.parts:
            holders.setdefault(part, set()).add(at)
    containing = (set.intersection(*(holders[part] for part in term.parts)) for term in terms)
    return [at for at, own in enumerate(containing) if len(own) == 1]


def without_term(design: Design, term: int) -> Design:
    """The other terms keep their contrasts, so its columns are some of the design's."""
    terms = design.encoder.terms
    encoder = replace(design.encoder, terms=terms[:term] + terms[term + 1 :])
    encoder = with_storage_chosen(encoder, design.size.rows)

    def encoded(batch: Batch) -> Iterator[Batch]:
        for part in [batch] if encoder.keeps_codes else batch.split(block_rows(encoder.width)):
            yield replace(part, x=encoder.encode(part.cells).x)

    floats = design.size.rows * encoder.row_floats
    batches = design.limits.keep_beside(design.batches.flat_map(encoded), floats)
    return replace(design, encoder=encoder, batches=batches)


def with_terms(design: Design, terms: Ints) -> tuple[Design, Ints]:
    """Their columns are taken from the batches as those are read. Gives their places in x too."""
    whole = design.encoder
    columns = np.flatnonzero(np.isin(whole.term_of_column, terms))
    encoder = replace(whole, terms=tuple(whole.terms[term] for term in terms))
    batches = mapped(design.batches, lambda batch: batch.with_columns(columns))
    return replace(design, encoder=encoder, batches=batches), columns


@dataclass(frozen=True)
class Narrowing:
    columns: Ints  # of the whole X, from the intercept's on
    keeps_codes: bool

    def __call__(self, batch: Batch) -> Batch:
        x = batch.x.take_columns(self.columns[1:] - 1)
        return replace(batch, x=x if self.keeps_codes else DenseMatrix(x.dense()))

    def padded(self, values: Floats | Bools, width: int) -> Floats:
        """Rows for these columns, with zeros for the others of X."""
        whole = np.zeros((width + 1, *values.shape[1:]))
        whole[self.columns] = values
        return whole


def free_design(design: Design) -> tuple[Design, Narrowing]:
    """What no penalty reaches in a design with smooths: its other terms, and each smooth's line.

    Only these can be aliased, or separate the rows, so they are checked as a plain design is.
    """
    whole = design.encoder
    is_free = np.ones(whole.width + 1, np.bool_)
    for shrunk in whole.shrunk:
        is_free[shrunk.penalised] = False
    terms = (
        t for t in whole.terms if not isinstance(whole.parts[t.parts[0]].variable, RandomFactor)
    )
    encoder = replace(whole, parts=tuple(map(_straight, whole.parts)), terms=tuple(terms))
    if whole.keeps_codes:
        encoder = with_storage_chosen(encoder, design.size.rows)
    narrowing = Narrowing(np.flatnonzero(is_free), encoder.keeps_codes)

    def narrowed(batch: Batch) -> list[Batch]:
        parts = [batch] if encoder.keeps_codes else batch.split(block_rows(encoder.width))
        return list(map(narrowing, parts))

    floats = design.size.rows * encoder.row_floats
    batches = design.limits.keep_beside(design.batches.flat_map(narrowed), floats)
    return replace(design, encoder=encoder, batches=batches, is_free_part=True), narrowing


def _straight(part: Part) -> Part:
    if not isinstance(own := part.variable, Smooth):
        return part
    return replace(part, variable=Spline(own.operand, own.knots, own.coefficients[:, :, :1]))
