"""Compares new rows with the training rows, as two samples.

An input's gaps, and the bins of its other cells, make two tables. Each row of a table is one
variable's counts by bin. Their likelihood ratios G add up. G spreads its power over all the bins,
so ordered bins also get Wilcoxon's rank test, and the smaller p-value is doubled.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import binom, chdtrc, rel_entr, xlog1py, xlogy

from betahat.data.arrays import Bools, Floats
from betahat.drift.counts import PREDICTED, PREDICTION_SUM, REFUSED, Counts

REAL_PSI = 0.1  # the usual threshold; a normal variable reaches it at a third of a deviation
FALSE_ALARMS = 0.002  # for all the inputs and the predictions together, by Bonferroni's rule

_LEAST_SHARE = 1e-4  # stands for an empty bin's in a logarithm
_FEW_ROWS = 4


@dataclass(frozen=True)
class Reference:
    """All that a comparison needs of a model."""

    names: tuple[str, ...]
    training: Counts
    source: Literal["profile", "sample", "deciles"]
    is_ordered: Bools  # by input, then for the predictions
    is_additive: Bools
    rare: Floats  # by input and bin: the training rows' share that a new sample may find unseen
    trends: tuple[str, ...]  # the dates that cannot but move on
    fits_closely: bool  # then its training rows' predictions are unlike those of any other rows

    @property
    def n_bytes(self) -> int:
        """Roughly."""
        return 1_000 + self.training.vector.nbytes + self.rare.nbytes + sum(map(len, self.names))

    def counts(self, vector: Floats | None) -> Counts:
        own = np.zeros_like(self.training.vector) if vector is None else vector
        return Counts(own, len(self.names))


class InputDrift(NamedTuple):
    """What is unknown is NaN."""

    name: str
    psi: float
    p_value: float
    drifted: bool
    share_missing: float
    share_unseen: float
    effect: float
    training_share_missing: float


class PredictionDrift(NamedTuple):
    psi: float
    p_value: float
    drifted: bool
    mean: float
    training_mean: float


class Drift(NamedTuple):
    n_rows: float
    n_predicted: float
    n_refused: float
    drifted: bool
    prediction: PredictionDrift
    inputs: list[InputDrift]  # the largest effects first, and then by `psi`


@np.errstate(all="ignore")
def compare(reference: Reference, new: Counts) -> Drift:
    old = reference.training
    psi, p_values = _tests(reference, new)
    drifted = (psi >= REAL_PSI) & (p_values <= FALSE_ALARMS / len(psi))
    n_new, n_old = new.vector[PREDICTED], old.vector[PREDICTED]
    effects = new.contributions / n_new - old.contributions / n_old
    effects[~(reference.is_additive & np.isfinite(effects))] = np.nan
    columns = (
        *(psi[:-1], p_values[:-1], drifted[:-1]),
        *(new.missing / new.n_rows, new.unseen / new.n_rows, effects, old.missing / old.n_rows),
    )
    inputs = list(map(InputDrift, reference.names, *(own.tolist() for own in columns)))
    order = np.lexsort([-psi[:-1], -np.abs(effects)])  # NaN sorts last
    means = [new.vector[PREDICTION_SUM] / n_new, old.vector[PREDICTION_SUM] / n_old]
    return Drift(
        n_rows=new.n_rows,
        n_predicted=float(n_new),
        n_refused=float(new.vector[REFUSED]),
        drifted=bool(drifted[:-1].any() or (drifted[-1] and not reference.fits_closely)),
        prediction=PredictionDrift(
            float(psi[-1]),
            float(p_values[-1]),
            bool(drifted[-1]),
            *(float(mean) if reference.is_ordered[-1] else np.nan for mean in means),
        ),
        inputs=[inputs[at] for at in order],
    )


def _tests(reference: Reference, new: Counts) -> tuple[Floats, Floats]:
    """The PSI and the p-value of each input, then of the predictions."""
    old_bins = _with_rare_levels_unseen(reference, new)
    old_gaps, new_gaps = _gaps(reference.training), _gaps(new)
    of_bins, df_bins = _likelihood_ratio(old_bins, new.bins)
    of_gaps, df_gaps = _likelihood_ratio(old_gaps, new_gaps)
    p_values = chdtrc(np.maximum(df_bins + df_gaps, 1), of_bins + of_gaps)

    # G holds any one contrast, and so bounds the rank test where ties make that far from normal.
    of_ranks = np.fmin(_rank_statistic(old_bins[:, :-1], new.bins[:, :-1]), of_bins)
    smaller = np.minimum(2 * np.minimum(p_values, chdtrc(1, of_ranks)), 1)
    p_values = np.where(reference.is_ordered & (df_bins > 1), smaller, p_values)

    present = np.append((_shares(old_gaps) + _shares(new_gaps))[:-1, 1] / 2, 1)
    psi = _stability(old_gaps, new_gaps) + present * _stability(old_bins, new.bins)
    has_bins = (old_bins.sum(axis=1) > 0) & (new.bins.sum(axis=1) > 0)
    is_known = has_bins | ((df_gaps > 0) & (new.n_rows > 0))
    return np.where(is_known, psi, np.nan), np.where(is_known, p_values, np.nan)


def _gaps(counts: Counts) -> Floats:
    """As a table, in which the predictions have none."""
    missing = np.append(counts.missing, 0)
    return np.column_stack([missing, np.maximum(counts.n_rows - missing, 0)])


def _with_rare_levels_unseen(reference: Reference, new: Counts) -> Floats:
    """The training bins. Unseen levels are no change while they are as few as the rare were."""
    bins, allowed = reference.training.bins.copy(), reference.rare.sum(axis=1)
    taken = np.nan_to_num(np.minimum(_shares(new.bins)[:-1, -1] / allowed, 1))
    totals = bins[:-1].sum(axis=1, keepdims=True)
    moved = np.minimum(taken[:, None] * reference.rare * totals, bins[:-1])
    bins[:-1] -= moved
    bins[:-1, -1] += moved.sum(axis=1)
    return bins


def _shares(table: Floats) -> Floats:
    return np.asarray(table / table.sum(axis=1, keepdims=True))


def _stability(old: Floats, new: Floats) -> Floats:
    """The PSI, Σ (q − p)·log(q/p), where no share in the logarithm is under half a row's."""
    p, q = _shares(old), _shares(new)
    fewer = np.minimum(old.sum(axis=1), new.sum(axis=1))[:, None]
    least = np.maximum(0.5 / fewer, _LEAST_SHARE)
    return np.asarray(np.nansum((q - p) * np.log(np.maximum(q, least) / np.maximum(p, least)), 1))


def _likelihood_ratio(old: Floats, new: Floats) -> tuple[Floats, Floats]:
    """G and its degrees of freedom. Unlike Pearson's, it is not carried away by one rare row.

    Bins of a few rows make G larger than χ², so it is divided by their mean part in it. A bin
    without old rows counts twice: the share beyond a sample's extreme is about exponential, which
    is χ² on two degrees of freedom.
    """
    totals, sizes = old + new, np.array([old.sum(axis=1), new.sum(axis=1)])
    shares_of_sides = (sizes / sizes.sum(axis=0))[:, :, None]
    ratio = np.nansum(_part(old, totals, shares_of_sides[0]), axis=1)
    is_used, smaller = totals > 0, np.broadcast_to(shares_of_sides.min(axis=0), totals.shape)
    means = np.zeros(totals.shape)
    means[is_used] = _mean_part(totals[is_used], smaller[is_used])
    excess = np.fmax(means.sum(axis=1) / is_used.sum(axis=1), 1)
    df = is_used.sum(axis=1) + (is_used & (old == 0)).sum(axis=1) - 1.0
    are_both = sizes.min(axis=0) > 0
    return np.where(are_both, np.maximum(ratio, 0) / excess, 0), np.where(are_both, df, 0)


def _part(count: Floats, total: Floats, share: Floats) -> Floats:
    """Of a bin, in G: so many of its rows are from a sample that has this share of all."""
    rest = total - count
    return np.asarray(2 * (rel_entr(count, total * share) + rel_entr(rest, total * (1 - share))))


def _mean_part(totals: Floats, share: Floats) -> Floats:
    """By chance, given the bin's total. For a full bin it is Williams's approximation (1976)."""
    means: Floats = 1 + (1 / share + 1 / (1 - share) - 1) / (6 * totals)
    is_sparse = totals * share < _FEW_ROWS
    whole, own = np.ceil(totals[is_sparse, None]), share[is_sparse, None]
    counts = np.arange(5.0 * _FEW_ROWS)
    logs = xlogy(counts, own) + xlog1py(whole - counts, -own)
    parts = binom(whole, counts) * np.exp(logs) * _part(counts, whole, own)
    means[is_sparse] = np.where(counts <= whole, parts, 0).sum(axis=1)
    return means


def _rank_statistic(old: Floats, new: Floats) -> Floats:
    """The square of Wilcoxon's z, with each bin's rows tied."""
    pooled = _shares(old + new)
    ranks = np.cumsum(pooled, axis=1) - pooled / 2 - 0.5
    variance = (pooled * ranks**2).sum(axis=1) * (1 / old.sum(axis=1) + 1 / new.sum(axis=1))
    shift = ((_shares(new) - _shares(old)) * ranks).sum(axis=1)
    return np.asarray(np.nan_to_num(shift**2 / variance))
