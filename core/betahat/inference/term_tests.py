"""Wald tests of a formula's terms, each given all the others: `car::Anova` of type III."""

from collections.abc import Iterator

import numpy as np

from betahat.design.encoder import Encoder
from betahat.inference.coefficients import Coefficients, Test


def term_tests(encoder: Encoder, coefficients: Coefficients) -> Iterator[tuple[str, int, Test]]:
    """Each term's label, degrees of freedom and test. With several classes, it spans them all."""
    assert coefficients.covariance is not None
    estimates = coefficients.estimates.ravel()
    places = np.arange(len(estimates)).reshape(coefficients.estimates.shape)[:, 1:]
    for label, span in zip(encoder.term_labels, encoder.spans, strict=True):
        among = places[:, span].ravel()
        among = among[~np.isnan(estimates[among])]
        yield label, len(among), coefficients.covariance.wald(estimates, among)
