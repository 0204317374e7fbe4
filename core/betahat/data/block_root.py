"""An orthonormal basis for a design with a long factor, in room that is linear in its levels.

No row is in two levels of a factor, so its columns are orthogonal already, and need only scaling.
Each of the r other columns is made orthogonal to them by taking off its mean in each level. So the
basis is X·root, where the root is a diagonal beside r dense columns, and any weighted Gram matrix
in that basis is a diagonal with a border r wide.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import TypeAlias

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, diags_array

from betahat.data.arrays import Bools, Floats, Ints, Sparse, gram, row_norms
from betahat.data.blocks import block_rows, spans
from betahat.data.coded_matrix import CodedMatrix, coded
from betahat.data.codes import Coded
from betahat.data.matrix import Columns, DesignMatrix
from betahat.state import stored

_CELLS_A_ROW, _MOST_CELLS = 16, 2**23  # of a table that pays for itself, by BLAS, in lookups


@dataclass(frozen=True)
class Bordered:
    """The symmetric matrix [own, border; borderᵀ, corner]."""

    own: Sparse  # diagonal, unless it joins different rows, as sums over clusters do
    border: Floats
    corner: Floats

    @classmethod
    def of(cls, matrix: Floats | Sparse, n_own: int = 0) -> "Bordered":
        """A sparse one has `n_own` columns in its first block. A dense one is all corner."""
        if isinstance(matrix, np.ndarray):
            return cls(csr_array((0, 0)), np.empty((0, len(matrix))), matrix)
        others = matrix[n_own:].toarray()
        return cls(matrix[:n_own, :n_own], others[:, :n_own].T, others[:, n_own:])

    def dense(self) -> Floats:
        return np.block([[self.own.toarray(), self.border], [self.border.T, self.corner]])

    def __matmul__(self, vector: Floats) -> Floats:
        own, rest = np.split(vector, [len(self.border)])
        return np.append(
            self.own @ own + self.border @ rest, own @ self.border + self.corner @ rest
        )

    def trace(self) -> float:
        return float(self.own.diagonal().sum() + self.corner.trace())

    def sum_of_squares(self) -> float:
        return float(np.sum(self.own.data**2) + 2 * np.sum(self.border**2) + np.sum(self.corner**2))


@stored("block_root")
class BlockRoot:
    """[diagonal, rest], with a row for each column of X. It multiplies as an array would."""

    own_columns: Ints  # the rows of the diagonal, in order
    own: Floats
    rest: Floats
    n_formed: int = 0  # the last columns, which alone take in numbers or are ill-conditioned

    __array_ufunc__ = None  # so that numpy leaves array @ root to this class

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rest), len(self.own) + self.rest.shape[1]

    def __matmul__(self, theta: Floats) -> Floats:
        coefficients = self.rest @ theta[len(self.own) :]
        coefficients[self.own_columns] += (theta[: len(self.own)].T * self.own).T
        return coefficients

    def __rmatmul__(self, sums: Floats) -> Floats:
        return np.concatenate([sums[..., self.own_columns] * self.own, sums @ self.rest], axis=-1)

    def __mul__(self, factor: float) -> "BlockRoot":
        return replace(self, own=self.own * factor, rest=self.rest * factor)

    def solve(self, sums: Floats) -> Floats:
        """root·rootᵀ·sums"""
        return self @ (sums.T @ self).T

    def diagonal(self) -> Floats:
        """`own`, by column of X."""
        padded = np.zeros(len(self.rest))
        padded[self.own_columns] = self.own
        return padded

    def row_norms(self) -> Floats:
        return np.hypot(self.diagonal(), row_norms(self.rest))

    def dense(self) -> Floats:
        return self @ np.eye(self.shape[1])

    def around(self, gram: Sparse) -> Bordered:
        """rootᵀ·gram·root"""
        scales, with_rest = diags_array(self.own), gram @ self.rest
        own = scales @ gram[self.own_columns][:, self.own_columns] @ scales
        return Bordered(own.tocsr(), scales @ with_rest[self.own_columns], self.rest.T @ with_rest)

    @property
    def n_coded(self) -> int:
        return int(self.rest.shape[1]) - self.n_formed

    def formed(self, x: DesignMatrix) -> CodedMatrix:
        """The codes of x, then the basis' last columns in place of its numbers.

        Sums of products of those lose nothing to the condition of X.
        """
        width = len(self.rest) + self.n_formed
        codes = replace(coded(x).codes, width=width)
        numbers = np.asfortranarray(x.times(self.rest[:, self.n_coded :]))
        return CodedMatrix(codes, numbers, np.arange(len(self.rest), width))

    @cached_property
    def of_formed(self) -> "BlockRoot":
        """The same basis, as a root for `formed` matrices."""
        return replace(self, rest=block_diag(self.rest[:, : self.n_coded], np.eye(self.n_formed)))


Root: TypeAlias = Floats | BlockRoot


@dataclass(frozen=True, slots=True)
class Rotated:
    """x·root, which is never multiplied out."""

    x: CodedMatrix  # formed
    root: BlockRoot

    def __len__(self) -> int:
        return len(self.x)

    def times(self, coefficients: Floats) -> Floats:
        return self.x.times(self.root @ coefficients)

    def transposed_times(self, values: Floats) -> Floats:
        return (self.x.transposed_times(values).T @ self.root).T

    def take(self, rows: slice | Bools | Ints) -> "Rotated":
        return Rotated(self.x.take(rows), self.root)

    def dense(self) -> Floats:
        return self.x.dense(with_ones=True) @ self.root

    def row_squares(self) -> Floats:
        return self.row_products(self)

    def row_products(self, other: "Rotated") -> Floats:
        """Of each row with the same row of the other."""
        products: Floats = np.einsum("ij,ij->i", self.x.numbers, other.x.numbers)
        mine, theirs = self.x.codes.parts, other.x.codes.parts
        (columns, values), (their_columns, their_values) = map(self._own, (mine, theirs))
        products += np.where(columns == their_columns, values * their_values, 0)

        by_code = [part.book.sums(self.root.rest[:, : self.root.n_coded]) for part in mine]
        places = range(len(mine))
        pairs = (
            combinations_with_replacement(places, 2) if other is self else product(places, places)
        )
        for a, b in pairs:
            dots = _dots(by_code[a], mine[a].codes, by_code[b], theirs[b].codes)
            products += (1 + (other is self and a != b)) * mine[a].scaled(theirs[b].scaled(dots))
        return products

    def _own(self, parts: tuple[Coded, ...]) -> tuple[Ints, Floats]:
        """Each row's place on the root's diagonal, and its value there."""
        diagonal = self.root.diagonal()
        for part in parts:
            if diagonal[part.book.used].any():
                places = part.book.sums(np.where(diagonal, np.arange(float(len(diagonal))), 0))
                return places[part.codes].astype(np.int64), part.times(diagonal)
        return parts[0].codes, np.zeros(len(self))


def _dots(a: Floats, a_rows: Ints, b: Floats, b_rows: Ints) -> Floats:
    """Of a[a_rows] with b[b_rows], row by row."""
    if a is b and a_rows is b_rows:
        return np.asarray(np.einsum("ij,ij->i", a, a)[a_rows])
    if len(a) * len(b) <= min(_CELLS_A_ROW * len(a_rows), _MOST_CELLS):
        return (a @ b.T).take(a_rows * len(b) + b_rows)
    dots = np.empty(len(a_rows))
    for rows in spans(len(dots), block_rows(8 * a.shape[1])):
        dots[rows] = np.einsum("ij,ij->i", a[a_rows[rows]], b[b_rows[rows]])
    return dots


def rotated(x: DesignMatrix, root: Root) -> Columns:
    """X·root"""
    if isinstance(root, BlockRoot):
        return Rotated(root.formed(x), root.of_formed)
    return x.in_basis(root)


def root_row_norms(root: Root) -> Floats:
    return root.row_norms() if isinstance(root, BlockRoot) else row_norms(root)


def unrotated_gram(q: Columns, weights: Floats) -> Floats | Sparse:
    """qᵀ·diag(weights)·q or, of `Rotated` rows, the sparse matrix that the root then goes `around`.

    So that product is made once, and not for each block of rows.
    """
    return q.x.sparse_gram(weights) if isinstance(q, Rotated) else gram(q.dense(), weights)
