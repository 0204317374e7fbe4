"""What a fit's residuals show, measured in one pass. `warnings` passes judgement on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.batch import best_rows
from betahat.data.block_root import rotated
from betahat.data.summaries import all_together, known, summed, through, together
from betahat.design.design import Design
from betahat.design.reduced import Narrowing
from betahat.diagnostics.curvature import Curves, TrialPowers, WithPowers
from betahat.diagnostics.residual_tests import Neighbours, PowerSums, durbin_watson
from betahat.diagnostics.variance_trends import VarianceTrends
from betahat.inference.covariance import Test
from betahat.inference.working_model import WorkingModel, WorkingRows
from betahat.solvers.block_factor import Factorisation
from betahat.state import stored

_LISTED_ROWS = 10
_ROWS_AN_EDF = 500  # with fewer, shrinkage alone can explain a real share of the residuals
_ROUNDING = 100 * np.finfo(float).eps


@stored("influential")
class Influential:
    """The rows with the largest Cook's distances, largest first."""

    cooks_distance: Floats
    rows: Ints
    leverage: Floats
    studentized: Floats
    remote_rows: Ints  # those of the highest leverage


@stored("diagnostics")
class Diagnostics:
    vif: Floats  # by design column; NaN where aliased
    condition_number: float
    tests: dict[str, tuple[float, float]]  # by name: the statistic and its p-value
    # Absent where rows have no single residual, or the fit has no finite optimum.
    influential: Influential | None = None
    working: WorkingModel | None = None


class Extremes(NamedTuple):
    """A few rows of each kind, the most extreme first."""

    by_cooks_distance: WorkingRows
    by_leverage: WorkingRows
    by_studentized_residual: WorkingRows


class ResidualSums(NamedTuple):
    pearson_squares: float
    target_squares: float  # on the same scale
    n_counts: int  # rows whose target is other than 0 or 1
    n_not_positive: int
    excess_variance: float  # over Poisson's: the slope of a negative binomial's likelihood in 1/θ

    @classmethod
    def of(cls, rows: WorkingRows) -> "ResidualSums":
        y, weights, frequencies = rows.batch.y, rows.batch.weights, rows.batch.frequencies
        return cls(
            float(frequencies @ rows.pearson**2),
            float(frequencies @ rows.target**2),
            int(np.count_nonzero(y * (1 - y))),
            int(np.count_nonzero(y <= 0)),
            float(weights @ ((y - rows.mu) ** 2 - y)),
        )


class FreePart(NamedTuple):
    """Of a fit with smooths. Its residuals are tested against the columns that have no penalty."""

    design: Design
    narrowing: Narrowing
    fitted: tuple[float, float]  # the mean and standard deviation of the whole X·β

    def powers(self, whole: Design, model: WorkingModel, factor: Factorisation) -> TrialPowers:
        """Shrinkage leaves some of the fitted values in the residuals. Where that could pass for a
        curve, their powers are not tried. A free column's square is a fair test in any case."""
        narrow = replace(model, coefficients=model.coefficients[self.narrowing.columns])
        is_fair = _ROWS_AN_EDF * (model.rank - factor.rank) < whole.size.observations
        centre, scale = self.fitted
        return TrialPowers.of(whole, narrow, factor).about(centre, scale if is_fair else np.inf)

    async def variance(
        self, width: int, powers: TrialPowers, model: WorkingModel, factor: Factorisation
    ) -> VarianceTrends:
        root, narrowing = factor.root(), self.narrowing

        def narrowed(block: WithPowers) -> WithPowers:
            rows, values = block
            return replace(rows, q=rotated(narrowing(rows.batch).x, root)), values

        found = await through(narrowed, VarianceTrends.measure(self.design, powers, model, factor))
        correlations = narrowing.padded(found.breusch_pagan.correlations, width)
        return replace(found, breusch_pagan=replace(found.breusch_pagan, correlations=correlations))


@dataclass(frozen=True)
class ResidualDiagnostics:
    design: Design
    model: WorkingModel
    prior: Factorisation  # of the design under the prior weights
    totals: ResidualSums
    moments: PowerSums
    extremes: Extremes
    curves: Curves
    variance: VarianceTrends | None  # of a Gaussian fit
    order: tuple[Test, Neighbours] | None  # rows that stand for several have none
    free: FreePart | None = None  # which `prior` is then of

    @classmethod
    async def measure(
        cls,
        design: Design,
        model: WorkingModel,
        prior: Factorisation,
        working: Factorisation,
        clusters: tuple[str, ...] = (),
        free: FreePart | None = None,
    ) -> "ResidualDiagnostics | None":
        """Over the model's `WorkingRows`. None if the residuals are only rounding.

        `working` is the design's factor under a GLM's working weights.
        """
        has_residuals = model.deviance > 0 and model.dispersion > 0
        if not (model.rank and model.df_residual > 0 and has_residuals):
            return None
        powers = (TrialPowers.of if free is None else free.powers)(design, model, working)
        size, sigma = design.size, np.sqrt(model.dispersion)

        async def trends() -> VarianceTrends | None:
            if model.loss.family.name != "gaussian":
                return None
            if free is not None:
                return await free.variance(design.width, powers, model, working)
            return await VarianceTrends.measure(design, powers, model, working)

        with_powers = together(Curves.measure(powers, model.df_residual), trends())
        (sums, moments), extremes, (curves, variance), order = await together(
            together(summed(ResidualSums.of), PowerSums.measure(sigma)),
            _extremes(model),
            through(lambda rows: (rows, powers(rows)), with_powers),
            known(None)
            if size.has_frequencies
            else together(durbin_watson(model, size.rows), Neighbours.measure(sigma, clusters)),
        )
        totals = ResidualSums(*sums)
        factored = (
            model.coefficients if free is None else model.coefficients[free.narrowing.columns]
        )
        terms = working.lengths @ np.abs(factored[working.kept])
        rounding = _ROUNDING * (np.sqrt(totals.target_squares) + terms)
        if not np.sqrt(totals.pearson_squares) > rounding:
            return None
        return cls(design, model, prior, totals, moments, extremes, curves, variance, order, free)

    def tests(self) -> dict[str, tuple[float, float]]:
        tests = {"reset": self.curves.reset.test} if self.free is None else {}
        if self.variance is not None:
            normality, trend = self.moments.jarque_bera(), self.variance.breusch_pagan.test
            tests = {"breusch_pagan": trend, **tests, "jarque_bera": normality}
        if self.order is not None:
            tests["durbin_watson"] = self.order[0]
        return {name: (test.statistic, test.p_value) for name, test in tests.items()}

    def influential(self) -> Influential:
        rows, model = self.extremes.by_cooks_distance, self.model
        return Influential(
            cooks_distance=_influence(model, rows),
            rows=rows.batch.rows,
            leverage=rows.leverage,
            studentized=model.studentized(rows),
            remote_rows=self.extremes.by_leverage.batch.rows,
        )


async def _extremes(model: WorkingModel) -> Extremes:
    found = await all_together(
        [
            best_rows(lambda rows: (_influence(model, rows), rows.batch), _LISTED_ROWS),
            best_rows(lambda rows: (rows.leverage, rows.batch), _LISTED_ROWS),
            best_rows(lambda rows: (model.outlier_score(rows), rows.batch), _LISTED_ROWS),
        ]
    )
    return Extremes(*map(model.rows, found))


def _influence(model: WorkingModel, rows: WorkingRows) -> Floats:
    """A row that the fit passes through has no Cook's distance, but could not weigh more."""
    distances = model.cooks_distance(rows)
    return np.where(np.isnan(distances), np.inf, distances)
