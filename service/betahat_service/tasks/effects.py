"""From a request for average effects, or for tests of hypotheses, to its reply."""

import numpy as np

from betahat.explanation.average_effects import EffectOptions, average_effects
from betahat.inference.coefficients import WaldTable
from betahat.inference.hypotheses import Hypothesis, Tested, wald_tests
from betahat_service.schemas import effects as schemas
from betahat_service.schemas.effects import EffectsRequest, HypothesesRequest
from betahat_service.tasks.predictions import flag_counts
from betahat_service.tasks.questions import Question
from betahat_service.tasks.requests import read_options


def effects(question: Question, schema: type[EffectsRequest] = EffectsRequest) -> bytes:
    model = question.model.load()
    with question.rows(schema) as (request, table, warnings):
        options = EffectOptions(
            inputs=request.inputs,
            between=request.between or {},
            by=request.by,
            scale=request.scale,
            original_scale=request.original_scale,
            level=request.level,
            on_unusable=request.on_unusable,
        )
        found = average_effects(model, table, options, question.limits)
    reply = schemas.AverageEffects(
        model_id=question.model.entry.id,
        n_rows=found.n_rows,
        n_dropped=found.n_dropped,
        positive_class=model.positive_class,
        effects=[
            schemas.Effect(
                input=effect.input,
                contrast=effect.contrast,
                base=effect.base,
                term=effect.term,
                group=effect.group,
                class_label=effect.class_label,
                n_rows=effect.n_rows,
                flags=effect.flags,
                **dict(zip(WaldTable._fields, effect.figures, strict=True)),
            )
            for effect in found.effects
        ],
        left_out=[schemas.LeftOutInput(**own._asdict()) for own in found.left_out],
        weights=found.weights,
        flags=flag_counts(model, found.flags),
        unchecked=list(model.fit.unchecked),
        warnings=warnings,
    )
    return reply.model_dump_json().encode()


@np.errstate(over="ignore")
def hypotheses(question: Question) -> bytes:
    request, model = read_options(question.body, HypothesesRequest), question.model.load()
    asked, fit = [Hypothesis(own.terms, own.value) for own in request.hypotheses], model.fit
    found = wald_tests(
        model.encoder, fit.coefficients, fit.undetermined, asked, request.level, question.limits
    )
    results = []
    for at, hypothesis in enumerate(asked):
        figures = {name: column[at] for name, column in found.columns._asdict().items()}
        if fit.coefficients and fit.coefficients.are_log_ratios:
            ends = ("estimate", "conf_low", "conf_high")
            figures |= {f"exp_{name}": np.exp(figures[name]) for name in ends}
        flags: list[str] = [cause for cause, applies in found.flags.items() if applies[at]]
        if not flags and np.isnan(figures["std_error"]):
            flags = ["no_interval"]
        results.append(
            schemas.HypothesisTest(
                term=str(hypothesis), value=hypothesis.value, flags=flags, **figures
            )
        )
    reply = schemas.HypothesisTests(
        model_id=question.model.entry.id,
        results=results,
        joint=schemas.JointTest(
            df=found.df, reason=_why_no_joint_test(found), **found.joint._asdict()
        ),
        unchecked=list(fit.unchecked),
    )
    return reply.model_dump_json().encode()


def _why_no_joint_test(found: Tested) -> str | None:
    if np.isnan(found.columns.std_error).any():
        return "Some hypothesis has no error: see its `flags`. Test the others without it."
    if not found.columns.std_error.all():
        return "The model fits every row exactly, which leaves no noise to test against."
    if np.isnan(found.joint.statistic):
        return (
            "The covariance of these sums is singular, or was not kept whole. Clustered errors "
            "support fewer hypotheses than there are clusters. Test fewer together."
        )
    return None
