"""How well a stored model predicts a labelled table. All that is asked shares its passes."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple, TypeVar

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.blocks import Blocks
from betahat.data.limits import Limits
from betahat.data.summaries import all_together, known, run, summed, through, total
from betahat.data.table import Label, Table
from betahat.encoding.screening import FLAG_CODES, Policy
from betahat.errors import DataError, OptionError, UndefinedError
from betahat.estimation.results import Decision
from betahat.evaluation.along import Along, along
from betahat.evaluation.baseline import Baseline, Difference, UnscoredError, difference
from betahat.evaluation.groups import Groups, in_bands
from betahat.evaluation.labelled import (
    TableScorer,
    check_exposures,
    no_usable_rows,
    policies_as_fitted,
)
from betahat.evaluation.metrics import (
    ByGroup,
    ClassificationMetrics,
    RegressionMetrics,
    at_thresholds,
    confusion,
    of_group,
)
from betahat.evaluation.ranking import Bins, ByClass, ByRate, Gains, equal_bins, gains
from betahat.evaluation.scored_blocks import ScoredBlock, row_counts, scored_blocks
from betahat.inference.estimability import CAUSES
from betahat.pipeline.model import Model
from betahat.pipeline.original_scale import OriginalScale
from betahat.pipeline.predict import decision_at, weights_column
from betahat.pipeline.scored import Scored

T = TypeVar("T")

_MOST_CURVES = 6  # of so many classes
_FLOATS_A_RANKED_ROW = 100  # sorting takes some 20, and like a cache gets a fifth of the memory


@dataclass(frozen=True)
class EvaluateOptions:
    on_unusable: Policy | None = None
    threshold: float | None = None
    original_scale: bool = False
    by: str | None = None
    along: Sequence[str] = ()
    date_format: str | None = None  # of dates in `along`
    bins: int | None = None
    thresholds: Sequence[float] = ()
    baseline: Model | None = None
    baseline_sets_the_loss: bool = True
    cluster: str | None = None  # of the difference from the baseline
    level: float = 0.95
    curves: bool = False


class Group(NamedTuple):
    level: Label | None
    n_rows: int
    metrics: dict[str, float]


class Against(NamedTuple):
    """The baseline, on the rows that both models can score."""

    metrics: dict[str, float]
    metric: str
    difference: Difference


@dataclass(frozen=True)
class Evaluation:
    n_rows: int
    n_dropped: int
    flags: Counter[tuple[int, int]]  # rows, by the column's position and the code's
    weights: str | None
    exposure: str | None
    decision: Decision
    metrics: dict[str, float]
    confusion: Floats | None
    groups: list[Group] | None
    along: list[Along]
    bins: Bins | None
    thresholds: ByGroup | None  # each rate at each threshold
    curves: dict[int, Gains]  # by class, against the rest; a regression's is under 0
    baseline: Against | None


@np.errstate(all="ignore")
def evaluate(model: Model, table: Table, options: EvaluateOptions, limits: Limits) -> Evaluation:
    _admit(model, options)
    decision, (own, baseline) = decision_at(model, options.threshold), _scorers(model, options)
    with progress.stage(0, 0.1):
        groups = None if options.by is None else Groups.of(table, options.by)
        clusters = (
            None if options.cluster is None else Groups.of_clusters(table, options.cluster, limits)
        )
        bands = in_bands(table, options.along, options.date_format, model.date_spellings, limits)
    weights = weights_column(model, table)
    blocks = scored_blocks(table, own, baseline, groups, clusters, bands, weights)
    floats = (2 * len(model.classes) + 6) * (2 if baseline else 1) + len(bands)
    with progress.stage(0.1, 1, passes=8 if len(model.classes) == 2 else 3):
        try:
            blocks = limits.keep(blocks, table.n_rows * floats)
            n_sent, n_rows, n_paired, flags = total(blocks, row_counts)
        except UndefinedError:
            check_exposures(model, table)
            raise
        if not n_rows:
            raise _no_rows(own, n_sent, flags, weights)
        n_sorts = 1 + sum(map(bool, (groups, baseline, options.bins, options.curves)))
        slices = ceil(8 * _FLOATS_A_RANKED_ROW * n_sorts * n_rows / limits.memory_bytes)
        measure = _measure(own, decision)
        works: dict[str, Awaitable[Any]] = {
            "metrics": _of_all_rows(_overall(measure, slices)),
            "groups": _of_rows(_by_group(measure, groups, slices) if groups else known(None)),
            "along": all_together(
                through(partial(_with_places, at), along(own_bands, decision.positive))
                for at, own_bands in enumerate(bands)
            ),
            "confusion": _of_rows(confusion(decision) if model.classes else known(None)),
            "thresholds": _of_rows(_thresholds(options.thresholds, decision)),
            "bins": _of_all_rows(_bins(options.bins, decision, slices)),
            "curves": _of_all_rows(_curves(model, slices) if options.curves else known({})),
        }
        scored = blocks.flat_map(lambda block: [] if block.scored is None else [block])
        found = dict(zip(works, run(scored, all_together(works.values())), strict=True))
        against = None
        if baseline is not None:
            against = _against(baseline, blocks, n_paired, clusters, decision, options, slices)
    exposure = None if own.exposure is None else own.exposure.label
    return Evaluation(
        n_rows, n_sent - n_rows, flags, weights, exposure, decision, baseline=against, **found
    )


def _admit(model: Model, options: EvaluateOptions) -> None:
    if options.cluster is not None and options.baseline is None:
        raise OptionError(
            "`cluster` is for the difference from a `baseline`. Give one, or try `by`.",
            "cluster",
        )
    if options.thresholds and len(model.classes) != 2:
        raise OptionError(
            "`thresholds` are for models of two classes. Leave them out.", "thresholds"
        )
    for name in ("bins", "along"):
        if getattr(options, name) and len(model.classes) > 2:
            raise OptionError(
                f"`{name}` needs one prediction a row, and this model has one for each of "
                f"{len(model.classes):,} classes. Leave it out. `by` works for any model.",
                name,
            )


def _scorers(model: Model, options: EvaluateOptions) -> tuple[TableScorer, Baseline | None]:
    other, on_unusable = options.baseline, options.on_unusable
    is_undone = [
        options.original_scale and own is not None and own.target.is_logarithm
        for own in (model, other)
    ]
    if options.original_scale and not any(is_undone):
        OriginalScale.of(model)  # which says why not

    def scorer(own: Model, policy: Policy | None, is_undone: bool) -> TableScorer:
        scale = OriginalScale.of(own) if is_undone else None
        return TableScorer(own, policies_as_fitted(own, policy), on_unusable == "null", scale)

    own = scorer(model, on_unusable, is_undone[0])
    if other is None:
        return own, None
    lenient: Policy = "impute" if on_unusable == "impute" else "null"
    return own, Baseline(own, scorer(other, lenient, is_undone[1]), options.baseline_sets_the_loss)


def _no_rows(
    own: TableScorer, n_sent: int, flags: Counter[tuple[int, int]], weights: str | None
) -> DataError:
    if own.nulls and any(FLAG_CODES[code] in CAUSES for _, code in flags):
        return DataError(
            "Every row is unusable, or is one that the fit leaves open (`not_estimable` or "
            "`separated`). To score such rows all the same, leave out `on_unusable`."
        )
    return no_usable_rows(own.model, n_sent, flags, weights, own.model.target.inputs.names)


def _of_rows(work: Awaitable[T]) -> Awaitable[T]:
    return through(lambda block: block.scored, work)


def _of_all_rows(work: Awaitable[T]) -> Awaitable[T]:
    return through(lambda block: replace(block.scored, groups=None), work)


def _with_places(position: int, block: ScoredBlock) -> tuple[Scored | None, Floats]:
    return block.scored, block.places[position]


_Measure = Callable[[int, int], Awaitable[ByGroup]]


def _measure(own: TableScorer, decision: Decision) -> _Measure:
    return ClassificationMetrics(decision) if own.model.classes else RegressionMetrics(own.family)


async def _overall(measure: _Measure, slices: int) -> dict[str, float]:
    return of_group(await measure(1, slices))


async def _by_group(measure: _Measure, groups: Groups, slices: int) -> list[Group]:
    count = groups.count
    metrics = await measure(count, slices)
    (n_rows,) = await summed(lambda block: (np.bincount(block.groups, minlength=count),))
    return [
        Group(label, int(n_rows[at]), of_group(metrics, at))
        for at, label in enumerate(groups.labels)
        if n_rows[at]
    ]


async def _thresholds(thresholds: Sequence[float], decision: Decision) -> ByGroup | None:
    if not thresholds:
        return None
    return (await at_thresholds(np.array(thresholds, np.float64), decision.positive)).rates()


async def _bins(count: int | None, decision: Decision, slices: int) -> Bins | None:
    return None if count is None else await equal_bins(ByRate(decision.positive), count, slices)


async def _curves(model: Model, slices: int) -> dict[int, Gains]:
    if not model.classes:
        return {0: await gains(ByRate(), slices)}
    shown = [model.fit.decision.positive] if len(model.classes) == 2 else range(len(model.classes))
    return {at: await gains(ByClass(at), slices) for at in shown[:_MOST_CURVES]}


def _against(
    baseline: Baseline,
    blocks: Blocks[ScoredBlock],
    n_paired: int,
    clusters: Groups | None,
    decision: Decision,
    options: EvaluateOptions,
    slices: int,
) -> Against:
    if not n_paired:
        raise UnscoredError(
            "It can score none of the rows: each has a gap, or a level that it has not seen. "
            "Evaluate it by itself to see which."
        )
    measure = _measure(baseline.other, baseline.decision(decision, options.threshold))
    are_frequencies = baseline.own.model.weight_kind == "frequency"
    works: list[Awaitable[Any]] = [
        through(lambda paired: paired.baseline, _overall(measure, slices)),
        difference(clusters.count if clusters else None, are_frequencies, options.level),
    ]
    paired = blocks.flat_map(lambda block: [] if block.paired is None else [block.paired])
    metrics, found = run(paired, all_together(works))
    return Against(metrics, baseline.loss.name, found)
