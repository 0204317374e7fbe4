"""Fits with absorbed factors, as plain fits to what those factors leave of the other columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from betahat.data.arrays import Floats, Ints
from betahat.data.batch import Batch
from betahat.data.blocks import block_rows
from betahat.data.coded_matrix import coded
from betahat.data.matrix import DenseMatrix
from betahat.data.moments import ColumnMoments
from betahat.data.summaries import Summary, all_together
from betahat.design.design import AbsorbedCounts, Design
from betahat.estimation.predictors import linear_part, with_coefficients, with_covariance
from betahat.estimation.results import Fit
from betahat.inference.estimability import Cause, Undetermined
from betahat.solvers.absorption import Absorption
from betahat.solvers.r_factor import RFactor, gram_factor, qr_factor

_MOSTLY_EXPLAINED = 1e-6  # with less of its squares left, a column needs its effects refined
_ROUNDING = 1e3  # what the effects may leave of a column, over what a QR decomposition would
_NEGLIGIBLE = 1e-7  # as a share of a direction


@dataclass(frozen=True)
class Within:
    whole: Design
    absorption: Absorption
    effects: Floats  # by column of X: those of the levels on each other column, and on y
    mixing: Floats | None  # makes each aliased column exactly the combination that it is
    design: Design  # the other columns, less those effects. Those on y are in its offset.

    @classmethod
    def of(cls, whole: Design, columns: ColumnMoments, clusters: Sequence[str] = ()) -> "Within":
        width = whole.encoder.regressors.width
        means, squares = (np.append(v[:width], v[-1]) for v in (columns.mean, columns.squares))
        factors = [slice(own.start + 1, own.stop + 1) for _, own in whole.encoder.absorbed]  # in X
        absorption = whole.ask(Absorption.measure(factors, means))
        counts = AbsorbedCounts(absorption.rank, _counted_beside(whole, absorption, clusters))
        whole, effects = replace(whole, absorbed=counts), absorption.effects()
        design = within_design(whole, effects, None)
        moments = design.ask(design.moments())
        has_enough_left = (
            moments and (moments.scatter.diagonal() > _MOSTLY_EXPLAINED * squares).all()
        )
        if moments and has_enough_left and gram_factor(moments, intercept=False) is not None:
            return cls(whole, absorption, effects, None, design)

        effects = absorption.refined(whole.batches, effects)
        design = within_design(whole, effects, None)
        lengths = np.sqrt(_ROUNDING**2 * squares + columns.weight * means**2)
        r_factor = RFactor.swept(qr_factor(design.batches, intercept=False), np.append(0, lengths))
        if not len(r_factor.aliased):
            return cls(whole, absorption, effects, None, design)
        mixing = np.eye(width + 1)
        mixing[:, r_factor.aliased] = r_factor.padded(r_factor.aliases)
        return cls(
            whole,
            absorption,
            effects,
            mixing[1:, 1:],
            within_design(whole, effects, mixing[1:, 1:]),
        )

    def coefficients(self, slopes: Floats) -> Floats:
        """Of the whole design, from those of the within design."""
        coefficients = self.absorption.normalised(self.effects @ np.append(-slopes[1:], 1))
        coefficients[: len(slopes)] = slopes
        return coefficients

    def lifted(self, fit: Fit) -> Fit:
        """A fit to the within design, as one to the whole. Its table of coefficients stays."""
        coefficients = self.coefficients(linear_part(fit.predictor).coefficients)
        predictor = with_covariance(with_coefficients(fit.predictor, coefficients), None)
        examine = fit.examine

        async def examine_within(fit: Fit) -> Fit:
            assert examine is not None
            return replace(self.design.ask(examine(fit)), predictor=predictor)

        undetermined = [*map(self._lifted, fit.undetermined)]
        undetermined += open_levels(self.whole, self.absorption, "not_estimable")
        return replace(
            fit, predictor=predictor, undetermined=tuple(undetermined), examine=examine_within
        )

    def _lifted(self, found: Undetermined) -> Undetermined:
        """The levels make up for whatever the direction does to the means of the other columns."""
        directions = found.directions(self.design.width + 1).toarray()
        levels = -self.effects[:, :-1] @ directions[1:]
        columns = self.whole.ask(self.whole.column_moments())
        sizes = np.hypot(columns.mean, columns.deviation)[: self.design.width] @ abs(directions[1:])
        levels[np.abs(levels) < 1e-12 * sizes] = 0
        levels[found.others] = -found.loadings
        return Undetermined.of(
            self.whole, found.cause, found.pivots, np.arange(len(levels)), -levels
        )


def within_design(whole: Design, effects: Floats, mixing: Floats | None) -> Design:
    encoder = whole.encoder.regressors

    def within(batch: Batch) -> Iterator[Batch]:
        for part in batch.split(block_rows(encoder.width)):
            x = coded(part.x)
            explained = x.codes.times(effects)
            left = np.subtract(x.numbers, explained[:, :-1], order="F")
            left = left if mixing is None else left @ mixing
            yield replace(part, x=DenseMatrix(left), offset=part.offset + explained[:, -1])

    floats = whole.size.rows * (encoder.width + 1)
    batches = whole.limits.keep_beside(whole.batches.flat_map(within), floats)
    # A row's leverage would need the inverse of all the levels' Gram matrix.
    return replace(whole, batches=batches, encoder=encoder, checks_residuals=False)


def open_levels(design: Design, absorption: Absorption, cause: Cause) -> list[Undetermined]:
    """Of factors that fall into groups with no row between, as firms that no worker links do."""
    if (direction := absorption.open_direction()) is None:
        return []
    pivot = np.abs(direction).argmax(0, keepdims=True)
    loadings = -direction / direction[pivot]
    loadings[pivot] = 0
    found = Undetermined.of(design, cause, pivot, np.arange(len(loadings)), loadings[:, None])
    return [replace(found, tolerances=np.array([_NEGLIGIBLE]))]


def _counted_beside(design: Design, absorption: Absorption, clusters: Sequence[str]) -> int:
    """As in fixest: an intercept, and the other levels of each factor nested in none of them."""
    if not clusters:
        return absorption.rank

    nested = design.ask(all_together(_nested(absorption, column) for column in clusters))
    unnested = compress(absorption.factors, ~np.any(nested, axis=0))
    return 1 + sum(int(np.count_nonzero(absorption.weights[own])) - 1 for own in unnested)


async def _nested(absorption: Absorption, column: str) -> list[bool]:
    """For each factor, whether each of its levels lies within one of this column's clusters."""

    def of_batch(batch: Batch) -> tuple[Floats, Floats]:
        codes, cluster = coded(batch.x).codes, batch.groups[column]
        least, most = np.full((2, codes.width), [[np.inf], [-np.inf]])
        for part in codes.parts:
            low, high = np.full((2, part.book.size), [[np.iinfo(np.int64).max], [-1]])
            np.minimum.at(low, part.codes, cluster)
            np.maximum.at(high, part.codes, cluster)
            columns: Ints
            for columns in part.book.columns:
                np.minimum.at(least, columns, low.astype(np.float64))
                np.maximum.at(most, columns, high.astype(np.float64))
        return least, most

    least, most = await Summary(
        of_batch, lambda a, b: (np.minimum(a[0], b[0]), np.maximum(a[1], b[1]))
    )
    return [not (least[own] < most[own]).any() for own in absorption.factors]
