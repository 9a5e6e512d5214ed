"""Writes a model as an ONNX graph that computes in float64 throughout."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column
from fastgbdt.errors import ExportError, require
from fastgbdt.formats.atomic import atomic_write
from fastgbdt.formats.exporting import distinct_names
from fastgbdt.formats.onnx_trees import Ensemble, check_size
from fastgbdt.model import Model

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10
ROWS = "rows"
BLOCK_VALUES = 512  # leaf values that a row holds at once, while vector leaves are summed
TENSOR_ATTRIBUTES = {"nodes_splits", "nodes_modes", "membership_values", "leaf_weights"}


class Graph:
    """An ONNX graph under construction. Tensors are known by their names."""

    def __init__(self, reserved: list[str]) -> None:
        self._onnx = require("onnx", "onnx")
        opsets = [self._onnx.helper.make_opsetid(*opset) for opset in OPSETS.items()]
        self.proto = self._onnx.ModelProto(
            ir_version=IR_VERSION, producer_name="fastgbdt", opset_import=opsets
        )
        self._graph = self.proto.graph
        self._graph.name = "fastgbdt"
        self._reserved = set(reserved)

    def input(self, name: str, dtype: Any, shape: list[Any]) -> str:
        self._graph.input.append(self._declaration(name, dtype, shape))
        return name

    def output(self, name: str, tensor: str, dtype: Any, shape: list[Any]) -> None:
        self._graph.node.add(op_type="Identity", input=[tensor], output=[name])
        self._graph.output.append(self._declaration(name, dtype, shape))

    def add(self, op: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Add a node, and return its first output. An input that is not a name is a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [self._fresh(f"{op}_{len(self._graph.node)}") for _ in range(1 + (op == "TopK"))]
        node = self._graph.node.add(op_type=op, domain=domain, input=names, output=outputs)
        for name, value in attributes.items():
            if name in TENSOR_ATTRIBUTES or name.endswith("_tensor"):
                value = self._onnx.numpy_helper.from_array(value)
            if isinstance(value, np.ndarray):  # `make_attribute` would check each item in Python
                kind = self._onnx.AttributeProto.INTS
                node.attribute.add(name=name, type=kind, ints=value.tolist())
            else:
                node.attribute.append(self._onnx.helper.make_attribute(name, value))
        return outputs[0]

    def element_type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _declaration(self, name: str, dtype: Any, shape: list[Any]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self.element_type(dtype), shape)

    def _constant(self, value: Any) -> str:
        name = self._fresh(f"constant_{len(self._graph.initializer)}")
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _fresh(self, name: str) -> str:
        while name in self._reserved:
            name += "_"
        self._reserved.add(name)
        return name


def write_onnx(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a file for `onnxruntime.InferenceSession(path)`, or raise ExportError."""
    check_size(model.forest.values.nbytes // 2)  # about half of the nodes are leaves
    ensemble = Ensemble(model)
    inputs = [name or "_" for name in model.schema.names] if ensemble.tables else ["X"]
    outputs = ["label", "probabilities"] if model.task == "classification" else ["prediction"]
    names = distinct_names(inputs + outputs)
    inputs, outputs = names[: len(inputs)], names[len(inputs) :]
    graph = Graph(reserved=names)

    matrix = _matrix(graph, model, ensemble, inputs)
    raw = _raw_scores(graph, model, ensemble, matrix)
    if model.task == "classification":
        _classify(graph, model, raw, *outputs)
    else:
        _regress(graph, model, raw, *outputs)
    check_size(sum(part.ByteSize() for part in _parts(graph.proto.graph)))
    with atomic_write(path) as file:
        file.write(graph.proto.SerializeToString())


def _parts(graph: Any) -> list[Any]:
    """Protobuf cannot even measure a whole message that is too large."""
    return [*graph.node, *graph.initializer, *graph.input, *graph.output]


def _matrix(graph: Graph, model: Model, ensemble: Ensemble, inputs: list[str]) -> str:
    if not ensemble.tables:
        return graph.input(inputs[0], np.float64, [ROWS, model.forest.n_features])
    columns = []
    for feature, (name, column) in enumerate(zip(inputs, model.schema.columns, strict=True)):
        if feature not in ensemble.tables:
            columns.append(graph.add("Unsqueeze", graph.input(name, np.float64, [ROWS]), [1]))
            continue
        keys = _keys(column)
        code = graph.add(
            "LabelEncoder",
            graph.input(name, keys.dtype, [ROWS]),
            domain=ML,
            keys_tensor=keys,
            values_tensor=np.arange(len(keys), dtype=np.int64),
            default_tensor=np.array([len(column.levels)], dtype=np.int64),
        )
        columns.append(graph.add("Gather", ensemble.tables[feature], code))
    return graph.add("Concat", *columns, axis=1)


def _keys(column: Column) -> NDArray[Any]:
    """A category's levels, in the type of its input."""
    levels = column.levels or ("",)  # there must be a key; its code is then that of missing
    if all(isinstance(level, str) for level in levels):
        return np.array(levels, dtype=object)
    if all(isinstance(level, int | float) and float(level) == level for level in levels):
        return np.array(levels, dtype=np.float64)
    if all(isinstance(level, int) and -(2**63) <= level < 2**63 for level in levels):
        return np.array(levels, dtype=np.int64)
    raise ExportError(
        f"An ONNX input is all text, float64 or int64, and the levels of column {column.name!r} "
        "are not. Turn the column into text before fitting."
    )


def _raw_scores(graph: Graph, model: Model, ensemble: Ensemble, matrix: str) -> str:
    forest = model.forest
    n_rows = graph.add("Shape", matrix, end=1)
    shape = graph.add("Concat", n_rows, [forest.n_outputs], axis=0)
    raw = graph.add("Expand", forest.base_score, shape)
    if (offset := model.schema.offset) is not None:
        added = sum(table.shape[1] - 1 for i, table in ensemble.tables.items() if i < offset)
        raw = graph.add("Add", raw, graph.add("Gather", matrix, [offset + added], axis=1))
    if not forest.n_trees:
        return raw

    leaf_start, values = ensemble.parts.leaf_start, forest.values[ensemble.parts.is_leaf]
    tree_of_leaf = np.repeat(np.arange(forest.n_trees), np.diff(leaf_start))
    if forest.leaf_width == 1:
        trees = graph.add(
            "TreeEnsemble",
            matrix,
            domain=ML,
            n_targets=forest.n_outputs,
            leaf_targetids=tree_of_leaf % forest.n_outputs,
            leaf_weights=values[:, 0],
            **ensemble.attributes(0, forest.n_trees),
        )
        return graph.add("Add", raw, trees)

    # An ONNX leaf holds one number. Rather than repeat each tree for every output, let the
    # number be the leaf's row in a table of values.
    step, sums = max(1, BLOCK_VALUES // forest.leaf_width), []
    for first in range(0, forest.n_trees, step):
        stop = min(first + step, forest.n_trees)
        leaves = slice(leaf_start[first], leaf_start[stop])
        reached = graph.add(
            "TreeEnsemble",
            matrix,
            domain=ML,
            n_targets=stop - first,
            leaf_targetids=tree_of_leaf[leaves] - first,
            leaf_weights=np.arange(leaves.stop - leaves.start, dtype=np.float64),
            **ensemble.attributes(first, stop),
        )
        rows = graph.add("Cast", reached, to=graph.element_type(np.int64))
        found = graph.add("Gather", values[leaves], rows)
        sums.append(graph.add("ReduceSum", found, [1], keepdims=0))
    # With the additions last, onnxruntime runs one block at a time and frees each sum early.
    for trees in sums:
        raw = graph.add("Add", raw, trees)
    return raw


def _classify(graph: Graph, model: Model, raw: str, label: str, probabilities: str) -> None:
    """Links are nodes of their own: onnxruntime has mixed up the `post_transform` codes."""
    assert model.classes is not None
    if model.link == "softmax":
        chances = graph.add("Softmax", raw, axis=1)
    else:
        scale = 2.0 if model.link == "double_sigmoid" else 1.0
        raw = graph.add("Mul", raw, [-scale, scale])
        chances = graph.add("Sigmoid", raw)
    classes = np.array(model.classes.tolist())
    if classes.dtype.kind not in "biuf":
        classes = np.array([str(each) for each in model.classes], dtype=object)
    best = graph.add("Gather", classes, graph.add("ArgMax", raw, axis=1, keepdims=0))
    graph.output(label, best, classes.dtype, [ROWS])
    graph.output(probabilities, chances, np.float64, [ROWS, len(classes)])


def _regress(graph: Graph, model: Model, raw: str, name: str) -> None:
    n_outputs = model.forest.n_outputs
    if model.link == "exp":
        raw = graph.add("Exp", raw)
    elif model.link == "sort":
        raw = graph.add("TopK", raw, [n_outputs], axis=1, largest=0)
    if model.output_names is None:
        graph.output(name, graph.add("Squeeze", raw, [1]), np.float64, [ROWS])
    else:
        graph.output(name, raw, np.float64, [ROWS, n_outputs])
