"""A model as one HTML page: which plots and tables it gets, and where."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.data.arrays import Floats
from betahat.encoding.levels import spell
from betahat.encoding.variables import Factor
from betahat.explanation.curves import CONFORMAL_LEVEL, EffectCurve, EffectCurves
from betahat.explanation.shrinkage import ShrunkTerm, shrunk_terms
from betahat.explanation.sizes import column_steps
from betahat.explanation.training_rows import Residuals, Scores, kept_rows, residuals
from betahat.inference.coefficients import WaldTable
from betahat.notices import Notice
from betahat.pipeline.model import Model
from betahat_service.reports import spelling, tables, wording
from betahat_service.reports.command import Address, typical_record
from betahat_service.reports.history import History
from betahat_service.reports.over_time import OverTime
from betahat_service.reports.pages import render
from betahat_service.reports.plots.canvas import COLOURS, Plot, drawing
from betahat_service.reports.plots.coefficients import estimates_plot, inflation_plot
from betahat_service.reports.plots.diagnostics import diagnostic_plots
from betahat_service.reports.plots.effects import common_scale, effect_plot
from betahat_service.reports.plots.scores import area_text, calibration_plot, roc_plot
from betahat_service.reports.plots.shrinkage import levels_plot, smooth_plot
from betahat_service.reports.plots.tuning import path_plot, validation_plot
from betahat_service.reports.standard_errors import kind_of_errors
from betahat_service.schemas.models import ListedModel

_MOST_EFFECTS = 15
_MOST_SHRUNK = 30  # of each kind
_MOST_WARNINGS = 12
_DIAGNOSTIC_OF = {
    "heteroscedasticity": "scale",
    "high_leverage": "leverage",
    "non_normal_residuals": "qq",
    "nonlinearity": "residuals",
    "outlier": "residuals",
    "overdispersion": "qq",
}


def report_html(
    model: Model,
    summary: ListedModel,
    address: Address,
    history: History,
    buttons: Mapping[str, str] | None = None,
) -> bytes:
    """With `buttons`, which is HTML by a warning's message, it is only a part for another page."""
    with drawing():
        return render(
            "report.html",
            report=Report(model, summary),
            over_time=OverTime(model, history),
            model=model,
            summary=summary,
            ratio=spelling.ratio,
            kind_of_errors=kind_of_errors,
            address=address,
            buttons=buttons,
            formula=_formula(model, summary),
            aliases=history.aliases,
            kind=wording.kind(model, summary),
            scale=wording.target_scale(model),
            constraints=spelling.constraints(summary),
            absorbed=spelling.absorbed_factors(model),
            may_drop_levels=spelling.may_drop_levels(model),
            options=spelling.chosen_options(summary),
            record=typical_record(model),
            conformal_level=CONFORMAL_LEVEL,
        )


def _formula(model: Model, summary: ListedModel) -> str:
    """As it was written, unless an offset may have come from another field."""
    return (
        summary.formula
        if summary.formula and not model.encoder.offsets
        else spelling.formula(model)
    )


@dataclass(frozen=True)
class Report:
    """The template asks for each part. One that does not apply is empty."""

    model: Model
    summary: ListedModel

    @property
    def headlines(self) -> list[tuple[str, str]]:
        figures = list(tables.headlines(self.model, self.summary))
        if len(self._scores) == 1:
            figures.insert(2, ("Area under the ROC curve", area_text(*self._scores.values())))
        return figures

    @property
    def warnings(self) -> list[tuple[Notice, Plot | None]]:
        shown = wording.gravest_first(self.model.notices)[:_MOST_WARNINGS]
        return [(notice, self._showing(notice)) for notice in shown]

    def _showing(self, notice: Notice) -> Plot | None:
        fit, encoder = self.model.fit, self.model.encoder
        if notice.code == "collinearity" and fit.diagnostics:
            return inflation_plot(encoder.regressors.column_names, fit.diagnostics.vif)
        if notice.code == "penalty_at_edge":
            return self.tuning_plots.get("validation")
        if notice.code in ("separation", "similar_levels"):
            named = (encoder.inputs.positions.get(name) for name in notice.columns)
            position = next((at for at in named if at in self._effects.features), None)
            return None if position is None else self._effect_plot(self._effects.of(position))
        return self.diagnostic_plots.get(_DIAGNOSTIC_OF.get(notice.code, ""))

    @cached_property
    def coefficient_rows(self) -> list[tables.Row]:
        found = self.model.fit.coefficients
        return tables.coefficient_rows(self.model, found, self._steps) if found else []

    @cached_property
    def base_levels(self) -> list[tuple[str, str]]:
        """Of the factors whose contrasts the table shows."""
        encoder, shown = self.model.encoder.regressors, {row.term for row in self.coefficient_rows}
        contrasted = {
            encoder.parts[index]: None
            for term, span in zip(encoder.terms, encoder.spans, strict=True)
            if not shown.isdisjoint(encoder.column_names[span])
            for index, is_contrast in zip(term.parts, term.contrasts, strict=True)
            if is_contrast
        }
        return [
            (p.label, p.variable.levels[0]) for p in contrasted if isinstance(p.variable, Factor)
        ]

    @property
    def coefficient_counts(self) -> tuple[int, int]:
        """Of all of them, and of those that are exactly zero."""
        found = self.model.fit.coefficients
        first = 0 if found and found.intercept else 1
        estimates = found.estimates[:, first:] if found else np.empty(0)
        return estimates.size, int((estimates == 0).sum())

    @cached_property
    def estimates_plot(self) -> Plot | None:
        if (found := self.model.fit.coefficients) is None:
            return None
        table = WaldTable(*(column[:, 1:].ravel() for column in found.table()))
        steps = np.where(found.arbitrary()[1:], np.nan, self._steps)
        steps, terms = (
            np.tile(own, len(found.estimates))
            for own in (steps, self.model.encoder.regressors.term_of_column)
        )
        if np.isfinite(table.std_error).any():  # an estimate that ran off would dwarf the rest
            steps[np.isnan(table.std_error)] = np.nan
        return estimates_plot(self._slope_names, table, steps, terms, found.level)

    @cached_property
    def shrunk_terms(self) -> list[ShrunkTerm]:
        return [*shrunk_terms(self.model, smooth=True), *shrunk_terms(self.model, smooth=False)]

    @cached_property
    def shrunk_plots(self) -> list[Plot]:
        smooths = shrunk_terms(self.model, smooth=True)[:_MOST_SHRUNK]
        factors = shrunk_terms(self.model, smooth=False)[:_MOST_SHRUNK]
        return [*map(smooth_plot, smooths), *map(levels_plot, factors)]

    @cached_property
    def effects(self) -> list[EffectCurve]:
        ranked = self._effects.ranked(self.ranked_inputs) if self.ranked_inputs else []
        found = (self._effects.of(position) for position in ranked[:_MOST_EFFECTS])
        return [effect for effect in found if np.isfinite(effect.predicted).any()]

    @cached_property
    def ranked_inputs(self) -> list[int]:
        """All of them, unless there are too many to try."""
        effects, encoder, found = self._effects, self.model.encoder, self.model.fit.coefficients
        if found is None or len(effects.features) <= effects.most_ranked:
            return effects.features[: effects.most_ranked]
        sizes = np.nan_to_num(np.abs(found.estimates[:, 1:]) * self._steps).max(axis=0)
        untabled = [span.start for span in encoder.spans[len(encoder.regressors.terms) :]]
        names = encoder.inputs_of(np.r_[untabled, np.argsort(-sizes, kind="stable")].astype(int))
        return [encoder.inputs.positions[name] for name in names[: effects.most_ranked]]

    @property
    def n_features(self) -> int:
        return len(self._effects.features)

    @cached_property
    def data(self) -> tuple[Floats, Floats] | None:
        """The kept rows' input and target, where nothing else moves them. None is imputed."""
        inputs, found = self.model.encoder.inputs, kept_rows(self.model)
        if found is None or len(inputs.names) != 1 or len(self._classes) > 1:
            return None
        x, y = found[0].cells[:, 0], found[0].y
        real = (x != inputs.typical[0]) | inputs.categorical[0] | (not self.n_imputed)
        real &= ~np.isnan(x)
        return x[real], (1.0 * (y == self._classes[0]) if self._classes else y)[real]

    @property
    def n_imputed(self) -> int:
        inputs, imputes = self.model.encoder.inputs, self.model.imputes
        return int(inputs.n_missing[np.isfinite(inputs.typical)].sum()) * imputes

    @property
    def held_offsets(self) -> dict[str, float]:
        """The inputs that only an offset reads, at the values that the effects are for."""
        effects, names = self._effects, self.model.encoder.inputs.names
        held = sorted(set(range(len(names))).difference(effects.features))
        return {names[position]: effects.typical[position] for position in held}

    @property
    def effect_plots(self) -> list[Plot]:
        scale = common_scale(
            self.effects, self._classes, self.data[1] if self.data else np.empty(0)
        )
        return [self._effect_plot(effect, scale) for effect in self.effects]

    def _effect_plot(self, effect: EffectCurve, scale: tuple[float, float] | None = None) -> Plot:
        return effect_plot(self.model, effect, self._classes, scale, self.data)

    @cached_property
    def residuals(self) -> Residuals | None:
        return residuals(self.model)

    @cached_property
    def diagnostic_plots(self) -> dict[str, Plot]:
        return diagnostic_plots(self.model, self.residuals) if self.residuals else {}

    @cached_property
    def tuning_plots(self) -> dict[str, Plot]:
        if (path := self.model.fit.path) is None:
            return {}
        plots = {"validation": validation_plot(path, tables.held_out_measure(self.model))}
        if path.coefficients is not None and self.model.encoder.width:
            sizes = (path.coefficients[:, :, 1:] * self._steps).reshape(len(path.penalties), -1)
            plots["path"] = path_plot(path, self._slope_names, sizes)
        return plots

    @property
    def score_plots(self) -> list[Plot]:
        return [roc_plot(self._scores), calibration_plot(self._scores, self.model.n_observations)]

    @property
    def confusion_classes(self) -> list[int]:
        return tables.commonest_classes(self.model.record.confusion, 12)

    @cached_property
    def _classes(self) -> list[int]:
        """Those that the plots show."""
        if len(self.model.classes) == 2:
            return [self.model.fit.decision.positive]
        return tables.commonest_classes(self.model.record.confusion, len(COLOURS))

    @cached_property
    def _scores(self) -> dict[str, Scores]:
        labels = self.model.classes
        return {spell(labels[at]): Scores.of(self.model, at) for at in self._classes}

    @cached_property
    def _effects(self) -> EffectCurves:
        return EffectCurves(self.model)

    @cached_property
    def _steps(self) -> Floats:
        return column_steps(self.model)

    @cached_property
    def _slope_names(self) -> list[str]:
        names, found = self.model.encoder.regressors.column_names, self.model.fit.coefficients
        if found is None or found.classes is None:
            return names
        return [f"{spell(label)}: {name}" for label in found.classes for name in names]
