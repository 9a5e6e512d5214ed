"""Compare fastgbdt with the installed peers. bench/README.md describes the method."""

import argparse
import json
import os
import platform
import re
import sys
from dataclasses import replace
from pathlib import Path
from time import perf_counter

from bench import report, runner, suites
from bench.data import Shape, find_tables
from bench.jobs import THREADS, Job, Results
from bench.libraries import LIBRARIES
from bench.targets import TARGETS


def shape(text: str) -> Shape:
    rows, columns = map(int, text.split("x"))
    return Shape(rows, columns)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("suite", choices=suites.SUITES)
    add("--quick", action="store_true", help="few, tiny cases: shows that everything runs")
    add("--tables", type=Path, metavar="FOLDER", help="Parquet tables with a `target` column")
    add("--shapes", type=shape, nargs="+", default=[], metavar="ROWSxCOLUMNS", help="generated")
    add("--only", default="", metavar="PATTERN", help="cases that match this regular expression")
    add("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES), metavar="NAME")
    add("--rounds", type=int, help="this many rounds in every matched case")
    add("--output", type=Path, default=Path(".benchmarks"), metavar="FOLDER")
    store = parser.add_mutually_exclusive_group().add_argument
    store("--reuse", type=Path, metavar="JSON", help="run only fastgbdt, against these results")
    store("--cache", type=Path, metavar="JSON", help="run only the peers missing here; add them")
    options = parser.parse_args(arguments)
    if options.tables and not any(options.tables.glob("*.parquet")):
        parser.error(f"{options.tables} holds no Parquet files")
    if options.reuse and not options.reuse.is_file():
        parser.error(f"{options.reuse} is not a file")
    return options


def choose_jobs(options: argparse.Namespace) -> list[Job]:
    tables = find_tables(options.tables) if options.tables else []
    jobs = [
        job
        for job in suites.SUITES[options.suite](tables, options.shapes)
        if re.search(options.only, job.case) and job.library in options.libraries
    ]
    if not jobs:
        raise SystemExit("No case matches --only and --libraries.")
    if options.quick:
        jobs = suites.quick(options.suite, jobs)
    if options.rounds:
        jobs = [
            replace(j, settings=j.settings and replace(j.settings, rounds=options.rounds))
            for j in jobs
        ]
    return jobs


def heading(suite: str, jobs: list[Job], results: Results, absent: set[str], seconds: float) -> str:
    versions = {
        LIBRARIES[job.library].modules[0].partition(".")[0]: version
        for job in jobs
        if (version := results[job.case][job.label].get("version"))
    }
    return (
        f"# {suite}\n\n{platform.machine()} {platform.system()}, {THREADS} threads on "
        f"{os.cpu_count()} cores, Python {platform.python_version()}"
        + "".join(f", {name} {version}" for name, version in versions.items())
        + f". Took {seconds:.0f} s."
        + (f" Not installed, so skipped: {', '.join(sorted(absent))}." if absent else "")
    )


def main(arguments: list[str] | None = None) -> int:
    options, start = parse(arguments), perf_counter()
    jobs = choose_jobs(options)
    store = options.reuse or options.cache
    stored: Results = json.loads(store.read_text()) if store and store.exists() else {}
    skipped = [
        j for j in jobs if not (runner.installed(j.library) or j.label in stored.get(j.case, {}))
    ]
    jobs = [job for job in jobs if job not in skipped]

    # A partial run must not overwrite the full one that later runs reuse.
    partial = (
        options.only or options.shapes or options.rounds or len(options.libraries) < len(LIBRARIES)
    )
    marks = {"quick": options.quick, "partial": partial, "reused": options.reuse}
    stem = options.output / "-".join([options.suite, *(mark for mark in marks if marks[mark])])
    options.output.mkdir(parents=True, exist_ok=True)

    results: Results = {}
    for job, result in runner.run(jobs, stored, run_peers=not options.reuse):
        results.setdefault(job.case, {})[job.label] = result
        stem.with_suffix(".json").write_text(json.dumps(results, indent=1))
        if options.cache and not (job.ours or result.keys() & {"reused", "error"}):
            stored.setdefault(job.case, {})[job.label] = result
            options.cache.write_text(json.dumps(stored, indent=1))
        progress = f"[{perf_counter() - start:4.0f} s] {job.case}: {job.label}"
        outcome = report.cell("fit", result) if "fit" in result else result.get("error", "")
        print(progress, outcome, file=sys.stderr)

    absent = {job.library for job in skipped}
    title = heading(options.suite, jobs, results, absent, perf_counter() - start)
    text = report.report(title, results, TARGETS[options.suite], jobs)
    stem.with_suffix(".md").write_text(text, encoding="utf-8")
    report.chart(options.suite, results, TARGETS[options.suite], stem.with_suffix(".png"))
    print(f"{text}\nSaved {stem}.md, .json and .png")
    return int(any(job.ours and "error" in results[job.case][job.label] for job in jobs))


if __name__ == "__main__":
    sys.exit(main())
