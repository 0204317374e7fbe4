"""Examines an unpenalised fit: its diagnostics, and the warnings that they justify.

A warning needs a real effect as well as a small p-value, or every large table would get them all.
One fault often sets off several, so they are ordered with the likeliest cause first.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, stdtr

from betahat.arrays import Floats, Ints, row_norms
from betahat.batch import affine
from betahat.blocks import Blocks, mapped, top, total
from betahat.design.design import Design
from betahat.design.syntax import Name
from betahat.errors import quote, quote_some
from betahat.inference.collinearity import collinearity_notices, variance_inflation
from betahat.inference.curves import Curve, Curves
from betahat.inference.diagnostics import Diagnostics, Influential
from betahat.inference.influence import WorkingModel, WorkingRows
from betahat.inference.residual_tests import (
    BreuschPagan,
    Shape,
    breusch_pagan,
    durbin_watson,
    residual_shape,
)
from betahat.inference.sandwich import Inference
from betahat.notices import Notice
from betahat.solvers.triangle import Triangle, condition_number

_SIGNIFICANT = 1e-3
_REAL_SHARE = 0.01
_ROBUST_Z = 3
_FEW_CLUSTERS = 30
_LISTED_ROWS = 10


@dataclass(frozen=True)
class _Finding:
    evidence: float  # about twice the log-likelihood that mending it would gain
    notice: Notice


def examine(
    design: Design, inference: Inference, triangle: Triangle, model: WorkingModel | None
) -> tuple[Diagnostics, list[Notice]]:
    """`triangle` is under the working weights. Without a `model`, only the design is examined."""
    vif = variance_inflation(triangle)
    condition = condition_number(triangle.upper)
    first = list(aliased_notices(design, triangle))
    last = [*collinearity_notices(design, triangle, vif), *_few_clusters(design, inference)]
    if model is None or not model.rank or not model.df_residual > 0 or not model.deviance > 0:
        return Diagnostics(vif, condition, {}), first + last
    check = _ResidualCheck(design, inference, triangle, model)
    diagnostics = Diagnostics(vif, condition, check.tests(), check.influential(), model)
    return diagnostics, [*first, *check.notices(), *last]


def aliased_notices(design: Design, triangle: Triangle) -> Iterator[Notice]:
    aliased = np.append(False, ~triangle.kept[1:])
    if aliased.any():
        names, columns = design.name(aliased)
        remedy = "Remove what is redundant"
        if design.width >= design.size.rows:
            remedy = "There are more columns than rows: use a penalty"
        yield Notice(
            "aliased",
            f"No estimate for {names}: constant, or an exact combination of earlier terms. "
            f"{remedy}, since predictions ignore such terms.",
            columns,
        )


def _few_clusters(design: Design, inference: Inference) -> Iterator[Notice]:
    for column in inference.groups:
        if (count := len(design.groups[column])) < _FEW_CLUSTERS:
            yield Notice(
                "few_clusters",
                f"Column {quote(column)} has {count} clusters. With under {_FEW_CLUSTERS}, the "
                "errors tend to be too small. Read the p-values as optimistic, or gather more.",
                (column,),
            )


class _ResidualCheck:
    def __init__(
        self, design: Design, inference: Inference, triangle: Triangle, model: WorkingModel
    ) -> None:
        self._design, self._model, self._triangle = design, model, triangle
        self._n = design.size.observations
        self._robust = inference.covariance != "classical"
        self._family = model.loss.family
        self._rows: Blocks[WorkingRows] = design.limits.keep(
            mapped(design.batches, model.rows), design.size.rows * (model.rank + 6)
        )
        self._sigma = float(np.sqrt(model.dispersion))
        self._curves = Curves(design, model, triangle, self._rows)
        self._shape = residual_shape(self._rows, self._sigma)
        self._remote = top(
            self._rows, lambda r: (r.leverage, r.batch.rows, r.batch.x), _LISTED_ROWS
        )
        self._variance: BreuschPagan | None = None
        if self._family.name == "gaussian":
            self._variance = breusch_pagan(self._rows, triangle, self._sigma)

    def tests(self) -> dict[str, tuple[float, float]]:
        tests = {"reset": self._curves.reset.test}
        if self._variance is not None:
            normality = self._shape.jarque_bera()
            tests = {"breusch_pagan": self._variance.test, **tests, "jarque_bera": normality}
        if self._rows.reduce(lambda r: bool((r.batch.copies == 1).all()), min):
            tests["durbin_watson"] = durbin_watson(self._rows, int(self._n), self._sigma)
        return {name: (test.statistic, test.p_value) for name, test in tests.items()}

    def influential(self) -> Influential:
        def figures(rows: WorkingRows) -> tuple[Floats, Ints, Floats, Floats]:
            # A row that the fit passes through has no Cook's distance, but could not weigh more.
            distance = np.nan_to_num(self._model.cooks_distance(rows), nan=np.inf)
            return distance, rows.batch.rows, rows.leverage, self._model.studentized(rows)

        return Influential(*top(self._rows, figures, _LISTED_ROWS), self._remote[1])

    def notices(self) -> list[Notice]:
        """Faults of structure, by their evidence; then of the errors' distribution.

        Outliers count as a cause only if the distribution looks right without them.
        """
        outliers, shape_without = self._outliers()
        structural = [*self._nonlinearity(), *self._heteroscedasticity()]
        distribution = list(self._distribution(self._shape))
        consequences = []
        if any(self._distribution(shape_without)):
            consequences = [finding.notice for finding in outliers]
        else:
            structural += outliers
        causes = [finding.notice for finding in sorted(structural, key=lambda f: -f.evidence)]
        return [*self._high_leverage(), *causes, *distribution, *consequences]

    def _high_leverage(self) -> Iterator[Notice]:
        leverage, numbers, x = self._remote
        high = leverage > max(0.5, 3 * self._model.rank / self._n)
        if high.any():
            # The coefficient that depends most on the row, in units of its standard error.
            root = self._model.root
            pull = np.abs(root @ affine(x[:1], root)[0])[1:] / row_norms(root[1:])
            columns = (
                self._design.encoder.inputs_of([int(np.nan_to_num(pull).argmax())])
                if len(pull)
                else ()
            )
            yield Notice(
                "high_leverage",
                f"The fit rests on {_rows(numbers[high])} (leverage up to {leverage[0]:.2f}), "
                f"far from the others in {quote_some(columns) or 'weight'}. Check those values, "
                "and fit again without them to see what changes.",
                columns,
            )

    def _outliers(self) -> tuple[list[_Finding], Shape]:
        """By Bonferroni's bound. Also gives the shape of the residuals of all other rows."""
        model, estimated = self._model, self._family.estimates_dispersion
        surprise = model.studentized if estimated else model.deletion_residual
        df = model.df_residual - 1 if estimated else np.inf

        def figures(rows: WorkingRows) -> tuple[Floats, Ints, Floats, Floats]:
            sizes = np.nan_to_num(np.abs(surprise(rows)))
            return sizes, rows.batch.rows, rows.pearson / self._sigma, rows.batch.copies

        sizes, numbers, pearson, copies = top(self._rows, figures, _LISTED_ROWS)
        odd = 2 * self._n * stdtr(df, -sizes) < _SIGNIFICANT
        if not odd.any():
            return [], self._shape
        target = self._design.target
        notice = Notice(
            "outlier",
            f"{quote(target.label)} is far from the fit in {_rows(numbers[odd])} (studentized "
            f"residual up to {sizes[0]:.3g}). Check for a mistake in the data, and fit again "
            "without to see what changes.",
            target.inputs.names,
        )
        evidence = self._n * np.log1p(np.sum(sizes[odd] ** 2) / self._n)
        rest = Shape(self._shape.sums - Shape.of(pearson[odd], copies[odd]).sums)
        return [_Finding(evidence - 2 * odd.sum() * np.log(self._n), notice)], rest

    def _nonlinearity(self) -> Iterator[_Finding]:
        curves = self._curves

        def is_real(curve: Curve, tries: int) -> bool:
            significant = curve.test.p_value * tries < _SIGNIFICANT and curve.share > _REAL_SHARE
            return significant and curves.robust_z(curve) > _ROBUST_Z

        bent = {at: curve for at, curve in curves.by_column if is_real(curve, curves.n_columns)}
        found = [*bent.values(), *([curves.reset] if is_real(curves.reset, 1) else [])]
        if not found:
            return
        share = max(curve.share for curve in found)
        encoder = self._design.encoder
        if bent:
            columns = encoder.inputs_of(list(bent))
            remedy = f"Give it a spline, as in ns({Name(columns[0])}, df = 4), or a transform"
            subject = f"The effect of {quote_some(columns)} is curved"
        else:
            columns = encoder.inputs_of(np.arange(encoder.width))[:_LISTED_ROWS]
            remedy = "Add splines or interactions, or change the target's scale or the link"
            subject = "The residuals curve with the fitted values"
        message = f"{subject}: a curve explains {share:.0%} of what the model misses. {remedy}."
        yield _Finding(-self._n * np.log1p(-share), Notice("nonlinearity", message, columns))

    def _heteroscedasticity(self) -> Iterator[_Finding]:
        if self._variance is None or self._robust:
            return
        statistic, p_value = self._variance.test
        if p_value < _SIGNIFICANT and statistic > _REAL_SHARE * self._n:
            strength = np.abs(self._variance.correlations[1:])
            leading = np.argsort(-strength)[: min(np.sum(strength > 0.7 * strength.max()), 3)]
            columns = self._design.encoder.inputs_of(leading)
            message = (
                f"The errors' variance changes with {quote_some(columns)}, so the standard errors "
                "and intervals are wrong. Set `covariance: hc3`, give `weights`, or model the "
                "target's logarithm."
            )
            yield _Finding(statistic, Notice("heteroscedasticity", message, columns))

    def _distribution(self, shape: Shape) -> Iterator[Notice]:
        columns = self._design.target.inputs.names
        if self._family.name == "gaussian":
            skew, excess = shape.skew_and_excess_kurtosis()
            if shape.jarque_bera().p_value < 1e-6 and (abs(skew) > 1 or excess > 2):
                yield Notice(
                    "non_normal_residuals",
                    f"The residuals are far from normal (skew {skew:.2g}, excess kurtosis "
                    f"{excess:.3g}), so prediction intervals are unreliable, as are p-values on "
                    "few rows. Transform the target, or fit a `glm` of a fitting family.",
                    columns,
                )
        elif not self._family.estimates_dispersion and not self._robust and self._has_counts():
            df = self._model.df_residual
            if shape.sums[2] > 1.5 * df and chdtrc(df, shape.sums[2]) < _SIGNIFICANT:
                other = ", or `family: negative_binomial`" if self._family.name == "poisson" else ""
                yield Notice(
                    "overdispersion",
                    f"The target varies {shape.sums[2] / df:.3g} times as much as the family "
                    f"allows, so the standard errors are too small. Set `covariance: hc3`{other}.",
                    columns,
                )

    def _has_counts(self) -> bool:
        """A target that is only ever 0 or 1 cannot be overdispersed."""
        return self._rows.reduce(lambda r: bool((r.batch.y * (1 - r.batch.y)).any()), max)


def _rows(numbers: Ints) -> str:
    return f"row {numbers[0]}" if len(numbers) == 1 else f"rows {quote_some(numbers.tolist())}"
