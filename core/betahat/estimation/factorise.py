"""A design's rank and orthonormal basis, in the way that suits how it is stored."""

import numpy as np

from betahat.data.moments import SparseMoments
from betahat.design.design import Design
from betahat.solvers.block_factor import BlockFactor, Factorisation
from betahat.solvers.r_factor import WELL_CONDITIONED, RFactor, factor


async def factorise(design: Design, worst: float = WELL_CONDITIONED) -> Factorisation:
    """Past the `worst` condition number, it reads the rows again."""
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
