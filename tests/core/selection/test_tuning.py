import numpy as np
import pytest

from betahat.errors import DataError
from tests.fitting import UNCHECKED, estimates, fit, named, predictions, warning_codes
from tests.problems import classification, regression, weights

GRID = [0.5, 0.05, 0.005]


def subset(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


def by_refitting(spec, columns, folds, loss):
    """cv.glmnet's two figures, from whole fits that never see their fold."""
    errors, sizes = [], []
    for fold in np.unique(folds):
        train, test = subset(columns, folds != fold), subset(columns, folds == fold)
        models = [fit(spec | {"penalty": at}, train, weights="w", **UNCHECKED) for at in GRID]
        losses = [loss(test["y"], predictions(model, test)) for model in models]
        errors.append(np.average(losses, axis=1, weights=test["w"]))
        sizes.append(test["w"].sum())
    mean = np.average(errors, axis=0, weights=sizes)
    return mean, np.sqrt(np.average((errors - mean) ** 2, 0, sizes) / (len(sizes) - 1))


def squared(y, mu):
    return (y - mu) ** 2


def class_deviance(y, probabilities):
    return -2 * np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-5))


@pytest.mark.parametrize(
    ("spec", "problem", "loss"),
    [
        ({"type": "lasso"}, regression(1), squared),
        ({"type": "lasso", "convention": "sum_loss"}, regression(1), squared),
        ({"type": "lasso"}, regression(1, n=20, p=30), squared),
        ({"type": "elastic_net", "intercept": False}, regression(2), squared),
        ({"type": "ridge", "convention": "glmnet"}, regression(3), squared),
        ({"type": "kernel_ridge"}, regression(4), squared),
        ({"type": "logistic", "l1_ratio": 1}, classification(5), class_deviance),
        ({"type": "logistic", "positive_class": 0}, classification(5), class_deviance),
        ({"type": "logistic", "l1_ratio": 0.5}, classification(6, classes=3), class_deviance),
        ({"type": "kernel_logistic"}, classification(7, n=60), class_deviance),
        (
            {"type": "glm", "family": "gamma"},
            (regression(8)[0], np.exp(regression(8)[1] / 10)),
            lambda y, mu: 2 * (y / mu - 1 - np.log(y / mu)),
        ),
    ],
)
def test_nothing_of_a_fold_leaks_into_its_fit(spec, problem, loss):
    x, y = problem
    columns, folds = named(x, y=y, w=weights(1, len(y))), np.arange(len(y)) % 7 % 4
    tuning = {"penalties": GRID[::-1], "tuning": {"fold_column": "fold"}}
    model = fit(spec | tuning, columns | {"fold": folds}, weights="w")

    error, std_error = by_refitting(spec, columns, folds, loss)
    path = model.fit.path
    assert path.penalties.tolist() == GRID
    np.testing.assert_allclose(path.cv_error, error, rtol=1e-6)
    np.testing.assert_allclose(path.cv_std_error, std_error, rtol=1e-5)
    chosen = fit(spec | {"penalty": GRID[error.argmin()]}, columns, weights="w")
    np.testing.assert_allclose(predictions(model, columns), predictions(chosen, columns), rtol=1e-6)
    assert model.fit.statistics["effective_df"] == pytest.approx(
        chosen.fit.statistics["effective_df"], rel=1e-5
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("spec", "p"),
    [
        ({"type": "ridge"}, 5),
        ({"type": "ridge"}, 30),
        ({"type": "kernel_ridge", "gamma": 0.02}, 5),
        ({"type": "kernel_ridge", "kernel": "linear", "landmarks": 8}, 3),
    ],
)
def test_leave_one_out_is_exact(spec, p, intercept):
    spec = spec | {"convention": "sum_loss", "intercept": intercept}
    x, y = regression(9, n=14, p=p)
    columns = named(x, y=y, w=weights(9, 14))
    path = fit(spec | {"penalties": GRID}, columns, weights="w").fit.path
    error, std_error = by_refitting(spec, columns, np.arange(14), squared)
    np.testing.assert_allclose(path.cv_error, error, rtol=1e-7)
    np.testing.assert_allclose(path.cv_std_error, std_error, rtol=1e-6)


@pytest.mark.parametrize("shape", [(50, 6), (20, 30)])
@pytest.mark.parametrize("kind", ["ridge", "lasso", "elastic_net", "kernel_ridge"])
def test_a_tuned_model_does_not_depend_on_units(kind, shape):
    x, y = regression(10, *shape)
    rescaled = x * 10 ** np.linspace(-5, 5, x.shape[1]) + 3
    spec = {"type": kind, "tuning": {"folds": 3}} if "ridge" not in kind else {"type": kind}
    model, other = fit(spec, named(x, y=y)), fit(spec, named(rescaled, y=1e4 * y - 7))
    expected = 1e4 * predictions(model, named(x)) - 7
    np.testing.assert_allclose(predictions(other, named(rescaled)), expected, rtol=1e-6)


def test_the_lasso_path_starts_empty_and_each_row_is_that_penalty_s_fit():
    x, y = regression(11)
    path = fit({"type": "lasso"}, named(x, y=y)).fit.path
    assert not path.coefficients[0, 0, 1:].any()
    assert path.coefficients[1, 0, 1:].any()
    alone = fit({"type": "lasso", "penalty": path.penalties[40]}, named(x, y=y))
    np.testing.assert_allclose(path.coefficients[40, 0], estimates(alone), atol=1e-10)


def test_one_se_takes_the_strongest_penalty_within_a_standard_error():
    x, y = regression(12)
    model = fit({"type": "lasso", "tuning": {"rule": "one_se"}}, named(x, y=y))
    path = model.fit.path
    bound = path.cv_error.min() + path.cv_std_error[path.cv_error.argmin()]
    assert model.fit.penalty.value == path.penalties[path.cv_error <= bound].max()
    assert model.fit.penalty.value > path.penalties[path.best]


@pytest.mark.parametrize(
    ("spec", "option", "values"),
    [
        ({"type": "elastic_net", "tuning": {"folds": 3}}, "l1_ratio", [0, 0.2, 1]),
        ({"type": "kernel_ridge"}, "gamma", [0.001, 0.03, 3]),
        ({"type": "kernel_ridge", "penalties": [0.01]}, "gamma", [3, 0.03, 0.001]),
    ],
)
def test_a_search_picks_the_setting_with_the_least_error(spec, option, values):
    x, y = regression(13)
    columns = named(x, y=y + 3 * np.sin(x[:, 0] / 2))
    model = fit(spec | {f"{option}s": values}, columns)
    alone = [fit(spec | {option: value}, columns) for value in values]
    errors = [one.fit.path.cv_error.min() for one in alone]
    assert [trial.cv_error for trial in model.fit.path.trials] == pytest.approx(errors)
    assert getattr(model.fit.penalty, option) == values[np.argmin(errors)]
    best = alone[np.argmin(errors)]
    np.testing.assert_allclose(predictions(model, columns), predictions(best, columns))


def test_warns_when_the_best_is_at_an_edge_and_only_then():
    x, y = regression(14, n=200)
    noise = y - predictions(fit({"type": "ols"}, named(x, y=y)), named(x))

    def messages(spec, target=y):
        notices = fit(spec, named(x, y=target)).notices
        assert all(notice.code == "penalty_at_edge" for notice in notices)
        return " ".join(notice.message for notice in notices)

    assert "smaller `penalties`" in messages({"type": "ridge", "penalties": [100, 10]})
    assert "larger `penalties`" in messages({"type": "ridge", "penalties": [1, 0.1]}, noise)
    assert "next to nothing" in messages({"type": "ridge"}, noise)
    assert "Extend `gammas`" in messages({"type": "kernel_ridge", "gammas": [1, 3, 9]})
    assert "weakest" in messages({"type": "lasso"}, x @ np.arange(6))
    assert messages({"type": "lasso"}) == messages({"type": "ridge"}) == ""


@pytest.mark.parametrize("kind", ["logistic", "kernel_logistic"])
@pytest.mark.parametrize("classes", [1, 2])
def test_a_class_and_a_level_that_a_fold_lacks_are_handled(kind, classes):
    x, y = classification(15, n=30, p=2, classes=classes)
    y[0] = classes
    columns = named(x, y=y, city=["Oslo"] * 29 + ["Bodø"])
    model = fit({"type": kind, "penalties": GRID, "tuning": {"folds": 3}}, columns)
    assert np.isfinite(model.fit.path.cv_error).all()
    assert predictions(model, columns).shape == (30, classes + 1)


@pytest.mark.parametrize("kind", ["ridge", "lasso", "kernel_ridge"])
def test_with_nothing_to_learn_it_predicts_the_mean(kind):
    for columns in ({"x": [1, 1, 1, 1], "y": [1, 2, 3, 6]}, {"x": [1, 2, 3, 4], "y": [3, 3, 3, 3]}):
        model = fit({"type": kind}, columns)
        assert predictions(model, {"x": [1]}) == pytest.approx([3])
        assert "not_converged" not in warning_codes(model)


def test_refusals():
    with pytest.raises(DataError, match="at least 3"):
        fit({"type": "ridge"}, {"x": [1, 2], "y": [1, 3]})
    with pytest.raises(DataError, match="makes 1 folds"):
        fit({"type": "ridge", "tuning": {"fold_column": "f"}}, {"y": [1, 3, 2], "f": [1, 1, 1]})


@pytest.mark.parametrize(
    "spec",
    [{"type": "lasso"}, {"type": "logistic"}, {"type": "glm", "family": "tweedie", "power": 1.5}],
)
def test_a_fold_that_holds_every_event_is_named_and_the_features_are_not_blamed(spec):
    year, x = np.arange(40) // 8, np.random.default_rng(0).normal(size=40)
    columns = {"year": year, "x": x, "y": 700 * (np.arange(40) < 4)}
    spec = spec | {"tuning": {"fold_column": "year"}}
    model = fit(spec, columns, formula="y ~ x", block_rows=7)
    assert (model.notices[0].code, model.notices[0].columns) == ("degenerate_fold", ("y", "year"))
    assert "penalty_at_edge" not in warning_codes(model)
    spread_out = fit(spec, columns | {"year": np.arange(40) % 5}, formula="y ~ x")
    assert "degenerate_fold" not in warning_codes(spread_out)
