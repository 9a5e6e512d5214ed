import inspect

import numpy as np
import pandas as pd
import pytest
from small_tables import CLASSIC, ROOT, classification, ranking, regression, same_fit

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, load
from fastgbdt.errors import ParameterError
from fastgbdt.forest import LEAF
from fastgbdt.params import RegressorParams, declared, reference_page

X, y = regression()
REGRESSION_LOSSES = [
    "squared_error",
    "absolute_error",
    "huber",
    "quantile",
    "poisson",
    "gamma",
    "tweedie",
]


def test_the_reference_page_is_current():
    assert (ROOT / "docs/parameters.md").read_text() == reference_page() + "\n"


@pytest.mark.parametrize("kind", [GBDTRegressor, GBDTClassifier, GBDTRanker])
def test_signature_and_docstring_derive_from_the_declarations(kind):
    signature = inspect.signature(kind).parameters
    assert list(signature) == [parameter.name for parameter in declared(kind)]
    for parameter in declared(kind):
        parameter.check(parameter.default)
        assert signature[parameter.name].kind is inspect.Parameter.KEYWORD_ONLY
        assert f"\n{parameter.name} : " in kind.__doc__


def test_a_misspelt_parameter_is_an_error():
    with pytest.raises(TypeError, match="num_leaves"):
        GBDTRegressor(num_leaves=3)
    with pytest.raises(ValueError, match="max_dept"):
        GBDTRegressor().set_params(max_dept=3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_estimators", [0, -1, 2.5, True, "many", None]),
        ("learning_rate", [0, -0.1, np.nan, np.inf, "0.1"]),
        ("max_bins", [1, 65536]),
        ("max_depth", [0, 2**40]),
        ("max_leaf_nodes", [1]),
        ("subsample", [0, 1.01]),
        ("loss", ["log_loss", None, 3]),
        ("quantile", [0, 1, [0.5, 2], []]),
        ("monotonic_cst", [[2, 0, 0, 0], {"a": "up"}, 1, np.array(1), pd.Series([1, 0, 0, 0])]),
        ("interaction_cst", [[0, 1]]),
        ("n_jobs", [0, 1.5]),
        ("early_stopping", ["yes"]),
        ("random_state", [-1]),
    ],
)
def test_a_value_out_of_range_is_refused_at_fit(name, values):
    for value in values:
        model = GBDTRegressor(**{name: value})
        with pytest.raises(ParameterError, match=f"{name} must be"):
            model.fit(X, y)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("max_depth", "3", 3),
        ("max_depth", "None", None),
        ("learning_rate", "auto", "auto"),
        ("early_stopping", "False", False),
        ("quantile", "[0.1, 0.9]", [0.1, 0.9]),
    ],
)
def test_command_line_text_is_parsed(name, text, value):
    (parameter,) = (p for p in declared(RegressorParams) if p.name == name)
    assert parameter.parse(text) == value


@pytest.mark.parametrize("loss", [*REGRESSION_LOSSES, "log_loss", "exponential", "adaboost"])
def test_the_classic_settings_suit_every_loss(loss):
    kind, target = (
        (GBDTRegressor, np.exp(y / 3)) if loss in REGRESSION_LOSSES else (GBDTClassifier, y > 0)
    )
    model = kind(**CLASSIC | {"loss": loss, "n_estimators": 5}).fit(X, target)
    assert model.n_iter_ == 5
    assert model.train_score_[-1] < model.train_score_[0]
    assert (CLASSIC | {"n_estimators": 5}).items() <= model.params_.items()


@pytest.mark.parametrize(
    ("given", "limits"),
    [
        ({"max_depth": 7}, (7, None)),
        ({"max_leaf_nodes": 50}, (None, 50)),
        ({"max_depth": 7, "max_leaf_nodes": 50}, (7, 50)),
        ({"max_depth": None, "max_leaf_nodes": None}, (None, None)),
    ],
)
def test_one_limit_on_shape_is_the_only_limit(given, limits):
    model = GBDTRegressor(n_estimators=1, min_samples_leaf=1, **given).fit(X, y)
    assert (model.params_["max_depth"], model.params_["max_leaf_nodes"]) == limits
    assert (model.model_.forest.nodes["feature"] == LEAF).sum() > 31


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"n_estimators": 7, "subsample": 0.5, "random_state": None},
        {"split_method": "exact", "random_state": np.random.RandomState(1)},
        {"class_weight": {0: 3.0}, "monotonic_cst": {0: 1}, "interaction_cst": [[0, 1]]},
        {"max_time": 1e-9, "max_depth": np.int64(2), "scoring": "accuracy"},
    ],
)
def test_the_chosen_parameters_reproduce_the_fit(given, tmp_path):
    X, y = classification()
    model = GBDTClassifier(**given).fit(X, y)
    model.save(tmp_path / "m.fgb")
    for params in (model.params_, load(tmp_path / "m.fgb").params_):
        assert same_fit(model, GBDTClassifier(**params).fit(X, y))
    for member in model.params_["blend"] or [{}]:
        assert "auto" not in [(model.params_ | member)[name] for name in CLASSIC]


def test_the_rankers_parameters_reproduce_its_fit():
    X, y, qid = ranking()
    model = GBDTRanker().fit(X, y, qid=qid)
    assert same_fit(model, GBDTRanker(**model.params_).fit(X, y, qid=qid))


def test_interactions_stay_within_their_groups():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = GBDTRegressor(n_estimators=20, interaction_cst=[["a"], [1]])
    model.fit(frame, X[:, 0] * X[:, 1] + X[:, 2] * X[:, 3])
    assert model.params_["interaction_cst"] == [[0], [1], [2, 3]]
    forest = model.model_.forest
    for features in np.split(forest.nodes["feature"], forest.tree_start[1:-1]):
        assert set(features) - {LEAF} in ({0}, {1}, {2}, {3}, {2, 3})
