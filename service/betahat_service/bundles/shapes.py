"""What types cannot say, and a trial could miss: the shapes and ranges that a rare row meets.

Also the bounds that a formula's own limits put on any model that is fitted. They keep a small
prediction quick enough for the event loop.
"""

from collections.abc import Iterator
from math import isfinite

import numpy as np

from betahat.data.arrays import Ints
from betahat.data.block_root import BlockRoot
from betahat.data.limits import Limits
from betahat.drift.counts import Counts
from betahat.drift.profile import Profile
from betahat.encoding.dates import DateColumn, pieces_of
from betahat.encoding.encoder import Encoder
from betahat.encoding.expressions import Band, Cell, Expression, Filled, operands_of
from betahat.encoding.inputs import Inputs
from betahat.encoding.levels import Levels
from betahat.encoding.variables import Factor, Polynomials, Powers, Smooth, Spline, Variable
from betahat.errors import LimitError
from betahat.estimation.predictors import (
    Average,
    KernelMachine,
    Linear,
    LogOdds,
    Predictor,
    Softmax,
    shares,
)
from betahat.inference.coefficients import Coefficients
from betahat.inference.covariance import Covariance
from betahat.inference.estimability import Undetermined
from betahat.inference.face_covariance import FaceCovariance
from betahat.pipeline.model import Model
from betahat.pipeline.record import KeptRows
from betahat.selection.conformal import Conformal
from betahat_service.bundles.annotations import objects_in
from betahat_service.bundles.file import unsound

_HIGHEST_DEGREE = 50  # twice what a formula may ask for
_MOST_KEPT_ROWS, _MOST_CUTS, _MOST_KNOTS = 10_000, 200, 200  # far more than a fit keeps
_STEPS_A_CHARACTER, _STEPS_AN_INPUT = 4, 4  # of the formula; and for what a dot or a gap adds


@np.errstate(all="ignore")
def require_shapes(model: Model, limits: Limits) -> None:
    """The model's types have been checked. A shape that is far off raises numpy's own error."""
    for own in objects_in(model):
        if not _is_sound(own):
            raise unsound(f"the parts of a {type(own).__name__} do not fit together")
    _require_limits(model, limits)
    for what, holds in _agreements(model):
        if not holds:
            raise unsound(f"its {what} do not fit the rest of the model")


def _is_sound(own: object) -> bool:
    match own:
        case Levels(labels, counts):
            return _are_labels(labels) and counts.shape == (len(labels),) and counts.min() >= 0
        case DateColumn(spelling):
            return bool(pieces_of(spelling))
        case Inputs():
            n, names = len(own.names), set(own.names)
            shapes = own.n_missing.shape, own.typical.shape, own.deciles.shape
            is_named = names >= {*own.levels, *own.dates, *own.indicated}
            return len(names) == n and is_named and shapes == ((n,), (n,), (n, 11))
        case Band():
            return own.breaks.ndim == 1 and len(own.breaks) > 1
        case Powers():
            return 1 <= own.width <= _HIGHEST_DEGREE
        case Polynomials():
            shapes_of_both = own.centres.shape + own.norms.shape
            return own.width <= _HIGHEST_DEGREE and shapes_of_both == (own.width, own.width + 1)
        case Smooth() if not _is_cubic(own):
            return False
        case Spline():
            n_powers, n_pieces, _ = own.coefficients.shape
            return n_powers <= _HIGHEST_DEGREE + 1 and own.knots.shape == (n_pieces - 1,)
        case Factor():
            n = len(own.levels)
            has_ranks = own.ranks.shape == own.values.shape == (n,) and _are_places(own.ranks, n)
            return has_ranks and 0 <= own.commonest < n
        case BlockRoot():
            has_rows = _are_places(own.own_columns, len(own.rest))
            return has_rows and own.own.shape == own.own_columns.shape and own.rest.ndim == 2
        case FaceCovariance() if not _is_face(own):
            return False
        case Covariance():
            by_coefficient = own.unknown, own.lacking, own.std_errors()
            return {each.shape for each in by_coefficient} == {own.root.shape[:-1]}
        case Coefficients():
            n_errors = len(own.covariance.root) if own.covariance else own.estimates.size
            return own.estimates.ndim == 2 and n_errors == own.estimates.size and 0 < own.level < 1
        case Undetermined():
            is_one_each = own.pivots.shape == own.tolerances.shape == own.blamed.shape
            return is_one_each and own.loadings.shape == own.others.shape + own.pivots.shape
        case Linear():
            n_errors = len(own.covariance.root) if own.covariance else len(own.coefficients)
            return own.coefficients.shape == (n_errors,)
        case LogOdds():
            return own.positive in (0, 1)
        case Average():
            return bool(own.members)
        case KeptRows():
            columns = own.rows, own.y, own.weights, own.residuals
            is_one_each = {each.shape for each in columns} == {own.cells.shape[:-1]}
            return is_one_each and len(own.fitted) == len(own.rows) <= _MOST_KEPT_ROWS
        case Profile():
            has_counts = own.counts.shape == Counts.empty(own.cuts).vector.shape
            has_inputs = _are_places(own.dropping, len(own.cuts) - 1)
            return has_counts and has_inputs and own.cuts.shape[-1] <= _MOST_CUTS
        case Conformal():
            is_one_each = own.ranks.shape == own.scores.shape == (len(own.ranks),)
            is_sorted = bool((np.diff(own.ranks) > 0).all())
            return is_one_each and is_sorted and 1 <= own.size <= own.ranks[-1] < 2**63
    return True


def _is_cubic(smooth: Smooth) -> bool:
    """What its sparse product takes on trust. That serves only many rows, so no trial meets it."""
    is_sorted = bool((np.diff(smooth.knots) > 0).all())
    return len(smooth.coefficients) == 4 and is_sorted and 0 < len(smooth.knots) <= _MOST_KNOTS


def _is_face(covariance: FaceCovariance) -> bool:
    """Each coefficient follows itself, or an earlier one that does."""
    leaders, n = covariance.leaders, len(covariance.root)
    if isinstance(covariance.left, FaceCovariance):
        return False
    if not leaders.shape == covariance.held.shape == (n,):
        return False
    is_earlier = ((leaders >= 0) & (leaders <= np.arange(n))).all()
    return bool(is_earlier) and np.array_equal(leaders[leaders], leaders)


def _are_labels(labels: tuple[str | bool | int | float, ...]) -> bool:
    kinds = set(map(type, labels))
    are_numbers = kinds <= {int, float} and all(map(isfinite, map(float, labels)))
    return (are_numbers or kinds in ({str}, {bool})) and 0 < len(set(labels)) == len(labels)


def _are_places(indices: Ints, count: int) -> bool:
    """Distinct, and in range: scipy's sparse products take that on trust."""
    is_inside = ((indices >= 0) & (indices < count)).all()
    return indices.ndim == 1 and bool(is_inside) and len(np.unique(indices)) == len(indices)


def _require_limits(model: Model, limits: Limits) -> None:
    encoder = model.encoder
    n_levels = max((len(own.labels) for own in encoder.inputs.levels.values()), default=0)
    n_steps = len(encoder.parts) + len(encoder.offsets)
    n_steps += sum(len(operands_of(own)) for own in _functions((encoder, model.target)))
    n_free_steps = _STEPS_AN_INPUT * len(encoder.inputs.names)
    for count, most, setting in (
        (n_levels, limits.levels, "LEVELS"),
        (len(model.classes), limits.classes, "LEVELS"),  # which sets both
        (
            (n_steps - n_free_steps) / _STEPS_A_CHARACTER,
            limits.formula_characters,
            "FORMULA_LENGTH",
        ),
        (encoder.width, limits.design_columns, "DESIGN_COLUMNS"),
        (sum(1 for _ in shares(model.fit.predictor)), limits.members, "MEMBERS"),
    ):
        if count > most:
            raise LimitError(
                f"The bundle's model is over this server's limit of {most:,} "
                f"(BETAHAT_MAX_{setting}). Raise that, or fit a smaller model."
            )


def _functions(holder: object) -> Iterator[Expression]:
    """Of an encoder or a target: its variables, and their expressions through any nesting."""
    return (own for own in objects_in(holder) if callable(own))


def _agreements(model: Model) -> Iterator[tuple[str, bool]]:
    encoder, fit, classes = model.encoder, model.fit, model.classes
    n_inputs, n_coefficients = len(encoder.inputs.names), encoder.width + 1
    yield "terms", _are_terms(encoder)
    yield "expressions", _all_evaluate(encoder, n_inputs)
    yield "target's expressions", _all_evaluate(model.target, len(model.target.inputs.names))
    yield "classes", not classes or (len(classes) > 1 and _are_labels(classes))
    yield "rules for classes", fit.decision.positive in (0, 1) and 0 <= fit.decision.threshold <= 1
    for _, own in shares(fit.predictor):
        head, width = own, encoder.width
        if isinstance(own, KernelMachine):
            head, (width, n_columns) = own.head, own.features.anchors.shape
            shapes = {own.features.centre.shape, own.features.scale.shape, (n_columns,)}
            yield "kernel's rows", shapes == {(encoder.width,)}
        if isinstance(head, Softmax):
            yield "coefficients", head.by_class.shape == (width + 1, len(classes))
        elif isinstance(head, Linear | LogOdds):
            n_classes = 2 * isinstance(head, LogOdds)
            yield "coefficients", (len(head.coefficients), len(classes)) == (width + 1, n_classes)
    if fit.coefficients:
        yield "coefficients", fit.coefficients.estimates.shape[1] == encoder.regressors.width + 1
        yield (
            "predictor and its table of coefficients",
            _predicts_as_shown(fit.predictor, fit.coefficients),
        )
        yield "smooths and random intercepts", len(fit.shrinkage) == len(encoder.shrunk)
    for directions in fit.undetermined:
        places = _are_places(directions.pivots, n_coefficients) and len(directions.pivots) > 0
        is_blamed = ((directions.blamed >= 0) & (directions.blamed <= n_inputs)).all()
        yield "open directions", places and _are_places(directions.others, n_coefficients)
        yield "open directions", bool(is_blamed) and len(fit.undetermined) <= 1_000


def _predicts_as_shown(predictor: Predictor, table: Coefficients) -> bool:
    """A reviewer reads the table's slopes, and callers get the predictor's."""
    shown = table.estimates[:, 1:]
    if isinstance(predictor, Linear | LogOdds):
        used = predictor.coefficients[None, 1 : 1 + shown.shape[1]]
    elif isinstance(predictor, Softmax):  # only the differences between classes count
        used = predictor.by_class.T[:, 1 : 1 + shown.shape[1]]
        shown = np.vstack([np.zeros((len(used) - len(shown), shown.shape[1])), shown])
        used, shown = used - used[0], shown - shown[0]
    else:
        return True
    sizes = np.abs(np.nan_to_num(used)).max(axis=0, initial=0)
    return bool((np.isnan(shown) | (np.abs(used - shown) <= 1e-6 * sizes)).all())


def _are_terms(encoder: Encoder) -> bool:
    parts, inputs = range(len(encoder.parts)), range(len(encoder.inputs.names))
    return (
        0 <= encoder.n_absorbed <= len(encoder.terms)
        and len({term.parts for term in encoder.terms}) == len(encoder.terms)
        and all(own.parts and len(set(own.parts)) == len(own.parts) for own in encoder.terms)
        and all(at in parts for term in encoder.terms for at in term.parts)
        and all(at in inputs for part in encoder.parts for at in part.reads)
    )


def _all_evaluate(holder: object, n_inputs: int) -> bool:
    """Also any that no prediction calls, so that SQL meets only the functions that we know."""
    cells = np.zeros((2, n_inputs))
    for own in _functions(holder):
        if isinstance(own, Cell | Filled) and not 0 <= own.position < n_inputs:
            return False
        operands = (own.operand,) if isinstance(own, Variable) else operands_of(own)
        if any(isinstance(each, Variable) for each in operands) or len(own(cells)) != len(cells):
            return False
    return True
