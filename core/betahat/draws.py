"""Random draws that depend on a seed and a row's number alone, never on where blocks end."""

import numpy as np

from betahat.arrays import Floats, Ints

# The first seed of each use, so that no two uses draw the same numbers.
FOLDS, LANDMARKS, BAGGING, REPLICATES, PILOT = range(1, 6)


def uniform(rows: Ints, *seeds: int) -> Floats:
    """One number in [0, 1) a row: the SplitMix64 generator, read at each row's position."""
    start = np.random.SeedSequence([len(seeds), *seeds]).generate_state(1, np.uint64)
    bits = start + rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    fractions: Floats = ((bits ^ (bits >> 31)) >> 11) * 2.0**-53
    return fractions
