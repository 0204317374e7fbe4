"""From a request to evaluate a stored model to its reply, or its page."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.evaluation import evaluate as core
from betahat.evaluation.ranking import Amounts
from betahat.notices import Notice
from betahat.pipeline.model import Model
from betahat_service.schemas import evaluations as schemas
from betahat_service.schemas.evaluations import EvaluateRequest, Evaluation, Metrics
from betahat_service.schemas.models import ModelWarning
from betahat_service.schemas.tables import TableRequest
from betahat_service.storage.rows import join_objects
from betahat_service.tasks.predictions import NUMBER_BYTES, Scoring, flag_counts
from betahat_service.tasks.questions import Question
from betahat_service.tasks.requests import JsonRequest, NeedsWorkerError

_PLOTTED_INPUTS = 12
_PLOTTED_BINS = 10
_PLOTTED_THRESHOLDS = (0.01, 0.02, 0.05, *(np.arange(1, 10) / 10).tolist())
_EFFORT_A_ROW = 10  # in cells, of ranking it
_NO_DEVIANCE = Notice(
    "undefined_metric",
    "A model predicts means that its family does not allow, such as a count below 0, so it has no "
    "deviance on these rows. Go by `mse`, or fit it with a log link.",
)
_ROWS_DEPEND = Notice(
    "covariance_ignored",
    "This model was fitted to rows that are not independent, but the error of the difference takes "
    "these to be, and may be far too small. Give `cluster` a column of their groups or periods.",
)


class Evaluating(Scoring):
    """A plain evaluation, if it is small enough for the event loop."""

    def read(self, body: bytes) -> None:
        request = JsonRequest(body, EvaluateRequest, self.limits)
        self._request = options = request.options
        is_plain = (options.subset, options.by, options.baseline) == (None, None, None)
        if options.record or options.along or not is_plain:
            raise NeedsWorkerError(is_long=False)  # their cost is not that of their cells
        self.table = request.table_for(self.model, None)
        self.count_reply(NUMBER_BYTES * len(self.model.classes) ** 2)  # the confusion matrix

    @property
    def effort(self) -> int:
        return super().effort + _EFFORT_A_ROW * self.table.n_rows

    def answer(self) -> bytes:
        options = _for_core(self._request, None)
        found = core.evaluate(self.model, self.table, options, self.limits)
        return _json(_reply(self.model, found, options, self.entry.id, None))


def evaluation(question: Question, schema: type[EvaluateRequest] = EvaluateRequest) -> bytes:
    return _json(_evaluate(question, schema, for_a_page=False)[0])


def page(question: Question) -> bytes:
    from betahat_service.reports.evaluation import evaluation_html  # matplotlib is slow to import

    reply, found, request = _evaluate(question, EvaluateRequest, for_a_page=True)
    model, baseline = question.model, question.baseline
    other = baseline.entry.lasting_refs[-1] if baseline else None
    return evaluation_html(model.load(), request, reply, found, model.entry.lasting_refs[-1], other)


def _evaluate(
    question: Question, schema: type[EvaluateRequest], *, for_a_page: bool
) -> tuple[Evaluation, core.Evaluation, EvaluateRequest]:
    model, baseline, limits = question.model.load(), question.baseline, question.limits
    with question.rows(schema) as (request, table, warnings):
        options = _for_core(request, baseline.load() if baseline else None)
        if for_a_page:
            options = _with_plots(model, options, has_along=request.along is not None)
        limits.require_memory(10 * len(model.classes) ** 2, "The reply", "Use fewer classes.")
        found = core.evaluate(model, table, options, limits)
    reply = _reply(
        model, found, options, question.model.entry.id, baseline.entry.id if baseline else None
    )
    if baseline and request.cluster is None and question.covariance in ("cluster", "hac"):
        warnings.append(ModelWarning.of(_ROWS_DEPEND))
    if warnings:
        reply.warnings = [*warnings, *(reply.warnings or ())]
    if request.record:
        sent = request.model_dump(exclude_unset=True, exclude={*TableRequest.model_fields, "model"})
        source = {"dataset_ids": request.datasets, "request": sent}
        question.record.write_bytes(join_objects(source, _json(reply)))
    return reply, found, request


def _for_core(request: EvaluateRequest, baseline: Model | None) -> core.EvaluateOptions:
    return core.EvaluateOptions(
        on_unusable=request.on_unusable,
        threshold=request.threshold,
        original_scale=request.original_scale,
        by=request.by,
        along=request.along or (),
        date_format=request.date_format,
        bins=request.bins,
        thresholds=request.thresholds or (),
        baseline=baseline,
        cluster=request.cluster,
        level=request.level,
    )


def _with_plots(
    model: Model, options: core.EvaluateOptions, *, has_along: bool
) -> core.EvaluateOptions:
    """A page shows what applies to the model, also unasked."""
    options = replace(options, curves=True)
    if len(model.classes) > 2:
        return options
    if not has_along:
        features = dict.fromkeys(at for part in model.encoder.parts for at in part.reads)
        names = [model.encoder.inputs.names[at] for at in features]
        options = replace(options, along=names[:_PLOTTED_INPUTS])
    thresholds = options.thresholds or (_PLOTTED_THRESHOLDS if model.classes else ())
    return replace(options, bins=options.bins or _PLOTTED_BINS, thresholds=thresholds)


def _json(reply: Evaluation) -> bytes:
    return reply.model_dump_json(exclude_unset=True).encode()


def _reply(
    model: Model,
    found: core.Evaluation,
    options: core.EvaluateOptions,
    model_id: str,
    baseline_id: str | None,
) -> Evaluation:
    parts: dict[str, Any] = {
        "flags": flag_counts(model, found.flags),
        "weights": found.weights,
        "exposure": found.exposure,
        "classes": list(model.classes),
        "confusion": found.confusion is not None and found.confusion.tolist(),
        "groups": [
            schemas.EvaluatedGroup(level=level, n_rows=n_rows, metrics=Metrics(**metrics))
            for level, n_rows, metrics in found.groups or ()
        ],
        "along": [
            schemas.EvaluatedColumn(
                column=own.column,
                bands=[
                    schemas.EvaluatedBand(level=level, low=low, high=high, **_totals(amounts))
                    for level, low, high, amounts in own.bands
                ],
            )
            for own in found.along
        ],
        "warnings": [ModelWarning.of(notice) for notice in _notices(found, options)],
    }
    if bins := found.bins:
        parts["bins"] = [
            schemas.EvaluatedBin(low=low, high=high, **_totals(Amounts(*amounts)))
            for low, high, *amounts in zip(bins.lowest, bins.highest, *bins.amounts, strict=True)
        ]
    if rates := found.thresholds:
        parts["thresholds"] = [
            schemas.EvaluatedThreshold(threshold=value, **{k: own[at] for k, own in rates.items()})
            for at, value in enumerate(options.thresholds)
        ]
    if found.baseline and baseline_id:
        parts["baseline"] = _baseline(found.baseline, baseline_id)
    positive = {} if model.positive_class is None else {"positive_class": model.positive_class}
    return Evaluation(
        model_id=model_id,
        n_rows=found.n_rows,
        n_dropped=found.n_dropped,
        metrics=Metrics(**found.metrics),
        **{name: part for name, part in parts.items() if part} | positive,
    )


def _notices(found: core.Evaluation, options: core.EvaluateOptions) -> Iterator[Notice]:
    losses = found.baseline.difference.losses.tolist() if found.baseline else []
    if not np.isfinite([found.metrics.get("mean_deviance", 0), *losses]).all():
        yield _NO_DEVIANCE
    if found.baseline and (count := found.baseline.difference.n_deciding):
        yield _heavy_tails(count, options)


def _heavy_tails(count: int, options: core.EvaluateOptions) -> Notice:
    unit = "rows" if options.cluster is None else "clusters"
    return Notice(
        "heavy_tails",
        f"About {count} of the {unit} decide the error of the difference from the baseline, so its "
        "interval may be too narrow and its p-value too small. Evaluate on more rows, or compare "
        "models of the target's logarithm, or two `gamma` models, whose losses are relative.",
    )


def _totals(amounts: Amounts) -> dict[str, Any]:
    n_rows, weight, actual, expected = map(float, amounts)
    return {"n_rows": round(n_rows), "weight": weight, "actual": actual, "expected": expected}


def _baseline(against: core.Against, model_id: str) -> schemas.BaselineComparison:
    n_rows, (model_loss, baseline_loss), columns, _ = against.difference
    return schemas.BaselineComparison(
        model_id=model_id,
        n_rows=n_rows,
        metrics=Metrics(**against.metrics),
        metric=against.metric,
        model_loss=model_loss,
        baseline_loss=baseline_loss,
        difference=columns.estimate[0],
        std_error=columns.std_error[0],
        p_value=columns.p_value[0],
        conf_low=columns.conf_low[0],
        conf_high=columns.conf_high[0],
    )
