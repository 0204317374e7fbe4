"""An unpenalised fit within bounds and monotone terms.

A solver finds which constraints bind. What they leave is a plain model, with the held coefficients
in its offset and the tied columns added up. Its fit gives the last digits, and all the inference.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from betahat import progress
from betahat.data.arrays import Floats
from betahat.data.batch import Batch
from betahat.data.block_root import BlockRoot, Root
from betahat.data.blocks import mapped
from betahat.data.summaries import through, together
from betahat.design.constraints import Constraints
from betahat.design.design import Design
from betahat.design.roles import Needs
from betahat.diagnostics.design_checks import aliased_notices
from betahat.estimation.binding import best_within
from betahat.estimation.likelihood import not_converged, null_deviance
from betahat.estimation.predictors import linear_part, with_coefficients, with_covariance
from betahat.estimation.problems import factorise
from betahat.estimation.results import Fit, Statistics
from betahat.estimation.smoothing import refuse_smooths
from betahat.inference.estimability import Aliasing, Undetermined
from betahat.inference.face_covariance import FaceCovariance, merged
from betahat.likelihoods.families import Family
from betahat.likelihoods.links import LinkName
from betahat.likelihoods.losses import GlmLoss
from betahat.likelihoods.regions import Face, Region
from betahat.notices import Notice
from betahat.solvers.objective import Objective, TargetSums

PlainFit = Callable[[Design], Fit]


def without_absorption(needs: Needs, is_special: object) -> Needs:
    """A fit that is constrained or Firth's is no plain maximum of the likelihood."""
    return replace(needs, absorbs_under=None) if is_special else needs


def admit_constraints(design: Design, constraints: Constraints) -> None:
    if constraints:
        refuse_smooths(design, "A fit with `bounds` or `monotone`")
        constraints.shape(design)


def fit_constrained(
    design: Design, constraints: Constraints, family: Family | None, link: LinkName, fit: PlainFit
) -> Fit:
    """No `family` is a negative binomial whose θ is to be estimated."""
    region, factor = constraints.shape(design).region, design.ask(factorise(design))
    with progress.stage(0, 0.5):
        solution = best_within(design, factor, region, family, link)
    with progress.stage(0.5, 1):
        left, found = _fit_on_face(design, region, solution.coefficients[0], fit)
    whole = left.lifted(found, GlmLoss(family or found.family, link), Aliasing.of(design, factor))
    is_told = any(own.code in ("separation", "not_converged") for own in found.notices)
    if not (solution.converged or is_told):
        statistics = whole.statistics | Statistics(converged=False)
        whole = replace(whole, statistics=statistics, notices=(*whole.notices, not_converged()))
    return whole


def _fit_on_face(
    design: Design, region: Region, beta: Floats, fit: PlainFit
) -> tuple["FaceModel", Fit]:
    """Aliased columns or rounding can put the plain fit outside the region.

    All the way there from β is as good as β, so the constraint that is met first binds too.
    """
    while True:
        left = FaceModel.of(design, region.face(beta), beta)
        found = fit(left.design)
        step = left.coefficients(linear_part(found.predictor).coefficients) - beta
        if not np.isfinite(step).all() or (longest := region.longest_step(beta, step)) > 1:
            return left, found
        within = region.holding(left.face.held, beta)
        beta = within.along(beta, step, longest)
        while region.face(beta).equals(left.face):  # rounding left it just short
            longest = max(2 * longest, 1e-16)
            beta = within.along(beta, step, longest)


def rows_on_face(face: Face, values: Floats) -> Callable[[Batch], Batch]:
    """`values` are those of the held coefficients, and else 0."""

    def left(batch: Batch) -> Batch:
        offset = batch.offset + batch.x.times(values) if values.any() else batch.offset
        return replace(batch, x=merged(batch.x, face), offset=offset)

    return left


@dataclass(frozen=True)
class FaceModel:
    """The plain model that the binding constraints leave.

    Its design keeps every column's place, so the columns that are gone count as aliased.
    """

    whole: Design
    face: Face
    values: Floats  # of the held coefficients, and else 0
    design: Design

    @classmethod
    def of(cls, whole: Design, face: Face, beta: Floats) -> "FaceModel":
        values = np.where(face.held, beta, 0)
        if len(face.moving) == len(beta):
            return cls(whole, face, values, whole)
        floats = whole.size.rows * whole.encoder.row_floats
        batches = whole.limits.keep_beside(
            mapped(whole.batches, rows_on_face(face, values)), floats
        )
        return cls(whole, face, values, replace(whole, batches=batches))

    def coefficients(self, left: Floats) -> Floats:
        return np.where(self.face.held, self.values, left[self.face.leaders])

    def lifted(self, left: Fit, loss: GlmLoss, aliasing: Aliasing) -> Fit:
        """A fit to what is left, as one to the whole design."""
        if self.design is self.whole:
            return left
        notices = (own for own in left.notices if own.code != "aliased")
        separated = (self._directions(own) for own in left.undetermined if own.cause == "separated")
        fit = self._with_estimates(left, aliasing)

        async def examine(fit: Fit) -> Fit:
            assert left.examine is not None
            own = replace(fit, predictor=left.predictor, coefficients=left.coefficients)
            work = through(rows_on_face(self.face, self.values), left.examine(own))
            own, statistics = await together(work, self._against_the_null(fit.statistics, loss))
            own = self._with_diagnostics(self._with_estimates(own, aliasing))
            return replace(own, statistics=own.statistics | statistics)

        return replace(
            fit,
            notices=(*notices, *self._aliased(fit, aliasing)),
            undetermined=(*aliasing.undetermined, *separated),
            examine=examine,
        )

    def _with_estimates(self, left: Fit, aliasing: Aliasing) -> Fit:
        table = left.coefficients
        assert table is not None
        assert table.covariance is not None
        covariance = FaceCovariance.of(table.covariance, self.face)
        coefficients = self.coefficients(linear_part(left.predictor).coefficients)
        predictor = with_covariance(with_coefficients(left.predictor, coefficients), covariance)
        table = replace(
            table,
            estimates=self.coefficients(table.estimates[0])[None],
            covariance=covariance,
            unidentified=aliasing.unidentified,
        )
        return replace(left, predictor=predictor, coefficients=table)

    def _aliased(self, fit: Fit, aliasing: Aliasing) -> Iterator[Notice]:
        """A constraint may settle what the rows leave open, and then other columns are dropped."""
        assert fit.coefficients is not None
        dropped = 1 + np.flatnonzero(np.isnan(fit.coefficients.estimates[0, 1:]))
        pivots = [pivot for own in aliasing.undetermined for pivot in own.pivots]
        for notice in aliased_notices(self.whole, aliasing):
            message = (
                f"Not identified: {self.whole.name(aliasing.unidentified)[0]}. They are constant, "
                "or exact combinations of each other, so other estimates may fit as well within "
                "the constraints. The prediction for a row that breaks this pattern is arbitrary. "
                "Remove what is redundant."
            )
            yield notice if set(dropped) == set(pivots) else replace(notice, message=message)

    def _directions(self, found: Undetermined) -> Undetermined:
        directions = found.directions(len(self.values))[self.face.leaders]
        others = np.setdiff1d(np.flatnonzero(np.diff(directions.indptr)), found.pivots)
        loadings = -directions[others].toarray()
        return Undetermined.of(self.whole, found.cause, found.pivots, others, loadings)

    def _with_diagnostics(self, fit: Fit) -> Fit:
        if (rows := fit.notable_rows) is not None:
            encoded = self.whole.encoder.encode(rows.cells)
            fit = replace(fit, notable_rows=replace(rows, x=encoded.x, offset=encoded.offset))
        if (found := fit.diagnostics) is None:
            return fit
        if (model := found.working) is not None:
            coefficients, root = self.coefficients(model.coefficients), self._root(model.root)
            model = replace(model, coefficients=coefficients, root=root)
        vif = np.where(self.face.tied[1:], np.nan, found.vif)
        return replace(fit, diagnostics=replace(found, vif=vif, working=model))

    def _root(self, root: Root) -> Root:
        """Tied levels share an entry, so it moves from the diagonal to a column of its own."""
        leaders = self.face.leaders
        if not isinstance(root, BlockRoot):
            return root[leaders]
        is_tied = self.face.tied[root.own_columns]
        self.whole.limits.require_memory(
            3 * len(leaders) * int(is_tied.sum()), "Tying so many levels", "Use fewer bands."
        )
        shared = (leaders[:, None] == root.own_columns[is_tied]) * root.own[is_tied]
        rest = np.hstack([shared, root.rest[leaders]])
        return BlockRoot(root.own_columns[~is_tied], root.own[~is_tied], rest, root.n_formed)

    async def _against_the_null(self, figures: Statistics, loss: GlmLoss) -> Statistics:
        """The null model lacks the held coefficients, which are in the offset of what is left."""
        whole = self.whole
        if not self.values.any():
            return Statistics()
        if "r_squared" not in figures:
            targets = await TargetSums.summary(loss)
            objective = Objective(whole.batches, whole.size, targets, loss, whole.limits)
            return Statistics(null_deviance=await null_deviance(objective, whole.intercept))
        columns = await whole.column_moments()
        null = np.float64(columns.null_squares(intercept=whole.intercept))
        df_null = figures["df_residual"] + figures["df_model"]
        return Statistics(
            null_deviance=null,
            r_squared=1 - figures["deviance"] / null,
            adj_r_squared=1 - figures["dispersion"] * df_null / null,
            f_statistic=np.nan,
            f_p_value=np.nan,
        )
