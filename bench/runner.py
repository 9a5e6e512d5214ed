"""Runs jobs one at a time, each in a process that holds no other library's work.

Importing a library takes longer than most fits. So each has a host process, which imports it
once, runs nothing itself, and forks a child for every job.
"""

import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import fmean

import joblib
import psutil

from bench.data import Source
from bench.jobs import THREADS, Job, Result, Results
from bench.libraries import LIBRARIES, Unsupported
from bench.probes import PROBES

# An impatient job is stopped at this multiple of our fit time, which settles every target.
IMPATIENCE = 4
SHORTEST_TIMEOUT = 2.0


def installed(library: str) -> bool:
    return all(find_spec(module.partition(".")[0]) for module in LIBRARIES[library].modules)


def run(jobs: list[Job], stored: Results, run_peers: bool = True) -> Iterator[tuple[Job, Result]]:
    """Peers' results come from `stored` where it has them for the same job."""
    os.environ.update(OMP_NUM_THREADS=str(THREADS), RAYON_NUM_THREADS=str(THREADS))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fastgbdt-bench-")))
        hosts: dict[str, ProcessPoolExecutor] = {}
        our_fit: dict[str, float] = {}

        @lru_cache(maxsize=5)  # a case's splits
        def saved(source: Source) -> tempfile.TemporaryDirectory[str]:
            home = tempfile.TemporaryDirectory(dir=folder)
            joblib.dump(source.load(), Path(home.name, "split"))
            return home  # removed when the cache drops it

        def measure(job: Job, seed: int) -> Result:
            module = LIBRARIES[job.library].modules[0]
            if module not in hosts:
                host = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                hosts[module] = stack.enter_context(host)
            path = Path(saved(replace(job.source, seed=seed)).name, "split")
            return hosts[module].submit(_isolated, job, path).result()

        stack.callback(saved.cache_clear)
        for job in jobs:
            earlier = stored.get(job.case, {}).get(job.label)
            if not job.ours and earlier and earlier.get("job", job.signature) == job.signature:
                yield job, earlier | {"reused": True}
            elif not job.ours and not run_peers:
                yield job, {"error": "no stored result at these settings"}
            else:
                if job.impatient and job.case in our_fit:
                    limit = max(IMPATIENCE * our_fit[job.case], SHORTEST_TIMEOUT)
                    job = replace(job, timeout=limit)
                result = _over_splits(measure(job, seed) for seed in range(job.splits))
                if job.ours and "fit" in result:
                    our_fit[job.case] = max(our_fit.get(job.case, 0), result["fit"])
                yield job, result | {"job": job.signature}


def _over_splits(results: Iterator[Result]) -> Result:
    finished = []
    for result in results:
        if result.keys() & {"error", "unsupported", "bound"}:
            return result
        finished.append(result)
    return {
        key: value if isinstance(value, str) else fmean(each[key] for each in finished)
        for key, value in finished[0].items()
    }


def _isolated(job: Job, path: Path) -> Result:
    """Runs in the host."""
    try:
        for module in LIBRARIES[job.library].modules:
            import_module(module)
    except Exception as error:
        return _failure(error)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_probe, args=(job, path, sender))
    child.start()
    sender.close()
    limit = 2 * job.timeout + 60  # for a hang that the fit's own timeout does not cover
    try:
        return receiver.recv() if receiver.poll(limit) else {"error": f"hung for {limit:.0f} s"}
    except EOFError:
        child.join()
        return {"error": f"crashed with exit code {child.exitcode}"}
    finally:
        if child.is_alive():
            with suppress(psutil.NoSuchProcess):
                for process in psutil.Process(child.pid).children(recursive=True):
                    process.kill()
            child.kill()
        child.join()


def _probe(job: Job, path: Path, sender: Connection) -> None:
    def finish(result: Result) -> None:
        sender.send(result)
        os._exit(0)

    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the report alone goes to standard output
    try:
        result = PROBES[job.probe](job, path, finish)
    except Unsupported as reason:
        result = {"unsupported": str(reason)}
    except Exception as error:
        if job.ours:
            traceback.print_exc()
        result = _failure(error)
    version = getattr(
        sys.modules[LIBRARIES[job.library].modules[0].partition(".")[0]], "__version__", ""
    )
    finish(result | {"version": str(version)})


def _failure(error: Exception) -> Result:
    return {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
