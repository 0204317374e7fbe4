"""Refuses a design whose sums of squares would overflow or vanish."""

import numpy as np

from betahat.arrays import Floats
from betahat.batch import Batch
from betahat.design.design import Design
from betahat.errors import DataError, quote

_SMALLEST, _LARGEST = 1e-145, 1e145


def check_magnitudes(design: Design) -> None:
    def largest(batch: Batch) -> Floats:
        sizes = np.maximum(batch.x.max(axis=0), -batch.x.min(axis=0))
        others = [np.abs(values).max() for values in (batch.y, batch.offset, batch.weights)]
        return np.append(sizes, others)

    sizes = design.batches.reduce(largest, lambda a, b: np.maximum(a, b))
    sizes, weighted = sizes[:-1], sizes[:-1] * np.sqrt(sizes[-1])
    large = np.maximum(sizes, weighted) > _LARGEST
    small = (sizes > 0) & (np.minimum(sizes, weighted) < _SMALLEST)
    for at in np.flatnonzero(large | small):
        name = [*design.encoder.column_names, design.target.label, "offset"][at]
        raise DataError(
            f"The values of {quote(name)} reach {sizes[at]:.3g}: their squares "
            f"{'overflow' if large[at] else 'vanish'} in 64-bit arithmetic. Change its units."
        )
