"""Every target that the benchmark checks, and the arithmetic that checks it."""

import re
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Literal

from bench.jobs import Result, Results

CATBOOST_TOLERANCE = 1.01


@dataclass(frozen=True)
class Ratio:
    value: float
    rival: str = ""
    bound: bool = False  # the rival was stopped, so the truth is better for us than this


@dataclass(frozen=True)
class Target:
    """Compares `ours` with the best of `rivals` in each case.

    A "speed" is the rival's time over ours and a "score" is ours over the rival's: both must
    reach their goal. A "cost" is ours over the rival's, or ours alone where no rival is named,
    and must stay within its goal.
    """

    name: str
    metric: str
    rivals: tuple[str, ...]
    kind: Literal["speed", "score", "cost"] = "speed"
    mean: float | None = None  # the goal for the geometric mean
    each: float | None = None  # the goal for every case
    wins: float | None = None  # the goal for the share of cases in which we beat every rival
    ours: str = "fastgbdt"
    cases: str = ""  # a regular expression
    equal_loss: bool = False  # CatBoost, a smaller model, counts only where it is as accurate

    def ratio(self, case: dict[str, Result]) -> Ratio | None:
        mine = case.get(self.ours, {})
        if self.metric not in mine or mine.get("bound"):
            return None
        if not self.rivals:
            return Ratio(mine[self.metric])
        values = {
            rival: case[rival][self.metric]
            for rival in self.rivals
            if self.metric in case.get(rival, {}) and self._counts(rival, case)
        }
        if not values:
            return None
        rival = (max if self.kind == "score" else min)(values, key=values.__getitem__)
        share = mine[self.metric] / values[rival]
        value = 1 / share if self.kind == "speed" else share
        return Ratio(value, rival, bool(case[rival].get("bound")))

    def _counts(self, rival: str, case: dict[str, Result]) -> bool:
        if rival != "catboost" or not self.equal_loss:
            return True
        return case[rival].get("loss", float("inf")) <= CATBOOST_TOLERANCE * case[self.ours]["loss"]

    def covered(self, results: Results) -> Results:
        return {name: case for name, case in results.items() if re.search(self.cases, name)}

    def ratios(self, results: Results) -> dict[str, Ratio]:
        found = {name: self.ratio(case) for name, case in self.covered(results).items()}
        return {name: ratio for name, ratio in found.items() if ratio}

    def meets(self, value: float, goal: float) -> bool:
        return value <= goal if self.kind == "cost" else value >= goal


@dataclass(frozen=True)
class Verdict:
    summary: str
    goal: float
    measured: Ratio | None
    outcome: str


def judge(target: Target, results: Results) -> list[Verdict]:
    ratios = target.ratios(results)
    ours = [case.get(target.ours, {}) for case in target.covered(results).values()]
    failures = sum("error" in result or "bound" in result for result in ours)
    goals = {"geometric mean": target.mean, "worst case": target.each, "share won": target.wins}
    verdicts = []
    for summary, goal in goals.items():
        if goal is None:
            continue
        measured = _summarise(target, summary, ratios) if ratios else None
        if failures:
            outcome = f"FAILED to run in {failures} of {len(ours)} cases"
        elif measured is None:
            outcome = "not measured"
        elif (
            measured.value >= goal if summary == "share won" else target.meets(measured.value, goal)
        ):
            outcome = "met"
        else:
            outcome = "undecided" if measured.bound else "MISSED"
        verdicts.append(Verdict(summary, goal, measured, outcome))
    return verdicts


def mean_ratio(ratios: dict[str, Ratio]) -> Ratio:
    values = ratios.values()
    return Ratio(geometric_mean(r.value for r in values), bound=any(r.bound for r in values))


def _summarise(target: Target, summary: str, ratios: dict[str, Ratio]) -> Ratio:
    if summary == "geometric mean":
        return mean_ratio(ratios)
    if summary == "share won":
        return Ratio(fmean(not target.meets(1, ratio.value) for ratio in ratios.values()))
    case = (max if target.kind == "cost" else min)(ratios, key=lambda name: ratios[name].value)
    worst = ratios[case]
    return Ratio(worst.value, f"{case}, {worst.rival}".removesuffix(", "), worst.bound)


LIGHTGBM = ("lightgbm",)
BIG_TWO = ("lightgbm", "xgboost")
FASTEST = ("hessboost", "onedal", "lightgbm", "lightgbm-quantised", "xgboost", "catboost")
FOUR_PEERS = ("lightgbm", "xgboost", "sklearn", "catboost")
EXACT = "fastgbdt-exact"
XGBOOST_EXACT = ("xgboost-exact",)
FRAMES = "strings|categories"

# fmt: off
TARGETS: dict[str, list[Target]] = {
    "engine": [
        Target("hist fit vs fastest peer", "fit", FASTEST, mean=3, each=2, equal_loss=True),
        Target("hist fit vs LightGBM, XGBoost", "fit", BIG_TWO, mean=2.5, each=1),
        Target("exact fit vs LightGBM hist", "fit", LIGHTGBM, mean=1, each=0.5, ours=EXACT),
        Target("exact fit vs XGBoost exact", "fit", XGBOOST_EXACT, mean=3, ours=EXACT),
        Target("batch vs fastest peer", "predict", FASTEST, mean=2, each=1.2, equal_loss=True),
        Target("batch vs XGBoost", "predict", ("xgboost",), mean=3),
        Target("one row vs fastest peer", "one_row", FASTEST, mean=2, equal_loss=True),
        Target("hist memory ÷ LightGBM", "memory", LIGHTGBM, "cost", each=1),
        Target("exact memory ÷ XGBoost's", "memory", XGBOOST_EXACT, "cost", each=1, ours=EXACT),
        Target("hist loss ÷ LightGBM", "loss", LIGHTGBM, "cost", each=1.01),
        Target("exact loss ÷ LightGBM", "loss", LIGHTGBM, "cost", each=1.01, ours=EXACT),
    ],
    "scaling": [
        Target("two threads vs one, large", "fit", ("one thread",), each=1.7, cases="large"),
        Target("two threads vs one, small", "fit", ("one thread",), each=1, cases="small"),
        Target("two at once ÷ alone", "fit", ("fastgbdt",), "cost", each=2.5, ours="two at once"),
        Target("time ÷ a tenth of the rows", "fit", ("a tenth",), "cost", each=12),
        Target("memory ÷ a tenth of the rows", "memory", ("a tenth",), "cost", each=10),
    ],
    "options": [
        Target("fit vs faster peer", "fit", (*BIG_TWO, "sklearn-classic"), each=2),
        Target("all stages vs scikit-learn", "staged", ("sklearn",), each=2),
        Target("deviance ÷ LightGBM", "loss", LIGHTGBM, "cost", each=1.01, cases="^table"),
        Target("NDCG@10 ÷ LightGBM", "ndcg", LIGHTGBM, "score", each=0.99, cases="^table"),
    ],
    "frames": [
        Target("fit with categories vs LightGBM", "fit", LIGHTGBM, mean=2, cases=FRAMES),
        Target("loss with categories ÷ LightGBM", "loss", LIGHTGBM, "cost", mean=1, cases=FRAMES),
        Target("sparse fit vs LightGBM", "fit", LIGHTGBM, each=1.5, cases="sparse"),
        Target("sparse memory ÷ LightGBM", "memory", LIGHTGBM, "cost", each=1, cases="sparse"),
        Target("frame prediction vs XGBoost", "predict", ("xgboost",), mean=2),
        Target("a dict vs LightGBM's one-row frame", "one_row", LIGHTGBM, mean=10),
        Target("a dict vs LightGBM's row of codes", "one_coded_row", LIGHTGBM),
        Target("seconds to import beyond NumPy", "import", (), "cost", each=0.05),
    ],
    "defaults": [
        Target("loss ÷ CatBoost", "loss", ("catboost",), "cost", mean=0.98),
        Target("loss ÷ best peer", "loss", FOUR_PEERS, "cost", each=1.02, wins=0.7),
        Target("fit vs CatBoost", "fit", ("catboost",), mean=5),
    ],
    "tools": [
        Target("SHAP vs fastest peer", "shap", (*BIG_TWO, "shap"), each=2),
        Target("interactions vs fastest peer", "shap_interactions", ("xgboost", "shap"), each=2),
        Target("dependence vs scikit-learn", "dependence", ("sklearn",)),
        Target("2-column dependence vs scikit-learn", "dependence_2d", ("sklearn",)),
        Target("reading's share of train", "read_share", (), "cost", each=0.2, cases="large"),
    ],
    "dask": [
        Target("fit vs faster peer", "fit", BIG_TWO, each=2),
        Target("fit ÷ one process", "fit", ("one process",), "cost", each=1.5),
        Target("client memory ÷ a tenth", "client_memory", ("a tenth",), "cost", each=1.1),
    ],
}
# fmt: on
