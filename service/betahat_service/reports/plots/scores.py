"""How well a classifier's probabilities rank the rows, and how well they match them."""

from collections.abc import Mapping

import numpy as np

from betahat.explanation.training_rows import Scores
from betahat_service.reports.plots.canvas import COLOURS, Plot, finish, guide, legend, new_axes
from betahat_service.reports.spelling import shortened


def area_text(scores: Scores) -> str:
    return f"{'' if scores.exact else '≈ '}{scores.area():.3f}"


def roc_plot(by_class: Mapping[str, Scores]) -> Plot:
    axes = new_axes("False positive rate", "True positive rate", 3.2)
    guide(axes, (0, 0), (1, 1))
    for scores, colour in zip(by_class.values(), COLOURS, strict=False):
        axes.plot(*scores.roc(), color=colour)
    areas = [f"{shortened(name, 120)} {area_text(scores)}" for name, scores in by_class.items()]
    if len(by_class) > 1:
        legend(axes, list(by_class))
    caption = f"The area under the curve, of each class against the rest: {', '.join(areas)}."
    if len(by_class) == 1:
        caption = f"The area under the curve is {area_text(scores)}. Guessing gives 0.5."
    return finish(axes, "ROC curve, on the training rows", caption)


def calibration_plot(by_class: Mapping[str, Scores], n_rows: float) -> Plot:
    axes = new_axes("Predicted probability", "Actual share", 3.2)
    groups, top = int(np.clip(n_rows // 20, 3, 10)), 0.0
    for scores, colour in zip(by_class.values(), COLOURS, strict=False):
        predicted, actual = scores.calibration(groups)
        axes.plot(predicted, actual, "o-", color=colour, markersize=4)
        top = max(top, predicted.max(), actual.max())
    guide(axes, (0, 0), (top, top))
    if len(by_class) > 1:
        legend(axes, list(by_class))
    caption = f"The rows in up to {groups} groups. Probabilities that hold true follow the line."
    return finish(axes, "Calibration, on the training rows", caption)
