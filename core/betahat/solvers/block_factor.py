"""The rank and the orthonormal basis of a design that keeps its codes, as `RFactor` has of others.

The columns are taken in three stages, from the cheapest to the most delicate. Each factors what the
earlier ones leave of the Gram matrix, its Schur complement G₂₂ − G₂₁·G₁₁⁻¹·G₁₂ (Golub and Van Loan,
Matrix Computations, chapter 4).

1. The longest factor, whose Gram matrix is diagonal.
2. The other coded columns, by pivoted Cholesky on what the first leaves of their Gram matrix. That
   holds sums of weights, which lose nothing to cancellation. It stops while pivots are still large.
3. The rest, which are the numbers and y. If their moments would cost digits, their residuals from
   the first two stages are worked out row by row, and factored by QR.

Of collinear columns, that order drops others than R does. So the null space is brought to echelon
form from its last row up, which names the columns to leave out of a second round.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular, svdvals
from scipy.linalg.lapack import dpstrf
from scipy.sparse.linalg import LinearOperator, eigsh

from betahat.data.arrays import Bools, Floats, Ints, row_norms, scaled
from betahat.data.batch import Batch, Batches
from betahat.data.block_root import BlockRoot
from betahat.data.blocks import block_rows
from betahat.data.limits import Limits
from betahat.data.moments import SparseMoments, with_target
from betahat.data.summaries import total
from betahat.solvers.r_factor import WELL_CONDITIONED, RFactor, upper_of

_STRONG = 1e-6  # the least squared pivot of stage 2, on unit columns: it leaves ten digits
_NO_PIVOT = 1e-12  # less is rounding, if any one row's weight would have made far more
_NEGLIGIBLE = 1e-9  # as a share of a direction


class _Round(NamedTuple):
    """All over [X, y], as shifted."""

    root: BlockRoot
    null: Floats  # in columns, the combinations that are 0
    fit: Floats  # of y
    rss: float
    mss: float


@dataclass(frozen=True)
class BlockFactor:
    moments: SparseMoments
    kept: Bools
    empty: Ints  # the columns that are 0 in every row
    aliased: Ints  # the others that are not kept
    aliases: Floats  # each of those as a combination of the kept ones
    basis: BlockRoot
    coefficients: Floats  # of least squares
    rss: float
    mss: float  # about the shift of y

    @classmethod
    def of(
        cls,
        batches: Batches,
        moments: SparseMoments,
        usable: Bools,
        limits: Limits,
        order: Ints | None = None,
    ) -> "BlockFactor":
        """Of collinear columns among the `usable`, drops the later: in their order, or `order`."""
        lengths = moments.lengths[:-1]
        nonzero = usable & (lengths > 0)
        kept, aliased, null = nonzero, np.empty(0, np.int64), np.empty((len(usable), 0))
        while (found := _round(batches, moments, kept, limits)).null.size:
            null = np.hstack([null, _cleaned(found.null, moments)[:-1]])
            aliased, null = _echelon(null, lengths, order)
            kept = nonzero.copy()
            kept[aliased] = False
        root = replace(found.root, rest=moments.unshifted(found.root.rest)[:-1])
        coefficients = moments.unshifted(found.fit)[:-1]
        coefficients[0] += moments.shift[-1]
        empty = np.flatnonzero(usable & ~nonzero)
        return cls(
            moments, kept, empty, aliased, -null[kept], root, coefficients, found.rss, found.mss
        )

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    @property
    def lengths(self) -> Floats:
        return self.moments.lengths[:-1][self.kept]

    @property
    def target_length(self) -> float:
        return float(self.moments.lengths[-1])

    def root(self) -> BlockRoot:
        return self.basis

    def products(self, coefficients: Floats) -> Floats:
        """XᵀWX·β"""
        moments, shifted = self.moments, np.append(coefficients, 0)
        shifted[0] += moments.shift @ shifted
        sums = moments.gram @ shifted
        return np.asarray((sums + moments.shift * sums[0])[:-1])

    def centres_and_scales(
        self, coefficients: Floats, columns: Ints, weight: float
    ) -> tuple[Floats, Floats]:
        moments, slopes = self.moments, np.append(coefficients, 0)
        means = moments.sums / moments.sums[0] * self.kept[0]
        centres = np.append((means + moments.shift) @ slopes, (means + moments.shift)[columns])
        slopes[0] -= means @ slopes
        squares = np.append(slopes @ (moments.gram @ slopes), self._scatter[columns])
        return centres, np.sqrt(
            np.maximum(squares, 0) / (moments.sums[0] if self.kept[0] else weight)
        )

    @cached_property
    def _scatter(self) -> Floats:
        sums = self.moments.sums
        return np.asarray((self.moments.gram.diagonal() - self.kept[0] * sums**2 / sums[0])[:-1])

    def deviations(self) -> Floats:
        """The standard deviation of each column of X."""
        means = self.moments.sums / self.moments.sums[0]
        squares = self.moments.gram.diagonal() / self.moments.sums[0]
        return np.sqrt(np.where(squares - means**2 > 1e-13 * squares, squares - means**2, 0))[:-1]

    def variance_inflation(self) -> Floats:
        return np.where(self.kept, self.basis.row_norms() ** 2 * self._scatter, np.nan)[1:]

    def condition_number(self) -> float:
        """By Lanczos' method, for the largest eigenvalues of the Gram matrix and its inverse."""
        if self.rank < 2:
            return 1.0
        lengths = self.moments.lengths[:-1] * self.kept
        inverses = np.divide(1, lengths, out=np.zeros_like(lengths), where=self.kept)
        start = np.random.default_rng(0).normal(size=len(lengths))
        largest = 1.0
        for times in (
            lambda v: inverses * self.products(inverses * v),
            lambda v: lengths * self.basis.solve(lengths * v),
        ):
            matrix = LinearOperator((len(start),) * 2, times, dtype=np.float64)
            largest *= eigsh(matrix, 1, v0=start, tol=1e-8, return_eigenvectors=False)[0]
        return float(np.sqrt(largest))


Factorisation: TypeAlias = RFactor | BlockFactor


def _round(batches: Batches, moments: SparseMoments, usable: Bools, limits: Limits) -> _Round:
    gram, is_coded = moments.gram, np.append(usable, True)
    numbers = moments.pattern.places[is_coded[moments.pattern.places]]
    is_coded[moments.pattern.places] = False
    root, weak = _coded_root(moments, is_coded, len(numbers), limits)

    weak = np.append(weak, numbers)  # of which y is the last
    with_weak = gram[weak].toarray()
    projections = with_weak @ root
    residuals = -(root @ projections.T)  # each weak column, less its fit to the strong ones
    residuals[weak, np.arange(len(weak))] = 1
    is_null = _is_surely_null(moments, weak, residuals)
    null, residuals, weak = residuals[:, is_null], residuals[:, ~is_null], weak[~is_null]
    null -= root.solve(gram @ null)

    projections = projections[~is_null]
    upper = _from_moments(with_weak[~is_null][:, weak], projections)
    if upper is None or (np.diagonal(upper) < _NEGLIGIBLE * moments.lengths[weak]).any():
        residuals, upper = _from_rows(batches, moments.shift, root, residuals)
    # As for a design without an intercept, of which the first column is 0.
    last = RFactor.swept(np.pad(upper, ((0, 0), (1, 0))), np.append(0, moments.lengths[weak]))
    kept = residuals[:, :-1][:, last.kept[1:]]
    null = np.hstack([null, residuals[:, last.aliased - 1] - kept @ last.aliases])
    formed = kept @ last.root()[last.kept]

    fit = formed @ last.projection - residuals[:, -1]
    fit[-1] = 0
    mss = float(projections[-1] @ projections[-1] + last.projection @ last.projection)
    whole = replace(root, rest=np.hstack([root.rest, formed]), n_formed=last.rank)
    return _Round(whole, null, fit, last.residual**2, mss)


def _coded_root(
    moments: SparseMoments, is_coded: Bools, n_numbers: int, limits: Limits
) -> tuple[BlockRoot, Ints]:
    """Stages 1 and 2, and the coded columns that they leave."""
    gram, squares = moments.gram, moments.gram.diagonal()
    own = moments.pattern.codes.longest_term(is_coded)
    others = np.setdiff1d(np.flatnonzero(is_coded), own, assume_unique=True)
    count = len(others) + n_numbers
    limits.require_memory(
        count * (6 * len(squares) + 3 * count),
        f"A fit of {len(own):,} levels of one term beside {count:,} other columns",
        "Absorb the long factors, as in `y ~ x | firm + year`, or add a `penalty`.",
    )
    lengths, of_others = np.sqrt(squares[others]), gram[others]
    scales = 1 / np.sqrt(squares[own])
    border = of_others[:, own].toarray() * scales / lengths[:, None]
    schur = of_others[:, others].toarray() / lengths / lengths[:, None] - border @ border.T
    rank, order, inverse = 0, np.arange(len(others)), np.empty((0, 0))
    if schur.diagonal().max(initial=0) > _STRONG:
        upper, pivots, rank, _ = dpstrf(schur, tol=_STRONG)
        order = pivots - 1
        inverse = solve_triangular(upper[:rank, :rank], np.eye(rank), check_finite=False)
    strong = order[:rank]
    rest = np.zeros((len(squares), rank))
    rest[others[strong]] = inverse / lengths[strong, None]
    rest[own] = -(border[strong].T @ inverse) * scales[:, None]
    return BlockRoot(own, scales, rest), np.sort(others[order[rank:]])


def _is_surely_null(moments: SparseMoments, weak: Ints, residuals: Floats) -> Bools:
    """Columns of 0 and 1 that are not collinear miss it by a whole row, which the moments show."""
    has_values = np.zeros(len(residuals), np.bool_)
    has_values[moments.pattern.places] = True
    for part in moments.pattern.codes.parts:
        has_values[part.book.used] = part.values is not None
    squares = moments.lengths[weak] ** 2
    sizes = np.abs(residuals[has_values]) * moments.lengths[has_values, None]
    is_plain = (sizes**2 <= _NO_PIVOT**2 * squares * 1e6).all(axis=0) & ~has_values[weak]
    left = np.einsum("ij,ij->j", residuals, moments.gram @ residuals)
    is_telling = moments.least_weight > 1e4 * _NO_PIVOT * squares
    return np.asarray(is_plain & is_telling & (left < _NO_PIVOT * squares))


def _from_moments(gram: Floats, projections: Floats) -> Floats | None:
    """The factor of the residuals, unless they are so small that it would have lost digits."""
    try:
        upper: Floats = cholesky(gram - projections @ projections.T, check_finite=False)
    except LinAlgError:
        return None
    least = svdvals(upper / np.sqrt(gram.diagonal()), check_finite=False)[-1]
    return upper if least * WELL_CONDITIONED > 1 else None


def _from_rows(
    batches: Batches, shift: Floats, root: BlockRoot, residuals: Floats
) -> tuple[Floats, Floats]:
    """One pass takes off what the moments missed of each fit, and another factors what is left."""
    short = batches.flat_map(lambda batch: batch.split(4 * block_rows(residuals.shape[1])))

    def sums(batch: Batch) -> tuple[Floats]:
        x = with_target(batch, shift)
        return (x.transposed_times(scaled(x.times(residuals), batch.weights)),)

    refined = residuals - root.solve(total(short, sums)[0])

    def upper(batch: Batch) -> Floats:
        return upper_of(with_target(batch, shift).times(refined) * np.sqrt(batch.weights)[:, None])

    return refined, short.reduce(upper, lambda a, b: upper_of(np.vstack([a, b])))


def _cleaned(null: Floats, moments: SparseMoments) -> Floats:
    """Unshifted, and with exact zeros for the columns that play no part."""
    sizes = np.abs(null) * np.sqrt(moments.gram.diagonal())[:, None]
    rounding = 1e-13 * (np.abs(null).T @ moments.lengths)
    is_noise = sizes <= np.maximum(_NEGLIGIBLE * row_norms(sizes.T), rounding)
    is_own = np.abs(null) * moments.lengths[:, None] > 1e3 * rounding / _NEGLIGIBLE**0.5
    null = np.where(is_noise & ~is_own, 0, null)
    parts = np.abs(null[0]) + np.abs(moments.shift) @ np.abs(null)
    null = moments.unshifted(null)
    of_centred = 1e-2 * rounding / moments.lengths[0]  # whose means are themselves only rounding
    null[0, np.abs(null[0]) <= np.maximum(_NEGLIGIBLE * parts, of_centred)] = 0
    return null


def _echelon(null: Floats, lengths: Floats, order: Ints | None) -> tuple[Ints, Floats]:
    """The same span, in directions that each end in a 1 at a pivot, where the others have 0."""
    order = np.arange(len(null)) if order is None else order
    rows = np.ascontiguousarray(null[order].T)
    is_open, pivots = np.ones(len(rows), np.bool_), np.zeros(len(rows), np.int64)

    def ends(directions: Floats) -> Ints:
        return np.asarray(len(order) - 1 - (directions[:, ::-1] != 0).argmax(axis=1))

    last, sizes = ends(rows), row_norms(rows * lengths[order])
    for _ in range(len(rows)):
        pivot = last[is_open].max()
        rivals = np.flatnonzero(is_open & (last == pivot))
        best = rivals[(np.abs(rows[rivals, pivot]) / sizes[rivals]).argmax()]
        rows[best] /= rows[best, pivot]
        is_open[best], pivots[best] = False, order[pivot]
        touched = np.setdiff1d(np.flatnonzero(rows[:, pivot]), best)
        cells = np.ix_(touched, used := np.flatnonzero(rows[best]))
        before = rows[cells]
        after = before - np.outer(rows[touched, pivot], rows[best, used])
        rows[cells] = np.where(np.abs(after) > _NEGLIGIBLE * np.abs(before), after, 0)
        last[rivals] = ends(rows[rivals])
    in_order = np.argsort(pivots)
    return pivots[in_order], rows[in_order].T[np.argsort(order)]
