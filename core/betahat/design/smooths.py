"""Learns smooths and random intercepts, and chooses the terms that `s(.)` means.

`s(x)` is mgcv's cubic regression spline, in the form of a mixed model. A natural cubic spline is a
straight line, plus what its second derivatives γ at the inner knots make. Its penalty ∫f″² is γᵀBγ,
for a tridiagonal B (Wood, Generalized Additive Models, 2nd edition, section 5.3.1). With B = UᵀU
and b = Uγ that is a plain sum of squares, so a smooth is one free column beside k − 2 columns under
a ridge, just as a random intercept is some columns under one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from betahat.data.arrays import Floats
from betahat.data.draws import uniform
from betahat.data.summaries import Summary, all_together, known, summed, together
from betahat.design.arithmetic import Operand
from betahat.design.column_statistics import Weighted
from betahat.design.transforms import Learner
from betahat.encoding.variables import Factor, RandomFactor, Smooth, Variable, placed
from betahat.errors import quote
from betahat.formula.nodes import Name, Node
from betahat.formula.smooths import Automatic, Random, SmoothCall, is_smooth
from betahat.formula.variables import label_of

_MOST_DISTINCT = 2**18

_FEW_VALUES, _FEW_LEVELS = 20, 10  # up to which `s(.)` leaves a column as it is
_MOST_CURVES = 200  # of one `by`

_Learned = tuple[Node, Variable, Factor | None]  # what it is named by, itself, and any `by`


class _Distinct(NamedTuple):
    """The distinct values in order or, of too many, a random share of them and the two ends.

    A value's own bits decide whether it is drawn, so the sample does not depend on the blocks.
    """

    values: Floats
    share: float = 1.0

    @classmethod
    def summary(cls, operand: Operand) -> "Summary[Weighted, _Distinct]":
        def merge(a: _Distinct, b: _Distinct) -> _Distinct:
            return cls._thinned(np.append(a.values, b.values), min(a.share, b.share))

        return Summary(lambda block: cls._thinned(operand.values(block)[0] + 0.0, 1), merge)

    @classmethod
    def _thinned(cls, values: Floats, share: float) -> "_Distinct":
        values = np.sort(values)
        values = values[np.append(True, values[1:] > values[:-1])]
        while share < 1 or len(values) > _MOST_DISTINCT:
            is_drawn = uniform(values.view(np.int64), 0) < share
            is_drawn[[0, -1]] = True
            if len(values := values[is_drawn]) <= _MOST_DISTINCT:
                break
            share /= 2
        return cls(values, share)

    def knots(self, count: int) -> Floats:
        places = np.linspace(0, len(self.values) - 1, count)
        below = np.minimum(places.astype(np.int64), len(self.values) - 2)
        low, high = self.values[below], self.values[below + 1]
        return np.append((low + (places - below) * (high - low))[:-1], self.values[-1])


async def _basis(operand: Operand, knots: Floats) -> Smooth:
    """One pass, to centre each column on the rows."""
    span = knots[-1] - knots[0]
    pieces = _pieces((knots - knots[0]) / span)

    def moments(block: Weighted) -> tuple[Floats]:
        x, powers = operand.values(block)
        (piece, distance), sums = placed(knots, x), []
        distance /= span
        for _ in range(4):
            sums.append(np.bincount(piece, powers, len(knots) + 1))
            powers = powers * distance
        return (np.array(sums, np.float64),)

    (sums,) = await summed(moments)
    pieces[0] -= np.einsum("dp,dpc->c", sums, pieces) / sums[0].sum()
    pieces /= span ** np.arange(4.0)[:, None, None]
    return Smooth(operand.expression, knots, pieces[::-1].copy(), operand.label)


def _pieces(knots: Floats) -> Floats:
    """By power from 0 up, piece as in `Spline`, and column. The knots run from 0 to 1."""
    widths = np.diff(knots)
    beside = np.diag(widths[1:-1] / 6, 1)
    upper = cholesky(np.diag((widths[:-1] + widths[1:]) / 3) + beside + beside.T)
    bends = np.pad(solve_triangular(upper, np.eye(len(upper))), ((1, 1), (0, 0)))

    def accumulated(steps: Floats) -> Floats:
        return np.pad(np.cumsum(steps, axis=0), ((1, 0), (0, 0)))

    h, left, right = widths[:, None], bends[:-1], bends[1:]
    slopes = accumulated(h * (left + right) / 2)
    values = accumulated(h * slopes[:-1] + h**2 * (2 * left + right) / 6)
    curves = np.array([values, slopes, bends / 2, np.pad((right - left) / h / 6, ((0, 1), (0, 0)))])
    line = np.zeros((4, len(knots), 1))
    line[0, :, 0], line[1] = knots - knots.mean(), 1

    # Neither taking off a line nor a rotation changes the penalty. Both make the columns
    # orthogonal at the knots, however unevenly those lie.
    curves[0] -= curves[0].mean(axis=0)
    curves -= line * (line[0].T @ curves[0]) / np.sum(line[0] ** 2)
    curves = curves @ np.linalg.svd(curves[0], full_matrices=False).Vh.T
    columns = np.concatenate([line, curves], axis=2)
    before = columns[:, :1].copy()
    before[2:] = 0  # straight beyond the ends
    return np.concatenate([before, columns], axis=1)


async def learn_variable(node: Node, learner: Learner) -> _Learned:
    if isinstance(node, Automatic):
        return await _chosen(node, learner)
    if isinstance(node, Random):
        return node, await _random(node, learner), None
    if not is_smooth(node):
        return node, await learner.variable(node), None
    call = SmoothCall.of(node)
    smooth, by = await together(
        _smooth(call, learner), known(None) if call.by is None else _by(call.by, learner)
    )
    return call.curve, smooth, by


async def _chosen(node: Automatic, learner: Learner) -> _Learned:
    if levels := learner.inputs.levels.get(node.column.name):
        is_long = len(levels.labels) > _FEW_LEVELS
        return await learn_variable(node.as_random() if is_long else node.column, learner)
    operand = await learner.operand(node.column)
    distinct = await _Distinct.summary(operand)
    if len(distinct.values) <= _FEW_VALUES:
        return await learn_variable(node.column, learner)
    call = SmoothCall.of(node.as_smooth())
    call = replace(call, k=min(call.k, len(distinct.values)))
    return call.curve, await _smooth(call, learner, distinct), None


async def _smooth(call: SmoothCall, learner: Learner, distinct: _Distinct | None = None) -> Smooth:
    x, label = call.x, quote(label_of(call.x))
    if isinstance(x, Name) and x.name in learner.inputs.levels:
        raise x.place.fault(
            f"{label} holds levels, and a smooth needs numbers. To draw its levels toward their "
            f"mean, write (1 | {x})."
        )
    operand = await learner.operand(x)
    distinct = distinct or await _Distinct.summary(operand)
    if (count := len(distinct.values)) < call.k:
        remedy = f"Write s({x}, k = {count}), or use" if count > 2 else "Use"
        raise call.curve.place.fault(
            f"A smooth on {call.k} knots needs as many distinct values, and {label} has only "
            f"{count} in the rows used. {remedy} it as it is."
        )
    knots = distinct.knots(call.k)
    span = knots[-1] - knots[0]
    if not 1e-90 < span < 1e90:
        raise x.place.fault(f"The cubes of {label} overflow or vanish. Change its units.")
    if np.diff(knots).min() < 1e-10 * span:
        raise x.place.fault(
            f"The values of {label} lie too unevenly for a smooth: some knots are 10 billion times "
            "closer than the ends. Smooth its logarithm, or mend the far values."
        )
    return await _basis(operand, knots)


async def _by(node: Node, learner: Learner) -> Factor:
    if not isinstance(factor := await learner.variable(node), Factor):
        raise node.place.fault(
            f"`by` takes a factor, and {quote(label_of(node))} is a number. For a curve at each of "
            f"its values, write by = factor({node})."
        )
    if len(factor.levels) > _MOST_CURVES:
        raise node.place.fault(
            f"{quote(label_of(node))} has {len(factor.levels):,} levels, and `by` takes up to "
            f"{_MOST_CURVES}. Merge them with lump(), or fit one curve beside (1 | {node})."
        )
    return factor


async def _random(node: Random, learner: Learner) -> RandomFactor:
    members = await all_together(map(learner.variable, node.members))
    for member, variable in zip(node.members, members, strict=True):
        if not isinstance(variable, Factor):
            raise member.place.fault(
                f"A random intercept needs levels. Write (1 | factor({member}))."
            )
    own = await learner.crossed(node.members, [x for x in members if isinstance(x, Factor)])
    if len(own.levels) < 2:
        raise node.place.fault(
            f"{quote(node.grouping)} has only one level in the rows used, which says nothing of "
            "how levels vary. Send rows of other levels, or remove the term."
        )
    return RandomFactor(own.operand, own.values, own.ranks, own.levels, own.commonest)
