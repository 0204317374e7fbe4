"""Finds which bounds and monotone terms bind in an unpenalised fit."""

from dataclasses import replace

import numpy as np

from betahat import progress
from betahat.data.arrays import Bools, Floats
from betahat.data.blocks import mapped
from betahat.data.matrix import DenseMatrix
from betahat.design.design import Design
from betahat.estimation.problems import factorise, shaped_glm, shaped_squares
from betahat.estimation.theta import estimate_theta
from betahat.likelihoods.families import Family, NegativeBinomial
from betahat.likelihoods.links import LinkName
from betahat.likelihoods.losses import GlmLoss
from betahat.likelihoods.penalties import Strength
from betahat.likelihoods.regions import Region, Shape
from betahat.solvers.block_factor import Factorisation
from betahat.solvers.penalised import Solution
from betahat.solvers.r_factor import RFactor, upper_of

_ILL_CONDITIONED = 1e6  # the solver works with the square of this
_MOST_ROUNDS = 100


def best_within(
    design: Design, factor: Factorisation, region: Region, family: Family | None, link: LinkName
) -> Solution:
    """`factor` is the design's. No `family` is a negative binomial whose θ is to be estimated.

    Nearly collinear columns can hide which way a constraint pulls. Then those that no constraint
    holds are made orthonormal, and it is solved again without their bounds, until none is passed.
    """
    solution = _solve(design, region, family, link)
    beta, face = solution.coefficients[0], region.face(solution.coefficients[0])
    is_inside = solution.converged and len(face.moving) == len(beta)
    if is_inside or factor.condition_number() < _ILL_CONDITIONED:
        return solution
    if not design.limits.fits(12 * len(beta) ** 2):
        return replace(solution, converged=False)
    design = design.with_dense_columns()
    dense = design.ask(factorise(design))
    assert isinstance(dense, RFactor)
    for _ in range(_MOST_ROUNDS):
        binds = region.face(beta).held | region.chained
        lower, upper = np.where(binds, [region.lower, region.upper], [[-np.inf], [np.inf]])
        basis = _orthonormal_but(dense, binds, design.size.weight)
        with progress.stage(1, 1):
            found = _solve(
                _in_basis(design, basis), Region(lower, upper, region.chains), family, link
            )
        best = basis @ found.coefficients[0]
        longest = region.longest_step(np.where(binds, best, beta), (best - beta) * ~binds)
        if longest >= 1:
            return Solution(region.nearest(best)[None], found.converged)
        beta = region.along(beta, best - beta, longest)
    return Solution(beta[None], converged=False)


def _solve(design: Design, region: Region, family: Family | None, link: LinkName) -> Solution:
    shape, none = Shape(np.zeros(len(region.lower)), region), [Strength(0, 0)]

    def under(family: Family) -> Solution:
        if (loss := GlmLoss(family, link)).is_least_squares:
            return shaped_squares(design, shape).solve(none)[0]
        return shaped_glm(design, shape, loss).solve(none)[0]

    def at_theta(family: NegativeBinomial, _last: object) -> tuple[Solution, Floats]:
        with progress.stage(1, 1):
            solution = under(family)
        return solution, solution.coefficients[0]

    return estimate_theta(design, link, at_theta)[1] if family is None else under(family)


def _orthonormal_but(factor: RFactor, binds: Bools, weight: float) -> Floats:
    """B, such that X·B has the free columns orthonormal, and what they leave of the others.

    Those others keep their coefficients, and the intercept keeps its column.
    """
    columns = factor.padded(factor.upper.T).T
    columns[:, factor.aliased] = factor.upper @ factor.aliases
    free = RFactor.of(upper_of(np.pad(columns * ~binds, ((0, 0), (0, 1)))))
    root, basis = free.root(), np.diag(binds.astype(np.float64))
    basis -= root @ ((columns @ root).T @ (columns * binds))
    basis[:, free.kept] = root * np.sqrt(weight)
    basis[:, 0] = np.eye(len(basis))[0]
    return basis


def _in_basis(design: Design, basis: Floats) -> Design:
    batches = mapped(design.batches, lambda b: replace(b, x=DenseMatrix(b.x.times(basis[:, 1:]))))
    floats = design.size.rows * design.width
    return replace(design, batches=design.limits.keep_beside(batches, floats))
