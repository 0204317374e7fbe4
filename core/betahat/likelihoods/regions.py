"""Where coefficients may lie: between bounds, and in order along chains."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from betahat.data.arrays import Bools, Floats, Ints, Sparse


@dataclass(frozen=True)
class Face:
    """Some coefficients are held where they are, and some others are tied, and move as one."""

    held: Bools
    leaders: Ints  # for each coefficient, the first of those that it is tied to, or else itself

    @cached_property
    def moving(self) -> Ints:
        """A leader for each way in which the coefficients can move."""
        return np.flatnonzero(~self.held & (self.leaders == np.arange(len(self.held))))

    @cached_property
    def tied(self) -> Bools:
        return np.asarray(np.bincount(self.leaders)[self.leaders] > 1)

    @cached_property
    def spanning(self) -> Sparse:
        """T, of zeros and ones: the coefficients can move by T·v."""
        rows = np.flatnonzero(~self.held)
        places = rows, self.moving.searchsorted(self.leaders[rows])
        return csr_array((np.ones(len(rows)), places), (len(self.held), len(self.moving)))

    def equals(self, other: "Face") -> bool:
        return np.array_equal(self.held, other.held) and np.array_equal(self.leaders, other.leaders)


@dataclass(frozen=True)
class Region:
    lower: Floats
    upper: Floats
    chains: tuple[Ints, ...] = ()  # none falls along its own; its members have the same bounds

    @property
    def is_whole(self) -> bool:
        return not self.chains and bool(np.isinf([self.lower, self.upper]).all())

    @cached_property
    def links(self) -> tuple[Ints, Ints]:
        """The lower and the higher of each two neighbours in a chain."""
        none = np.empty(0, np.int64)
        below = np.concatenate([none, *(chain[:-1] for chain in self.chains)])
        return below, np.concatenate([none, *(chain[1:] for chain in self.chains)])

    @cached_property
    def chained(self) -> Bools:
        return np.isin(np.arange(len(self.lower)), self.links)

    def holding(self, held: Bools, values: Floats) -> "Region":
        lower, upper = np.where(held, values, self.lower), np.where(held, values, self.upper)
        return replace(self, lower=lower, upper=upper)

    def on(self, columns: Ints) -> "Region":
        """`columns` are in order, and include the chains."""
        chains = tuple(columns.searchsorted(chain) for chain in self.chains)
        return Region(self.lower[columns], self.upper[columns], chains)

    def in_order(self, beta: Floats, weights: Floats | None = None) -> Floats:
        """The nearest, by weighted squares, that rise along the chains."""
        beta = beta.copy()
        for chain in self.chains:
            if (np.diff(beta[chain]) < 0).any():
                from scipy.optimize import isotonic_regression  # slow to import

                own = None if weights is None else weights[chain]
                beta[chain] = isotonic_regression(beta[chain], weights=own).x
        return beta

    def nearest(self, beta: Floats) -> Floats:
        return self.in_order(beta).clip(self.lower, self.upper)

    def face(self, beta: Floats) -> Face:
        """The constraints that β meets exactly."""
        held, leaders = (beta <= self.lower) | (beta >= self.upper), np.arange(len(beta))
        for chain in self.chains:
            is_first = np.append(True, np.diff(beta[chain]) != 0)
            starts, runs = np.flatnonzero(is_first), np.cumsum(is_first) - 1
            held[chain] = np.logical_or.reduceat(held[chain], starts)[runs]
            leaders[chain] = np.where(held[chain], chain, np.minimum.reduceat(chain, starts)[runs])
        return Face(held, leaders)

    def longest_step(self, beta: Floats, step: Floats) -> float:
        """How many times the step β can take and stay inside."""
        below, above = self.links
        gaps = np.concatenate([beta - self.lower, self.upper - beta, beta[above] - beta[below]])
        closing = np.concatenate([-step, step, step[below] - step[above]])
        return float((gaps[closing > 0] / closing[closing > 0]).min(initial=np.inf))

    def along(self, beta: Floats, step: Floats, length: float) -> Floats:
        """Where a step ends. It goes a little further, to land exactly on what stops it."""
        return self.nearest(beta + length * (1 + 1e-9) * step)


@dataclass(frozen=True)
class Shape:
    """What the user asks of each coefficient, in the original units and with the intercept first.

    A factor multiplies both parts of a coefficient's penalty. The intercept's is 0.
    """

    factors: Floats
    region: Region
