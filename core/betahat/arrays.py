"""Names for the arrays that the core passes around, and products that numpy lacks."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


def gram(x: Floats, weights: Floats) -> Floats:
    """Xᵀ·diag(weights)·X, in the form that numpy hands to BLAS as one symmetric product."""
    rooted = scaled(x, np.sqrt(weights))
    return rooted.T @ rooted


def scaled(x: Floats, factors: Floats) -> Floats:
    """Each row times its factor. It is x itself if they are all 1."""
    return x if (factors == 1).all() else x * factors[:, None]


def empty_beside(x: Floats, width: int) -> Floats:
    """As many rows, laid out as x is, since a copy from one layout to the other is slow."""
    return np.empty((len(x), width), order="F" if _is_by_columns(x) else "C")


def beside(x: Floats, *, first: Sequence[Any] = (), last: Sequence[Any] = ()) -> Floats:
    """With more columns, each an array or a number, before and after its own."""
    wider = empty_beside(x, len(first) + x.shape[1] + len(last))
    wider[:, len(first) : len(first) + x.shape[1]] = x
    for position, column in (*enumerate(first), *enumerate(last, -len(last))):
        wider[:, position] = column
    return wider


def take_rows(x: Floats, rows: slice | Bools | Ints) -> Floats:
    """x[rows], in the same layout, which is several times quicker by columns."""
    if isinstance(rows, slice) or not _is_by_columns(x):
        return x[rows]
    return x.T.take(np.flatnonzero(rows) if rows.dtype == bool else rows, axis=1).T


def take_columns(x: Floats, columns: slice | Ints) -> Floats:
    return take_rows(x.T, columns).T


def product(x: Floats, matrix: Floats) -> Floats:
    """x·matrix, in the layout of x."""
    return (matrix.T @ x.T).T if matrix.ndim > 1 and _is_by_columns(x) else x @ matrix


def every(flags: Bools) -> bool:
    """`all`, in a third of its time on the few cells of one row."""
    return bool(np.count_nonzero(flags) == flags.size)


def _is_by_columns(x: Floats) -> bool:
    return x.strides[0] < x.strides[-1]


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
