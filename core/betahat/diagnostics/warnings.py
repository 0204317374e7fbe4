"""The rules that turn a fit's residuals into warnings.

A warning needs a real effect as well as a small p-value, or every large table would get them all.
One fault often sets off several, so they are ordered with the likeliest cause first.
"""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, stdtr

from betahat.data.arrays import Floats, Ints
from betahat.data.block_root import root_row_norms, rotated
from betahat.data.summaries import Summary, all_together, known, together
from betahat.diagnostics.curvature import Curve
from betahat.diagnostics.examination import ResidualDiagnostics
from betahat.diagnostics.residual_tests import PowerSums
from betahat.errors import quote, quote_some, roughly
from betahat.formula.nodes import Name
from betahat.formula.smooths import DEFAULT_KNOTS
from betahat.inference.covariance import Test
from betahat.inference.sandwich import Inference
from betahat.inference.working_model import WorkingRows
from betahat.notices import Notice

_SIGNIFICANT = 1e-3
_REAL_SHARE, _REAL_CORRELATION = 0.01, 0.2
_ROBUST_Z = 3
_MOST_COLUMNS = 10
_HC3 = "set `model.covariance: hc3`"


class _Finding(NamedTuple):
    gain: float  # about twice the log-likelihood that mending it would bring
    notice: Notice


async def residual_notices(
    found: ResidualDiagnostics, inference: Inference | None, theta_is_estimated: bool = False
) -> list[Notice]:
    """Without `inference` the fit is penalised, and has no standard errors to be wrong.

    A missed curve spoils every other check, and is itself confirmed in a way that no other fault
    can mimic, so it leads. Outliers count as a cause only if the errors look right without them.
    """
    model, rows = found.model, found.extremes.by_studentized_residual
    sizes = model.outlier_score(rows)
    odd = _count_outliers(found, sizes)
    worst = slice(max(odd, 1))
    residuals = rows.pearson[worst] / np.sqrt(model.dispersion)
    trimmed = found.moments.without(residuals, rows.batch.frequencies[worst])

    autocorrelation = list(_autocorrelation(found, inference))
    # A robust covariance is the remedy for a wrong variance, but only if rows are independent.
    robust = inference is not None and inference.covariance != "classical"
    hc3 = [_HC3] if inference and not (autocorrelation or found.free) else []
    overdispersion = [] if robust or theta_is_estimated else [*_overdispersion(found, trimmed, hc3)]
    unequal = known([]) if robust else _heteroscedasticity(found, inference, hc3)
    curves, causes = await together(_nonlinearity(found, inference), unequal)
    consequences = [_outlier(found, rows.batch.rows[:odd], sizes[:odd])] if odd else []
    if not overdispersion and not any(_non_normality(found, trimmed, inference)):
        causes, consequences = causes + consequences, []
    return [
        *_high_leverage(found, penalised=inference is None),
        *curves,
        *autocorrelation,
        *(finding.notice for finding in sorted(causes, key=lambda finding: -finding.gain)),
        *_non_normality(found, found.moments, inference),
        *overdispersion,
        *(finding.notice for finding in consequences),
    ]


def _high_leverage(found: ResidualDiagnostics, *, penalised: bool) -> Iterator[Notice]:
    design, root, rows = found.design, found.model.root, found.extremes.by_leverage
    batch, bound = rows.batch, max(0.5, 3 * found.model.rank / design.size.observations)
    if not (high := rows.leverage > bound).any():
        return
    # A GLM's own leverage also grows with the row's fitted mean.
    x = batch.x if found.free is None else found.free.narrowing(batch).x
    by_design = batch.weights / batch.frequencies * rotated(x, found.prior.root()).row_squares()
    if not (high := high & (by_design > bound)).any():
        return
    first = high.argmax()
    # How much each coefficient depends on the row, in units of its standard error.
    pull = np.nan_to_num(np.abs(root @ rows.q.dense()[first]) / root_row_norms(root))[1:]
    columns = design.encoder.inputs_of([int(pull.argmax())]) if pull.any() else ()
    advice = (
        f"far from the others in {quote_some(columns) or 'weight'}. Check those values, and fit "
        "again without them to see what changes"
    )
    if columns and all(name in design.encoder.inputs.levels for name in columns):
        if penalised:  # which is the remedy
            return
        shrink = "make the factor random, as in (1 | g)" if found.free else "add a penalty"
        advice = f"in a rare level of {quote_some(columns)}. Merge rare levels, or {shrink}"
    message = (
        f"The fit rests on {_rows(batch.rows[high])} (leverage up to "
        f"{rows.leverage[first]:.2f}), {advice}."
    )
    yield Notice("high_leverage", message, columns)


def _autocorrelation(found: ResidualDiagnostics, inference: Inference | None) -> Iterator[Notice]:
    blocking = found.design.blocking
    is_mended = inference.covariance == "hac" if inference else blocking and blocking.is_time
    if found.order is None or is_mended:
        return
    test, neighbours = found.order
    correlation = 1 - test.statistic / 2
    if not (test.p_value < _SIGNIFICANT and correlation > _REAL_CORRELATION):
        return
    is_clustered = neighbours.in_one_cluster > neighbours.n_pairs / 3
    if not neighbours.robust_z > 2 or is_clustered or neighbours.is_sorted_by_target:
        return
    harm = "held-out errors from random folds are too small"
    series, groups = "hold them out by `time_column`", "hold them out by `group_column`"
    if inference:
        harm = "the standard errors are too small"
        series, groups = "set `model.covariance: hac`", "set `model.covariance: cluster`"
    if found.free:
        series, groups = "add a smooth of its time", "add a random intercept, as in (1 | g)"
    yield Notice(
        "autocorrelation",
        f"In the rows' order, each error is correlated with the next (by {correlation:.2f}), so "
        f"{harm}. If the rows are a series, {series}, model the target's changes, or add its "
        f"previous value as a column. If they come in groups, {groups}.",
        found.design.target.inputs.names,
    )


async def _heteroscedasticity(
    found: ResidualDiagnostics, inference: Inference | None, remedies: list[str]
) -> list[_Finding]:
    if found.variance is None:
        return []

    def is_real(test: Test, *, df: int = 1, tries: int = 1) -> bool:
        share = (test.statistic - df) / found.design.size.observations  # beyond chance
        return test.p_value * tries < _SIGNIFICANT and share > _REAL_SHARE

    trend = found.variance.breusch_pagan
    if is_real(trend.test, df=trend.df) and is_real(found.variance.corrected, df=trend.df):
        strength = np.abs(trend.correlations[1:])
        leading = np.argsort(-strength)[: np.sum(strength > 0.7 * strength.max())].tolist()
        gain = trend.test.statistic
    else:
        every = sorted(found.variance.by_square, key=lambda own: -own.test.statistic)
        likely = [own for own in every if is_real(own.test, tries=len(every))][:_MOST_COLUMNS]
        robust_z = await all_together(own.robust_z() for own in likely)
        if not (real := list(compress(likely, np.array(robust_z) > _ROBUST_Z))):
            return []
        leading, gain = [own.column for own in real], real[0].test.statistic
    columns = found.design.encoder.inputs_of(leading[:3])
    remedies = [*remedies, "give `weights`"]
    if not found.design.target.is_logarithm and not found.totals.n_not_positive:
        remedies.append("model the target's logarithm")
    harm = (
        "the standard errors and intervals are wrong"
        if inference
        else "noisy rows count for too much"
    )
    message = (
        f"The errors' variance changes with {quote_some(columns)}, so {harm}. {_any_of(remedies)}"
    )
    return [_Finding(gain, Notice("heteroscedasticity", message, columns))]


def _count_outliers(found: ResidualDiagnostics, sizes: Floats) -> int:
    """By Bonferroni's bound."""
    model = found.model
    df = model.df_residual - 1 if model.loss.family.estimates_dispersion else np.inf
    p_values = 2 * found.design.size.observations * stdtr(df, -sizes)
    return int(np.count_nonzero(p_values < _SIGNIFICANT))


def _outlier(found: ResidualDiagnostics, numbers: Ints, sizes: Floats) -> _Finding:
    target, n = found.design.target, found.design.size.observations
    message = (
        f"{quote(target.label)} is far from the fit in {_rows(numbers)} (by up to "
        f"{roughly(sizes[0])} standard deviations). Check the data for a mistake, and fit again "
        "without to see what changes."
    )
    gain = n * np.log1p(sizes @ sizes / n) - 2 * len(numbers) * np.log(n)
    return _Finding(gain, Notice("outlier", message, target.inputs.names))


def _non_normality(
    found: ResidualDiagnostics, moments: PowerSums, inference: Inference | None
) -> Iterator[Notice]:
    if found.model.loss.family.name != "gaussian":
        return
    skew, excess = moments.skew_and_excess_kurtosis()
    if moments.jarque_bera().p_value < 1e-6 and (abs(skew) > 1 or excess > 2):
        harm = "a few rows weigh heavily in the squared error"
        if inference:
            harm = "prediction intervals are unreliable, as are p-values on few rows"
        yield Notice(
            "non_normal_residuals",
            f"The residuals are far from normal (skew {skew:.2g}, excess kurtosis "
            f"{roughly(excess)}), so {harm}. Transform the target, or fit a `glm` of a fitting "
            "family.",
            found.design.target.inputs.names,
        )


def _overdispersion(
    found: ResidualDiagnostics, trimmed: PowerSums, remedies: list[str]
) -> Iterator[Notice]:
    """Judged without the worst rows: by chance, one rare event can double Pearson's χ²."""
    family = found.model.loss.family
    df = found.model.df_residual
    chi_squared = trimmed.sums[2]
    if family.estimates_dispersion or not chi_squared > 1.5 * df:
        return
    if chdtrc(df, chi_squared) < _SIGNIFICANT and found.totals.n_counts:
        if family.name == "poisson" and found.totals.excess_variance > 0:
            remedies = [*remedies, "fit `model.family: negative_binomial`"]
        if family.name == "negative_binomial":
            remedies = [*remedies, "leave out `theta`, so that it is estimated"]
        yield Notice(
            "overdispersion",
            f"The target varies {roughly(found.moments.sums[2] / df)} times as much as the family "
            "allows, so the fit is less certain than the family makes it seem. "
            + _any_of(remedies or ["look for a feature that is missing"]),
            found.design.target.inputs.names,
        )


def _any_of(remedies: list[str]) -> str:
    *others, last = remedies
    sentence = ", ".join([*others, f"or {last}"]) if others else last
    return f"{sentence[0].upper()}{sentence[1:]}."


def _rows(numbers: Ints) -> str:
    return f"row {numbers[0]}" if len(numbers) == 1 else f"rows {quote_some(numbers.tolist())}"


async def _nonlinearity(found: ResidualDiagnostics, inference: Inference | None) -> list[Notice]:
    """A curve that the model misses, and the term that would mend it."""
    curves, encoder = found.curves, found.design.encoder

    def is_likely(curve: Curve, tries: int) -> bool:
        return curve.test.p_value * tries < _SIGNIFICANT and curve.share > _REAL_SHARE

    n_columns = len(curves.powers.columns)
    likely = {at: own for at, own in curves.by_column.items() if is_likely(own, n_columns)}
    of_fitted, by_column, remedies = await together(
        curves.robust_z(curves.reset) if is_likely(curves.reset, 1) else known(0.0),
        all_together(map(curves.robust_z, likely.values())),
        all_together(_remedy(found, inference, column) for column in likely),
    )
    are_bent = [z > _ROBUST_Z for z in by_column]
    if bent := dict(compress(likely.items(), are_bent)):
        columns, share = encoder.inputs_of(list(bent)), max(c.share for c in bent.values())
        subject = f"The effect of {quote_some(columns)} is curved"
        remedy = _in_words(list(compress(remedies, are_bent))[:_MOST_COLUMNS])
    elif of_fitted > _ROBUST_Z:
        columns = encoder.inputs_of(np.arange(encoder.width))[:_MOST_COLUMNS]
        share, subject = curves.reset.share, "The residuals curve with the fitted values"
        terms = "smooths, as in s(x)," if _takes_smooths(found, inference) else "splines"
        remedy = f"Add {terms} or interactions, or change the target's scale or the link"
    else:
        return []
    message = f"{subject}: a curve explains {share:.0%} of what the model misses. {remedy}."
    return [Notice("nonlinearity", message, columns)]


def _takes_smooths(found: ResidualDiagnostics, inference: Inference | None) -> bool:
    is_classical = inference is not None and inference.covariance == "classical"
    return is_classical and found.design.is_fitted_plainly and not found.design.absorbed.rank


class _Remedy(NamedTuple):
    x: str
    smooth: str | None = None  # if this model could have one in its place


def _in_words(remedies: list[_Remedy]) -> str:
    if not (own := {x: smooth for x, smooth in remedies if smooth}):
        return f"Give it a spline, as in ns({remedies[0].x}, df = 4), or a transform"
    smooths, replaced = " + ".join(own.values()), " + ".join(own)
    return f"Write {smooths} in the place of {replaced}, or give it a transform"


async def _remedy(found: ResidualDiagnostics, inference: Inference | None, column: int) -> _Remedy:
    encoder = found.design.encoder
    label = encoder.term_labels[term := encoder.term_of_column[column]]
    [part] = encoder.terms[term].parts
    if not _takes_smooths(found, inference) or sum(part in t.parts for t in encoder.terms) > 1:
        return _Remedy(str(Name(encoder.inputs_of([column])[0])))

    def fewest(values: Floats) -> Floats:
        return np.unique(values)[:DEFAULT_KNOTS]

    distinct = await Summary[WorkingRows, Floats](
        lambda rows: fewest(rows.batch.x.numeric(np.array([column]))),
        lambda a, b: fewest(np.append(a, b)),
    )
    written = str(Name(label)) if label in encoder.inputs.positions else label
    knots = f", k = {len(distinct)}" * (len(distinct) < DEFAULT_KNOTS)
    return _Remedy(written, f"s({written}{knots})")
