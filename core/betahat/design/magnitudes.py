"""Refuses a design whose sums of squares would overflow or vanish."""

import numpy as np

from betahat.arrays import Floats
from betahat.batch import Batch
from betahat.design.design import Design
from betahat.errors import DataError, quote

_SMALLEST, _LARGEST = 1e-145, 1e145
_ORDINARY = 1e90  # under any weight that is allowed


def check_magnitudes(design: Design) -> None:
    def largest(batch: Batch) -> Floats:
        sizes = np.sqrt(np.einsum("ij,ij->j", batch.x, batch.x))  # quicker, and near enough
        for at in np.flatnonzero(~((sizes > 1 / _ORDINARY) & (sizes < _ORDINARY))):
            sizes[at] = np.abs(batch.x[:, at]).max()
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
