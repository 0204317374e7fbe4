"""The seeds of a property test."""

import pytest


def seeds(count, *, quick):
    """`make test` tries the first few, and `make test-all` all."""
    return [pytest.param(n, marks=[pytest.mark.slow] * (n >= quick)) for n in range(count)]
