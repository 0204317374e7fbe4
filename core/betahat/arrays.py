"""Names for the arrays that the core passes around, and products that numpy lacks."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


def gram(x: Floats, weights: Floats) -> Floats:
    """Xᵀ·diag(weights)·X, in the form that numpy hands to BLAS as one symmetric product."""
    scaled = x * np.sqrt(weights)[:, None]
    return scaled.T @ scaled


def row_kronecker(slow: Floats, fast: Floats) -> Floats:
    """Each row's products, with the columns of `fast` varying fastest."""
    return (slow[:, :, None] * fast[:, None, :]).reshape(len(fast), slow.shape[1] * fast.shape[1])


def row_norms(matrix: Floats) -> Floats:
    """Euclidean lengths, also where their squares would overflow or vanish."""
    sizes = np.abs(matrix).max(axis=1, initial=np.finfo(float).tiny)
    norms: Floats = sizes * np.linalg.norm(matrix / sizes[:, None], axis=1)
    return norms


def tally_by(keys: NDArray[Any], amounts: Floats) -> tuple[NDArray[Any], Floats]:
    """The distinct keys in order, and each one's sum of the rows of `amounts`."""
    distinct, which = np.unique(keys, return_inverse=True)
    sums = [np.bincount(which, column, len(distinct)) for column in amounts.T]
    return distinct, np.column_stack(sums).astype(np.float64, copy=False)
