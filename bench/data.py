"""Where a benchmark's rows come from: generated shapes, or a folder of Parquet tables."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from scipy import sparse

# How category columns reach a library: as numbers in an array, or in a pandas frame.
Form = Literal["codes", "strings", "categories"]
QUERY_SIZE = 20


@dataclass
class Rows:
    X: Any
    y: Any
    weight: Any = None
    query: Any = None  # rising, so that a query's rows are neighbours


@dataclass
class Split:
    train: Rows
    test: Rows


def short(count: int) -> str:
    size, unit = (1e6, "M") if count >= 1e6 else (1e3, "k") if count >= 1e3 else (1, "")
    return f"{count / size:.3g}{unit}"


@dataclass(frozen=True)
class Shape:
    """A generated table whose target has main effects, interactions and noise."""

    rows: int
    columns: int
    task: str = "binary"  # or regression, multiclass, poisson, positive, multioutput, ranking
    outputs: int = 1
    dtype: Any = "float32"
    levels: int = 0  # distinct values in each column; 0 for continuous
    missing: float = 0.0
    weighted: bool = False
    entries: int = 0  # stored entries in each row of a sparse matrix; 0 for dense
    form: Form = "codes"  # in a frame, every other column has categories
    seed: int = 0

    @property
    def name(self) -> str:
        traits = {
            f"{self.outputs}-class" if self.task == "multiclass" else self.task: True,
            self.dtype: self.dtype != "float32",
            f"{self.levels} levels": self.levels,
            "missing": self.missing,
            "sparse": self.entries,
        }
        size = f"{short(self.rows)}×{short(self.columns)}"
        return " ".join([size, *(trait for trait, holds in traits.items() if holds)])

    def shrunk(self) -> "Shape":
        columns = min(self.columns, 2000 if self.entries else 50)
        return replace(self, rows=max(self.rows // 100, 500), columns=columns)

    def load(self) -> Split:
        rng = np.random.default_rng(self.seed)
        total = self.rows + min(max(self.rows, 5_000), 20_000)
        X, signal = self._sparse(rng, total) if self.entries else self._dense(rng, total)
        rows = Rows(X, self._target(rng, signal))
        if self.weighted:
            rows.weight = rng.uniform(0.2, 1.8, total)
        if self.task == "ranking":
            rows.query = np.arange(total) // QUERY_SIZE
        return Split(_take(rows, slice(self.rows)), _take(rows, slice(self.rows, None)))

    def _dense(self, rng: np.random.Generator, total: int) -> tuple[Any, Any]:
        X = rng.standard_normal((total, self.columns), dtype=self.dtype)
        if self.levels:
            X = (rng.integers(self.levels, size=X.shape) * 4 / self.levels - 2).astype(self.dtype)
        used = X[:, :20]
        terms = np.sin(1.5 * used) + 0.5 * used * np.roll(used, 1, axis=1)
        signal = terms @ rng.standard_normal((used.shape[1], self.outputs))
        if self.missing:
            X[rng.random(X.shape, dtype="float32") < self.missing] = np.nan
        if self.form != "codes":
            X = pd.DataFrame(X).add_prefix("x")
            for name in X.columns[::2]:
                X[name] = _in_form("level " + (X[name] * 8).round().astype(str), self.form)
        return X, signal

    def _sparse(self, rng: np.random.Generator, total: int) -> tuple[Any, Any]:
        """Columns follow Zipf's law. A row keeps its first `entries` distinct draws."""
        odds = 1 / np.arange(1, self.columns + 1)
        draws = rng.choice(self.columns, (total, 2 * self.entries), p=odds / odds.sum())
        row_of = np.repeat(np.arange(total), draws.shape[1])
        first = np.flatnonzero(~pd.Series(row_of * self.columns + draws.ravel()).duplicated())
        rank = np.arange(len(first)) - np.searchsorted(row_of[first], row_of[first])
        kept = first[rank < self.entries]
        values = rng.uniform(0.1, 2, len(kept)).astype(self.dtype)
        X = sparse.csr_matrix((values, (row_of[kept], draws.ravel()[kept])), (total, self.columns))
        return X, X[:, :500] @ rng.standard_normal((500, self.outputs))

    def _target(self, rng: np.random.Generator, signal: Any) -> Any:
        signal = (signal - signal.mean(axis=0)) / signal.std(axis=0)
        noisy = signal + 0.5 * rng.standard_normal(signal.shape)
        match self.task:
            case "binary":
                return (noisy[:, 0] > 0).astype(int)
            case "multiclass":
                return noisy.argmax(axis=1)
            case "poisson":
                return rng.poisson(np.exp(0.5 * signal[:, 0])).astype(float)
            case "positive":
                return rng.gamma(2, np.exp(0.5 * signal[:, 0]))
            case "ranking":
                return np.digitize(noisy[:, 0], [0, 0.7, 1.4, 2])
        return noisy if self.task == "multioutput" else noisy[:, 0]


@dataclass(frozen=True)
class Table:
    """A Parquet file with its label in `target`. A seeded four fifths of its rows train."""

    path: Path = field(repr=False)
    name: str
    task: str
    rows: int  # that train
    columns: int
    outputs: int
    categories: tuple[str, ...] = field(repr=False)
    exposure: str | None = None
    query: str | None = None
    form: Form = "codes"
    seed: int = 0
    sample: int | None = None  # use only this many of the shuffled rows

    def shrunk(self) -> "Table":
        return replace(self, rows=min(self.rows, 1600), sample=2000)

    def load(self) -> Split:
        frame = pd.read_parquet(self.path)
        y = frame.pop("target").to_numpy()
        if self.task in ("binary", "multiclass"):
            y = np.unique(y, return_inverse=True)[1]
        rows = Rows(frame, y)
        if self.exposure:
            rows.weight = frame.pop(self.exposure).to_numpy()
            rows.y = y / rows.weight
        if self.query:
            rows.query = pd.factorize(frame.pop(self.query))[0]
        for name in self.categories:
            frame[name] = _in_form(frame[name], self.form)
        for name in frame.select_dtypes(["datetime", "datetimetz", "timedelta"]):
            frame[name] = (frame[name] - frame[name].min()).dt.total_seconds()
        if self.form == "codes":
            rows.X = np.ascontiguousarray(frame.to_numpy("float32", na_value=np.nan))
        return Split(*(_take(rows, part) for part in self._parts(rows)))

    def _parts(self, rows: Rows) -> list[Any]:
        units = rows.query.max() + 1 if self.query else len(rows.y)
        order = np.random.default_rng(self.seed).permutation(units)[: self.sample]
        parts = np.split(order, [len(order) * 4 // 5])
        if not self.query:
            return parts
        by_query = np.argsort(rows.query, kind="stable")
        return [by_query[np.isin(rows.query[by_query], part)] for part in parts]


Source = Shape | Table


def find_tables(folder: Path) -> list[Table]:
    listing = folder / "datasets.json"
    facts = json.loads(listing.read_text()) if listing.exists() else {}
    return [_describe(path, facts.get(path.stem, {})) for path in sorted(folder.glob("*.parquet"))]


def infer_task(target: pd.Series) -> str:
    distinct = target.nunique()
    if distinct == 2:
        return "binary"
    if not pd.api.types.is_numeric_dtype(target):
        return "multiclass"
    return (
        "multiclass" if pd.api.types.is_integer_dtype(target) and distinct <= 30 else "regression"
    )


def _describe(path: Path, facts: dict[str, Any]) -> Table:
    empty = pq.read_schema(path).empty_table().to_pandas()
    if "target" not in empty:
        raise SystemExit(f"{path} has no column named target.")
    target = pd.read_parquet(path, columns=["target"])["target"]
    task = facts.get("task") or infer_task(target)
    exposure, query = facts.get("exposure_column"), facts.get("query_column")
    features = empty.drop(columns=[name for name in ("target", exposure, query) if name])
    texts = features.select_dtypes(["object", "string", "category"]).columns
    return Table(
        path,
        path.stem,
        task,
        rows=len(target) * 4 // 5,
        columns=features.shape[1],
        outputs=target.nunique() if task == "multiclass" else 1,
        categories=tuple(dict.fromkeys([*texts, *facts.get("categorical_columns", [])])),
        exposure=exposure,
        query=query,
    )


def _in_form(column: pd.Series, form: Form) -> pd.Series:
    if form == "strings":
        return column.astype(pd.StringDtype(na_value=np.nan))
    column = column.astype("category")
    return column.cat.codes.where(column.notna()) if form == "codes" else column


def take(X: Any, index: Any) -> Any:
    return X.iloc[index].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[index]


def _take(rows: Rows, index: Any) -> Rows:
    return Rows(*(None if part is None else take(part, index) for part in vars(rows).values()))
