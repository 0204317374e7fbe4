"""From a table to a model: learn the design, fit it, then examine the fit and record its rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batch
from betahat.data.limits import Limits
from betahat.data.moments import ColumnMoments
from betahat.data.summaries import known, summed, through, together
from betahat.data.table import Table
from betahat.design.absorbed_rows import learn_informative
from betahat.design.design import Design
from betahat.design.learning import Learned
from betahat.design.roles import Roles, fills_gaps
from betahat.drift.profile import profile
from betahat.errors import DataError, OptionError
from betahat.estimation.results import Estimator, Fit, Statistics
from betahat.inference.estimability import DETERMINED
from betahat.pipeline.model import Model
from betahat.pipeline.original_scale import smearing
from betahat.pipeline.reasons import term_means
from betahat.pipeline.record import (
    Record,
    Scorer,
    class_counts,
    residual_quartiles,
    rows_to_keep,
    tallies,
)
from betahat.pipeline.warnings import Totals, exposure_notices, imbalance_notices, total_notices
from betahat.selection.conformal import Conformal
from betahat.selection.resampling import make_folds

_CONFORMAL_FOLDS = 10


# Undefined figures are NaN by design, and what must be finite is checked where it is made.
@np.errstate(all="ignore")
def train(
    estimator: Estimator,
    table: Table,
    roles: Roles,
    limits: Limits,
    *,
    keep_sample: bool = True,
    conformal: bool = False,
    diagnostics: bool = True,
) -> Model:
    if conformal and estimator.needs.task != "regression":
        raise OptionError("`conformal` is for regressions. Leave it out.", "conformal")
    with progress.stage(0, 0.2, passes=2):
        learned = learn_informative(table, roles, estimator.needs, limits)
    is_plain = estimator.needs.is_unpenalised
    design = replace(learned.design, checks_residuals=diagnostics, is_fitted_plainly=is_plain)
    learned = replace(learned, design=design)
    estimator.admit(design)
    with progress.stage(0.2, 0.45 if conformal else 0.7, passes=3):  # unless the type says more
        fit = estimator.fit(design)
    with progress.stage(0.45 if conformal else 0.7, 0.7):
        intervals = _calibrate(estimator, design, fit) if conformal else None
    with progress.stage(0.7, 1, passes=1):
        fit, record = design.ask(_examine_and_record(learned, fit, roles, keep_sample))
    return Model(
        encoder=design.encoder,
        target=design.target,
        intercept=design.intercept,
        fit=replace(fit, held_out=None, examine=None, notable_rows=None),
        record=record,
        conformal=intervals,
        n_rows=design.size.rows,
        n_observations=design.size.observations,
        n_dropped=learned.n_dropped,
        missing=roles.missing,
        weights=learned.weights,
        weight_kind=roles.weight_kind,
        inputs_ordered=learned.inputs_ordered,
        table_notices=(*learned.notices, *exposure_notices(roles, design.target, fit)),
    )


async def _examine_and_record(
    learned: Learned, fit: Fit, roles: Roles, keep_sample: bool
) -> tuple[Fit, Record]:
    """All in one pass. Only a curve that must be confirmed takes another."""
    design, positive = learned.design, fit.decision.positive
    scorer = Scorer(fit.predictor, fit.family, fit.decision)
    of_fitted = together(
        summed(lambda block: Totals.of(block, positive)),
        residual_quartiles(design.limits, learned.sample and map(scorer, learned.sample())),
        rows_to_keep(design) if keep_sample else known(None),
        class_counts(fit.decision) if design.classes else known((None, None)),
    )
    profiling = profile(design, fit, imputes=fills_gaps(roles.missing))
    for_drift = through(lambda block: (block.batch, block.scored.predicted), profiling)
    is_weighted = learned.weights is not None
    fit, columns, by_level, (found, (log_smearing, smearing_variance), profiled) = await together(
        fit.examine(fit) if fit.examine else known(fit),
        design.column_moments(),
        tallies(design.encoder, weighted=is_weighted) if fit.coefficients else known(()),
        through(scorer, together(of_fitted, smearing(design), for_drift)),
    )
    sums, quartiles, rows, (confusion, score_counts) = found
    totals = Totals(*sums)
    fit = replace(
        fit,
        statistics=_goodness(design, fit, totals.deviance, columns) | fit.statistics,
        notices=(
            *fit.notices,
            *total_notices(design.target, fit, totals),
            *imbalance_notices(design.target, fit, totals, confusion),
        ),
    )
    sample = extremes = None
    if rows is not None:
        notable = [] if fit.notable_rows is None else [fit.notable_rows]
        sample = scorer.kept(design.encoder, rows[:1])
        extremes = scorer.kept(design.encoder, [rows[1], *notable])
    return fit, Record(
        residual_quartiles=quartiles,
        deviations=columns.deviation[:-1],
        sample=sample,
        extremes=extremes,
        confusion=confusion,
        score_counts=score_counts,
        log_smearing=log_smearing,
        smearing_variance=smearing_variance,
        term_means=term_means(design.encoder, fit.predictor, columns.mean[:-1]),
        tallies=by_level,
        profile=profiled,
    )


def _calibrate(estimator: Estimator, design: Design, fit: Fit) -> Conformal:
    if fit.held_out is not None:
        return Conformal.of(design, fit.family, fit.held_out())
    folds = make_folds(design, _CONFORMAL_FOLDS, None, seed=0)

    def without(fold: int) -> Callable[[Batch], Floats]:
        fitted = estimator.fit(folds.training(design, fold))
        predictor = fitted.predictor
        separated = [own for own in fitted.undetermined if own.cause == "separated"]

        def predicted(batch: Batch) -> Floats:
            mu = predictor(batch.x, batch.offset)
            for directions in separated:
                mu = np.where(directions.blame(batch.x) == DETERMINED, mu, np.nan)
            return mu

        return predicted

    by_fold = progress.each(without, range(folds.count))
    return Conformal.of(design, fit.family, folds.predict(design, by_fold))


def _goodness(
    design: Design, fit: Fit, deviance: float, column_moments: ColumnMoments
) -> Statistics:
    """The statistics that any model has, for a type that does not give its own."""
    if not np.isfinite(deviance):
        raise DataError(
            "The fit overflows 64-bit arithmetic. Bring the columns and the penalty to units "
            "nearer 1."
        )
    if design.classes or "null_deviance" in fit.statistics or fit.family.name != "gaussian":
        return Statistics(deviance=deviance)
    null = column_moments.null_squares(intercept=design.intercept)
    return Statistics(r_squared=1 - deviance / null, deviance=deviance, null_deviance=null)
