"""Maximises a GLM's restricted likelihood, as Laplace's method approximates it.

Each round finds the penalised optimum θ at the present strengths, and the quadratic there. The
quadratic's own restricted likelihood has the true one's value and gradient, and `strengths` takes
it to its maximum without a pass. If the true one gains there too, that is the next round. So this
ends where mgcv's outer iteration does (Wood, 2011), in about as few passes as its performance
iteration.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import LinAlgError
from scipy.special import digamma

from betahat import progress
from betahat.data.arrays import Floats, Ints
from betahat.data.batch import Batch
from betahat.data.block_root import BlockRoot, Bordered, rotated
from betahat.data.coded_matrix import CodedMatrix
from betahat.data.matrix import DesignMatrix
from betahat.data.summaries import total
from betahat.likelihoods.families import PowerFamily
from betahat.likelihoods.losses import GlmLoss
from betahat.likelihoods.penalties import Penalty
from betahat.solvers import newton
from betahat.solvers.cholesky import Inverse
from betahat.solvers.hessians import Hessians, SparseHessians
from betahat.solvers.objective import Objective, Point
from betahat.solvers.strengths import Restricted, RhoRange, Trial, best_strengths

_MOST_ROUNDS, _MOST_HALVINGS = 40, 8
_SETTLED = 1e-6  # what is left to gain in the log-likelihood: ρ is then right to a thousandth
_NEAR = 1e-2  # the same, where rounding hides any further gain
_FURTHEST = 8
_TOLERANCE = newton.Tolerance(1e-10, 1e-11)

_Solved: TypeAlias = tuple[Trial, newton.Optimum]


class Maximum(NamedTuple):
    trial: Trial  # its quadratic is about the optimum
    allowed: RhoRange
    rounds: int
    converged: bool
    at_boundary: bool = False


@dataclass(frozen=True)
class Laplace:
    """θ multiplies the batches' columns: a diagonal block of codes, other codes, then numbers."""

    objective: Objective
    blocks: list[Ints]
    width: int
    n_own: int
    n_numbers: int
    n_free: int  # the rank of what has no penalty

    @property
    def loss(self) -> GlmLoss:
        loss = self.objective.loss
        assert isinstance(loss, GlmLoss)
        return loss

    def under(self, loss: GlmLoss) -> "Laplace":
        return replace(self, objective=replace(self.objective, loss=loss))

    def maximise(self, last: Maximum | None = None) -> Maximum:
        """From θ = 0, or from the `last` maximum under a like loss."""
        theta = np.zeros(self.width) if last is None else last.trial.theta
        df = self.objective.size.observations - self.n_free
        with progress.stage(0, 0.2, passes=1):
            problem = self.quadratic(theta, df if self.loss.family.estimates_dispersion else None)
        allowed = RhoRange.of(problem) if last is None else last.allowed
        trial = problem.at(allowed.start if last is None else last.trial.rho)
        trial, optimum = self._solved(best_strengths(trial, allowed) if last is None else trial)
        for rounds in range(1, _MOST_ROUNDS + 1):
            with progress.stage(1 - 0.8**rounds, 1 - 0.8 ** (rounds + 1)):
                trial = self._matched(trial)
                proposed = best_strengths(trial, allowed)
                gain = trial.value - proposed.value
                found = self._better(trial, proposed, allowed) if gain > _SETTLED else None
            # At an edge the likelihood is no bell, so more rounds would only refine a wrong answer.
            if found is None or (optimum.at_boundary and found[1].at_boundary):
                converged = self.loss.is_least_squares or (optimum.converged and gain < _NEAR)
                return Maximum(trial, allowed, rounds, converged, optimum.at_boundary)
            trial, optimum = found
        return Maximum(trial, allowed, _MOST_ROUNDS, False, optimum.at_boundary)

    def _better(self, trial: Trial, proposed: Trial, allowed: RhoRange) -> _Solved | None:
        """On the way to what was proposed, or beyond it.

        The quadratic misses some of the curvature in ρ, where a level has few rows. If a step gains
        r times what it promised, a parabola has its least at 1/(2 − r) of the way.
        """

        def at(length: float) -> _Solved | None:
            rho = np.clip(trial.rho + length * (proposed.rho - trial.rho), *allowed[:2])
            with suppress(LinAlgError):
                return self._solved(proposed if length == 1 else trial.problem.at(rho))
            return None

        for halvings in range(_MOST_HALVINGS):
            if (found := at(0.5**halvings)) and found[0].value < trial.value:
                ratio = (trial.value - found[0].value) / (trial.value - proposed.value)
                if halvings or abs(ratio - 1) < 0.4:
                    return found
                other = at(1 / max(2 - ratio, 1 / _FURTHEST))
                return other if other and other[0].value < found[0].value else found
        return None

    def _solved(self, guess: Trial) -> _Solved:
        """At the same strengths, with the quadratic moved to the true optimum."""
        objective, problem, weight = self.objective, guess.problem, self.objective.size.weight
        if self.loss.is_least_squares:  # the pass only wins back what the sums lost to cancellation
            point = objective.at(guess.theta[None])
            loss, gradient = weight * point.loss, weight * point.gradient[0]
            moved = replace(problem, theta=guess.theta, loss=loss, gradient=gradient)
            return moved.at(guess.rho), newton.Optimum(point, 1, converged=True)
        hessians: Hessians = _Eliminating(objective, self.n_own)
        if self.n_numbers == self.width:
            hessians = Hessians(objective, self.width)
            hessians.guess(problem.gram.corner / weight)
        penalty = Penalty(np.zeros(self.width), problem.ridge(guess.rho) / weight)
        start = objective.at(guess.theta[None], hessians.ahead)
        before = problem.loss / weight + penalty(problem.theta)
        if not start.loss + penalty(guess.theta) <= before + 1e-10 * abs(before):
            start = objective.at(problem.theta[None], hessians.ahead)
        with progress.stage(0, 0):
            optimum = newton.minimise(hessians, start, penalty, _TOLERANCE)
        return self.quadratic(optimum.point.theta[0], problem.df).at(guess.rho), optimum

    def quadratic(self, theta: Floats, df: float | None, *, expected: bool = False) -> Restricted:
        loss = self.loss

        def sums(batch: Batch) -> tuple[float, Floats, Any]:
            x, eta = batch.x, batch.x.times(theta) + batch.offset
            losses, slopes = loss.evaluate(batch.y, eta[:, None])
            weights = batch.weights * _curvature(loss, batch.y, eta, expected=expected)
            gradient = x.transposed_times(batch.weights * slopes[:, 0])
            return float(batch.weights @ losses), gradient, _gram(x, weights)

        half_deviance, gradient, gram = total(self.objective.batches, sums)
        bordered = Bordered.of(gram, self.n_own)
        return Restricted(self.blocks, theta, max(half_deviance, 0), gradient, bordered, df)

    def root(self, inverse: Inverse) -> BlockRoot:
        return replace(inverse.root, n_formed=self.n_numbers)

    def _matched(self, trial: Trial) -> Trial:
        """With what the quadratic needs to have the true gradient in ρ: c, and ν.

        As log|G + Λ| has the slope xᵀVx in a row's weight w, c = Σ xᵀVx·(dw/dη)·x.
        """
        if self.loss.is_least_squares:
            return trial
        loss, root, theta = self.loss, self.root(trial.inverse), trial.problem.theta
        dispersion = trial.dispersion

        def sums(batch: Batch) -> tuple[Floats, float]:
            x, eta = batch.x, batch.x.times(theta) + batch.offset
            q = rotated(x, root if isinstance(x, CodedMatrix) else root.rest)
            slopes = batch.weights * _curvature_slope(loss, batch.y, eta)
            drift = x.transposed_times(q.row_squares() * slopes)
            return drift, _dispersion_sum(loss, batch, eta, dispersion)

        drift, statistic = total(self.objective.batches, sums)
        if not _is_convex(loss):
            drift = self._through_observed(trial, drift)
        df = trial.problem.df
        if loss.family.name == "gamma":
            df = statistic - self.n_free
        elif loss.family.name == "tweedie":
            left = self.objective.size.observations - self.n_free - trial.edf.sum()
            df = 2 * trial.least * left / statistic if left > 0 and statistic > 0 else df
        return replace(trial, problem=replace(trial.problem, drift=drift, df=df))

    def _through_observed(self, trial: Trial, drift: Floats) -> Floats:
        """θ moves with ρ by the observed Hessian H. So with another G, c is (G + Λ)·H⁻¹·c."""
        loss, problem = self.loss, trial.problem

        def observed(batch: Batch) -> tuple[Any]:
            eta = batch.x.times(problem.theta) + batch.offset
            return (_gram(batch.x, batch.weights * loss.curvature(batch.y, eta, expected=False)),)

        gram, ridge = total(self.objective.batches, observed)[0], problem.ridge(trial.rho)
        with suppress(LinAlgError):  # which is only at an edge
            carried = Inverse.of(Bordered.of(gram, self.n_own), ridge).root.solve(drift)
            return problem.gram @ carried + ridge * carried
        return drift


def _dispersion_sum(loss: GlmLoss, batch: Batch, eta: Floats, dispersion: float) -> float:
    """What sets the dispersion, in the two families whose deviance is not it times a χ².

    Of the gamma family, the mean deviance over the dispersion, which makes its likelihood exact.
    Tweedie's density has no closed form, so it takes Pearson's χ².
    """
    if loss.family.name == "gamma":
        shapes = np.minimum(batch.weights / batch.frequencies / dispersion, 1e7)
        return float(batch.frequencies @ (2 * shapes * (np.log(shapes) - digamma(shapes))))
    return loss.pearson_squares(batch, eta) if loss.family.name == "tweedie" else 0


def _is_convex(loss: GlmLoss) -> bool:
    """Whether every row's observed curvature is above 0."""
    family, link = loss.family, loss.link
    if family.name == "binomial":
        return link in ("logit", "probit", "cloglog")
    power = family.power if isinstance(family, PowerFamily) else 1
    return (link == "log" and 1 <= power <= 2) or (power, link) in ((0, "identity"), (2, "inverse"))


def _curvature(loss: GlmLoss, y: Floats, eta: Floats, *, expected: bool = False) -> Floats:
    """Laplace's method has the observed one. Where that could make G singular, the expected."""
    return np.maximum(loss.curvature(y, eta, expected=expected or not _is_convex(loss)), 0)


def _gram(x: DesignMatrix, weights: Floats) -> Any:
    if isinstance(x, CodedMatrix):
        return x.sparse_gram(weights)
    if (is_negative := weights < 0).any():
        return x.gram(np.maximum(weights, 0)) - x.take(is_negative).gram(-weights[is_negative])
    return x.gram(weights)


def _curvature_slope(loss: GlmLoss, y: Floats, eta: Floats) -> Floats:
    """By a central difference, which has ten digits and spares each link a third derivative."""
    step = 1e-5 * (np.abs(eta) if loss.link in ("identity", "inverse", "sqrt") else 1)
    rise = _curvature(loss, y, eta + step) - _curvature(loss, y, eta - step)
    return np.asarray(np.nan_to_num(rise / (2 * step), posinf=0, neginf=0))


class _Eliminating(SparseHessians):
    """Newton's exact steps under a ridge, where the first columns' block is diagonal."""

    def __init__(self, objective: Objective, n_own: int) -> None:
        super().__init__(objective)
        self._n_own = n_own

    def under(self, objective: Objective) -> Hessians:
        return _Eliminating(objective, self._n_own)

    def step(self, point: Point, penalty: Penalty) -> tuple[Floats, bool]:
        root = Inverse.of(Bordered.of(self._sparse(point), self._n_own), penalty.l2).root
        return -root.solve(point.gradient[0] + penalty.l2 * point.theta[0])[None], True
