"""Names for the arrays that the core passes around, and products that numpy lacks."""

from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = Any  # a `csr_array` of floats, whose stubs cannot type its products

_CACHED_CELLS, _FEWEST_ROWS = 2**16, 1_000
_FEW_EDGES, _FEW_COLUMNS = 100, 10


def gram(x: Floats, weights: Floats) -> Floats:
    """Xᵀ·diag(weights)·X, in the form that numpy hands to BLAS as one symmetric product."""
    step = _CACHED_CELLS // max(x.shape[1], 1)
    if _FEWEST_ROWS <= step < len(x) / 2 and weights[0] != 1:  # so that scaling stays in the cache
        parts = (slice(start, start + step) for start in range(0, len(x), step))
        return reduce(np.add, (gram(x[rows], weights[rows]) for rows in parts))
    rooted = scaled(x, np.sqrt(weights))
    return rooted.T @ rooted


def symmetric_product(a: Floats, b: Floats) -> Floats:
    """aᵀ·b, where that is symmetric. BLAS spends most of a narrow product on copying both."""
    width = a.shape[1]
    if width > _FEW_COLUMNS or len(a) < _FEWEST_ROWS or not _is_by_columns(a):
        return a.T @ b
    whole = np.empty((width, width))
    for at in range(width):
        whole[at, at:] = whole[at:, at] = b[:, at] @ a[:, at:]
    return whole


def scaled(x: Floats, factors: Floats) -> Floats:
    """Each row times its factor. It is x itself if they are all 1."""
    return x if every(factors == 1) else x * factors[:, None]


def empty_beside(x: Floats, width: int) -> Floats:
    """As many rows, laid out as x is, since a copy from one layout to the other is slow."""
    return np.empty((len(x), width), order="F" if _is_by_columns(x) else "C")


def take_rows(x: Floats, rows: slice | Bools | Ints) -> Floats:
    """x[rows], in the same layout, which is several times quicker by columns."""
    if isinstance(rows, slice) or not _is_by_columns(x):
        return x[rows]
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    if x.flags.f_contiguous or 4 * len(rows) > len(x):  # `take` first copies any other x whole
        return x.T.take(rows, axis=1).T
    return np.asfortranarray(x[rows])


def take_columns(x: Floats, columns: slice | Ints) -> Floats:
    return take_rows(x.T, columns).T


def product(x: Floats, matrix: Floats) -> Floats:
    """x·matrix, in the layout of x."""
    return (matrix.T @ x.T).T if matrix.ndim > 1 and _is_by_columns(x) else x @ matrix


def count_reached(edges: NDArray[Any], values: NDArray[Any]) -> Ints:
    """For each value, how many of the sorted edges are at or below it.

    Comparing with each of a few edges takes a fifth of the time of a search.
    """
    if len(edges) > _FEW_EDGES:
        return edges.searchsorted(values, "right")
    values, count = np.ascontiguousarray(values), np.zeros(len(values), np.uint8)
    for edge in edges:
        count += (values >= edge).view(np.uint8)
    return count.astype(np.int64)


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
