"""The estimators' methods, and their place in scikit-learn."""

import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from small_tables import classification, hiding, ranking, regression, run_python, same_model

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, load, plot, threads
from fastgbdt.errors import DataError, MissingExtraError

X, y = regression()
WEIGHT = np.random.default_rng(0).uniform(0, 2, len(y))
WEIGHTS_ARE_NOT_COUNTS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are scale-free; leaves count rows"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [GBDTRegressor(), GBDTClassifier()], expected_failed_checks=lambda _: WEIGHTS_ARE_NOT_COUNTS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifiers_methods_agree(n_classes):
    X, y = classification(n_classes=n_classes)
    model = GBDTClassifier(n_estimators=6).fit(X, y)
    shorter = GBDTClassifier(n_estimators=3).fit(X, y)
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, "staged_" + method)(X))
        assert len(stages) == 6
        np.testing.assert_array_equal(stages[2], getattr(shorter, method)(X))
        np.testing.assert_array_equal(stages[-1], getattr(model, method)(X))
    assert model.apply(X).shape == (len(X), 6 if n_classes == 2 else 18)
    y[:20] = 9
    expected = metrics.accuracy_score(y, model.predict(X), sample_weight=WEIGHT)
    assert model.score(X, y, WEIGHT) == pytest.approx(expected)


@pytest.mark.parametrize("target", [y, np.column_stack([y, X[:, 2]])])
def test_a_regressors_score_is_r2(target):
    model = GBDTRegressor(n_estimators=6).fit(X, target)
    assert model.predict(X).shape == target.shape
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    expected = metrics.r2_score(target, model.predict(X), sample_weight=WEIGHT)
    assert model.score(X, target, WEIGHT) == pytest.approx(expected)


def test_more_outputs_than_a_model_file_holds_are_refused_at_fit():
    with pytest.raises(DataError, match=r"65,537 outputs.*at most 65,536"):
        GBDTRegressor(n_estimators=1).fit(X[:3], np.ones((3, 2**16 + 1)))


@pytest.mark.parametrize("name", ["predict", "staged_predict", "apply", "save", "shap_values"])
def test_an_unfitted_estimator_says_so(name):
    with pytest.raises(NotFittedError, match="Call fit"):
        getattr(GBDTRegressor(), name)(X)


@pytest.mark.parametrize(
    "container",
    [
        list,
        pd.Series,
        lambda y: pd.Series(y).convert_dtypes(),
        lambda y: pd.Series(y).convert_dtypes(dtype_backend="pyarrow"),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.DataFrame({"y": y}).convert_dtypes(),
        pl.Series,
        lambda y: pl.DataFrame({"y": y}),
        pa.array,
        lambda y: pa.table({"y": y}),
    ],
)
def test_targets_come_in_any_container(container):
    strings = np.where(y > 0, "yes", "no")
    for kind, target in [(GBDTRegressor, y), (GBDTClassifier, y > 0), (GBDTClassifier, strings)]:
        values = target.tolist()
        model = kind(n_estimators=3).fit(X, container(values), container(WEIGHT.tolist()))
        expected = kind(n_estimators=3).fit(X, target, WEIGHT).predict(X)
        assert model.predict(X).tolist() == expected.tolist()
        with pytest.raises(DataError, match="missing"):
            model.fit(X, container([*values[1:], None]))


@pytest.mark.parametrize("target", [y, np.round(y * 1e4), y.astype(object)])
def test_a_classifier_refuses_a_quantity(target):
    with pytest.raises(DataError, match="continuous"):
        GBDTClassifier().fit(X, target)


def test_lengths_must_agree():
    for arguments in [(X[1:], y), (X, y, WEIGHT[1:]), (X[9:], y, y > 0)]:
        with pytest.raises(DataError, match="inconsistent numbers"):
            GBDTRegressor().fit(*arguments)


@pytest.mark.parametrize("kind", [GBDTRegressor, GBDTClassifier, GBDTRanker])
def test_a_loaded_model_has_the_estimators_methods(kind, tmp_path):
    X, y, qid = ranking()
    queries = {"qid": qid} if kind is GBDTRanker else {}
    model = kind(n_estimators=3).fit(X, y, **queries)
    model.save(tmp_path / "m.fgb")
    loaded = pickle.loads(pickle.dumps(load(tmp_path / "m.fgb")))
    assert same_model(model, loaded)
    assert loaded.score(X, y, **queries) == model.score(X, y, **queries)
    fitting = {"fit", "task", "get_metadata_routing", *model.get_params()}
    extra = set(dir(model)) - set(dir(loaded)) - fitting
    assert not [name for name in extra if not name.startswith(("_", "set_", "get_params"))]
    assert isinstance(model.__getstate__()["model_"], bytes)


def test_a_search_over_a_pipeline_in_worker_processes():
    pipeline = make_pipeline(StandardScaler(), GBDTRegressor())
    search = GridSearchCV(pipeline, {"gbdtregressor__n_estimators": [1, 40]}, cv=2, n_jobs=2)
    assert search.fit(X, y).best_estimator_[-1].n_iter_ == 40
    assert not hasattr(clone(search.best_estimator_[-1]), "model_")


def test_weights_and_queries_are_routed():
    X, y, qid = ranking()
    with sklearn.config_context(enable_metadata_routing=True):
        model = GBDTRegressor(n_estimators=5).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        weighted = cross_validate(model, X, y, cv=KFold(2), params={"sample_weight": WEIGHT})
        ranked = cross_validate(
            GBDTRanker(n_estimators=9), X, y, cv=GroupKFold(2), params={"qid": qid, "groups": qid}
        )
    model.fit(X[200:], y[200:], WEIGHT[200:])
    assert weighted["test_score"][0] == model.score(X[:200], y[:200], WEIGHT[:200])
    assert ranked["test_score"].min() > 0.9


def test_everything_works_without_scikit_learn_and_pandas(tmp_path):
    code = f"""
import pickle, pytest, polars
from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, load
from small_tables import ranking
X, y, qid = ranking()
X = polars.DataFrame(X).with_columns(name=polars.Series(y).cast(str))
for model in GBDTRegressor(), GBDTClassifier(), GBDTRanker():
    extra = {{"qid": qid}} if isinstance(model, GBDTRanker) else {{}}
    pytest.raises(ValueError, model.predict, X).match("not fitted")
    pytest.raises(ValueError, model.set_params, depth=2).match("depth")
    model = pickle.loads(pickle.dumps(model.set_params(max_depth=2).fit(X, y, **extra)))
    model.save({str(tmp_path / "m.fgb")!r})
    assert load({str(tmp_path / "m.fgb")!r}).score(X, y, **extra) > 0.9
print(model)
"""
    assert run_python(hiding("sklearn", "pandas", "scipy") + code) == "GBDTRanker(max_depth=2)"


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("matplotlib.pyplot", "plot", plot.importances),
        ("shap", "shap", lambda model: model.explain(X)),
        ("onnx", "onnx", lambda model: model.to_onnx("m.onnx")),
        ("tqdm.auto", "progress", lambda model: model.set_params(verbose=True).fit(X, y)),
    ],
)
def test_a_missing_extra_is_named(module, extra, use, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=rf"'\.\[{extra}]'.*'fastgbdt\[{extra}]'"):
        use(GBDTRegressor(n_estimators=2).fit(X, y))


def test_loading_and_predicting_import_nothing_heavy(tmp_path):
    GBDTRegressor(n_estimators=2).fit(pd.DataFrame({"a": y}), y).save(tmp_path / "m.fgb")
    code = f"""
        import sys, fastgbdt
        fastgbdt.load({str(tmp_path / "m.fgb")!r}).predict({{"a": 1.0}})
        print({{"sklearn", "pandas", "scipy", "narwhals", "matplotlib"}} & set(sys.modules))
    """
    assert run_python(code) == "set()"


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "300000 100000"}, [3]),
        ("0::/", {}, []),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [1],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_quotas_are_read_from_both_versions_of_cgroups(membership, files, quotas, tmp_path):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cgroup_quotas(tmp_path / "membership", tmp_path) == quotas
