"""How a model fitted its training rows, as its report plots them: residuals, and class scores."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import expit, ndtri

from betahat.data.arrays import Floats, Ints, tally_by
from betahat.data.batch import Batch
from betahat.inference.working_model import WorkingModel
from betahat.pipeline.model import Model
from betahat.pipeline.record import BIN_SCORES, KeptRows
from betahat.pipeline.scored import Scored

_SPAN = 2 / 3  # of the rows, as in R's `lowess`


@dataclass(frozen=True)
class Influence:
    leverage: Floats
    pearson: Floats  # standardised; NaN for a row that the fit must pass through
    rank: float

    @property
    def cooks_distance(self) -> Floats:
        return self.pearson**2 * self.leverage / (1 - self.leverage) / self.rank


@dataclass(frozen=True)
class Residuals:
    """The kept rows, as R's diagnostic plots place them."""

    rows: Ints
    counts: Floats  # how many observations each stands for
    fitted: Floats  # the linear predictor, where there is `influence`
    residuals: Floats  # Pearson's where there is `influence`, else deviance residuals
    standardised: Floats  # deviance residuals
    influence: Influence | None

    def normal_scores(self) -> Floats:
        """Where each standardised residual would lie if they were normal."""
        order = np.argsort(self.standardised)
        counts = np.where(np.isnan(self.standardised), 0, self.counts)[order]
        inset = 3 / 8 if counts.sum() <= 10 else 1 / 2  # as R's `ppoints`
        ranks = np.cumsum(counts) - (counts - 1) / 2
        scores = np.empty(len(order))
        scores[order] = ndtri((ranks - inset) / (counts.sum() + 1 - 2 * inset))
        return np.where(np.isnan(self.standardised), np.nan, scores)


def kept_rows(model: Model) -> tuple[KeptRows, Floats] | None:
    """The extremes, which stand for themselves, and the sample, which stands for all the rest."""
    sample, extremes = model.record.sample, model.record.extremes
    if sample is None or extremes is None:
        return None
    others = ~np.isin(sample.rows, extremes.rows)
    parts = ((getattr(extremes, f.name), getattr(sample, f.name)[others]) for f in fields(KeptRows))
    kept = KeptRows(*map(np.concatenate, parts))
    counts = np.ones(len(kept.rows))
    counts[len(extremes.rows) :] = (model.n_rows - len(extremes.rows)) / max(others.sum(), 1)
    return kept, counts * _frequencies(model, kept)


def residuals(model: Model) -> Residuals | None:
    """None if no rows were kept, or they have no single residual."""
    if (found := kept_rows(model)) is None:
        return None
    kept, counts = found
    if working := model.fit.diagnostics and model.fit.diagnostics.working:
        return _with_influence(model, working, kept, counts)
    if model.classes:
        return None
    scale = np.sqrt(np.average(kept.residuals**2, weights=counts))
    return Residuals(kept.rows, counts, kept.fitted, kept.residuals, kept.residuals / scale, None)


def _with_influence(
    model: Model, working: WorkingModel, kept: KeptRows, counts: Floats
) -> Residuals:
    # A working model of two classes counts the positive one as 1.
    y = kept.y if model.fit.decision.positive else 1 - kept.y
    encoded, frequencies = model.encoder.encode(kept.cells), _frequencies(model, kept)
    rows = working.rows(
        Batch(kept.rows, encoded.x, y, kept.weights, frequencies, encoded.offset, {}, kept.cells)
    )
    scale = np.sqrt(working.dispersion * rows.slack)
    influence = Influence(rows.leverage, rows.pearson / scale, working.rank)
    return Residuals(kept.rows, counts, rows.eta, rows.pearson, rows.deviance / scale, influence)


def _frequencies(model: Model, kept: KeptRows) -> Floats:
    return kept.weights if model.weight_kind == "frequency" else np.ones(len(kept.rows))


def trend(x: Floats, y: Floats, counts: Floats, *, robust: bool) -> tuple[Floats, Floats]:
    """Cleveland's lowess, at values of x from end to end. If `robust`, it discounts outliers."""
    known = np.isfinite(x + y)
    x, y, counts = x[known], y[known], counts[known]
    if len(x) < 5:
        return np.empty(0), np.empty(0)
    at = np.unique(np.quantile(x, np.linspace(0, 1, 40), method="nearest"))
    away = (x - at[:, None]) / (np.ptp(x) or 1)
    radius = np.sort(np.abs(away), axis=1)[:, [int(_SPAN * len(x)) - 1]]
    nearness = counts * np.maximum(1 - np.abs(away / np.maximum(radius, 1e-9)) ** 3, 0) ** 3
    line = _local_lines(away, y, nearness)
    for _ in range(3 * robust):
        misses = np.abs(y - np.interp(x, at, line))
        limit = 6 * np.median(misses)
        if limit <= 1e-7 * misses.mean():
            break
        trust = np.maximum(1 - (misses / limit) ** 2, 1e-6) ** 2
        line = _local_lines(away, y, nearness * trust)
    return at, line


def _local_lines(away: Floats, y: Floats, weights: Floats) -> Floats:
    """For each row of weights, the least-squares line's height where `away` is 0."""
    weights = weights / weights.sum(axis=1, keepdims=True)
    centre = (weights * away).sum(axis=1)
    away = away - centre[:, None]
    slope = (weights * away) @ y / ((weights * away**2).sum(axis=1) + 1e-9)
    return np.asarray(weights @ y - slope * centre)


@dataclass(frozen=True)
class Scores:
    """One class against the rest: the weight of each at every probability, ascending."""

    probabilities: Floats
    hits: Floats
    others: Floats
    exact: bool  # false where the probabilities are those of bins

    @classmethod
    def of(cls, model: Model, position: int) -> "Scores":
        sample, counts = model.record.sample, model.record.score_counts
        if sample is not None and len(sample.rows) == model.n_rows:
            is_hit = sample.y == position
            weights = sample.weights[:, None] * np.column_stack([is_hit, ~is_hit])
            scored = Scored(sample.y, sample.fitted, sample.weights)
            log_odds, sums = tally_by(scored.log_odds(position), weights)
            return cls(expit(log_odds), sums[:, 0], sums[:, 1], exact=True)
        assert counts is not None
        others, hits = counts[position]
        used = hits + others > 0
        return cls(BIN_SCORES[used], hits[used], others[used], exact=False)

    def roc(self) -> tuple[Floats, Floats]:
        """The false and the true positive rate, as the threshold falls."""
        false, true = (np.cumsum([0, *w[::-1]]) / w.sum() for w in (self.others, self.hits))
        return false, true

    def area(self) -> float:
        false, true = self.roc()
        return float(np.trapezoid(true, false))

    def calibration(self, groups: int) -> tuple[Floats, Floats]:
        """In groups of about equal weight: the mean probability, and the class's actual share."""
        weights = self.hits + self.others
        group = (groups * (np.cumsum(weights) - weights / 2) / weights.sum()).astype(np.intp)
        _, sums = tally_by(
            group, np.column_stack([weights, weights * self.probabilities, self.hits])
        )
        return sums[:, 1] / sums[:, 0], sums[:, 2] / sums[:, 0]
