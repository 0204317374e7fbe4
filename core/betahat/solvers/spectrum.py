"""The singular value decomposition behind every fit with an L2 penalty alone."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import svd
from scipy.linalg.lapack import dgejsv

from betahat.arrays import Floats

_GRADED = 1e4  # columns this different in length would cost the usual algorithm as many digits


class Spectrum(NamedTuple):
    """matrix = left·diag(values)·rightᵀ, without the directions that are only rounding."""

    left: Floats
    values: Floats
    right: Floats


def spectrum(matrix: Floats) -> Spectrum:
    lengths = np.linalg.norm(matrix, axis=0)
    used = lengths > 0
    if not used.any():
        return Spectrum(np.empty((len(matrix), 0)), np.empty(0), np.empty((len(lengths), 0)))
    decompose = _jacobi if lengths.max() > _GRADED * lengths[used].min() else _usual
    left, values, used_right = decompose(matrix[:, used])
    real = values > 1e-14 * np.linalg.norm(used_right * lengths[used, None], axis=0)
    right = np.zeros((len(lengths), real.sum()))
    right[used] = used_right[:, real]
    return Spectrum(left[:, real], values[real], right)


def _usual(matrix: Floats) -> Spectrum:
    left, values, right = svd(matrix, full_matrices=False, check_finite=False)
    return Spectrum(left, values, right.T)


def _jacobi(matrix: Floats) -> Spectrum:
    """Slower, but each value keeps its digits however the columns are scaled."""
    tall = len(matrix) >= matrix.shape[1]
    values, left, right, work, _, _ = dgejsv(matrix if tall else matrix.T, joba=2, jobr=0, jobp=0)
    values = values * (work[0] / work[1])
    return Spectrum(left, values, right) if tall else Spectrum(right, values, left)
