"""The model file: a JSON header, flat arrays and a checksum. docs/model-file.md defines it."""

import json
import os
import re
import struct
import sys
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column, Schema
from fastgbdt.errors import ExportError, ModelFileError
from fastgbdt.forest import LEAF, NODE, Forest
from fastgbdt.formats.atomic import atomic_write
from fastgbdt.formats.tagged import pack, pack_all, unpack, unpack_all
from fastgbdt.formats.validation import check_model, expect
from fastgbdt.model import Model

MAGIC = b"\x89FGBDT\r\n"
VERSION = 1
PREAMBLE = struct.Struct("<8sIQ")  # magic, version, size of the header
CHECKSUM = struct.Struct("<I")

Arrays = dict[str, NDArray[Any]]

_NODE_FIELDS = ("feature", "weight", "count")
_SPLIT_FIELDS = ("threshold", "gain", "left", "set_start", "set_size", "missing_left", "ordering")
_PLAIN_DTYPE = re.compile(r"[<|>]([biufSU][1-9]\d{0,8}|[Mm]8(\[\d{0,9}[a-zA-Z]{1,2}\])?)")
# What parsing any bytes can raise, short of running out of memory.
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    data = to_bytes(model)
    with atomic_write(path) as file:
        file.write(data)


def load_model(path: str | os.PathLike[str]) -> Model:
    with open(os.fspath(path), "rb") as file:
        start = file.read(len(MAGIC))  # a large foreign file is refused unread
        data = start + file.read() if start == MAGIC else start
    try:
        return from_bytes(data)
    except ModelFileError as error:
        raise ModelFileError(f"Cannot load {os.fspath(path)!r}. {error}") from None


def to_bytes(model: Model) -> bytes:
    try:
        check_model(model)
    except ValueError as error:
        raise ExportError(f"This model could not be loaded again, as {error}.") from None
    arrays = {name: _narrowest(array) for name, array in _forest_arrays(model.forest).items()}
    arrays |= {"train_score": model.train_score, "validation_score": model.validation_score}
    arrays = {name: np.asarray(a, a.dtype.newbyteorder("<")) for name, a in arrays.items()}
    header = {
        "task": model.task,
        "link": model.link,
        "leaf_width": model.forest.leaf_width,
        "schema": _pack_schema(model.schema),
        "output_names": None if model.output_names is None else pack_all(model.output_names),
        "scoring": model.scoring,
        "settings": {name: pack(value) for name, value in model.settings.items()},
        "classes": None,
    }
    if model.classes is not None and _PLAIN_DTYPE.fullmatch(model.classes.dtype.str):
        arrays["classes"] = model.classes
    elif model.classes is not None:
        dtype = "text" if model.classes.dtype.kind == "T" else "object"
        header["classes"] = {"dtype": dtype, "values": pack_all(model.classes)}
    header["arrays"] = [[name, array.dtype.str, array.size] for name, array in arrays.items()]
    text = json.dumps(header, separators=(",", ":"), allow_nan=False).encode()
    parts = [PREAMBLE.pack(MAGIC, VERSION, len(text)), text]
    body = b"".join(parts + [array.tobytes() for array in arrays.values()])
    return body + CHECKSUM.pack(zlib.crc32(body))


def from_bytes(data: bytes) -> Model:
    if data[: len(MAGIC)] != MAGIC:
        raise ModelFileError("This is not a fastgbdt model file. Only files from `save` load.")
    try:
        return _parse(memoryview(data))
    except ModelFileError:
        raise
    except _MALFORMED as error:
        cause = error if type(error) is ValueError else "its header is malformed"
        raise ModelFileError(
            f"The model file is damaged: {cause}. Restore it from a copy, or save the model again."
        ) from error


def _parse(data: memoryview) -> Model:
    expect(len(data) >= PREAMBLE.size + CHECKSUM.size, "it is truncated")
    _, version, header_size = PREAMBLE.unpack_from(data)
    if version > VERSION:
        raise ModelFileError(
            f"The model file has format version {version}, and this fastgbdt reads up to version "
            f"{VERSION}. Upgrade fastgbdt to load this newer file."
        )
    body, (checksum,) = data[: -CHECKSUM.size], CHECKSUM.unpack(data[-CHECKSUM.size :])
    expect(zlib.crc32(body) == checksum, "its checksum fails, so it was truncated or changed")
    expect(version == VERSION, "its version is unknown")
    header_end = PREAMBLE.size + header_size
    header = json.loads(str(body[PREAMBLE.size : header_end], "utf-8"))
    arrays = _read_arrays(header["arrays"], body[header_end:])
    schema, names = _unpack_schema(header["schema"]), header["output_names"]
    model = Model(
        task=header["task"],
        schema=schema,
        forest=_build_forest(arrays, len(schema.columns), header["leaf_width"]),
        link=header["link"],
        classes=_build_classes(header["classes"], arrays.get("classes")),
        output_names=None if names is None else tuple(unpack_all(names)),
        settings={name: unpack(value) for name, value in header["settings"].items()},
        train_score=_widen(arrays["train_score"], np.float64),
        validation_score=_widen(arrays["validation_score"], np.float64),
        scoring=header["scoring"],
    )
    check_model(model)
    return model


def _read_arrays(index: list[Any], data: memoryview) -> Arrays:
    arrays, start = {}, 0
    for name, dtype, size in index:
        expect(_PLAIN_DTYPE.fullmatch(dtype) and size >= 0, "an array's type or size is invalid")
        end = start + size * np.dtype(dtype).itemsize
        expect(end <= len(data), "an array runs past its end")
        arrays[name], start = np.frombuffer(data[start:end], dtype), end
    expect(start == len(data), "bytes follow its last array")
    return arrays


def _narrowest(array: NDArray[Any]) -> NDArray[Any]:
    """`array` in the smallest type that holds it exactly."""
    for dtype in {"i": ("i1", "i2", "i4"), "f": ("f4",)}.get(array.dtype.kind, ()):
        with np.errstate(over="ignore", under="ignore"):
            narrow = array.astype(dtype)
        if np.array_equal(narrow, array):
            return narrow
    return array


def _widen(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    with np.errstate(invalid="ignore"):  # a signalling NaN is refused later, like any other
        return array.astype(dtype, casting="safe")


def _forest_arrays(forest: Forest) -> Arrays:
    nodes = forest.nodes
    is_leaf = nodes["feature"] == LEAF
    return {
        "base_score": forest.base_score,
        "tree_start": forest.tree_start,
        **{field: nodes[field] for field in _NODE_FIELDS},
        **{field: nodes[field][~is_leaf] for field in _SPLIT_FIELDS},
        "values": forest.values[is_leaf],
        "set_words": forest.set_words,
    }


def _build_forest(arrays: Arrays, n_features: int, leaf_width: int) -> Forest:
    """Each size is checked against the arrays, which the file bounds, before it is allocated."""
    expect(type(leaf_width) is int, "its leaves have no width")
    is_leaf = arrays["feature"] == LEAF
    leaves, splits = np.flatnonzero(is_leaf), np.flatnonzero(~is_leaf)
    expect(len(splits) <= len(leaves), "its trees have too few leaves")
    expect(len(arrays["values"]) == len(leaves) * leaf_width, "its leaves and values disagree")
    nodes = np.zeros(len(is_leaf), NODE)
    for field in _NODE_FIELDS:
        expect(len(arrays[field]) == len(nodes), f"not every node has a {field}")
        nodes[field] = _widen(arrays[field], NODE[field])
    for field in _SPLIT_FIELDS:
        expect(len(arrays[field]) == len(splits), f"not every split has its {field}")
        nodes[field][splits] = _widen(arrays[field], NODE[field])
    values = np.zeros((len(nodes), leaf_width))
    values[leaves] = _widen(arrays["values"], np.float64).reshape(len(leaves), leaf_width)
    return Forest(
        n_features,
        _widen(arrays["base_score"], np.float64),
        _widen(arrays["tree_start"], np.int64),
        nodes,
        values,
        _widen(arrays["set_words"], np.uint32),
    )


def _build_classes(packed: Any, plain: NDArray[Any] | None) -> NDArray[Any] | None:
    if packed is not None:
        classes = np.fromiter(unpack_all(packed["values"]), dtype=object)
        return classes.astype({"object": "O", "text": "T"}[packed["dtype"]])
    if plain is not None and plain.dtype.kind == "U":
        characters = plain.view(f"{plain.dtype.str[0]}u4")
        expect(characters <= sys.maxunicode, "a class is not valid text")
    return None if plain is None else plain.copy()


def _pack_schema(schema: Schema) -> dict[str, Any]:
    return {
        "names": pack_all(schema.labels),
        "named": schema.named,
        "offset": schema.offset,
        "typed": [
            {"position": i, "kind": c.kind, "levels": pack_all(c.levels), "clock": c.clock}
            for i, c in enumerate(schema.columns)
            if c.kind != "number"
        ],
    }


def _unpack_schema(packed: dict[str, Any]) -> Schema:
    columns = list(map(Column, unpack_all(packed["names"])))
    for typed in packed["typed"]:
        i, levels = typed["position"], tuple(unpack_all(typed["levels"]))
        expect(i >= 0, "a column is out of place")
        columns[i] = Column(columns[i].name, typed["kind"], levels, typed["clock"])
    return Schema(tuple(columns), packed["named"] is True, packed["offset"])
