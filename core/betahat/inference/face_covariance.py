"""The covariance of a constrained fit, which takes the constraints that bind as given."""

from dataclasses import replace

import numpy as np

from betahat.data.arrays import Bools, Floats, Ints
from betahat.data.coded_matrix import CodedMatrix
from betahat.data.codes import NO_COLUMN
from betahat.data.matrix import DenseMatrix, DesignMatrix
from betahat.inference.covariance import Covariance, Test
from betahat.likelihoods.regions import Face
from betahat.state import stored


def merged(x: DesignMatrix, face: Face) -> DesignMatrix:
    """Tied columns are added to their leader's. They and the held ones are left as zeros."""
    is_gone = face.held | (face.leaders != np.arange(len(face.held)))
    if isinstance(x, CodedMatrix):
        places = np.append(0, np.where(face.held, NO_COLUMN, face.leaders)[1:])
        codes, numbers = x.codes.moved(places, x.codes.width), x.numbers.copy(order="K")
        _merge(numbers, x.places, face.leaders, is_gone)
        return replace(x, codes=codes, numbers=numbers)
    values = x.dense().copy(order="K")
    _merge(values, 1 + np.arange(x.width), face.leaders, is_gone)
    return DenseMatrix(values)


def _merge(values: Floats, places: Ints, leaders: Ints, is_gone: Bools) -> None:
    for at in np.flatnonzero(leaders[places] != places):
        values[:, places.searchsorted(leaders[places[at]])] += values[:, at]
    values[:, is_gone[places]] = 0


@stored("face_covariance")
class FaceCovariance(Covariance):
    """A coefficient that is held or tied has no error of its own, as its estimate is not normal.

    In a prediction or a test, a held one is a constant, and tied ones are a single coefficient.
    """

    left: Covariance = None  # type: ignore[assignment]  # of the fit to the `merged` columns
    held: Bools = None  # type: ignore[assignment]
    leaders: Ints = None  # type: ignore[assignment]

    @classmethod
    def of(cls, left: Covariance, face: Face) -> "FaceCovariance":
        root, unknown = left.root[face.leaders], left.unknown[face.leaders]
        diverging = None if left.diverging is None else left.diverging[face.leaders]
        return cls(root, unknown, left.df, diverging, left, face.held, face.leaders)

    @property
    def face(self) -> Face:
        return Face(self.held, self.leaders)

    def without_errors(self) -> Covariance:
        return self.of(self.left.without_errors(), self.face)

    def scaled(self, factor: float) -> Covariance:
        return self.of(self.left.scaled(factor), self.face)

    def std_errors(self) -> Floats:
        return np.where(self.held | self.face.tied, np.nan, self.left.std_errors())

    def errors_of(self, x: DesignMatrix) -> Floats:
        return self.left.errors_of(merged(x, self.face))

    def of_combinations(self, among: Ints, combinations: Floats) -> Covariance:
        """One that the constraints fix has no error, rather than one of 0."""
        moves = self.face.spanning[among]
        used = np.unique(moves.indices)
        own, sizes = combinations @ moves[:, used], np.abs(combinations) @ moves[:, used]
        own = np.where(np.abs(own) > 1e-12 * sizes, own, 0)
        found = self.left.of_combinations(self.face.moving[used], own)
        is_fixed = combinations.any(axis=1) & ~own.any(axis=1)
        return replace(found, unknown=found.unknown | is_fixed)

    def matrix(self, among: Bools) -> Floats:
        is_bound = (self.held | self.face.tied)[among]
        return np.where(is_bound | is_bound[:, None], np.nan, self.left.matrix(among))

    def whitened(self, among: Ints, values: Floats) -> Floats | None:
        is_bound = (self.held | self.face.tied)[among].any()
        return None if is_bound else self.left.whitened(among, values)

    def wald(self, estimates: Floats, among: Ints, open_directions: Floats) -> tuple[int, Test]:
        """Of those among them that can move. No such test says that a held one is not 0."""
        moves = np.isin(among, self.face.moving)
        count, test = self.left.wald(estimates, among[moves], open_directions[moves])
        return count, Test() if estimates[among[self.held[among]]].any() else test

    def rows(self, among: Ints) -> Floats:
        leaders, places = np.unique(self.leaders[among], return_inverse=True)
        return self.left.rows(leaders)[places]
