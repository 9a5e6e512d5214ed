"""Named metrics against scikit-learn's scorers."""

import numpy as np
import pytest
from loss_cases import on_machines
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.training.metrics import METRIC_NAMES, make_metric

BINARY_ONLY = {"roc_auc", "average_precision", "f1", "precision", "recall"}
ONE_TARGET = {"neg_max_error", "neg_mean_poisson_deviance", "neg_mean_gamma_deviance"}


class EchoRegressor(RegressorMixin, BaseEstimator):
    def predict(self, X):
        return X.squeeze()


class EchoClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, n_classes):
        self.n_classes, self.classes_ = n_classes, np.arange(n_classes)

    def predict(self, X):
        return X.argmax(axis=1)

    def predict_proba(self, X):
        return X


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("task", "name", "width"),
    [
        (task, name, width)
        for task, widths in [("regression", (1, 2)), ("classification", (2, 4))]
        for name in METRIC_NAMES[task]
        for width in widths[: 1 if name in BINARY_ONLY | ONE_TARGET else 2]
    ],
)
def test_metric_matches_scikit_learn_on_one_machine_or_three(task, name, width, weighted):
    rng = np.random.default_rng(0)
    weight = rng.gamma(2, size=200) if weighted else None
    if task == "regression":
        y, estimator = rng.gamma(2, size=(width, 200)), EchoRegressor()
        predictions = y.T * rng.uniform(0.5, 2, (200, width))
    else:
        y, estimator = rng.integers(0, width, (1, 200)), EchoClassifier(width)
        predictions = softmax(rng.integers(0, 3, (200, width)) + np.eye(width)[y[0]], axis=1)
    options = {} if name == "neg_max_error" else {"sample_weight": weight}
    expected = pytest.approx(get_scorer(name)(estimator, predictions, y.T.squeeze(), **options))
    metric, targets = make_metric(name, task), Targets(y.astype(float), weight)
    assert metric(targets, predictions) == expected
    parts = np.split(np.argsort(y[0]), [0, 20])
    scores = on_machines(targets, parts, lambda own, rows: metric(own, predictions[rows]))
    assert scores == [expected] * 3


def test_r2_of_a_constant_target():
    r2, targets = make_metric("r2", "regression"), Targets(np.ones((1, 3)))
    assert [r2(targets, np.full((3, 1), guess)) for guess in (1.0, 2.0)] == [1, 0]


def test_a_metric_that_does_not_fit_is_an_error():
    for name, task in [("accuracy", "regression"), ("r2", "ranking"), ("ndcg", "classification")]:
        with pytest.raises(ParameterError, match=f"not a metric for {task}"):
            make_metric(name, task)
    with pytest.raises(ParameterError, match="Did you mean 'neg_log_loss'"):
        make_metric("log_loss", "classification")
    with pytest.raises(ParameterError, match="f1_macro"):
        make_metric("f1", "classification")(Targets(np.arange(3.0)[None]), np.eye(3))
    with pytest.raises(DataError, match="two classes"):
        make_metric("roc_auc", "classification")(Targets(np.ones((1, 2))), np.eye(2))
    with pytest.raises(DataError, match="y >= 0"):
        make_metric("neg_mean_poisson_deviance", "regression")(Targets(-np.ones((1, 1))), np.eye(1))
