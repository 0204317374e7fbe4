"""Which rows' effects the fit leaves open, through aliasing or separation.

With the directions D in which β is free, a change in X moves the prediction by an arbitrary amount
unless (X₁ − X₀)·D = 0. On a curved scale the row itself must be determined too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from betahat.data.arrays import Bools, Sparse
from betahat.data.matrix import DesignMatrix
from betahat.explanation.changes import Terms
from betahat.inference.estimability import Undetermined

_FEW_DIRECTIONS = 32  # which are quicker as a dense matrix

Sum = list[tuple[float, DesignMatrix, Terms]]  # of some terms' columns, each times a factor


@dataclass(frozen=True)
class OpenRows:
    found: Undetermined
    x: DesignMatrix
    is_curved: bool

    def under(self, moves: Sum, start: Sum) -> Bools:
        """How X `moves`, and how it differs from the rows as sent at the `start` of that."""
        moved = self._along(moves)
        is_open = np.zeros(len(self.x), np.bool_) if moved is None else self._exceeds(moved)
        # A separated row's mean is at its limit, where other terms have no effect.
        if self.is_curved and self.found.cause == "not_estimable":
            is_open |= self.at(start)
        return is_open

    def at(self, start: Sum) -> Bools:
        """The rows that are themselves open there."""
        shifted = self._along(start)
        return self._as_sent if shifted is None else self._exceeds(self._whole + shifted)

    @cached_property
    def _directions(self) -> Sparse:
        return self.found.directions(self.x.width + 1)

    @cached_property
    def _is_involved(self) -> Bools:
        return np.asarray(np.diff(self._directions.indptr) > 0)

    @cached_property
    def _whole(self) -> Any:
        return self._times(self.x, self._directions)

    @cached_property
    def _as_sent(self) -> Bools:
        return self._exceeds(self._whole)

    def _along(self, parts: Sum) -> Any:
        """None if the terms have no part in any direction."""
        total, no_intercept = None, csr_array((1, len(self.found.pivots)))
        for factor, x, terms in parts:
            if self._is_involved[terms.columns].any():
                own = self._times(
                    x, vstack([no_intercept, factor * self._directions[terms.columns]])
                )
                total = own if total is None else total + own
        return total

    def _times(self, x: DesignMatrix, directions: Sparse) -> Any:
        if directions.shape[1] <= _FEW_DIRECTIONS:
            return x.times(directions.toarray())
        return x.sparse() @ directions

    def _exceeds(self, along: Any) -> Bools:
        if isinstance(along, np.ndarray):
            return np.asarray((np.abs(along) > self.found.tolerances).any(axis=1))
        listed = along.tocoo()
        rows = listed.row[np.abs(listed.data) > self.found.tolerances[listed.col]]
        return np.bincount(rows, minlength=len(self.x)) > 0
