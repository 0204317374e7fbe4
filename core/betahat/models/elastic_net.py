"""Penalised least squares. Ridge and the lasso are its two ends."""

from dataclasses import dataclass, field, replace

from betahat.data.moments import Moments, SparseMoments
from betahat.design.constraints import Constraints
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.estimation.constrained import admit_constraints
from betahat.estimation.penalised import admit_penalised, fit_penalised
from betahat.estimation.penalised_checks import with_residual_checks
from betahat.estimation.predictors import Linear
from betahat.estimation.problems import shaped_squares
from betahat.estimation.results import Fit
from betahat.estimation.smoothing import refuse_smooths
from betahat.estimation.unpenalised import with_aliasing
from betahat.inference.coefficients import Coefficients
from betahat.likelihoods.families import Gaussian
from betahat.likelihoods.losses import GlmLoss
from betahat.likelihoods.penalties import Arguments, Equivalents, Penalisation, PenaltyScaling
from betahat.likelihoods.regions import Shape
from betahat.selection.validation import Setting
from betahat.solvers.coordinates import Coordinates
from betahat.solvers.elastic_net import ElasticNetProblem
from betahat.solvers.penalised import Problem, Standardisation
from betahat.solvers.ridge import RidgeProblem
from betahat.solvers.shaped_squares import ShapedSquares
from betahat.solvers.sparse_least_squares import SparseProblem

RIDGE = PenaltyScaling(squared_error=True, sklearn_sums=True, glmnet_scales=True)
LASSO = PenaltyScaling(squared_error=True)
ELASTIC_NET = PenaltyScaling(squared_error=True, glmnet_scales=True)


@dataclass(frozen=True)
class ElasticNet:
    intercept: bool
    penalisation: Penalisation
    constraints: Constraints = field(default_factory=Constraints)

    @property
    def needs(self) -> Needs:
        return Needs.of_penalised("regression", self.intercept, self.penalisation.tuning)

    def admit(self, design: Design) -> None:
        refuse_smooths(design, "A penalised fit")
        admit_constraints(design, self.constraints)
        rows, width = design.size.rows, design.width
        if self._is_sparse(design):
            admit_penalised(design, self.penalisation, 1)
            return
        copies = 4 if all(self.penalisation.l1_ratios) else 7
        design.limits.require_memory(
            width * (copies * min(rows, width) + (300 if self.penalisation.tuning else 0)),
            f"A penalised fit of {rows:,} rows and {width:,} columns",
            "Use fewer features.",
        )

    def _is_sparse(self, design: Design) -> bool:
        """Without any penalty, sparse moments would lose digits that a dense factor keeps."""
        return design.has_many_levels and all(self.penalisation.values)

    def fit(self, design: Design) -> Fit:
        settings = [self.setting(design, ratio) for ratio in self.penalisation.l1_ratios]
        loss = GlmLoss(Gaussian(), "identity")
        penalised = fit_penalised(design, settings, loss)
        same, y_scale = penalised.equivalents, penalised.setting.y_scale(penalised.problem)
        glmnet = same.glmnet("gaussian", y_scale) if y_scale else None
        fit = penalised.fit(Linear(penalised.coefficients[0]), glmnet, self._sklearn(same))
        fit = replace(fit, coefficients=Coefficients(penalised.coefficients, design.intercept))
        fit = with_residual_checks(fit, design, loss, penalised.coefficients)
        return fit if penalised.value else with_aliasing(fit, design)

    def setting(self, whole: Design, l1_ratio: float) -> Setting[Problem]:
        wide = whole.width > whole.size.rows
        options = {"intercept": whole.intercept, "standardize": self.penalisation.standardize}
        shape = self.constraints.shape(whole) if self.constraints else None
        if shape is not None and (l1_ratio or not shape.region.is_whole):
            return self._shaped(whole, l1_ratio, shape)
        factors = None if shape is None else shape.factors

        def tall(moments: Moments) -> Problem:
            return ElasticNetProblem.tall(moments, **options)

        def sparse(design: Design) -> Problem:
            columns = design.ask(design.column_moments())
            moments = design.ask(SparseMoments.summary(columns.mean * whole.intercept))
            scaling = Standardisation.of(columns, **options)
            return SparseProblem(
                columns, moments, scaling, whole.intercept, l1_ratio > 0, wide, factors
            )

        if self._is_sparse(whole):
            return Setting(
                self.penalisation, l1_ratio, sparse, intercept=whole.intercept, shape=shape
            )

        def build(design: Design) -> Problem:
            moments = design.ask(design.moments())
            columns = design.ask(design.column_moments())
            if not l1_ratio:
                return RidgeProblem.of(
                    design.batches,
                    columns,
                    moments,
                    factors=None if factors is None else factors[1:],
                    **options,
                )
            if moments is None:
                return ElasticNetProblem.wide(design.batches, columns, design.limits, **options)
            return tall(moments)

        by_moments = tall if l1_ratio and not wide else None
        return Setting(
            self.penalisation, l1_ratio, build, by_moments, intercept=whole.intercept, shape=shape
        )

    def _shaped(self, whole: Design, l1_ratio: float, shape: Shape) -> Setting[Problem]:
        intercept, standardize = whole.intercept, self.penalisation.standardize

        def build(design: Design) -> Problem:
            return shaped_squares(design, shape, standardize=standardize, has_l1=l1_ratio > 0)

        def tall(moments: Moments) -> Problem:
            columns = moments.diagonal()
            at = Coordinates.of(columns, shape, intercept=intercept, standardize=standardize)
            return ShapedSquares.tall(at, moments, l1_ratio > 0)

        by_moments = None if whole.has_many_levels or whole.width > whole.size.rows else tall
        return Setting(
            self.penalisation, l1_ratio, build, by_moments, intercept=intercept, shape=shape
        )

    def _sklearn(self, same: Equivalents) -> Arguments | None:
        """For the estimator of the same name: Ridge, Lasso or ElasticNet."""
        if self.penalisation.scaling == RIDGE:
            return same.sklearn_linear(alpha=same.total * same.weight)
        if self.penalisation.scaling == LASSO:
            return same.sklearn_linear(alpha=same.total)
        return same.sklearn_linear(alpha=same.total, l1_ratio=same.l1_share)
