"""The effects of absorbed factors on other columns, and the rank of those factors' levels.

Least squares on [x, D], for the levels' columns D, has the slopes and their errors of least squares
on what D leaves of x and y (Frisch and Waugh, 1933; Lovell, 1963). Each row is read once, for the
sums by level and by pair of levels. The rest of the work is on those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpstrf
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from betahat.data.arrays import Floats, Ints, Sparse, scaled
from betahat.data.batch import Batch, Batches
from betahat.data.coded_matrix import coded
from betahat.data.codes import with_transpose
from betahat.data.summaries import summed, total
from betahat.solvers.sparse_system import SparseSystem

_NO_PIVOT = 1e-11


def _stacked(batch: Batch) -> Floats:
    """[x, y − offset], in a new array."""
    numbers = coded(batch.x).numbers
    stacked = np.empty((len(batch.y), numbers.shape[1] + 1), order="F")
    stacked[:, :-1], stacked[:, -1] = numbers, batch.y - batch.offset
    return stacked


def left_of(batch: Batch, effects: Floats) -> Floats:
    """[x, y − offset], less the `effects` of each row's levels on each."""
    left = _stacked(batch)
    left -= coded(batch.x).codes.times(effects)
    return left


@dataclass(frozen=True)
class Absorption:
    """All arrays have a row for each column of X, and are 0 outside the `factors`."""

    factors: Sequence[slice]
    gram: Sparse
    means: Floats  # of x and y, which were taken off the `sums`
    sums: Floats

    @classmethod
    async def measure(cls, factors: Sequence[slice], means: Floats) -> "Absorption":
        def of_batch(batch: Batch) -> tuple[Sparse, Floats]:
            codes, weights, centred = coded(batch.x).codes, batch.weights, _stacked(batch)
            centred -= means
            return codes.half_gram(weights), codes.transposed_times(scaled(centred, weights))

        half, sums = await summed(of_batch)
        return cls(factors, with_transpose(half), means, sums)

    @cached_property
    def weights(self) -> Floats:
        """Of each level."""
        return np.asarray(
            self.gram.diagonal() * (np.arange(len(self.sums)) >= self.factors[0].start)
        )

    @cached_property
    def system(self) -> SparseSystem:
        longest = max(self.factors, key=lambda own: own.stop - own.start)
        term = np.arange(longest.start, longest.stop)
        return SparseSystem.of(self.gram, self.weights > 0, term, np.zeros(len(self.sums)))

    def effects(self) -> Floats:
        """On each column of x, and on y."""
        effects = self.system.solve(self.sums)
        effects[self.factors[0]] += self.means
        return effects

    def refined(self, batches: Batches, effects: Floats) -> Floats:
        """With what a pass finds that they have left."""

        def sums(batch: Batch) -> tuple[Floats]:
            left = scaled(left_of(batch, effects), batch.weights)
            return (coded(batch.x).codes.transposed_times(left),)

        return effects + self.system.solve(total(batches, sums)[0])

    def normalised(self, effects: Floats) -> Floats:
        """The first factor carries the constant, and the others have a mean of 0.

        A level that has no rows, as in a fold, gets the mean of its factor.
        """
        effects, weights = effects.copy(), self.weights
        for own in reversed(self.factors):
            mean = weights[own] @ effects[own] / weights[own].sum()
            effects[own] = np.where(weights[own] > 0, effects[own], mean) - mean
            effects[self.factors[0]] += mean
        return effects

    @cached_property
    def rank(self) -> int:
        """Exact, but for three or more factors too long to factor: those are judged in pairs."""
        if not self.weights.any():  # as when the separated rows are left out, and all are
            return 0
        system, counts = self.system, [np.count_nonzero(self.weights[own]) for own in self.factors]
        if len(self.factors) > 2 and system.is_factored and len(system.rest):
            lengths = np.sqrt(system.corner.diagonal())
            unit = system.schur / lengths / lengths[:, None]
            has_pivot = unit.diagonal().max() > _NO_PIVOT
            return len(system.own) + int(has_pivot and dpstrf(unit, tol=_NO_PIVOT)[2])
        order = [self.factors[index] for index in np.argsort(counts)[::-1]]
        redundant = (
            max(self._groups(own, earlier)[1].max() + 1 for earlier in order[:place])
            for place, own in enumerate(order[1:], 1)
        )
        return int(sum(counts) - sum(redundant))

    def _groups(self, a: slice, b: slice) -> tuple[Ints, Ints]:
        """Two factors' levels, and the group of each. No row links two groups, so each has a level
        too many."""
        levels, links = np.r_[a, b], self.gram[a, b]
        # The graph has each link once, from a level of the first factor to one of the second.
        starts = np.pad(links.indptr, (0, links.shape[1]), mode="edge")
        graph = csr_array((links.data, links.indices + links.shape[0], starts), (len(levels),) * 2)
        groups, is_used = connected_components(graph, directed=False)[1], self.weights[levels] > 0
        return levels[is_used], np.unique(groups[is_used], return_inverse=True)[1]

    def open_direction(self) -> Floats | None:
        """A random one along which the effects can move. None if they can only trade a constant.

        A new row has a prediction of its own just if that does not move it.
        """
        is_used = self.weights > 0
        if self.rank == is_used.sum() - len(self.factors) + 1:
            return None
        direction = np.random.default_rng(0).normal(size=len(is_used)) * is_used
        if len(self.factors) == 2:  # exactly, however the weights differ
            levels, groups = self._groups(*self.factors)
            signs = np.where(levels < self.factors[1].start, 1, -1)
            direction[levels] = signs * direction[levels][groups]
            return direction
        for _ in range(3):
            direction -= self.system.solve(self.gram @ direction)
        return direction
