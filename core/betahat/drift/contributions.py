"""What each input adds to the linear predictor, where that is a sum of one part an input."""

from dataclasses import dataclass

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.matrix import DesignMatrix
from betahat.encoding.encoder import Encoder
from betahat.encoding.expressions import Expression, positions_read
from betahat.estimation.predictors import Explains, Linear, Predictor, shares

_LEVELS_A_ROW = 8  # listing a row's entries costs as much as summing over so many levels


@dataclass(frozen=True)
class Contributions:
    coefficients: Floats
    owners: Ints  # of each column of X: its one input, or else the number of inputs
    offsets: list[tuple[int, Expression]]  # those that read one input
    is_additive: Bools  # by input: whether no term or offset reads it together with another
    keeps_codes: bool

    @classmethod
    def of(cls, encoder: Encoder, predictor: Predictor) -> "Contributions | None":
        if (coefficients := _coefficients(predictor)) is None:
            return None
        nobody = len(encoder.inputs.names)
        is_additive = np.ones(nobody, np.bool_)

        def owner(reads: set[int]) -> int:
            if len(reads) == 1:
                return min(reads)
            is_additive[list(reads)] = False
            return nobody

        reads = (set(encoder.reads(term)) for term in encoder.terms)
        of_terms = np.fromiter(map(owner, reads), np.intp)
        offsets = [(owner(positions_read(own)), own) for _, own in encoder.offsets]
        return cls(
            coefficients,
            np.append(nobody, of_terms[encoder.term_of_column]),
            [(at, own) for at, own in offsets if at != nobody],
            is_additive,
            encoder.keeps_codes,
        )

    def sums(self, x: DesignMatrix, cells: Floats, weights: Floats) -> Floats:
        """By input. `x` was made from the `cells`."""
        size = len(self.is_additive) + 1
        if (
            self.keeps_codes and _LEVELS_A_ROW * len(x) < x.width
        ):  # so that the number of levels is no matter
            entries = x.sparse().tocoo()
            products = entries.data * weights[entries.row] * self.coefficients[entries.col]
            sums = np.bincount(self.owners[entries.col], products, size)
        else:
            sums = np.bincount(self.owners, x.transposed_times(weights) * self.coefficients, size)
        by_input = sums[:-1].astype(np.float64)
        for position, offset in self.offsets:
            by_input[position] += weights @ offset(cells)
        return by_input


def _coefficients(predictor: Predictor) -> Floats | None:
    """An average of models has a linear predictor only if no link stands between."""
    if isinstance(predictor, Explains):
        return predictor.coefficients
    parts = []
    for share, member in shares(predictor):
        if not isinstance(member, Linear) or member.link != "identity":
            return None
        parts.append(share * member.coefficients)
    return np.asarray(np.sum(parts, axis=0))
