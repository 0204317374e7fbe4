"""The coefficients' covariance, whole or in a shape that suits it, and Wald's test from it."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, null_space, orth, qr, solve_triangular, svd
from scipy.special import chdtrc, fdtrc, stdtrit

from betahat.data.arrays import Bools, Floats, Ints, row_norms
from betahat.data.block_root import BlockRoot, Bordered, Root
from betahat.data.blocks import block_rows, spans
from betahat.data.matrix import DesignMatrix
from betahat.errors import UnavailableError
from betahat.state import stored

_FEW_TESTED = 500
_CANCELLED = 1e-13  # of the errors that a combination is made of
_ROUNDING = 1e-12  # of a variance, before anything is taken off it


class Test(NamedTuple):
    statistic: float = np.nan
    p_value: float = np.nan


@stored("covariance")
class Covariance:
    """Kept as a root, so that a variance is a sum of squares and loses nothing to cancellation."""

    root: Floats  # a row a coefficient, class by class: the covariance is root·rootᵀ
    unknown: Bools  # the coefficients that have an estimate, but no standard error
    df: float  # of Student's t; infinite for the normal
    diverging: Bools | None = None  # among those; a finite combination of them has an error still

    @cached_property
    def complete(self) -> bool:
        return not self.unknown.any()

    @cached_property
    def lacking(self) -> Bools:
        """The coefficients that leave any prediction which uses them without an error."""
        return self.unknown if self.diverging is None else self.unknown & ~self.diverging

    def without_errors(self) -> "Covariance":
        return replace(self, unknown=np.ones_like(self.unknown), diverging=None)

    def scaled(self, factor: float) -> "Covariance":
        """With errors so many times as large."""
        return replace(self, root=self.root * factor)

    def of_first(self, count: int) -> "Covariance":
        diverging = None if self.diverging is None else self.diverging[:count]
        return Covariance(self.root[:count], self.unknown[:count], self.df, diverging)

    def std_errors(self) -> Floats:
        return np.where(self.unknown, np.nan, row_norms(self.root))

    def errors_of(self, x: DesignMatrix) -> Floats:
        """Of X·β"""
        parts = spans(len(x), block_rows(self.root.shape[1]))
        return np.concatenate([row_norms(x.take(rows).times(self.root)) for rows in parts])

    def of_combinations(self, among: Ints, combinations: Floats) -> "Covariance":
        """C·V·Cᵀ, where C has a column for each coefficient `among` all.

        By the delta method, it also serves any smooth function of them, with its Jacobian as C.
        """
        found = self._combined(among, combinations)
        # A sandwich leaves only rounding of a difference that no score moves.
        rounding = _CANCELLED * (np.abs(combinations) @ row_norms(self.root[among]))
        return replace(found, unknown=found.unknown | (row_norms(found.root) < rounding))

    def _combined(self, among: Ints, combinations: Floats) -> "Covariance":
        unknown = np.asarray(combinations[:, self.lacking[among]].any(axis=1))
        return Covariance(combinations @ self.root[among], unknown, self.df)

    def matrix(self, among: Bools) -> Floats:
        root = np.where(self.unknown[:, None], np.nan, self.root)[among]
        return root @ root.T

    def critical(self, level: float) -> float:
        return critical_value(self.df, level)

    def whitened(self, among: Ints, values: Floats) -> Floats | None:
        """Columns whose products are valuesᵀ·V⁻¹·values, for some coefficients' covariance V."""
        return _whitened_by(self.root[among], values)

    def wald(self, estimates: Floats, among: Ints, open_directions: Floats) -> tuple[int, Test]:
        """That these coefficients are 0, or else along the `open_directions`, which are columns.

        Gives the degrees of freedom, and F where the dispersion is estimated, else χ².
        """
        spanning = _spanning(open_directions)
        count = len(among) - spanning.shape[1]
        if not count:
            return 0, Test()
        values, is_unknown = np.column_stack([estimates[among], spanning]), self.unknown[among]
        if spanning.size and len(among) <= _FEW_TESTED:  # then V need only be regular across them
            scales = np.where(spanning.any(axis=1), np.abs(spanning).max(axis=1), 1)
            across = null_space((spanning / scales[:, None]).T).T / scales
            is_unknown = is_unknown & (np.abs(across) * scales > 1e-9).any(axis=0)
            white = _whitened_by(across @ self.rows(among), across @ values[:, :1])
        else:
            white = self.whitened(among, values)
        if white is None or is_unknown.any():
            return count, Test()
        tested, explained = white[:, 0], qr(white[:, 1:], mode="economic")[0]
        chi_squared = float(np.sum((tested - explained @ (tested @ explained)) ** 2))
        if np.isinf(self.df):
            return count, Test(chi_squared, float(chdtrc(count, chi_squared)))
        return count, Test(chi_squared / count, float(fdtrc(count, self.df, chi_squared / count)))

    def rows(self, among: Ints) -> Floats:
        """A root of the covariance of a few coefficients."""
        return self.root[among]


def _whitened_by(root: Floats, values: Floats) -> Floats | None:
    """None if root·rootᵀ is singular, as with fewer clusters than coefficients."""
    if not len(root):
        return values
    if len(root) > root.shape[1] or not ((errors := row_norms(root)[:, None]) > 0).all():
        return None
    left, sizes, _ = svd(root / errors, full_matrices=False)
    return left.T @ (values / errors) / sizes[:, None] if sizes[-1] > 1e-11 else None


def _spanning(directions: Floats) -> Floats:
    """Independent columns with the same span."""
    directions = directions[:, directions.any(axis=0)]
    if not directions.size:
        return directions
    # Balanced both ways, so that the rank does not depend on the columns' units.
    directions = directions / np.abs(directions).max(axis=0)
    scales = np.where(directions.any(axis=1), np.abs(directions).max(axis=1), 1)[:, None]
    return np.asarray(
        orth(directions / scales, rcond=1e-9) * scales * directions.any(axis=1)[:, None]
    )


def critical_value(df: float, level: float) -> float:
    return -float(stdtrit(df, (1 - level) / 2))


@stored("indefinite_covariance")
class IndefiniteCovariance(Covariance):
    """root·rootᵀ − excess·excessᵀ. So `root` alone errs on the side of large errors.

    A two-way clustered covariance is a difference, so some combinations may get a variance below 0.
    Each variance that is positive is given as it is, and the others are unknown. Clipping the
    negative eigenvalues would instead change every error, by an amount that depends on the columns'
    units.
    """

    excess: Floats = None  # type: ignore[assignment]  # it follows a field with a default

    @property
    def _taken_off(self) -> Covariance:
        return Covariance(self.excess, self.unknown, self.df)

    def scaled(self, factor: float) -> "IndefiniteCovariance":
        return replace(self, root=self.root * factor, excess=self.excess * factor)

    def std_errors(self) -> Floats:
        return _less(super().std_errors(), self._taken_off.std_errors())

    def errors_of(self, x: DesignMatrix) -> Floats:
        return _less(super().errors_of(x), self._taken_off.errors_of(x))

    def matrix(self, among: Bools) -> Floats:
        return super().matrix(among) - self._taken_off.matrix(among)

    def of_combinations(self, among: Ints, combinations: Floats) -> "IndefiniteCovariance":
        own = super().of_combinations(among, combinations)
        excess = combinations @ self.excess[among]
        return IndefiniteCovariance(own.root, own.unknown, self.df, None, excess)

    def whitened(self, among: Ints, values: Floats) -> Floats | None:
        return _whitened_by(self.rows(among), values)

    def rows(self, among: Ints) -> Floats:
        """No columns, if the covariance of these few is indefinite too."""
        scales = row_norms(self.root[among])[:, None]
        scales[scales == 0] = 1
        root, excess = self.root[among] / scales, self.excess[among] / scales
        values, vectors = eigh(root @ root.T - excess @ excess.T, check_finite=False)
        if values.min(initial=0) < -_ROUNDING:
            return np.empty((len(among), 0))
        return np.asarray(scales * vectors * np.sqrt(np.where(values > _ROUNDING, values, 0)))


def _less(errors: Floats, others: Floats) -> Floats:
    shares = 1 - np.divide(others, errors, out=np.zeros_like(errors), where=errors > 0) ** 2
    return np.asarray(errors * np.sqrt(np.where(shares > _ROUNDING, shares, np.nan)))


@stored("block_covariance")
class BlockCovariance(Covariance):
    """Of a long factor: diag(own²) + root·rootᵀ. No row has over one column with an `own`."""

    own: Floats = None  # type: ignore[assignment]  # it follows a field with a default
    # A sandwich also joins those columns to each other, which is too much to keep. No error of a
    # coefficient or a prediction needs it.
    is_whole: bool = True

    @property
    def basis(self) -> BlockRoot:
        columns = np.flatnonzero(self.own)
        return BlockRoot(columns, self.own[columns], self.root)

    def scaled(self, factor: float) -> "BlockCovariance":
        return replace(self, root=self.root * factor, own=self.own * factor)

    def of_first(self, count: int) -> Covariance:
        first, own = super().of_first(count), self.own[:count]
        if not own.any():
            return first
        return BlockCovariance(
            first.root, first.unknown, self.df, first.diverging, own, self.is_whole
        )

    def std_errors(self) -> Floats:
        return np.hypot(super().std_errors(), self.own)

    def errors_of(self, x: DesignMatrix) -> Floats:
        return np.asarray(np.hypot(super().errors_of(x), abs(x.sparse()) @ self.own))

    def of_combinations(self, among: Ints, combinations: Floats) -> Covariance:
        shared, own = self._combined(among, combinations), self.own[among]
        parts = (combinations * own)[:, own > 0]
        if self.is_whole or parts.shape[1] < 2:
            return replace(shared, root=np.hstack([shared.root, parts]))
        unknown = shared.unknown | (np.count_nonzero(parts, axis=1) > 1)
        return BlockCovariance(shared.root, unknown, self.df, None, row_norms(parts), False)

    def matrix(self, among: Bools) -> Floats:
        if not self.is_whole:
            raise UnavailableError(
                "With so many levels, a robust covariance matrix is not kept whole. The standard "
                "errors are in `coefficients`. For the matrix of the other terms, absorb the "
                "factor, as in `y ~ x | firm`."
            )
        return super().matrix(among) + np.diag(self.own[among] ** 2)

    def rows(self, among: Ints) -> Floats:
        own = self.own[among]
        if not self.is_whole and own.any():
            return np.empty((len(among), 0))
        return np.hstack([self.root[among], np.diag(own)])

    def whitened(self, among: Ints, values: Floats) -> Floats | None:
        """Woodbury's identity as least squares: the root's columns are effects with a prior."""
        own, root = self.own[among], self.root[among]
        if not (has_own := own > 0).any():
            return super().whitened(among, values)
        if not self.is_whole:
            return None
        stacked = np.vstack([root[has_own] / own[has_own, None], np.eye(root.shape[1])])
        targets = np.pad(values[has_own] / own[has_own, None], ((0, root.shape[1]), (0, 0)))
        q, r = qr(stacked, mode="economic", check_finite=False)
        projections = q.T @ targets
        given = solve_triangular(r, root[~has_own].T, trans="T", check_finite=False).T
        rest = _whitened_by(given, values[~has_own] - given @ projections)
        return None if rest is None else np.vstack([targets - q @ projections, rest])

    def around(self, meat: Bordered) -> "BlockCovariance":
        """basis·meat·basisᵀ, but for what the meat's `own` has off its diagonal.

        With corner = F·Fᵀ and border = K·Fᵀ, the meat is [K; F]·[K; F]ᵀ and what is left of `own`.
        """
        values, vectors = eigh(meat.corner, check_finite=False)
        real = values > 1e-14 * values.max(initial=0)
        sizes, vectors, basis = np.sqrt(values[real]), vectors[:, real], self.basis
        shared, squares = meat.border @ (vectors / sizes), meat.own.diagonal()
        own, left = np.zeros(len(self.own)), squares - np.sum(shared**2, axis=1)
        own[basis.own_columns] = basis.own * np.sqrt(np.where(left > 1e-14 * squares, left, 0))
        root = basis @ np.vstack([shared, vectors * sizes])
        return replace(self, root=root, own=own, is_whole=False)


def covariance_of(
    root: Root, unknown: Bools, df: float, diverging: Bools | None = None
) -> Covariance:
    if isinstance(root, BlockRoot):
        return BlockCovariance(root.rest, unknown, df, diverging, root.diagonal())
    return Covariance(root, unknown, df, diverging)
