"""Beside R's lm, glm, glm.nb, sandwich, lmtest and car."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.data.batch import Batch
from betahat.data.summaries import gather
from betahat.explanation.training_rows import residuals
from betahat.inference.coefficients import term_tests
from betahat.pipeline.predict import PredictOptions, predict
from tests import fitting
from tests.reference.r import run_r
from tests.simulated import FORMULA, PAIRS, covariance, draw, glm

pytestmark = pytest.mark.system

OLS = {"type": "ols"}
R_FAMILIES = {
    "gamma": "Gamma(make.link('%s'))",
    "inverse_gaussian": "inverse.gaussian(make.link('%s'))",
    "negative_binomial": "MASS::negative.binomial(4, make.link('%s'))",
}
LINK_POWERS = {"identity": 1, "log": 0, "inverse": -1, "sqrt": 0.5}
R_OPTIONS = "data = d, weights = w, offset = o, control = glm.control(1e-15, 200)"


def r_glm(family, link):
    made = R_FAMILIES.get(family, f"{family}(make.link('%s'))") % link
    if family == "tweedie":
        made = f"statmod::tweedie(1.5, {LINK_POWERS[link]})"
    return f"glm({FORMULA}, {made}, mustart = rep(mean(d$y), nrow(d)), {R_OPTIONS})"


WEIGHTED = {"formula": FORMULA, "weights": "w"}
SHIFTED = WEIGHTED | {"offset": "o"}
# By name: the table, our spec and roles, and R's call.
CASES = {
    "lm": (draw(), OLS, {"formula": FORMULA}, f"lm({FORMULA}, d)"),
    "lm, weighted": (draw(), OLS, WEIGHTED, f"lm({FORMULA}, d, weights = w)"),
    "lm, no intercept": (draw(), OLS, {"formula": "y ~ 0 + x1 + x2"}, "lm(y ~ 0 + x1 + x2, d)"),
    "glm.nb": (
        draw("negative_binomial", "log"),
        glm("negative_binomial", theta=None),
        WEIGHTED,
        f"MASS::glm.nb({FORMULA}, d, weights = w, control = glm.control(1e-12, 200))",
    ),
    **{", ".join(pair): (draw(*pair), glm(*pair), SHIFTED, r_glm(*pair)) for pair in PAIRS},
}
LINEAR = [name for name in CASES if name.startswith("lm")]

SCRIPT = """
lapply(input, function(case) {
  d <- as.data.frame(case$table)
  fit <- eval(parse(text = case$call))
  linear <- !inherits(fit, "glm")
  known <- grepl("^(binomial|poisson|Negative)", family(fit)$family)
  s <- if (known) summary(fit, dispersion = 1) else summary(fit)
  v <- s$cov.unscaled * if (linear) s$sigma^2 else s$dispersion
  intercept <- attr(terms(fit), "intercept")
  wald <- sapply(seq_along(labels(terms(fit))), function(term) {
    among <- diag(length(coef(fit)))[attr(model.matrix(fit), "assign") == term, , drop = FALSE]
    test <- car::linearHypothesis(fit, among, vcov. = v, test = if (known) "Chisq" else "F")
    unlist(tail(as.list(test[2, ]), 2))
  })
  found <- list(
    table = unname(coef(s)),
    statistics = list(
      deviance = deviance(fit), df_residual = df.residual(fit), aic = AIC(fit), bic = BIC(fit),
      log_likelihood = c(logLik(fit))
    ),
    covariances = list(
      classical = v,
      hc0 = sandwich::vcovHC(fit, "HC0"), hc1 = sandwich::vcovHC(fit, "HC1"),
      hc2 = sandwich::vcovHC(fit, "HC2"), hc3 = sandwich::vcovHC(fit, "HC3"),
      cluster = sandwich::vcovCL(fit, cluster = d$c, type = "HC1")
    ),
    wald = unname(t(wald)),
    influence = unname(cbind(
      hatvalues(fit), rstudent(fit),
      if (known) cooks.distance(fit, dispersion = 1) else cooks.distance(fit)
    )),
    vif = if (intercept) unname(diag(solve(cov2cor(v[-1, -1])))),
    quartiles = unname(quantile(if (linear) s$residuals else s$deviance.resid))
  )
  if (!linear) {
    found$statistics[c("null_deviance", "dispersion")] <- c(fit$null.deviance, s$dispersion)
    found$statistics$theta <- fit$theta
    return(found)
  }
  found$statistics[c("r_squared", "adj_r_squared", "sigma", "f_statistic", "df_model")] <-
    c(s$r.squared, s$adj.r.squared, s$sigma, s$fstatistic[1:2])
  bounds <- function(kind) unname(predict(fit, d, interval = kind, weights = weights)[, 2:3])
  weights <- if (is.null(weights(fit))) 1 else d$w
  found$bounds <- sapply(c("confidence", "prediction"), bounds, simplify = FALSE)
  found$confint <- unname(confint(fit))
  if (is.null(weights(fit)) && intercept) {
    tests <- list(
      breusch_pagan = lmtest::bptest(fit), reset = lmtest::resettest(fit),
      durbin_watson = lmtest::dwtest(fit)
    )
    found$tests <- lapply(tests, function(test) unname(c(test$statistic, test$p.value)))
  }
  found
})
"""


@pytest.fixture(scope="module")
def by_r(tmp_path_factory):
    cases = {name: {"table": case[0], "call": case[3]} for name, case in CASES.items()}
    return run_r(SCRIPT, cases, tmp_path_factory.mktemp("r"))


def fit(name, **options):
    table, spec, roles, _ = CASES[name]
    return fitting.fit(spec | options, table, **roles)


def studentized_residuals(model):
    """Of every row, where the diagnostics list only the influential ones."""
    kept, working = model.record.sample, model.fit.diagnostics.working
    x, offset, *_ = model.encoder.encode(kept.cells)
    batch = Batch(kept.rows, x, kept.y, kept.weights, np.ones(len(x)), offset, {}, kept.cells)
    return working.studentized(working.rows(batch))


def close(found, expected):
    assert_allclose(found, np.array(expected, float), rtol=2e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_summary(by_r, name):
    model, expected = fit(name), by_r[name]
    coefficients = model.fit.coefficients
    table = np.array(coefficients.table())[:4, 0, not coefficients.intercept :].T
    close(table[:, :3], np.array(expected["table"])[:, :3])
    assert_allclose(table[:, 3], np.array(expected["table"])[:, 3], rtol=1e-3)
    close(model.record.residual_quartiles, expected["quartiles"])
    for statistic, value in expected["statistics"].items():
        found = model.fit.statistics[statistic]
        assert_allclose(found, np.array(value, float), rtol=1e-6, err_msg=statistic)


@pytest.mark.parametrize("name", CASES)
def test_each_covariance(by_r, name):
    for kind, expected in by_r[name]["covariances"].items():
        found = covariance(fit(name, covariance=kind, cluster="c" if kind == "cluster" else None))
        scale = np.sqrt(np.outer(found.diagonal(), found.diagonal()))
        assert_allclose(found / scale, expected / scale, atol=1e-5, err_msg=kind)


@pytest.mark.parametrize("name", CASES)
def test_the_diagnostics(by_r, name):
    model, expected = fit(name), by_r[name]
    leverage, studentized, cooks_distance = np.transpose(expected["influence"])
    kept = residuals(model)
    assert sorted(kept.rows) == list(range(len(leverage)))
    assert_allclose(kept.influence.leverage, leverage[kept.rows], rtol=1e-5)
    assert_allclose(kept.influence.cooks_distance, cooks_distance[kept.rows], rtol=1e-5, atol=1e-6)
    assert_allclose(studentized_residuals(model), studentized, rtol=1e-5, atol=1e-6)
    tests = np.array([test for *_, test in term_tests(model.encoder, model.fit.coefficients, ())])
    assert_allclose(tests, expected["wald"], rtol=1e-3)
    if model.intercept:
        close(model.fit.diagnostics.vif, expected["vif"])


def test_the_assumption_tests(by_r):
    found = fit("lm").fit.diagnostics.tests
    for name in ("breusch_pagan", "reset", "durbin_watson"):
        close(found[name], by_r["lm"]["tests"][name])


@pytest.mark.parametrize("name", LINEAR)
def test_the_intervals(by_r, name):
    model, rows = fit(name), fitting.table(CASES[name][0])
    ends = np.array(model.fit.coefficients.table())[4:, 0, not model.intercept :]
    close(ends.T, by_r[name]["confint"])
    for kind in ("confidence", "prediction"):
        bounds = gather(
            predict(model, rows, PredictOptions(interval=kind)), lambda block: block.bounds
        )
        close(np.transpose(bounds), by_r[name]["bounds"][kind])
