"""The strengths of ridge penalties that maximise the restricted likelihood of a quadratic loss.

Block j of θ has m entries under the penalty ½·λ·|θ|², and ρ = log λ. Near θ₀, half the deviance is
f + gᵀd + ½·dᵀGd, for d = θ − θ₀. With P the least of that plus the penalties, and V = (G + Λ)⁻¹,
minus the logarithm of the restricted likelihood is, but for a constant,

    F(ρ) = P + ½·log|G + Λ| − ½·Σ m·ρ + ½·cᵀd

(Wood, Generalized Additive Models, 2nd edition, section 6.2.6). The last term is there because a
GLM's G moves with θ: c is the gradient of log|G + Λ| in θ. With ν residual degrees of freedom, an
unknown dispersion is best at 2P/ν, which puts (ν/2)·log P in the place of P.

Newton's method minimises F with exact derivatives, and never reads a row. With u = λ·θ over a
block, θ moves by −V·u with its ρ, P by ½·λ·|θ|², and the log determinant by λ·tr V over it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, eigh

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.block_root import BlockRoot, Bordered
from betahat.solvers.cholesky import Inverse

_STRONGEST = 1e6  # times a block's whole information, so that it keeps under 1e-6 of an edf
_WEAKEST = 1e-11  # times that of its least informed entry
_MOST_STEPS, _MOST_HALVINGS, _LONGEST_STEP = 100, 20, 4.0
_NO_GAIN, _NO_SLOPE = 1e-10, 1e-9


@dataclass(frozen=True)
class Restricted:
    """F, about one θ₀."""

    blocks: Sequence[Ints]  # each lies wholly in the Gram matrix's diagonal block, or outside it
    theta: Floats
    loss: float
    gradient: Floats
    gram: Bordered
    df: float | None  # ν, or None at a dispersion of 1
    drift: Floats | None = None  # c

    def ridge(self, rho: Floats) -> Floats:
        ridge = np.zeros(len(self.theta))
        for block, strength in zip(self.blocks, np.exp(rho), strict=True):
            ridge[block] = strength
        return ridge

    def at(self, rho: Floats) -> "Trial":
        ridge = self.ridge(rho)
        inverse = Inverse.of(self.gram, ridge)
        step = -inverse.root.solve(self.gradient + ridge * self.theta)
        theta, bend = self.theta + step, step @ (self.gram @ step)
        least = self.loss + self.gradient @ step + (bend + ridge @ theta**2) / 2
        # Of an exact fit, only rounding is left.
        return Trial(self, rho, inverse, theta, max(float(least), 1e-14 * self.loss, 1e-290))


@dataclass(frozen=True)
class Trial:
    problem: Restricted
    rho: Floats
    inverse: Inverse
    theta: Floats
    least: float  # P

    @property
    def dispersion(self) -> float:
        return 1.0 if self.problem.df is None else 2 * self.least / self.problem.df

    @cached_property
    def value(self) -> float:
        problem = self.problem
        fit = self.least if problem.df is None else problem.df / 2 * np.log(self.least)
        drift = 0 if problem.drift is None else problem.drift @ (self.theta - problem.theta)
        return float(fit + (self.inverse.log_determinant - self._sizes @ self.rho + drift) / 2)

    @cached_property
    def edf(self) -> Floats:
        """What each block keeps of its entries: m − λ·tr V."""
        root = self.inverse.root
        variances = np.einsum("ij,ij->i", root.rest, root.rest) + root.diagonal() ** 2
        traces = [variances[block].sum() for block in self.problem.blocks]
        return np.asarray(self._sizes - np.exp(self.rho) * traces)

    @cached_property
    def squares(self) -> Floats:
        """For each pair of blocks, tr(V·Λᵢ·V·Λⱼ)."""
        strengths = np.exp(self.rho)
        squares = _block_squares(self.inverse.root, self.problem.blocks)
        return np.asarray(np.outer(strengths, strengths) * squares)

    @cached_property
    def _sizes(self) -> Floats:
        return np.array([len(block) for block in self.problem.blocks], np.float64)

    def derivatives(self) -> tuple[Floats, Floats]:
        problem, root, strengths = self.problem, self.inverse.root, np.exp(self.rho)

        def by_block(values: Floats) -> Floats:
            """A row for each: λ times the values over it, and 0 elsewhere."""
            rows = np.zeros((len(strengths), len(values)))
            for row, block, strength in zip(rows, problem.blocks, strengths, strict=True):
                row[block] = strength * values[block]
            return rows

        pulls = by_block(self.theta)
        white, slopes = pulls @ root, pulls @ self.theta / 2
        gradient = slopes / self.dispersion
        hessian = np.diag(gradient) - white @ white.T / self.dispersion
        if problem.df is not None:
            hessian -= np.outer(gradient, gradient) * 2 / problem.df
        gradient = gradient - self.edf / 2
        hessian += (np.diag(self._sizes - self.edf) - self.squares) / 2
        if problem.drift is not None:
            carried = root.solve(problem.drift)
            own, across = -pulls @ carried / 2, (by_block(carried) @ root) @ white.T / 2
            gradient, hessian = gradient + own, hessian + np.diag(own) + across + across.T
        return gradient, hessian


def _block_squares(root: BlockRoot, blocks: Sequence[Ints]) -> Floats:
    """The sum of the squares of V over each pair of blocks. The long block's own is not formed."""
    count = len(root.own)
    rest, members = root.rest[count:], np.zeros((len(blocks), len(root.rest) - count))
    long = None
    for at, block in enumerate(blocks):
        if block[0] < count:
            long = at
        else:
            members[at, block - count] = 1
    squares = members @ np.square(rest @ rest.T) @ members.T
    if long is not None:
        border, own = root.rest[:count], root.own**2
        inner = border.T @ border
        squares[long] = squares[:, long] = members @ np.einsum("ij,ij->i", rest @ inner, rest)
        lengths = np.einsum("ij,ij->i", border, border)
        squares[long, long] = np.sum(inner**2) + own @ (own + 2 * lengths)
    return np.asarray(squares)


class RhoRange(NamedTuple):
    """Of each ρ."""

    lowest: Floats
    highest: Floats
    start: Floats
    is_idle: Bools  # the free columns leave the block nothing to fit, so F does not depend on it

    @classmethod
    def of(cls, problem: Restricted) -> "RhoRange":
        diagonal = np.append(problem.gram.own.diagonal(), problem.gram.corner.diagonal())
        informed = [own[own > 0] for own in (diagonal[block] for block in problem.blocks)]
        informed = [own if len(own) else np.ones(1) for own in informed]
        highest = np.log([_STRONGEST * own.sum() for own in informed])
        lowest = np.log([_WEAKEST * max(own.min(), 1e-16 * own.max()) for own in informed])
        start = np.array([np.log(np.maximum(own, 1e-12 * own.max())).mean() for own in informed])
        sizes = np.array(list(map(len, informed)))
        is_idle = problem.at(start).edf < 1e-7 * sizes
        return cls(
            np.where(is_idle, highest, lowest), highest, np.where(is_idle, highest, start), is_idle
        )


def best_strengths(trial: Trial, allowed: RhoRange) -> Trial:
    """From this trial on. F is flat in a large ρ, so a small gain is no reason to stop."""
    for _ in range(_MOST_STEPS):
        gradient, hessian = trial.derivatives()
        has_room = np.where(gradient > 0, trial.rho > allowed.lowest, trial.rho < allowed.highest)
        moving = has_room & (np.abs(gradient) > _NO_SLOPE)
        if not moving.any():
            break
        values, vectors = eigh(hessian[np.ix_(moving, moving)], check_finite=False)
        step = np.zeros(len(gradient))
        step[moving] = -vectors @ (gradient[moving] @ vectors / np.maximum(np.abs(values), 1e-9))
        if np.abs(step).max() < 1e-6:
            break
        # Near a straight line F goes as e^(−ρ), along which Newton's steps are only 1 long.
        step[(trial.edf < 0.01) & (np.abs(step) > 0.9)] *= _LONGEST_STEP
        step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
        if (better := _along(trial, step, allowed)) is None:
            break
        is_level = better.value >= trial.value and np.abs(better.rho - trial.rho).max() < 0.1
        trial = better
        if is_level:
            break
    return trial


def _along(trial: Trial, step: Floats, allowed: RhoRange) -> Trial | None:
    rounding = _NO_GAIN + 1e-14 * abs(trial.value)
    for halvings in range(_MOST_HALVINGS):
        rho = np.clip(trial.rho + step / 2**halvings, allowed.lowest, allowed.highest)
        with suppress(LinAlgError):
            if (other := trial.problem.at(rho)).value <= trial.value + rounding:
                return other
    return None
