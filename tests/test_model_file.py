"""Saving, loading, and refusing what is not a sound model."""

import datetime as dt
import json
import os
import pickle
import stat
import zlib
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from random_forests import random_matrix, random_model, reference_scores

from fastgbdt.data.encoding import encode
from fastgbdt.data.schema import Column, Schema
from fastgbdt.errors import ExportError, ModelFileError
from fastgbdt.explain.report import describe
from fastgbdt.explain.shapley import shap_values
from fastgbdt.explain.trees import tree_table
from fastgbdt.forest import LEAF, NODE
from fastgbdt.formats import native
from fastgbdt.formats.atomic import atomic_write
from fastgbdt.formats.native import PREAMBLE, from_bytes, load_model, save_model, to_bytes
from fastgbdt.limits import MAX_DEPTH

GOLDEN = Path(__file__).parent / "golden"
SHAPES = [
    {},
    {"n_rounds": 0},
    {"n_categorical": 3, "offset": True, "link": "exp"},
    {"n_outputs": 3, "vector": True, "link": "sort", "named": False},
    {"n_outputs": 3, "n_categorical": 1, "task": "classification"},
    {"task": "ranking"},
]


def sealed(body):
    return bytes(body) + native.CHECKSUM.pack(zlib.crc32(body))


@pytest.mark.parametrize("shape", SHAPES)
def test_round_trip(shape, tmp_path):
    settings = {"a": [0.1, np.inf], "b": {0: -1, "float": (1, None)}, "c": np.float32(2)}
    model = replace(random_model(0, **shape), settings=settings, scoring="auc")
    model = replace(model, train_score=np.array([0.1, np.inf]), validation_score=np.array([np.nan]))
    save_model(model, tmp_path / "m.fgb")
    loaded = load_model(tmp_path / "m.fgb")
    for field in ("task", "schema", "link", "output_names", "settings", "scoring"):
        assert getattr(loaded, field) == getattr(model, field)
    for field in ("classes", "train_score", "validation_score"):
        assert_array_equal(getattr(loaded, field), getattr(model, field), strict=True)
    for field in ("base_score", "tree_start", "nodes", "values", "set_words"):
        assert_array_equal(getattr(loaded.forest, field), getattr(model.forest, field), strict=True)
    assert to_bytes(loaded) == to_bytes(model)


def test_names_and_levels_keep_their_types():
    moment = dt.datetime(2024, 1, 2, 3, 4, 5, 6)
    levels = (
        True,
        2**70,
        0.1,
        -np.inf,
        "\ud800é",
        b"\xff",
        moment,
        dt.time(1),
        dt.timedelta(-1, 2),
    )
    names = ['a"[,]\n', 7, ("x", (1, None)), moment.replace(tzinfo=dt.UTC), moment.date()]
    columns = [Column(name, "datetime", clock="zoned") for name in names]
    schema = Schema((*columns, Column(2.5, "category", levels)), named=True)
    model = replace(random_model(0, n_features=6), schema=schema)
    assert repr(from_bytes(to_bytes(model)).schema) == repr(schema)


@pytest.mark.parametrize(
    "classes",
    [
        *(np.array([0, 1]).astype(t) for t in ("?", "u1", ">i8", "f4", "U9", "S1", "T", "M8[D]")),
        np.array(["no", "yes"], dtype=object),
        np.array([dt.date(2024, 1, 1), Decimal("1.10")], dtype=object),
        np.fromiter([np.datetime64(1, "ns"), (1, 2)], dtype=object),
    ],
)
def test_classes_keep_their_dtype(classes):
    model = replace(random_model(0, task="classification"), classes=classes)
    assert repr(from_bytes(to_bytes(model)).classes) == repr(classes)


def test_what_would_not_load_is_not_saved():
    model = random_model(0, task="classification")
    with pytest.raises(ExportError, match="cannot hold"):
        to_bytes(replace(model, classes=np.array([object(), object()])))
    with pytest.raises(ExportError, match="loaded again"):
        to_bytes(replace(model, link="identity"))


@pytest.mark.parametrize("name", ["regression", "classification"])
def test_golden_files(name):
    case = json.loads((GOLDEN / f"{name}.json").read_text())
    model = load_model(GOLDEN / f"{name}.fgb")
    assert model.raw_scores(encode(case["rows"], model.schema), 1).tolist() == case["raw_scores"]
    assert to_bytes(model) == (GOLDEN / f"{name}.fgb").read_bytes()


def test_truncated_changed_foreign_and_newer_files():
    data = to_bytes(random_model(0, n_rounds=1, max_depth=2))
    for i in range(len(data)):
        for damaged in (data[:i], data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :]):
            with pytest.raises(ModelFileError):
                from_bytes(damaged)
    with pytest.raises(ModelFileError, match="not a fastgbdt model"):
        from_bytes(pickle.dumps({}))
    with pytest.raises(ModelFileError, match=r"version 2.*Upgrade"):
        from_bytes(sealed(data[:8] + b"\2" + data[9:-4]))


def unchecked_bytes(model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(native, "check_model", lambda model: None)
        return to_bytes(model)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("left", 0, "child is out of place"),
        ("left", 10**6, "child is out of place"),
        ("left", 2, "one parent"),
        ("feature", 5, "no column"),
        ("feature", -2, "no column"),
        ("feature", 4, "on the offset"),
        ("feature", 3, "does not fit its column"),
        ("threshold", np.nan, "threshold"),
        ("set_start", 2**31 - 1, "set is out of place"),
        ("set_size", -1, "set is out of place"),
        ("missing_left", 2, "no side"),
        ("weight", np.inf, "weight"),
        ("weight", 0, "outweighs"),
    ],
)
def test_unsound_nodes(field, value, message, monkeypatch):
    model = random_model(0, n_categorical=3, offset=True, leaf_chance=0)
    root = model.forest.nodes[0]
    assert root["set_size"]
    root[field] = value
    with pytest.raises(ModelFileError, match=message):
        from_bytes(unchecked_bytes(model, monkeypatch))


def test_depth_limit(monkeypatch):
    def chain(depth):
        model = random_model(0)
        nodes = np.zeros(2 * depth + 1, NODE)
        nodes["weight"], nodes["feature"][1::2], nodes["feature"][-1] = 1, LEAF, LEAF
        nodes["left"][:-1:2] = np.arange(1, len(nodes), 2)
        starts, values = np.array([0, len(nodes)]), np.zeros((len(nodes), 1))
        forest = replace(model.forest, nodes=nodes, tree_start=starts, values=values)
        return unchecked_bytes(replace(model, forest=forest), monkeypatch)

    assert from_bytes(chain(MAX_DEPTH)).forest.n_trees == 1
    with pytest.raises(ModelFileError, match="deeper"):
        from_bytes(chain(MAX_DEPTH + 1))


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    2**40,
    10**30,
    1.5,
    "",
    "|O",
    "<U9999",
    "softmax",
    "category",
]
ODD_VALUES += [[], [[]], {}, {"float": "nan"}, {"tuple": [[]]}, {"decimal": "sNaN"}, "<f8", "|i1"]


def mutated(data, rng):
    """`data` with a header value or a few bytes changed, and a checksum that fits."""
    header_end = PREAMBLE.size + PREAMBLE.unpack_from(data)[2]
    if rng.random() < 0.6:
        body = bytearray(data[:-4])
        for place in rng.integers(header_end * rng.integers(2), len(body), rng.integers(1, 4)):
            body[place] = rng.choice([0, 1, 127, 128, 255, rng.integers(256)])
        return sealed(body)
    parent = header = json.loads(data[PREAMBLE.size : header_end])
    while True:
        keys = list(parent) if isinstance(parent, dict) else range(len(parent))
        key = keys[rng.integers(len(keys))]
        if not (isinstance(parent[key], list | dict) and parent[key] and rng.random() < 0.85):
            break
        parent = parent[key]
    parent[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    text = json.dumps(header).encode()
    return sealed(PREAMBLE.pack(native.MAGIC, 1, len(text)) + text + data[header_end:-4])


@pytest.mark.parametrize("seed", range(len(SHAPES)))
def test_fuzzed_files_are_refused_or_work(seed):
    rng = np.random.default_rng(seed)
    data = to_bytes(random_model(seed, **{"n_rounds": 2, "max_depth": 3} | SHAPES[seed]))
    n_trials, n_loaded = int(os.environ.get("FASTGBDT_FUZZ_TRIALS", 400)), 0
    for _ in range(n_trials):
        try:
            model = from_bytes(mutated(data, rng))
        except ModelFileError:
            continue
        n_loaded += 1
        with np.errstate(all="ignore"):
            matrix = random_matrix(model, 70, seed)
            if model.schema.offset is not None:
                matrix[:, model.schema.offset] = 0
            assert_array_equal(model.raw_scores(matrix, 1), reference_scores(model.forest, matrix))
            assert shap_values(model, matrix[:3], 1).shape[:2] == (3, model.forest.n_features)
            describe(model)
            tree_table(model)
    assert 0 < n_loaded < n_trials


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "m.fgb"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"later")
        file.flush()
        assert path.read_bytes() == b"earlier"
        raise KeyboardInterrupt
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("m.fgb", b"earlier")]
    with pytest.raises(FileNotFoundError, match=r"nowhere/m\.fgb"):
        save_model(random_model(0), tmp_path / "nowhere" / "m.fgb")


def test_permissions_and_links_are_kept(tmp_path):
    path, link, plain = tmp_path / "m.fgb", tmp_path / "link", tmp_path / "plain"
    plain.touch()
    save_model(random_model(0), path)
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    save_model(random_model(1), link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_bytes() == to_bytes(random_model(1))
