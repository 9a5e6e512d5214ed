"""Exports, run in LightGBM and onnxruntime themselves."""

import datetime
from dataclasses import replace

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from random_forests import random_matrix, random_model, reference_scores

from fastgbdt import GBDTClassifier
from fastgbdt.data.schema import Column
from fastgbdt.errors import ExportError
from fastgbdt.forest import LEAF
from fastgbdt.formats import exporting, onnx_trees
from fastgbdt.formats.lightgbm import write_lightgbm
from fastgbdt.formats.onnx import write_onnx
from fastgbdt.model import apply_link

CLASSES = {"task": "classification"}
BOTH = {
    "numbers": {},
    "unnamed": {"named": False},
    "categories": {"n_categorical": 3},
    "few levels": {"n_categorical": 2, "n_features": 2, "n_levels": 5, "max_depth": 6},
    "thousands of levels": {"n_categorical": 2, "n_levels": 5000},
    "one-leaf trees": {"max_depth": 0},
    "some one-leaf trees": {"leaf_chance": 0.9, "n_rounds": 30, "n_categorical": 1},
    "zero rounds": {"n_rounds": 0},
    "zero rounds of classes": {"n_rounds": 0, "n_outputs": 3, "n_categorical": 1, **CLASSES},
    "exp": {"link": "exp"},
    "ranking": {"task": "ranking"},
    "sigmoid": CLASSES,
    "double sigmoid": {"link": "double_sigmoid", **CLASSES},
    "many classes": {"n_outputs": 12, "n_categorical": 1, **CLASSES},
    "many targets": {"n_outputs": 3},
    "vector targets": {"n_outputs": 2, "vector": True},
    "vector classes": {
        **{"n_outputs": 100, "vector": True, "n_rounds": 12, "leaf_chance": 0.5},
        **{"n_categorical": 2, **CLASSES},
    },
}
ONNX_ONLY = {
    "offset column": {"offset": True, "link": "exp", "n_categorical": 2},
    "quantiles": {"n_outputs": 3, "link": "sort"},
    "exp link": {"n_outputs": 2, "link": "exp"},
}


def expected(model, matrix):
    raw = reference_scores(model.forest, matrix)
    if model.schema.offset is not None:
        raw += matrix[:, [model.schema.offset]]
    linked = apply_link(model.link, raw)
    return linked if linked.shape[1] > 1 else linked[:, 0]


def raw_columns(model, matrix, unseen="never seen", missing=None):
    """What `matrix` encodes. Every other missing category is an unseen level."""
    columns = []
    for column, values in zip(model.schema.columns, matrix.T, strict=True):
        if column.kind == "category":
            absent = [unseen, missing]
            values = [
                absent[row % 2] if np.isnan(code) else column.levels[int(code)]
                for row, code in enumerate(values)
            ]
        columns.append(values)
    return columns


def booster_of(model, folder):
    write_lightgbm(model, folder / "model.txt")
    return lightgbm.Booster(model_file=folder / "model.txt")


def session_of(model, folder):
    write_onnx(model, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "model.onnx", options)


def check_lightgbm(model, folder, **absent):
    matrix = random_matrix(model, 400, seed=1)
    matrix[np.abs(matrix) < 1e-35] = 0.0  # as LightGBM reads them
    columns = enumerate(raw_columns(model, matrix, **absent))
    frame = pd.DataFrame({i: pd.Categorical(c) if isinstance(c, list) else c for i, c in columns})
    wanted = expected(model, matrix)
    if "sigmoid" in model.link:
        wanted = wanted[:, 1]
    booster = booster_of(model, folder)
    np.testing.assert_allclose(booster.predict(frame, num_threads=1), wanted, rtol=0, atol=1e-9)
    return booster


def check_onnx(model, folder, unseen="never seen", missing=""):
    matrix = random_matrix(model, 400, seed=1)
    session = session_of(model, folder)
    feed = {"X": matrix}
    if any(column.kind == "category" for column in model.schema.columns):
        dtypes = {"tensor(string)": object, "tensor(double)": float, "tensor(int64)": np.int64}
        columns = zip(
            session.get_inputs(), raw_columns(model, matrix, unseen, missing), strict=True
        )
        feed = {each.name: np.array(values, dtypes[each.type]) for each, values in columns}
    outputs, wanted = session.run(None, feed), expected(model, matrix)
    assert outputs[-1].shape == wanted.shape
    np.testing.assert_allclose(outputs[-1], wanted, rtol=0, atol=1e-9)
    if model.task == "classification":
        assert outputs[0].tolist() == model.classes[wanted.argmax(axis=1)].tolist()
    return session


def with_columns(model, columns):
    return replace(model, schema=replace(model.schema, columns=tuple(columns)))


def with_levels(levels, named=True):
    model = random_model(3, n_features=2, n_categorical=1, n_levels=2, n_rounds=8, named=named)
    first, second = model.schema.columns
    return with_columns(model, [replace(first, levels=levels), second])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", BOTH)
def test_lightgbm_agrees(case, seed, tmp_path):
    check_lightgbm(random_model(seed, **BOTH[case]), tmp_path)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", BOTH | ONNX_ONLY)
def test_onnx_agrees(case, seed, tmp_path):
    check_onnx(random_model(seed, **(BOTH | ONNX_ONLY)[case]), tmp_path)


@pytest.mark.parametrize("case", ONNX_ONLY)
def test_lightgbm_refuses_by_name_and_keeps_the_earlier_file(case, tmp_path):
    path = tmp_path / "model.txt"
    path.write_text("earlier")
    with pytest.raises(ExportError, match=case):
        write_lightgbm(random_model(0, **ONNX_ONLY[case]), path)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize("threshold", [1e-50, -1e-50, -float(np.float32(1e-35))])
def test_tiny_thresholds_go_to_onnx_only(threshold, tmp_path):
    model = random_model(0, n_features=1, leaf_chance=0)
    model.forest.nodes["threshold"][0] = threshold
    check_onnx(model, tmp_path)
    with pytest.raises(ExportError, match=r"'f0'.*1e-35"):
        write_lightgbm(model, tmp_path / "model.txt")


@pytest.mark.parametrize("threshold", [np.inf, -np.inf, 1e308, 1.7e9 + 0.5, 1e-30])
def test_extreme_thresholds(threshold, tmp_path):
    model = random_model(0, n_features=1, leaf_chance=0)
    model.forest.nodes["threshold"][0] = threshold
    check_onnx(model, tmp_path)
    check_lightgbm(model, tmp_path)


def test_a_category_split_by_threshold(tmp_path):
    model = random_model(0, n_features=1, n_categorical=1, n_rounds=8, leaf_chance=0)
    nodes, roots = model.forest.nodes, model.forest.tree_start[:-1]
    nodes["set_size"][roots], nodes["threshold"][roots] = 0, [np.inf, np.inf, 1.5, -1] * 2
    check_onnx(model, tmp_path)
    check_lightgbm(model, tmp_path)


@pytest.mark.parametrize(
    ("levels", "unseen", "missing"),
    [
        ((3, 70, 9), 4, None),
        ((-5, 10**12, 0), 4, None),
        ((0.5, 2, np.inf), 4, None),
        ((2**60, 2**60 + 1), 2**60 + 2, 0),
        ((True, False), None, None),
        (("", 'a "b"\n', "é\\", "pandas_categorical:"), "x", "y"),
    ],
)
def test_levels_of_every_type(levels, unseen, missing, tmp_path):
    check_lightgbm(with_levels(levels), tmp_path, unseen=unseen, missing=missing)
    check_onnx(with_levels(levels), tmp_path, unseen, missing)


def test_a_category_with_no_levels(tmp_path):
    model = random_model(0, n_features=2)
    model.forest.nodes["threshold"][:] = np.inf
    model = with_columns(model, [Column("empty", "category"), Column("x")])
    check_lightgbm(model, tmp_path)
    check_onnx(model, tmp_path)


def test_lightgbm_reads_an_array_of_category_numbers_as_they_are(tmp_path):
    model = with_levels((5000, 7, 40), named=False)
    matrix = random_matrix(model, 200, seed=0)
    array = np.array(raw_columns(model, matrix, unseen=8), dtype=float).T
    np.testing.assert_allclose(booster_of(model, tmp_path).predict(array), expected(model, matrix))
    with pytest.raises(ExportError, match="column 0"):
        write_lightgbm(with_levels((-1, 7), named=False), tmp_path / "model.txt")


@pytest.mark.parametrize("write", [write_lightgbm, write_onnx])
def test_levels_that_no_format_holds_are_refused(write, tmp_path):
    with pytest.raises(ExportError, match="'f0'"):
        write(with_levels((datetime.date(2024, 1, 1), "a")), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_awkward_names(tmp_path):
    names = ["a b", "a_b", 'x["1"],\\:{}', "Tree=1\n", "né", "", 1, "1", "label", "constant_0"]
    model = random_model(0, n_features=len(names), n_categorical=1, **CLASSES)
    columns = zip(model.schema.columns, names, strict=True)
    model = with_columns(model, [replace(column, name=name) for column, name in columns])
    assert check_lightgbm(model, tmp_path).dump_model()["feature_names"] == [
        *["a_b", "a_b_2", "x__1_______", "Tree=1_", "né", "_", "1", "1_2", "label", "constant_0"]
    ]
    session = check_onnx(model, tmp_path)
    assert [each.name for each in session.get_inputs()][:5] == names[:5]
    assert [each.name for each in session.get_outputs()] == ["label_2", "probabilities"]


@pytest.mark.parametrize("classes", [["no", "sí"], [False, True], [-1, 7], [0.5, 1.5]])
def test_onnx_returns_the_labels(classes, tmp_path):
    check_onnx(replace(random_model(0, **CLASSES), classes=np.array(classes)), tmp_path)


def test_lightgbm_explains_the_export(tmp_path):
    model = random_model(0, n_rounds=6)
    matrix = random_matrix(model, 50, seed=0)
    shares = booster_of(model, tmp_path).predict(matrix, pred_contrib=True)
    np.testing.assert_allclose(shares.sum(axis=1), expected(model, matrix))


def test_cuts_of_one_ranking_become_thresholds(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "BLOCK_CELLS", 10_000)
    model = random_model(0, n_features=2, n_categorical=1, n_rounds=20, offset=True)
    model = with_columns(model, [Column("id", "category", tuple(range(2048))), Column("offset")])
    nodes, rng = model.forest.nodes, np.random.default_rng(0)
    splits = np.flatnonzero(nodes["feature"] != LEAF)
    nodes["ordering"][splits] = rng.integers(1, 3, len(splits))
    rankings = np.array([rng.permutation(2048) for _ in range(3)])
    left = rankings[nodes["ordering"][splits]] < rng.integers(1, 2048, (len(splits), 1))
    nodes["set_start"][splits], nodes["set_size"][splits] = 64 * np.arange(len(splits)), 64
    words = np.packbits(left, bitorder="little").view("<u4")
    model = replace(model, forest=replace(model.forest, set_words=words))
    check_onnx(model, tmp_path, -1, None)
    assert (tmp_path / "model.onnx").stat().st_size < 150_000

    nodes["ordering"][splits] = 1  # no longer cuts of one ranking
    check_onnx(model, tmp_path, -1, None)
    assert (tmp_path / "model.onnx").stat().st_size > 150_000


def test_onnx_refuses_a_model_past_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_trees, "MAX_BYTES", 1000)
    with pytest.raises(ExportError, match="2 GB"):
        write_onnx(random_model(0), tmp_path / "model.onnx")


@pytest.mark.parametrize("strategy", ["per_class", "vector"])
def test_a_fitted_model_from_raw_frame_to_both_runtimes(strategy, tmp_path):
    rng, n = np.random.default_rng(0), 4000
    shop, size = rng.integers(600, size=n), rng.normal(size=n).round(1)
    frame = pd.DataFrame(
        {
            "shop id": pd.Series(shop).astype(str).where(rng.random(n) < 0.95),
            "zone": pd.Categorical(shop % 7 * 10),
            "size": np.where(rng.random(n) < 0.1, np.nan, size),
            "new": size > 1,
            "day": pd.to_datetime(rng.integers(19000, 20000, n), unit="D"),
        }
    )
    y = np.array(["a", "b", "c"])[(shop + (size > 0) + (frame["day"] > "2023-06-01")) % 3]
    model = GBDTClassifier(n_estimators=20, multi_strategy=strategy).fit(frame[:3000], y[:3000])
    wanted = model.predict_proba(frame)

    frame["day"] = (frame["day"] - pd.Timestamp(0)).dt.total_seconds()
    booster = booster_of(model.model_, tmp_path)
    np.testing.assert_allclose(booster.predict(frame.astype({"shop id": "category"})), wanted)
    feed = {name: frame[name].to_numpy(float) for name in frame.columns[1:]}
    feed["shop id"] = frame["shop id"].fillna("").to_numpy(object)
    np.testing.assert_allclose(session_of(model.model_, tmp_path).run(None, feed)[1], wanted)
