"""Results as Markdown tables and as a chart."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from bench.jobs import Job, Result, Results
from bench.targets import Ratio, Target, judge, mean_ratio

METRICS = {
    "fit": "Fit",
    "predict": "Batch prediction",
    "one_row": "One row",
    "one_coded_row": "One row: a dict for us, ready-coded numbers for the peer",
    "staged": "Every stage's prediction",
    "memory": "Peak memory of the fit, above the loaded table",
    "client_memory": "Peak memory of the Dask client",
    "loss": "Test loss",
    "ndcg": "Test NDCG@10",
    "save": "Save",
    "load": "Load",
    "import": "Import, beyond NumPy",
    "shap": "SHAP values",
    "shap_interactions": "SHAP interaction values",
    "dependence": "Partial dependence, one column",
    "dependence_2d": "Partial dependence, two columns",
    "to_lightgbm": "Export to LightGBM",
    "to_onnx": "Export to ONNX",
    "train": "`fastgbdt train`",
    "score_file": "`fastgbdt predict`",
    "read": "Reading the CSV file",
    "read_share": "Reading's share of `fastgbdt train`",
}
UNITLESS = ("loss", "ndcg", "read_share")
LEGEND = (
    "Test loss (for ranking, NDCG@10) is in brackets. n/a: the library cannot do this at matched "
    "settings. ≥ and ≤: a fit was stopped at its time limit. *: a stored result, not rerun."
)


def figure(metric: str, value: float) -> str:
    if metric in UNITLESS:
        return f"{value:.5g}"
    if metric.endswith("memory"):
        return f"{value / 2**20:.1f} MiB"
    scale, unit = (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 9.995e-4 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"


def cell(metric: str, result: Result) -> str:
    if "error" in result:
        return "failed"
    if metric not in result:
        return "stopped" if result.get("bound") else "n/a" if result else ""
    text = ("≥ " if result.get("bound") else "") + figure(metric, result[metric])
    quality = result.get("loss", result.get("ndcg"))
    if quality is not None and metric not in UNITLESS and not metric.endswith("memory"):
        text += f" ({quality:.5g})"
    return text + ("*" if result.get("reused") else "")


def _ratio(target: Target, ratio: Ratio | None, named: bool) -> str:
    if ratio is None:
        return ""
    sign = ("≤ " if target.kind == "cost" else "≥ ") if ratio.bound else ""
    number = f"{ratio.value:.2f}x" if target.kind == "speed" else f"{ratio.value:.3f}"
    return sign + number + (f" ({ratio.rival})" if named and ratio.rival else "")


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = [[text.replace("|", "\\|") for text in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in table)


def metric_table(metric: str, results: Results, targets: list[Target], jobs: list[Job]) -> str:
    cases = {
        name: case for name, case in results.items() if any(metric in r for r in case.values())
    }
    labels = dict.fromkeys(
        label
        for case in cases.values()
        for label, result in case.items()
        if metric in result or "error" in result
    )
    compared = [(t, t.ratios(results)) for t in targets if t.metric == metric and t.rivals]
    compared = [(target, ratios) for target, ratios in compared if ratios]
    settings = {job.case: f" ({job.settings})" for job in jobs if job.settings and metric == "fit"}
    rows = [
        [name + settings.get(name, "")]
        + [_ratio(target, ratios.get(name), len(target.rivals) > 1) for target, ratios in compared]
        + [cell(metric, case.get(label, {})) for label in labels]
        for name, case in cases.items()
    ]
    if compared and len(rows) > 1:
        means = [_ratio(target, mean_ratio(ratios), False) for target, ratios in compared]
        rows.append(["**geometric mean**", *means, *[""] * len(labels)])
    header = ["case", *(target.name for target, _ in compared), *labels]
    return f"## {METRICS[metric]}\n\n{_markdown(header, rows)}" if rows else ""


def target_table(results: Results, targets: list[Target]) -> str:
    rows = []
    for target in targets:
        for verdict in judge(target, results):
            at_most = target.kind == "cost" and verdict.summary != "share won"
            goal = f"{'≤' if at_most else '≥'} {verdict.goal:g}"
            measured, cases = _ratio(target, verdict.measured, True), len(target.ratios(results))
            rows.append([target.name, verdict.summary, goal, measured, str(cases), verdict.outcome])
    header = ["target", "over cases", "goal", "measured", "cases", "verdict"]
    return f"## Targets\n\n{_markdown(header, rows)}"


def remarks(results: Results) -> str:
    cases: dict[str, list[str]] = {}
    for name, case in results.items():
        for label, result in case.items():
            for key, verb in [("error", "failed:"), ("unsupported", "lacks"), ("note", "only")]:
                if key in result:
                    cases.setdefault(f"{label} {verb} {result[key]}", []).append(name)
    return "\n".join(f"- {remark} ({'; '.join(names)})" for remark, names in cases.items())


def report(heading: str, results: Results, targets: list[Target], jobs: list[Job]) -> str:
    tables = [metric_table(metric, results, targets, jobs) for metric in METRICS]
    parts = [heading, LEGEND, *tables, remarks(results), target_table(results, targets)]
    return "\n\n".join(filter(None, parts)) + "\n"


def chart(title: str, results: Results, targets: list[Target], path: Path) -> None:
    """A strip for each comparison, with a dot for each case. To the right is better for us."""
    strips = [(t, t.ratios(results)) for t in targets if t.rivals and t.ratios(results)]
    picture = Figure(figsize=(9, 1.2 + 0.72 * len(strips)), layout="constrained")
    picture.suptitle(f"{title}: a dot for each case, better to the right")
    for position, (target, ratios) in enumerate(strips, 1):
        axes = picture.add_subplot(len(strips), 1, position)
        for bound, marker, label in [(False, "o", "case"), (True, ">", "peer stopped early")]:
            values = [ratio.value for ratio in ratios.values() if ratio.bound == bound]
            axes.plot(values, [0] * len(values), marker, color="C0", alpha=0.5, label=label)
        mean = mean_ratio(ratios)
        axes.plot(mean.value, 0, "D", color="black", label="geometric mean")
        axes.axvline(1, color="0.7", label="parity")
        for goal, style, label in [(target.mean, "-", "mean"), (target.each, ":", "every case")]:
            axes.plot([goal or math.nan] * 2, [-1, 1], style, color="C3", label=f"goal for {label}")
        if target.kind == "speed":
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            axes.xaxis.set_major_formatter("{x:g}x")
            axes.minorticks_off()
        axes.xaxis.set_inverted(target.kind == "cost")
        axes.set_yticks([0], [f"{target.name}\n{_ratio(target, mean, False)}"])
        axes.set_ylim(-1, 1)
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(left=False)
        if position == 1:
            picture.legend(loc="outside lower center", ncols=6, frameon=False, fontsize="small")
    picture.savefig(path, dpi=110)
