"""Splits each candidate's squared error, by refitting it on bootstrap resamples.

Over the resamples that leave a row out, its predictions f have a mean and a variance, and
mean (y − f)² = variance + (y − mean)². A classifier's f is its probabilities: the Brier score.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from betahat import progress
from betahat.analyses.candidates import Candidate, Candidates, blaming, check_rounds
from betahat.data.arrays import Floats, Ints
from betahat.data.batch import Batch
from betahat.data.draws import REPLICATES
from betahat.data.limits import Limits
from betahat.data.summaries import gather
from betahat.data.table import Names, Table
from betahat.design.design import Design
from betahat.errors import DataError, OptionError, quote
from betahat.estimation.predictors import HasMembers, Predictor
from betahat.estimation.results import Estimator, n_fits
from betahat.notices import Notice, about_predictions
from betahat.selection.resampling import resample


@dataclass(frozen=True)
class Decomposition:
    parts: dict[str, float]
    notices: Sequence[Notice]


@dataclass(frozen=True)
class BiasVariance:
    n_rows: int  # those that at least two resamples left out
    decompositions: Sequence[Decomposition]
    notices: Sequence[Notice]


class _Running:
    """Means and sums of squares over the resamples, by row, source and output (Welford).

    The sources are the model itself, and then any members that it has.
    """

    def __init__(self, n_rows: int) -> None:
        self.counts = np.zeros(n_rows)
        self.means = self.squares = np.empty((n_rows, 0, 0))

    def add(self, at: Ints, values: Floats) -> None:
        if not self.means.size:  # only a fit shows how many members there are
            self.means, self.squares = np.zeros((2, len(self.counts), *values.shape[1:]))
        self.counts[at] += 1
        gap = values - self.means[at]
        self.means[at] += gap / self.counts[at, None, None]
        self.squares[at] += gap * (values - self.means[at])


@np.errstate(all="ignore")
def bias_variance(
    candidates: Sequence[Candidate],
    table: Table,
    limits: Limits,
    *,
    replicates: int,
    seed: int,
    truth: str | None,
) -> BiasVariance:
    check_rounds(candidates, replicates, limits)
    truth = None if truth is None else Names(table.names).column(truth, "truth")
    admitted = Candidates.of(candidates, table, limits, [] if truth is None else [truth])
    whole = admitted.design(0, admitted.table)
    rows, y, weights = gather(whole.batches, lambda b: (b.rows, b.y, b.weights))
    y = _as_columns(np.eye(len(whole.classes))[y.astype(np.intp)] if whole.classes else y)
    noiseless = None if truth is None else _read_truth(admitted.table, truth, whole)
    most_members = max(n_fits(candidate.estimator) for candidate in candidates)
    limits.require_memory(
        4 * y.size * (1 + most_members),
        f"Following {len(y):,} rows through the resamples",
        "Use a sample of the rows, or ensembles of fewer members.",
    )

    def decompose(index: int) -> tuple[int, Decomposition]:
        with blaming(index, ", on a resample"):
            estimator = admitted.candidates[index].estimator
            design = admitted.design(index, admitted.table)
            running, notices = _replicate(estimator, design, rows, replicates, seed)
        scored = running.counts >= 2
        if not scored.any():
            raise DataError(
                "No row was left out of two resamples. Raise `replicates`, or send more rows."
            )
        shares = np.where(scored, weights, 0) / weights[scored].sum()
        return int(scored.sum()), Decomposition(_parts(running, y, noiseless, shares), notices)

    counts, decompositions = zip(*progress.each(decompose, range(len(candidates))), strict=True)
    return BiasVariance(counts[0], decompositions, admitted.notices)


def _replicate(
    estimator: Estimator, design: Design, rows: Ints, replicates: int, seed: int
) -> tuple[_Running, list[Notice]]:
    running = _Running(len(rows))

    def run(replicate: int) -> Sequence[Notice]:
        resampled, draws = resample(design, REPLICATES, seed, replicate)
        fit = estimator.fit(resampled)
        if resampled.size.rows < len(rows):
            left_out = design.batches.flat_map(lambda batch: batch.where(draws(batch) == 0))
            numbers, values = gather(left_out, lambda b: (b.rows, _by_source(fit.predictor, b)))
            running.add(rows.searchsorted(numbers), values)
        return fit.notices

    notices = chain.from_iterable(progress.each(run, range(replicates)))
    return running, about_predictions(notices, "On some resamples")


def _by_source(predictor: Predictor, batch: Batch) -> Floats:
    members = predictor.members if isinstance(predictor, HasMembers) else ()
    values = np.stack(
        [_as_columns(f(batch.x, batch.offset)) for f in (predictor, *members)], axis=1
    )
    if not np.isfinite(values).all():
        raise DataError(
            "A left-out row's prediction is not finite. Use a penalty, or another link."
        )
    return values


def _parts(running: _Running, y: Floats, truth: Floats | None, shares: Floats) -> dict[str, float]:
    def mean_square(differences: Floats) -> float:
        return float(shares @ np.square(differences).sum(axis=1))

    variances = shares @ (running.squares.sum(axis=2) / np.maximum(running.counts, 1)[:, None])
    variance, of_members, mean = float(variances[0]), variances[1:], running.means[:, 0]
    parts = {"variance": variance, "bias_squared_plus_noise": mean_square(y - mean)}
    parts["expected_error"] = variance + parts["bias_squared_plus_noise"]
    if truth is not None:
        parts |= {"bias_squared": mean_square(truth - mean), "noise": mean_square(y - truth)}
    if count := len(of_members):
        # The variance of the members' sum is all their variances and all their covariances.
        parts["member_variance"] = float(of_members.mean())
        covariances = count**2 * variance - of_members.sum()
        parts["member_covariance"] = covariances / (count * (count - 1))
    return parts


def _as_columns(values: Floats) -> Floats:
    """Of two classes, only the second's probability counts, as in the Brier score."""
    columns = values.reshape(len(values), -1)
    return columns[:, 1:] if columns.shape[1] == 2 else columns


def _read_truth(table: Table, column: str, design: Design) -> Floats:
    if len(design.classes) > 2:
        raise OptionError("`truth` is for a regression, or for two classes. Leave it out.", "truth")
    rows, cells = gather(
        table.read([column]), lambda f: (f.rows, f.cells + (np.nan if f.labels else 0))
    )
    if np.isnan(cells).any():
        raise DataError(
            f"Column {quote(column)} has no number in row {rows[np.isnan(cells).argmax()]}. "
            "`truth` is the target without its noise, or the last class's true probability.",
            "truth",
        )
    return cells
