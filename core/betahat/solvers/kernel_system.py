"""Exact kernel ridge: (K + ridge·W⁻¹)·α + b = y, with Σα = 0 if there is an intercept b."""

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs

from betahat import progress
from betahat.arrays import Floats
from betahat.blocks import spans
from betahat.errors import DataError, OptionError
from betahat.kernels import Kernel

_PANEL_ROWS = 256


def weighted_kernel(kernel: Kernel, z: Floats, roots: Floats) -> Floats:
    """The upper triangle of √W·K·√W in Fortran order, as LAPACK takes it without a copy."""
    matrix = np.zeros((len(z), len(z)))

    def fill(rows: slice) -> None:
        panel = kernel(z[rows], z[: rows.stop])
        if not np.isfinite(panel).all():
            raise DataError("The kernel's values overflow. Set `standardize`, or lower `degree`.")
        matrix[rows, : rows.stop] = panel * roots[rows, None] * roots[: rows.stop]

    progress.each(fill, list(spans(len(z), _PANEL_ROWS)))
    return matrix.T


def solve_kernel_ridge(
    kernel: Kernel, z: Floats, y: Floats, weights: Floats, ridge: float, intercept: bool
) -> Floats:
    """The intercept, then α."""
    roots = np.sqrt(weights)
    with progress.stage(0, 0.4):
        matrix = weighted_kernel(kernel, z, roots)
    matrix[np.diag_indices_from(matrix)] += ridge
    size = matrix.trace()  # bounds the largest eigenvalue, as `ridge` bounds the smallest
    factor, failed = dpotrf(matrix, overwrite_a=True, clean=False)
    if failed or (size > 1e12 * ridge and dpocon(factor, size)[0] < 1e-14):
        raise OptionError(
            "The penalty is too small beside the kernel's values for the fit to have correct "
            "digits. Raise `penalty`, or set `standardize`.",
            "model.penalty",
        )
    level = weights @ y / weights.sum() if intercept else 0.0
    for_y, for_ones = dpotrs(factor, np.column_stack([roots * (y - level), roots]))[0].T
    constant = (roots @ for_y) / (roots @ for_ones) if intercept else 0.0
    return np.append(level + constant, roots * (for_y - constant * for_ones))
