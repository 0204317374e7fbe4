"""Minimises a quadratic and a penalty within a region: between bounds, and in order along chains.

It takes turns between two steps, as Moré and Toraldo (1991) do. On a face, where some coefficients
are held at a bound or at L1's kink and some are tied, the objective is a plain quadratic, which
Newton's step solves unless it meets another constraint first. From a face's minimum, a proximal
gradient step goes nowhere if that is the optimum, and else leads to a better face.
"""

from dataclasses import dataclass, replace

import numpy as np

from betahat.data.arrays import Floats, Ints, Sparse
from betahat.likelihoods.penalties import Penalty
from betahat.likelihoods.regions import Face, Region
from betahat.solvers.cholesky import solve_damped
from betahat.solvers.quadratic import Curvature, strongest
from betahat.solvers.sparse_system import SparseSystem

_TOLERANCE = 1e-13
_FLATTEST = 1e-12  # of the largest curvature: it stands in for that of an empty column
_LENGTHS = 6  # that are tried of a step which a constraint cuts short


@dataclass(frozen=True)
class SparseCurvature:
    """Of coded columns."""

    gram: Sparse
    term: Ints  # the longest one's columns

    @property
    def diagonal(self) -> Floats:
        return np.asarray(self.gram.diagonal())

    def times(self, beta: Floats) -> Floats:
        return np.asarray(self.gram @ beta)

    def on(self, face: Face) -> "SparseCurvature":
        """Tied levels still share no row with the others."""
        gram = (face.spanning.T @ self.gram @ face.spanning).tocsr()
        return SparseCurvature(gram, np.flatnonzero(np.isin(face.moving, self.term)))


def on_face(curvature: Curvature, face: Face) -> Floats:
    """TᵀGT"""
    columns = np.flatnonzero(~face.held)
    block = curvature.block(columns, columns)
    if len(columns) == len(face.moving):
        return block
    merging = face.spanning[columns].T
    return np.ascontiguousarray(merging @ (merging @ block).T)


def orthant(penalty: Penalty, beta: Floats) -> Region:
    """The part of the region around β in which L1 has no kink."""
    region, has_kink = penalty.region, penalty.l1 > 0
    assert region is not None
    lower = np.where(has_kink & (beta >= 0), np.maximum(region.lower, 0), region.lower)
    upper = np.where(has_kink & (beta <= 0), np.minimum(region.upper, 0), region.upper)
    return replace(region, lower=lower, upper=upper)


def minimise_within(
    curvature: Curvature | SparseCurvature, linear: Floats, start: Floats, penalty: Penalty
) -> tuple[Floats, bool]:
    """The minimum of ½·βᵀGβ − cᵀβ and the penalty, and whether it was reached."""
    assert penalty.region is not None
    quadratic, beta = _Quadratic(curvature, linear, penalty), penalty.region.nearest(start)
    for _ in range(200 + 10 * len(beta)):
        beta, is_least = quadratic.along_face(beta)
        if is_least:
            if (better := quadratic.off_face(beta)) is None:
                return beta, bool(np.isfinite(beta).all())
            beta = better
    return beta, False


@dataclass(frozen=True)
class _Quadratic:
    curvature: Curvature | SparseCurvature
    linear: Floats
    penalty: Penalty

    def _bend(self, step: Floats) -> Floats:
        return self.curvature.times(step) + self.penalty.l2 * step

    def along_face(self, beta: Floats) -> tuple[Floats, bool]:
        """A better β on the same face or on its border, and whether it is the face's minimum."""
        around = orthant(self.penalty, beta)
        if not len((face := around.face(beta)).moving):
            return beta, True
        slopes = self._bend(beta) - self.linear + self.penalty.l1 * np.sign(beta)
        step = -(face.spanning @ self._solve(face, slopes @ face.spanning))
        if not np.isfinite(step).all() or (longest := around.longest_step(beta, step)) > 1:
            return around.nearest(beta + step), True

        def change(moved: Floats) -> float:
            shift = moved - beta
            return float(np.nan_to_num(shift @ (slopes + self._bend(shift) / 2), nan=np.inf))

        # Going to the first constraint always descends. Going further often meets many at once.
        around, lengths = around.holding(face.held, beta), np.geomspace(longest, 1, _LENGTHS)
        return min((around.along(beta, step, length) for length in lengths), key=change), False

    def _solve(self, face: Face, right: Floats) -> Floats:
        ridge = self.penalty.l2 @ face.spanning
        if not isinstance(self.curvature, SparseCurvature):
            return solve_damped(on_face(self.curvature, face), right, ridge)
        own, every = self.curvature.on(face), np.ones(len(right), np.bool_)
        return SparseSystem.of(own.gram, every, own.term, ridge).solve(right)

    def off_face(self, beta: Floats) -> Floats | None:
        """From a face's minimum to a better face. None if there is none, but for rounding."""
        penalty, region, slopes = self.penalty, self.penalty.region, self._bend(beta) - self.linear
        assert region is not None
        metric = self.curvature.diagonal + penalty.l2
        metric = np.where(metric > 0, metric, _FLATTEST * self.curvature.diagonal.max() or 1)
        lengths, face = np.sqrt(metric), orthant(penalty, beta).face(beta)
        # |Gᵢⱼ| ≤ lengthsᵢ·lengthsⱼ bounds the rounding of Gβ.
        sizes = np.sqrt(self.curvature.diagonal) @ np.abs(beta)
        rounding = _TOLERANCE * (sizes + np.abs(self.linear / lengths).max())

        shift = lengths * np.abs(self._proximal(beta, slopes, metric) - beta)
        joining = strongest((shift - rounding) * (face.held & ~region.chained), len(face.moving))
        moves = region.chained & (shift > rounding)
        if not (len(joining) or moves[face.held | face.tied].any()):
            return None
        for chain in region.chains:
            moves[chain] = moves[chain].any()
        moves[joining] = True
        for halvings in range(60):
            better = np.where(moves, self._proximal(beta, slopes, metric * 2.0**halvings), beta)
            step = better - beta
            if step @ self._bend(step) <= 1.5 * 2.0**halvings * (metric * step) @ step:
                break
        is_same = face.equals(orthant(penalty, better).face(better))
        is_same &= not (penalty.l1 * np.sign(beta) * np.sign(better) < 0).any()
        return None if is_same and (better == beta)[face.held].all() else better

    def _proximal(self, beta: Floats, slopes: Floats, metric: Floats) -> Floats:
        """The minimum, were G the diagonal `metric`.

        Which members of a chain end above a level depends only on the objective's slopes at that
        level. So the positive parts and the negative ones are each an isotonic regression.
        """
        region, l1 = self.penalty.region, self.penalty.l1
        assert region is not None
        positive = region.in_order(beta - (slopes + l1) / metric, metric).clip(min=0)
        negative = region.in_order(beta - (slopes - l1) / metric, metric).clip(max=0)
        return np.asarray(positive + negative).clip(region.lower, region.upper)
