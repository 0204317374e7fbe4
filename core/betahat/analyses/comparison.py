"""Cross-validates candidates on the same folds. Encoding and tuning happen inside each fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat import progress
from betahat.analyses.contest import Candidate, Contest, Subset, blaming, check_effort
from betahat.arrays import Floats
from betahat.blocks import LocalBlocks, block_rows, collect, gather
from betahat.design.design import Design
from betahat.design.names import Names
from betahat.design.screening import Policies, screen
from betahat.errors import DataError, quote
from betahat.families import Family
from betahat.limits import Limits
from betahat.metrics import Scored, classification_metrics, regression_metrics
from betahat.notices import Notice, about_predictions
from betahat.prediction import finite
from betahat.predictors import Predictor
from betahat.results import Decision
from betahat.selection.folds import make_folds
from betahat.selection.validation import Curve
from betahat.table import Frame, Table

# A level that the other folds lack counts as their commonest.
_IMPUTE = Policies("impute", "impute", "error")


@dataclass(frozen=True)
class Standing:
    metrics: dict[str, float]  # pooled over the held-out rows
    std_errors: dict[str, float]  # across the folds
    rank: int
    gap: float  # to the best, in the metric that ranks
    gap_std_error: float  # of the folds' paired differences
    notices: Sequence[Notice]


@dataclass(frozen=True)
class Comparison:
    n_rows: int
    folds: int
    ranked_by: str
    standings: Sequence[Standing]
    notices: Sequence[Notice]


@dataclass(frozen=True)
class _Round:
    """One candidate on one fold."""

    scored: list[Scored]
    family: Family
    decision: Decision
    notices: Sequence[Notice]

    def metrics(self) -> dict[str, float]:
        blocks = LocalBlocks(lambda: self.scored)
        if self.scored[0].predicted.ndim == 1:
            return regression_metrics(blocks, self.family)
        return classification_metrics(blocks, self.decision)[0]


@dataclass(frozen=True)
class _Record:
    """One candidate on all the folds."""

    pooled: dict[str, float]
    by_fold: dict[str, Floats]
    notices: Sequence[Notice]

    @classmethod
    def of(cls, rounds: Sequence[_Round]) -> "_Record":
        pooled = replace(rounds[0], scored=[part for r in rounds for part in r.scored]).metrics()
        each = [fold.metrics() for fold in rounds]
        by_fold = {name: np.array([metrics[name] for metrics in each]) for name in pooled}
        notices = about_predictions((n for r in rounds for n in r.notices), "In some folds")
        return cls(pooled, by_fold, notices)


@np.errstate(all="ignore")
def compare(
    candidates: Sequence[Candidate],
    table: Table,
    limits: Limits,
    *,
    folds: int,
    fold_column: str | None,
    seed: int,
) -> Comparison:
    reserved = [] if fold_column is None else [fold_column]
    for column in reserved:
        Names(table.names).column(column, "fold_column")
    contest = Contest.of(candidates, table, limits, reserved)
    whole = contest.design(0, contest.table, reserved)
    if whole.size.rows < contest.table.n_rows:
        raise DataError(
            f"Column {quote(reserved[0])} has gaps. Give each row a fold.", "fold_column"
        )
    split = make_folds(whole, folds, fold_column, seed)
    check_effort(candidates, split.count, limits)
    floats = table.n_rows * (3 * len(whole.classes) + 10)
    limits.require_memory(floats, f"Scoring {table.n_rows:,} rows", "Compare on a sample.")
    rows, fold_of, y, weights = gather(
        whole.batches, lambda b: (b.rows, split.of(b), b.y, b.weights)
    )

    def score(design: Design, predictor: Predictor, held_out: Subset) -> list[Scored]:
        inputs, target = design.encoder.inputs.names, design.target

        def of_frame(frame: Frame) -> Scored:
            at, features = rows.searchsorted(frame.rows), frame.columns(0, len(inputs))
            screened = screen(design.encoder, features, _IMPUTE)
            predicted = finite(predictor(screened.x, screened.offset), features, screened)
            if not whole.classes:  # on the fold's own scale, which `scale(y)` would learn
                cells = target.inputs.code(frame.columns(len(inputs), frame.cells.shape[1]))
                return Scored(target.expression(cells), predicted, weights[at])
            probabilities = np.zeros((len(at), len(whole.classes)))  # 0 for a class it lacked
            probabilities[:, [whole.classes.index(label) for label in design.classes]] = predicted
            return Scored(y[at], probabilities, weights[at])

        frames = held_out.read(inputs + target.inputs.names)
        return collect(frames.flat_map(lambda f: f.split(block_rows(design.width))), of_frame)

    def cross_validate(index: int) -> _Record:
        def play(fold: int) -> _Round:
            with blaming(index, f", without fold {fold}"):
                design = contest.design(index, contest.table.only(rows[fold_of != fold]))
                fit = contest.candidates[index].estimator.fit(design)
                scored = score(design, fit.predictor, contest.table.only(rows[fold_of == fold]))
            return _Round(scored, fit.family, fit.decision, fit.notices)

        return _Record.of(progress.each(play, range(split.count)))

    records = progress.each(cross_validate, range(len(candidates)))
    ranked_by = "log_loss" if whole.classes else "mse"
    fold_weights = np.bincount(fold_of, weights).astype(np.float64)
    standings = list(_standings(records, ranked_by, fold_weights))
    return Comparison(len(rows), split.count, ranked_by, standings, contest.notices)


def _standings(records: Sequence[_Record], ranked_by: str, weights: Floats) -> Iterator[Standing]:
    def std_error(by_fold: Floats) -> float:
        defined = np.isfinite(by_fold)  # a fold of one class has no AUC
        if defined.sum() < 2:
            return np.nan
        return float(Curve.of(by_fold[defined], weights[defined]).std_error)

    best = min(records, key=lambda record: record.pooled[ranked_by])
    for record in records:
        error = record.pooled[ranked_by]
        yield Standing(
            record.pooled,
            {name: std_error(values) for name, values in record.by_fold.items()},
            1 + sum(bool(other.pooled[ranked_by] < error) for other in records),
            error - best.pooled[ranked_by],
            std_error(record.by_fold[ranked_by] - best.by_fold[ranked_by]),
            record.notices,
        )
