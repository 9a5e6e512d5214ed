"""Explanations of trained and loaded models, through the public names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence

from fastgbdt import GBDTClassifier, GBDTRegressor, load

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "plan": RNG.choice(["basic", "pro", "team", None], 400),
        "age": RNG.normal(size=400),
        "signup": np.datetime64("2024-01-01") + RNG.integers(300, size=400).astype("m8[D]"),
        "exposure": RNG.normal(scale=0.1, size=400),
    }
)
Y = np.exp(0.5 * X["age"] + (X["plan"] == "pro") + RNG.normal(scale=0.3, size=400))
FEW = {"n_estimators": 20}
CASES = {
    "regression": (GBDTRegressor(), Y, "predict"),
    "two targets": (GBDTRegressor(**FEW), np.c_[Y, -Y], "predict"),
    "one column": (GBDTRegressor(**FEW), np.c_[Y], "predict"),
    "quantiles": (GBDTRegressor(loss="quantile", quantile=[0.45, 0.5, 0.55], **FEW), Y, "predict"),
    "offset": (GBDTRegressor(offset_column="exposure", **FEW), Y, "predict"),
    "binary": (GBDTClassifier(), Y > 1, "decision_function"),
    "classes": (GBDTClassifier(), np.digitize(Y, [1, 2]), "decision_function"),
}


@pytest.mark.parametrize("case", CASES)
def test_values_sum_to_the_raw_score(case, tmp_path):
    model, y, method = CASES[case]
    values = model.fit(X, y).shap_values(X)
    assert_allclose(
        values.sum(axis=1) + model.expected_value_, getattr(model, method)(X), atol=1e-10
    )
    model.save(tmp_path / "model.fgb")
    loaded = load(tmp_path / "model.fgb")
    assert_array_equal(loaded.shap_values(X[X.columns[::-1]]), values)
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert loaded.describe() == model.describe()
    assert loaded.tree_text(-1) == model.tree_text(-1)


def test_the_expected_value_is_the_weighted_training_mean():
    weights = np.linspace(0.1, 5, len(X))
    model = GBDTClassifier(subsample=1.0, **FEW).fit(X, Y > 1, weights)
    assert model.expected_value_ == pytest.approx(
        np.average(model.decision_function(X), weights=weights)
    )


def test_agrees_with_scikit_learn():
    numbers = np.random.default_rng(1).normal(size=(300, 4)).astype(np.float32).astype(float)
    y = numbers[:, 0] * numbers[:, 1] + numbers[:, 2]
    shared = {"n_estimators": 10, "learning_rate": 0.1, "max_depth": 2, "min_samples_leaf": 20}
    ours = GBDTRegressor(
        split_method="exact",
        l2_regularization=0.0,
        max_leaf_nodes=None,
        max_delta_step=None,
        **shared,
    ).fit(numbers, y)
    theirs = GradientBoostingRegressor(**shared).fit(numbers, y)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-6)
    expected = partial_dependence(theirs, numbers, [2], method="brute", grid_resolution=7)
    result = ours.partial_dependence(2, numbers, grid={2: expected["grid_values"][0]})
    assert_allclose(result.average, expected["average"][0])


def test_unfitted_estimators():
    model = GBDTRegressor()
    assert "GBDTRegressor" in model._repr_html_()
    assert "text/html" in model._repr_mimebundle_()
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(NotFittedError):
        model.describe()
