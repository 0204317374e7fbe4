"""The checks that need no residuals: aliasing, variance inflation and the number of clusters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array, diags_array

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.batch import Batch
from betahat.data.coded_matrix import CodedMatrix
from betahat.data.summaries import summed
from betahat.design.design import Design
from betahat.errors import quote, quote_some
from betahat.inference.covariance import Covariance, IndefiniteCovariance
from betahat.inference.estimability import Aliasing
from betahat.inference.sandwich import Inference
from betahat.notices import Notice
from betahat.solvers.block_factor import BlockFactor, Factorisation
from betahat.solvers.cholesky import solve_damped
from betahat.solvers.r_factor import RFactor, upper_of

_FEW_CLUSTERS = 30
_FEW_CARRYING = 3.9  # clusters: with up to three treated, a 5% test rejects a fifth of true nulls
_BUCKETS = 256  # of clusters, so that the sums do not grow with their number; a power of 2
_INFLATED = 10


def aliased_notices(design: Design, aliasing: Aliasing) -> Iterator[Notice]:
    if not aliasing.undetermined:
        return
    dropped, involved = np.zeros((2, design.width + 1), np.bool_)
    for directions in aliasing.undetermined:
        dropped[directions.pivots] = involved[directions.pivots] = True
        involved[directions.others] = True
    sentences = []
    if aliasing.bases.any():
        names, _ = design.name(aliasing.bases)
        sentences.append(f"No estimate for {names}: the base that `base_levels` asks for.")
    if (redundant := dropped & ~aliasing.bases).any():
        names, _ = design.name(redundant)
        terms = "other terms" + " and absorbed factors" * bool(design.absorbed.rank)
        sentences.append(f"No estimate for {names}: constant, or an exact combination of {terms}.")
    if (arbitrary := aliasing.unidentified & ~dropped).any():
        names, _ = design.name(arbitrary)
        sentences.append(
            f"Not identified either: {names}. Their estimates and p-values would be others if "
            "another column had been dropped."
        )
    sentences.append("The prediction for a row that breaks this pattern is arbitrary.")
    if design.width >= design.size.rows:
        sentences.append("There are more columns than rows: use a penalty.")
    elif redundant.any():
        sentences.append("Remove what is redundant.")
    columns = sorted(design.name(involved)[1], key=design.encoder.inputs.positions.__getitem__)
    yield Notice("aliased", " ".join(sentences), tuple(columns))


def indefinite_notices(
    design: Design, inference: Inference, covariance: Covariance
) -> Iterator[Notice]:
    if not isinstance(covariance, IndefiniteCovariance):
        return
    which = "some combinations of the coefficients"
    if covariance.lacking.any():
        lacking = np.logical_or.reduce(covariance.lacking.reshape(-1, design.width + 1))
        which = f"{design.name(lacking)[0]}, and {which}"
    yield Notice(
        "indefinite_covariance",
        f"Clustering by both of {quote_some(inference.clusters)} gives no positive variance for "
        f"{which}. Those have no error, interval or test, and the other errors may be too small. "
        "Absorb any factor that is also a cluster, as in `y ~ x | year`, or cluster by one column.",
        inference.clusters,
    )


async def cluster_notices(design: Design, column: str, kept: Bools) -> list[Notice]:
    """Over batches. A fit takes up most of the noise in the few clusters that carry a column.

    With each cluster's share s of the column's sum of squares, 1/Σs² of them do in effect.
    """
    means = design.ask(design.column_moments()).mean[:-1]

    def by_bucket(batch: Batch) -> tuple[Any]:
        x, weights, buckets = batch.x, batch.weights, batch.groups[column] & (_BUCKETS - 1)
        if isinstance(x, CodedMatrix):  # centring would fill in the zeros
            members = csr_array((weights, (buckets, np.arange(len(x)))), (_BUCKETS, len(x)))
            return (members @ x.sparse()[:, 1:].power(2),)
        sums = np.zeros((_BUCKETS, x.width))
        for at, values in enumerate(x.dense().T):
            sums[:, at] = np.bincount(buckets, weights * (values - means[at]) ** 2, _BUCKETS)
        return (sums,)

    (squares,) = await summed(by_bucket)
    shares = csr_array(squares) @ diags_array(1 / squares.sum(axis=0))
    count, sentences = len(design.groups[column]), []
    is_narrow = kept[1:] & (1 / shares.power(2).sum(axis=0) < min(_FEW_CARRYING, count / 4))
    if count < _FEW_CLUSTERS:
        sentences.append(
            f"Column {quote(column)} has {count} clusters. With under {_FEW_CLUSTERS}, the errors "
            "tend to be too small. Read the p-values as optimistic, or gather more."
        )
    if is_narrow.any():
        sentences.append(
            f"In effect, under four clusters of {quote(column)} carry "
            f"{design.name(np.append(False, is_narrow))[0]}. Such a coefficient's clustered error "
            "can be many times too small, so do not use its test or interval. Absorb a factor that "
            "is nested in the clusters, as in `y ~ x | firm`."
        )
    return [Notice("few_clusters", " ".join(sentences), (column,))] if sentences else []


def collinearity_notices(design: Design, r_factor: Factorisation) -> Iterator[Notice]:
    """Which features the others nearly determine.

    Powers, splines, levels and interactions inflate each other harmlessly. So this leaves out the
    terms of several inputs, groups the rest by their input, and judges each group g by Fox and
    Monette's generalised VIF, per column. For the correlations C, that is det(C_gg)·det((C⁻¹)_gg).
    """
    if not (r_factor.variance_inflation() > _INFLATED).any():
        return
    if isinstance(r_factor, BlockFactor):
        inflation = _by_block_factor(design, r_factor)
    else:
        inflation = _by_r_factor(design, r_factor)
    if names := sorted(
        (n for n in inflation if inflation[n] > _INFLATED), key=inflation.__getitem__
    ):
        penalty = ", or add a penalty: by `ridge` in place of `ols`, or else by `model.penalty`"
        yield Notice(
            "collinearity",
            f"The other features nearly determine {quote_some(names[::-1])} (variance inflated up "
            f"to {inflation[names[-1]]:,.0f} times), so single coefficients are unstable, though "
            "predictions may be fine. Drop or combine such features"
            f"{penalty * design.takes_a_penalty}.",
            tuple(names[::-1]),
        )


def _groups(design: Design, kept: Bools) -> dict[str, Ints]:
    """By input, the kept columns of X that read no other. None if there is only one such."""
    groups: dict[str, Ints] = {}
    for span in design.encoder.spans:
        if len(columns := span.start + np.flatnonzero(kept[1:][span])):
            match design.encoder.inputs_of(columns[:1]):
                case (name,):
                    groups[name] = np.append(groups.get(name, columns[:0]), columns + 1)
    return groups if len(groups) > 1 else {}


def _implied_intercept(design: Design) -> slice | None:
    """In `0 + g + x` the levels of g sum to an intercept, so it is judged as `g + x`."""
    for layout, span in zip(design.encoder.layouts, design.encoder.spans, strict=True):
        match layout.members:
            case [member] if member.is_factor and not member.drops_base:
                return slice(span.start + 1, span.stop + 1)
    return None


def _by_r_factor(design: Design, r_factor: RFactor) -> dict[str, float]:
    if not r_factor.kept[0] and (levels := _implied_intercept(design)):
        columns = r_factor.padded(r_factor.upper.T)
        columns[0] = columns[levels].sum(axis=0)
        r_factor = RFactor.of(upper_of(np.vstack([columns, np.zeros(r_factor.rank)]).T))
    if not (groups := _groups(design, r_factor.kept)):
        return {}
    places = np.cumsum(r_factor.kept[1:]) - 1
    root = r_factor.correlation_root()[:, places[np.concatenate(list(groups.values())) - 1]]
    upper = upper_of(root.copy())
    inverse = solve_triangular(upper, np.eye(len(upper)), check_finite=False)
    inflation, start = {}, 0
    for name, members in groups.items():
        own = slice(start, start + len(members))
        start = own.stop
        sizes = (
            upper_of(root[:, own].copy()).diagonal() * upper_of(inverse[own].T.copy()).diagonal()
        )
        inflation[name] = float(np.exp(2 * np.log(np.abs(sizes)).mean()))
    return inflation


def _by_block_factor(design: Design, factor: BlockFactor) -> dict[str, float]:
    """The long factor's diagonal cancels, which leaves determinants of the other columns alone."""
    kept, gram = factor.kept.copy(), factor.moments.gram
    if not kept[0] and (levels := _implied_intercept(design)):
        kept[0], kept[levels.start + np.flatnonzero(kept[levels])[-1:]] = True, False
    if not (groups := _groups(design, kept)):
        return {}
    columns = np.concatenate([np.flatnonzero(kept[:1]), *groups.values()])
    is_own = np.isin(columns, factor.basis.own_columns)
    own, rest = columns[is_own], columns[~is_own]
    border = gram[rest][:, own].toarray() / np.sqrt(gram.diagonal()[own])
    corner = gram[rest][:, rest].toarray()
    schur = corner - border @ border.T
    inverse, is_one = solve_damped(schur, np.eye(len(rest))), rest == 0

    def log_det(matrix: Floats, among: Bools) -> float:
        return float(np.linalg.slogdet(matrix[np.ix_(among, among)])[1])

    inflation = {}
    for name, members in groups.items():
        among = np.isin(rest, members)
        if among.sum() == len(members):
            size = log_det(corner, among | is_one) + log_det(inverse, among)
        else:
            size = log_det(schur, among | is_one) + log_det(corner, ~among)
            size -= log_det(schur, among | ~among)
        inflation[name] = float(np.exp((size - log_det(corner, is_one)) / len(members)))
    return inflation
