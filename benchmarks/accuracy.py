"""Counts correct digits on NIST's linear regression sets, beside R, statsmodels and scikit-learn.

.venv/bin/python -m benchmarks.accuracy FOLDER

FOLDER holds the .dat files of NIST's Statistical Reference Datasets. R must be installed.
"""

import argparse
import re
import subprocess
import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

from tests.fitting import fit, named

CERTIFIED_DIGITS = 15
R_SCRIPT = """
d <- read.table(file("stdin"))
fit <- lm(V1 ~ 0 + ., d)
cat(sprintf("%.17g", c(coef(fit), sqrt(diag(vcov(fit))))))
"""


@dataclass(frozen=True)
class Problem:
    """Every tool gets the same columns, so none is judged on how it raises to a power."""

    x: np.ndarray
    y: np.ndarray
    intercept: bool
    certified: np.ndarray  # the estimates, and their standard errors

    @classmethod
    def read(cls, path):
        text = path.read_text()
        first, last = map(int, re.search(r"Data +\(lines (\d+) to (\d+)\)", text).groups())
        cells = np.loadtxt(text.splitlines()[first - 1 : last])
        parameters = np.array(re.findall(r"^ +B(\d+) +(\S+) +(\S+) *$", text, re.M), float)
        numbers, x = parameters[:, 0], cells[:, 1:]
        if x.shape[1] == 1:  # a polynomial
            x = x ** numbers[numbers > 0]
        return cls(x, cells[:, 0], bool(numbers[0] == 0), parameters[:, 1:].T)

    @property
    def design(self):
        return sm.add_constant(self.x) if self.intercept else self.x


def betahat(problem):
    spec = {"type": "ols", "intercept": problem.intercept}
    model = fit(spec, named(problem.x, y=problem.y))
    return np.array(model.fit.coefficients.table())[:2, 0, not problem.intercept :]


def r(problem):
    rows = np.column_stack([problem.y, problem.design]).tolist()
    text = "".join(" ".join(map(float.hex, row)) + "\n" for row in rows)  # which R reads exactly
    command = ["Rscript", "--vanilla", "-e", R_SCRIPT]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
    return np.array(done.stdout.replace("NA", "nan").split(), float).reshape(2, -1)


def statsmodels(problem):
    with warnings.catch_warnings(action="ignore"):
        peer = sm.OLS(problem.y, problem.design).fit()
    return peer.params, peer.bse


def scikit_learn(problem, **options):
    peer = LinearRegression(fit_intercept=problem.intercept, **options).fit(problem.x, problem.y)
    return np.append([peer.intercept_] * problem.intercept, peer.coef_), None


TOOLS = {
    "betahat": betahat,
    "R": r,
    "statsmodels": statsmodels,
    "scikit-learn": scikit_learn,
    "scikit-learn, `tol=0`": partial(scikit_learn, tol=0),
}


def digits(found, certified):
    """Of the worst entry: −log₁₀ of its relative error, or of its size where it should be 0."""
    if found is None:
        return "none"
    if np.isnan(found).any():
        return "drops a term"
    error = np.max(np.abs(found - certified) / np.where(certified, np.abs(certified), 1))
    return f"{max(-np.log10(max(error, 10.0**-CERTIFIED_DIGITS)), 0):z.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    problems = {p.stem: Problem.read(p) for p in sorted(parser.parse_args().folder.glob("*.dat"))}
    if not problems:
        parser.error("the folder has no .dat files")
    fits = {name: [tool(problem) for tool in TOOLS.values()] for name, problem in problems.items()}
    for part, title in enumerate(("Coefficients", "Standard errors")):
        print(f"\n| {title} | {' | '.join(TOOLS)} |\n|---|{'--:|' * len(TOOLS)}")
        for name, problem in problems.items():
            cells = (digits(found[part], problem.certified[part]) for found in fits[name])
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
