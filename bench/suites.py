"""The cases of each suite. Ours come first in a case: an impatient peer is timed against them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bench.data import Shape, Source, Table
from bench.jobs import BINS, Job, Matched
from bench.targets import EXACT, FASTEST, FOUR_PEERS

WORK = 1e9  # about a second and a half of LightGBM on two cores
DEPTH_6: dict[str, Any] = {"depth": 6}

ENGINE_SHAPES: list[tuple[Shape, dict[str, Any]]] = [
    (Shape(2_000, 10, "regression", dtype="float64"), {"depth": 3}),
    (Shape(10_000, 24), DEPTH_6),
    (Shape(10_000, 20, "multiclass", outputs=10), {"depth": 4}),
    (Shape(5_000, 2_000), {"depth": 4}),
    (Shape(20_000, 500, "regression"), DEPTH_6),
    (Shape(50_000, 30, dtype="float64", missing=0.2), {"leaves": 31}),
    (Shape(100_000, 48), DEPTH_6),
    (Shape(100_000, 20, "regression", dtype="float64"), {"depth": 10}),
    (Shape(100_000, 100, levels=8), {"leaves": 63}),
    (Shape(200_000, 16, "multiclass", outputs=5, missing=0.1), DEPTH_6),
    (Shape(300_000, 30, "regression"), {"leaves": 255}),
    (Shape(1_000_000, 32), {"depth": 8}),
    (Shape(3_000_000, 5, "regression"), DEPTH_6),
]

# Each option's table, and its parameters under fastgbdt's names. Tables have 20 columns.
REGRESSION: dict[str, Any] = {"task": "regression"}
CLASSES: dict[str, Any] = {"task": "multiclass", "outputs": 4}
TARGET_COLUMNS: dict[str, Any] = {"task": "multioutput", "outputs": 3}
OPTIONS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "squared error": (REGRESSION, {}),
    "absolute error": (REGRESSION, {"loss": "absolute_error"}),
    "huber": (REGRESSION, {"loss": "huber"}),
    "quantile": (REGRESSION, {"loss": "quantile", "quantile": 0.9}),
    "three quantiles": (REGRESSION, {"loss": "quantile", "quantile": [0.1, 0.5, 0.9]}),
    "poisson": ({"task": "poisson"}, {}),
    "gamma": ({"task": "positive"}, {"loss": "gamma"}),
    "tweedie": ({"task": "poisson"}, {"loss": "tweedie"}),
    "own loss": (REGRESSION, {"loss": "own"}),
    "log loss": ({}, {}),
    "exponential": ({}, {"loss": "exponential"}),
    "adaboost": ({}, {"loss": "adaboost"}),
    "lambdarank": ({"task": "ranking"}, {}),
    "four classes": (CLASSES, {}),
    "four classes, vector leaves": (CLASSES, {"multi_strategy": "vector"}),
    "three targets": (TARGET_COLUMNS, {}),
    "three targets, vector leaves": (TARGET_COLUMNS, {"multi_strategy": "vector"}),
    "weights and missing values": ({"weighted": True, "missing": 0.1}, {}),
    "class_weight": ({}, {"class_weight": "balanced"}),
    "offset_column": ({"task": "poisson"}, {"offset_column": 19}),
    "init zero": (REGRESSION, {"init": "zero"}),
    "split_criterion gradient": ({}, {"split_criterion": "gradient"}),
    "subsample": ({}, {"subsample": 0.5}),
    "max_features": ({}, {"max_features": 0.5}),
    "l1_regularization": ({}, {"l1_regularization": 2.0}),
    "min_split_gain": ({}, {"min_split_gain": 2.0}),
    "max_delta_step": ({}, {"max_delta_step": 0.5}),
    "ccp_alpha": (REGRESSION, {"ccp_alpha": 1e-4}),
    "monotonic_cst": (REGRESSION, {"monotonic_cst": [1, -1] * 2 + [0] * 16}),
    "interaction_cst": ({}, {"interaction_cst": [list(range(10)), list(range(10, 20))]}),
    "early stopping": ({}, {"validation": True}),
    "warm_start": ({}, {"warm_start": True}),
}
ONLY_IN_SKLEARN = ("exponential", "adaboost", "split_criterion gradient", "ccp_alpha")


def matched(
    source: Source,
    depth: int | None = None,
    leaves: int | None = None,
    options: dict[str, Any] | None = None,
    work: float = WORK,
) -> Matched:
    """From 10 to 100 rounds: as many as `work` pays for, in cells summed and bins scanned."""
    options = options or {}
    stored = getattr(source, "entries", 0) or source.columns
    scanned = 2 * (leaves or 2 ** (depth or 0)) * BINS * min(source.columns, 2_000)
    trees = (
        len(options["quantile"]) if isinstance(options.get("quantile"), list) else source.outputs
    )
    rounds = min(max(int(work / (trees * (source.rows * (stored + 10) + scanned))), 10), 100)
    # XGBoost and hessboost bound a leaf's second derivatives, not its rows.
    counts_rows = source.task in ("regression", "multioutput") and "loss" not in options
    return Matched(rounds, depth, leaves, 20 if counts_rows else 1, options)


def against(case: str, source: Source, settings: Any, *peers: str, **more: Any) -> Iterator[Job]:
    for library in ("fastgbdt", *peers):
        slow = library in ("xgboost-exact", "sklearn-classic")
        yield Job(case, library, library, source, settings, impatient=slow, **more)


def engine(tables: list[Table], shapes: list[Shape]) -> Iterator[Job]:
    real = [(table, DEPTH_6) for table in tables if table.task != "ranking"]
    for source, size in real + ([(shape, DEPTH_6) for shape in shapes] or ENGINE_SHAPES):
        peers = (EXACT, *FASTEST, "xgboost-exact")
        for job in against(source.name, source, matched(source, **size), *peers):
            yield job if "exact" in job.library else replace(job, steps=("predict", "one_row"))


def scaling(tables: list[Table], shapes: list[Shape]) -> Iterator[Job]:
    built_in = [Shape(2_000, 10), Shape(10_000, 24), Shape(100_000, 48), Shape(1_000_000, 20)]
    for shape in shapes or built_in:
        for library, method in [("fastgbdt", "hist"), (EXACT, "exact")]:
            case = f"{method}, {'large' if shape.rows >= 100_000 else 'small'}: {shape.name}"
            job = Job(case, "fastgbdt", library, shape, matched(shape, depth=6), patience=6.0)
            yield job
            yield replace(job, label="one thread", threads=1)
            yield replace(job, label="two at once", probe="two_fits")
            if shape.rows >= 100_000:
                yield replace(job, label="a tenth", source=replace(shape, rows=shape.rows // 10))


def options(tables: list[Table], shapes: list[Shape]) -> Iterator[Job]:
    for size, rows, work in [("small", 5_000, WORK / 20), ("large", 200_000, WORK / 4)]:
        for name, (traits, params) in OPTIONS.items():
            shape = Shape(rows, 20, **traits)
            peers = ["sklearn-classic"] if name in ONLY_IN_SKLEARN else ["lightgbm", "xgboost"]
            settings = matched(shape, depth=6, options=params, work=work)
            yield from against(f"{name}, {size}", shape, settings, *peers, patience=0.2)
        shape = Shape(rows, 20, "regression")
        settings = matched(shape, depth=6, work=work)
        yield from against(
            f"staged, {size}", shape, settings, "sklearn", steps=("predict", "staged")
        )
    for table in tables:
        if table.task in ("poisson", "ranking"):
            settings, splits = matched(table, leaves=31), 5 if table.task == "ranking" else 1
            case = f"table {table.name}"
            yield from against(case, table, settings, "lightgbm", "xgboost", splits=splits)


def frames(tables: list[Table], shapes: list[Shape]) -> Iterator[Job]:
    steps = ("predict", "one_row", "one_coded_row", "save", "load")
    with_categories: list[Source] = [table for table in tables if table.categories]
    for source in with_categories or [*shapes] or [Shape(5_000, 10), Shape(200_000, 20)]:
        for form in ("strings", "categories"):
            case, settings = f"{source.name}, {form}", matched(source, leaves=31)
            framed = replace(source, form=form)
            yield from against(case, framed, settings, "lightgbm", "xgboost", steps=steps)
    zipf = Shape(200_000, 50_000, "regression", entries=50)
    yield from against(zipf.name, zipf, matched(zipf, leaves=31), "lightgbm")
    yield from against("import", Shape(500, 1), None, "lightgbm", "xgboost", probe="import_time")


def defaults(tables: list[Table], shapes: list[Shape]) -> Iterator[Job]:
    real: list[Source] = [table for table in tables if table.task != "ranking"]
    for source in [*real, *shapes] or [Shape(5_000, 10), Shape(20_000, 20, "regression")]:
        splits = 3 if source.rows < 24_000 else 1  # tables of under 30,000 rows
        framed = replace(source, form="strings")
        yield from against(source.name, framed, None, *FOUR_PEERS, splits=splits, timeout=900.0)


def tools(tables: list[Table], shapes: list[Shape]) -> Iterator[Job]:
    for size, rows in [("small", 2_000), ("large", 20_000)]:
        shape = Shape(rows, 20, "regression")
        for depth in (4, 10):
            case, settings = f"SHAP, depth {depth}, {size}", matched(shape, depth=depth)
            peers, values = ("xgboost", "lightgbm", "shap"), ("shap", "shap_interactions")
            yield from against(case, shape, settings, *peers, steps=values)
        settings = matched(shape, depth=4 if size == "small" else 10)
        steps = ("dependence", "dependence_2d", "to_lightgbm", "to_onnx")
        yield from against(
            f"dependence and exports, {size}", shape, settings, "sklearn", steps=steps
        )
    for size, rows in [("small", 5_000), ("large", 1_000_000)]:
        case = f"command line, {size}"
        yield from against(case, Shape(rows, 10), None, probe="command_line", timeout=300.0)


def dask(tables: list[Table], shapes: list[Shape]) -> Iterator[Job]:
    for shape in shapes or [Shape(2_000_000, 30)]:
        settings = matched(shape, depth=6, work=4 * WORK)
        # Long enough for a second fit: the first also pays for the workers' first use of memory.
        more: dict[str, Any] = {"probe": "dask_fit", "patience": 15.0}
        jobs = list(against(shape.name, shape, settings, "lightgbm", "xgboost", **more))
        yield from jobs
        yield replace(jobs[0], label="one process", probe="fit")
        yield replace(jobs[0], label="a tenth", source=replace(shape, rows=shape.rows // 10))


SUITES: dict[str, Callable[[list[Table], list[Shape]], Iterator[Job]]] = {
    suite.__name__: suite for suite in (engine, scaling, options, frames, defaults, tools, dask)
}
QUICK_CASES = {"engine": 6, "options": 16, "defaults": 2}  # the most, evenly spread


def quick(suite: str, jobs: list[Job]) -> list[Job]:
    """Enough to see that everything runs. The figures mean little."""
    cases = list(dict.fromkeys(job.case for job in jobs))
    kept = cases[:: -(-len(cases) // QUICK_CASES.get(suite, 16)) or 1]
    return [
        replace(
            job,
            case=f"{job.case} (shrunk)",
            source=job.source.shrunk(),
            settings=job.settings and replace(job.settings, rounds=6),
            splits=1,
            timeout=8.0,
            patience=0.02,
        )
        for job in jobs
        if job.case in kept
    ]
