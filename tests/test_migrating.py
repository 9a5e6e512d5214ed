"""Every parameter that docs/migrating.md names exists in its library."""

import inspect
import re
from pathlib import Path

import pytest

from fastgbdt.params import TASK_PARAMS, declared

PAGE = (Path(__file__).parents[1] / "docs" / "migrating.md").read_text(encoding="utf-8")
ROWS = [line.split("|")[1:-1] for line in PAGE.split("## ")[1].splitlines() if line[:3] == "| `"]


def listed(column, mark=""):
    found = re.findall(r"`(\w+)`(†?)", " ".join(row[column] for row in ROWS))
    names = {name for name, has in found if has == mark}
    assert names
    return names


def arguments(*functions):
    return {name for function in functions for name in inspect.signature(function).parameters}


def test_ours():
    ours = {parameter.name for kind in TASK_PARAMS.values() for parameter in declared(kind)}
    assert listed(0) == ours - {"max_time", "blend", "quantile_shift"}


def test_lightgbm():
    lightgbm = pytest.importorskip("lightgbm")
    core = set(lightgbm.basic._ConfigAliases._get_all_param_aliases())
    assert listed(1) <= core | arguments(lightgbm.LGBMModel, lightgbm.LGBMClassifier.fit)


def test_xgboost():
    model = pytest.importorskip("xgboost").XGBClassifier()
    assert listed(2) <= set(model.get_params()) | arguments(model.fit)


def test_catboost():
    kind = pytest.importorskip("catboost").CatBoostClassifier
    assert listed(3) <= arguments(kind, kind.fit)


def test_scikit_learn():
    ensemble = pytest.importorskip("sklearn.ensemble")
    histogram = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
    assert listed(4) <= arguments(*histogram)
    assert listed(4, "†") <= arguments(ensemble.GradientBoostingRegressor)
