"""The measurements. Each runs in a fresh process, on the split saved at `path`."""

import multiprocessing
import resource
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from time import perf_counter
from typing import Any

import joblib
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from bench.data import Shape, Split, take
from bench.jobs import THREADS, Job, Matched, Result
from bench.libraries import LIBRARIES, Library
from bench.scoring import score

BATCH_ROWS = 50_000
SINGLE_ROWS = 50
PARTITIONS = 8
GiveUp = Callable[[Result], None]  # reports a result and ends the process


def timed(work: Callable[[], Any]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def best_time(work: Callable[[], Any], patience: float, first: float | None = None) -> float:
    """The best of up to five runs. None starts once `patience` seconds are spent."""
    times = [timed(work) if first is None else first]
    while sum(times) < patience and len(times) < 5:
        times.append(timed(work))
    return min(times)


def peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _ready(job: Job, path: Path) -> tuple[Library, Split]:
    """A toy fit first starts the library's threads and pages in its code."""
    shape = Shape(200, 3, "regression", form=job.source.form)
    toy = LIBRARIES[job.library](replace(job, source=shape, settings=Matched(rounds=2, depth=2)))
    rows = shape.load()
    toy.prepare(rows)
    toy.fit(rows)
    library, split = LIBRARIES[job.library](job), joblib.load(path)
    library.prepare(split)
    return library, split


def fit(job: Job, path: Path, give_up: GiveUp) -> Result:
    library, split = _ready(job, path)
    before = psutil.Process().memory_info().rss
    watchdog = threading.Timer(
        job.timeout,
        lambda: give_up({"fit": job.timeout, "memory": peak_memory() - before, "bound": True}),
    )
    watchdog.daemon = True
    watchdog.start()
    first = timed(partial(library.fit, split))
    watchdog.cancel()
    result: Result = {"note": library.note}
    if not library.note:
        # The resident size is not exact, and a fit can live in memory that was freed earlier.
        result = {"memory": max(peak_memory() - before, 2**20)}
        result["fit"] = best_time(partial(library.fit, split), job.patience, first)
    result |= score(job, split.test, library.predict(split.test.X))
    for step in job.steps:
        if hasattr(library, step.removesuffix("_2d")):
            result[step] = _time_step(step, library, split, str(path.with_suffix(".model")))
    return result


def _time_step(step: str, library: Library, split: Split, scratch: str) -> float:
    method: Any = getattr(library, step.removesuffix("_2d"))
    X, patience = split.train.X, library.job.patience / 4
    if step in ("one_row", "one_coded_row"):
        predict, rows = method(take(X, slice(SINGLE_ROWS)))
        predict(rows[0])
        return best_time(lambda: [predict(row) for row in rows], patience) / len(rows)
    if step in ("save", "load", "to_lightgbm", "to_onnx"):
        arguments: tuple[Any, ...] = (scratch,)
    elif step.startswith("dependence"):
        arguments = (X, [0, 1], 30) if step.endswith("_2d") else (X, [0], 100)
    else:
        rows = {"shap": X.shape[0] // 20, "shap_interactions": X.shape[0] // 500}
        arguments = (take(X, slice(rows.get(step, BATCH_ROWS))),)
    first = timed(partial(method, *arguments))  # may include set-up that is done once
    return best_time(partial(method, *arguments), max(patience, min(2 * first, 1.0)), first)


def two_fits(job: Job, path: Path, give_up: GiveUp) -> Result:
    """Two processes start each fit together. The slower counts, in the best of three."""
    context = multiprocessing.get_context("fork")
    barrier, times = context.Barrier(2, timeout=job.timeout), context.SimpleQueue()

    def work() -> None:
        library, split = _ready(job, path)
        for attempt in range(3):
            barrier.wait()
            times.put((attempt, timed(partial(library.fit, split))))

    workers = [context.Process(target=work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise RuntimeError("one of the two fits failed")
    ordered = sorted(times.get() for _ in range(6))
    return {"fit": min(seconds for _, seconds in ordered[1::2])}


def import_time(job: Job, path: Path, give_up: GiveUp) -> Result:
    code = (
        "import numpy, time; start = time.perf_counter();"
        f"import {LIBRARIES[job.library].modules[0]}; print(time.perf_counter() - start)"
    )
    times: list[float] = []
    best_time(lambda: times.append(float(_python("-c", code))), 2 * job.patience)
    return {"import": min(times)}


def command_line(job: Job, path: Path, give_up: GiveUp) -> Result:
    """Whole commands at their defaults, start-up included, and the reader that `train` calls."""
    from fastgbdt.cli.arguments import make_parser
    from fastgbdt.cli.columns import Converter
    from fastgbdt.cli.source import open_source
    from fastgbdt.cli.train import read_training_table

    train = joblib.load(path).train
    table, model, output = (path.with_suffix(end) for end in (".csv", ".fgb", ".scores.csv"))
    columns = {f"x{i}": column for i, column in enumerate(train.X.T)}
    pyarrow.csv.write_csv(pa.table(columns | {"target": train.y}), table)
    commands = {
        "train": ["train", table, "--target", "target", "-o", model, "--n-jobs", job.threads],
        "score_file": ["predict", model, table, "-o", output],
    }
    entry = "import sys; from fastgbdt.cli import main; sys.exit(main())"
    result = {
        name: timed(partial(_python, "-c", entry, *map(str, arguments)))
        for name, arguments in commands.items()
    }
    options = make_parser().parse_args(list(map(str, commands["train"])))
    start = perf_counter()
    with open_source(options.data, options, options.target, job.threads) as source:
        read_training_table(source, Converter(source, options, {}, job.threads), options, None)
    result["read"] = perf_counter() - start
    return result | {"read_share": result["read"] / result["train"]}


def _python(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
    return done.stdout


def dask_fit(job: Job, path: Path, give_up: GiveUp) -> Result:
    """The workers read their own rows, and hold them before the clock starts."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    library: Any = LIBRARIES[job.library](job)
    split = joblib.load(path, mmap_mode="r")

    def spread(name: str) -> Any:
        whole = getattr(split.train, name)
        cuts = np.linspace(0, len(whole), PARTITIONS + 1, dtype=int)
        workers, parts = sorted(client.nthreads()), []
        for i, part in enumerate(map(slice, cuts[:-1], cuts[1:])):
            # Placed by hand, so that every library meets the same even layout.
            rows = client.submit(_read, path, name, part, workers=workers[i % len(workers)])
            parts.append(da.from_delayed(rows, whole[part].shape, whole.dtype))
        return da.concatenate(parts).persist()

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    loopback["worker_dashboard_address"] = "127.0.0.1:0"
    with (
        LocalCluster(n_workers=THREADS, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        for module in library.modules:
            client.run(_import, module)
        X, y = spread("X"), spread("y")
        wait([X, y])
        # A toy fit first, as in one process: each library imports more on the workers as it starts.
        library.fit_dask(client, X[::1000], y[::1000])
        seconds = best_time(partial(library.fit_dask, client, X, y), job.patience)
        result = {"fit": seconds, "client_memory": peak_memory()}
        return result | score(job, split.test, library.predict(np.array(split.test.X)))


def _read(path: Path, name: str, part: slice) -> Any:
    return np.array(getattr(joblib.load(path, mmap_mode="r").train, name)[part])


def _import(module: str) -> None:
    import_module(module)


PROBES = {probe.__name__: probe for probe in (fit, two_fits, import_time, command_line, dask_fit)}
