"""The fits that are timed: their data, their peers, and when two answers agree."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

SKLEARN = {"scikit-learn": ("scikit_learn", "")}
STATSMODELS = {"statsmodels": ("statsmodels", "")}
GLUM = {"glum": ("glum", "")}
ADELIE = {"adelie": ("adelie", "")}
R = {"R": ("r", "")}
GLMNET = {"glmnet": ("r", "")}
GLMNET_TALL = GLMNET | {"glmnet, covariance": ("r", "_by_covariance")}
SKLEARN_LOGISTIC = SKLEARN | {"scikit-learn, L-BFGS": ("scikit_learn", "_by_lbfgs")}

# How far a peer may be from betahat. For a path, it is the objective's error at every penalty.
_BOUNDS = {
    "ols": 1e-9,
    "ridge": 1e-7,
    "lasso_path": 1e-6,
    "lasso_cv": 1e-3,
    "logistic": 1e-4,
    "logistic_path": 1e-6,
    "poisson": 1e-4,
    "kernel_ridge": 1e-8,
    "kernel_tuning": 0.05,  # five folds may choose a neighbour of leave-one-out's penalty
}


@dataclass(frozen=True)
class Table:
    x: np.ndarray
    y: np.ndarray
    penalties: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True)
class Work:
    title: str
    kind: str
    rows: int
    features: int
    peers: dict[str, tuple[str, str]]  # by name: the entrant, and a suffix for its kind
    target: float | None = None  # times the fastest peer
    request_target: tuple[str, float] | None = None  # a whole request, times this peer
    correlation: float = 0.5  # of neighbouring features; it falls geometrically with distance
    true_features: int = 20
    classes: int = 2

    @property
    def bound(self) -> float:
        return _BOUNDS[self.kind]

    def table(self) -> Table:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(self.features, self.rows))
        for previous, column in pairwise(x):
            column[:] = self.correlation * previous + np.sqrt(1 - self.correlation**2) * column
        x = ((x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)).T
        beta = np.zeros((self.features, self.classes - 1))
        true = rng.permutation(self.features)[: self.true_features]
        beta[true] = rng.normal(size=beta[true].shape)
        signal = x @ beta / (x @ beta).std(axis=0)
        if self.kind == "poisson":
            x[:, -1] = levels = rng.integers(0, 500, self.rows)
            y = rng.poisson(np.exp((x[:, :-1] @ beta[:-1, 0] + rng.normal(size=500)[levels]) / 5))
        elif self.kind.startswith("logistic"):
            utilities = np.column_stack([np.zeros(self.rows), 2 * signal])
            y = (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)
        else:
            shape = np.sin(2 * signal) if self.kind.startswith("kernel") else signal
            y = 1 + shape[:, 0] + rng.normal(size=self.rows) / 2
        folds = rng.permutation(self.rows) % 10
        return Table(x, y.astype(float), self._penalties(x, y), folds.astype(float))

    def _penalties(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.kind == "ridge":
            return np.geomspace(10, 1e-6, 100)
        if self.kind.startswith("kernel"):
            return np.geomspace(0.1, 1e-7, 30) if self.kind == "kernel_tuning" else np.array([1e-4])
        largest = np.abs((y - y.mean()) @ x).max() / self.rows
        return np.geomspace(largest, largest * (1e-2 if self.features > self.rows else 1e-3), 100)

    def error(self, table: Table, ours: np.ndarray, theirs: np.ndarray) -> float:
        if not self.kind.endswith("_path"):
            ours = ours[: len(theirs)]  # some peers give no standard errors
            return float(np.abs(theirs - ours).max() / np.abs(ours).max())
        if len(theirs) != len(ours):
            return np.inf
        excess = self._objectives(table, theirs) / self._objectives(table, ours) - 1
        assert excess.min() > -1e-12, "A peer found a better optimum."
        return float(excess.max())

    def _objectives(self, table: Table, path: np.ndarray) -> np.ndarray:
        path = path.reshape(len(table.penalties), -1)
        eta, y = table.x @ path[:, 1:].T + path[:, 0], table.y[:, None]
        losses = (y - eta) ** 2 / 2
        if self.kind == "logistic_path":
            losses = -np.log(expit((2 * y - 1) * eta))
        return losses.mean(axis=0) + table.penalties * np.abs(path[:, 1:]).sum(axis=1)


WORKS = [
    Work(
        "OLS with standard errors",
        "ols",
        200_000,
        100,
        SKLEARN | STATSMODELS | R,
        8,
        ("statsmodels", 4),
    ),
    Work(
        "Ridge, leave-one-out, 100 penalties",
        "ridge",
        50_000,
        200,
        SKLEARN,
        25,
        ("scikit-learn", 10),
    ),
    Work("Lasso path", "lasso_path", 20_000, 500, SKLEARN | GLMNET_TALL, 1),
    Work("Wide lasso path", "lasso_path", 500, 10_000, ADELIE | GLMNET, 2),
    Work("10-fold lasso", "lasso_cv", 20_000, 500, SKLEARN | GLMNET, 5, ("scikit-learn", 2.5)),
    Work(
        "Logistic with standard errors",
        "logistic",
        200_000,
        50,
        SKLEARN_LOGISTIC | GLUM | STATSMODELS,
        2.5,
        ("statsmodels", 1.5),
    ),
    Work("L1 logistic path", "logistic_path", 10_000, 200, ADELIE | GLMNET, 1.5),
    Work("Kernel ridge", "kernel_ridge", 5_000, 10, SKLEARN, 1.4),
    Work("Kernel ridge, tuned over 30 penalties", "kernel_tuning", 5_000, 10, SKLEARN, 5),
    Work("Tiny OLS", "ols", 100, 5, SKLEARN | STATSMODELS | R),
    Work(
        "Lasso path, correlation 0.99",
        "lasso_path",
        5_000,
        500,
        SKLEARN | GLMNET_TALL | ADELIE,
        correlation=0.99,
    ),
    Work(
        "Lasso path, over 1,000 active",
        "lasso_path",
        5_000,
        1_200,
        SKLEARN | GLMNET_TALL | ADELIE,
        true_features=1_200,
    ),
    Work("Poisson, 500 levels", "poisson", 500_000, 6, GLUM),
    Work("Multinomial, 10 classes", "logistic", 20_000, 50, SKLEARN_LOGISTIC, classes=10),
]
