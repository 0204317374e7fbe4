"""R's four plots of a fit's residuals."""

import numpy as np
from matplotlib.axes import Axes

from betahat.data.arrays import Floats
from betahat.explanation.sizes import largest
from betahat.explanation.training_rows import Influence, Residuals, trend
from betahat.pipeline.model import Model
from betahat_service.reports.plots.canvas import ACCENT, FAINT, Plot, dots, finish, guide, new_axes

_STANDARDISED = "Standardised residual"
_ROUGH = "For a target that is not normal, that is only a rough guide."


def diagnostic_plots(model: Model, found: Residuals) -> dict[str, Plot]:
    is_normal = model.is_gaussian
    working = model.fit.diagnostics and model.fit.diagnostics.working
    fitted = "Linear predictor" if working and working.loss.link != "identity" else "Fitted value"
    residual = "Pearson residual" if found.influence else "Deviance residual"
    if is_normal:
        is_weighted = model.weights is not None and model.weight_kind == "precision"
        residual = "Residual × √weight" if is_weighted else "Residual"
    plots = {"residuals": _against_fitted(found, fitted, residual, is_normal=is_normal)}
    if np.isfinite(found.standardised).sum() > 2:
        plots["qq"] = _quantiles(found, is_normal=is_normal)
        plots["scale"] = _scale(found, fitted, is_normal=is_normal)
    if found.influence:
        plots["leverage"] = _leverage(found, found.influence)
    return plots


def _against_fitted(found: Residuals, fitted: str, residual: str, *, is_normal: bool) -> Plot:
    axes = new_axes(fitted, residual)
    axes.axhline(0, color=FAINT, linewidth=0.8, linestyle="--")
    _rows(axes, found, found.fitted, found.residuals, found.residuals)
    axes.plot(*trend(found.fitted, found.residuals, found.counts, robust=is_normal), color=ACCENT)
    return finish(
        axes, "Residuals against fitted", "A bend in the line is a shape that was missed."
    )


def _quantiles(found: Residuals, *, is_normal: bool) -> Plot:
    axes, scores = new_axes("Normal quantile", _STANDARDISED), found.normal_scores()
    known = np.isfinite(scores)
    quartiles = [-0.6745, 0.6745]
    low, high = np.interp(quartiles, np.sort(scores[known]), np.sort(found.standardised[known]))
    line = np.polynomial.Polynomial([(high + low) / 2, (high - low) / np.ptp(quartiles)])
    guide(axes, *((end, float(line(end))) for end in (scores[known].min(), scores[known].max())))
    _rows(axes, found, scores, found.standardised, found.standardised)
    caption = "Normal residuals follow the line."
    return finish(axes, "Normal Q-Q", caption if is_normal else f"{caption} {_ROUGH}")


def _scale(found: Residuals, fitted: str, *, is_normal: bool) -> Plot:
    axes, sizes = new_axes(fitted, "√|Standardised residual|"), np.sqrt(np.abs(found.standardised))
    _rows(axes, found, found.fitted, sizes, sizes)
    axes.plot(*trend(found.fitted, sizes, found.counts, robust=is_normal), color=ACCENT)
    axes.set_ylim(bottom=0)
    caption = "A level line means that the spread is as assumed."
    return finish(axes, "Scale-location", caption if is_normal else f"{caption} {_ROUGH}")


def _leverage(found: Residuals, influence: Influence) -> Plot:
    axes = new_axes("Leverage", "Standardised Pearson residual")
    axes.axhline(0, color=FAINT, linewidth=0.8, linestyle="--")
    pinned = np.isnan(influence.pearson)  # R leaves these out, but none could weigh more
    weight = np.where(pinned, np.inf, influence.cooks_distance)
    _rows(axes, found, influence.leverage, np.where(pinned, 0, influence.pearson), weight)
    right, (bottom, top) = axes.get_xlim()[1], axes.get_ylim()
    axes.set(xlim=(0, right), ylim=(bottom, top))
    h = np.linspace(0, min(right, 1), 100)[1:]
    shown = False
    for distance, style in ((0.5, ":"), (1, "--")):
        edge = np.sqrt(distance * influence.rank * (1 - h) / h)
        axes.plot(h, edge, h, -edge, color=ACCENT, linewidth=0.9, linestyle=style)
        shown |= edge[-1] < max(top, -bottom)
    caption = "Past the curves, at Cook's distances of 0.5 and 1, one row moves the fit."
    if not shown:
        caption = "No row comes near a Cook's distance of 0.5, where one row moves the fit."
    if pinned.any():
        caption += " The fit must pass through a row of leverage 1."
    return finish(axes, "Leverage and Cook's distance", caption)


def _rows(axes: Axes, found: Residuals, x: Floats, y: Floats, extremity: Floats) -> None:
    """Numbers the three most extreme, but for one whose number would cover another's."""
    dots(axes, x, y)
    axes.margins(0.07, 0.1)
    known = np.isfinite(x + y)
    places = np.column_stack([(v - v[known].min()) / (np.ptp(v[known]) or 1) for v in (x, y)])
    numbered: list[int] = []
    for at in largest(extremity, 3):
        if known[at] and not (np.abs(places[numbered] - places[at]) < (0.2, 0.07)).all(1).any():
            numbered.append(at)
            side, align = (-4, "right") if places[at, 0] > 0.5 else (4, "left")
            axes.annotate(
                str(found.rows[at]),
                (x[at], y[at]),
                (side, 0),
                textcoords="offset points",
                ha=align,
                va="center",
                fontsize=7.5,
            )
