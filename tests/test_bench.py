"""The benchmark's arithmetic, its tables and one toy run."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench import report, runner
from bench.__main__ import main
from bench.data import Shape, find_tables
from bench.jobs import Job, Matched
from bench.scoring import ndcg
from bench.targets import Ratio, Target, judge

SPEED = Target("fit", "fit", ("lightgbm", "catboost"), mean=3, each=2, equal_loss=True)


def case(ours, lightgbm, **others):
    return {"fastgbdt": {"fit": ours, "loss": 1.0}, "lightgbm": {"fit": lightgbm}, **others}


def outcomes(target, results):
    return [(round(v.measured.value, 9), v.outcome) for v in judge(target, results)]


def test_mean_is_geometric_and_worst_case_is_judged_apart():
    results = {"a": case(1, 16), "b": case(2, 2)}
    assert outcomes(SPEED, results) == [(4, "met"), (1, "MISSED")]


@pytest.mark.parametrize(
    ("loss", "ratio"), [(1.009, Ratio(2, "catboost")), (1.011, Ratio(8, "lightgbm"))]
)
def test_catboost_is_the_rival_only_at_our_accuracy(loss, ratio):
    assert SPEED.ratio(case(1, 8, catboost={"fit": 2, "loss": loss})) == ratio


def test_costs_are_ours_over_the_best_rival_and_a_tie_is_no_win():
    target = Target("cost", "fit", ("lightgbm", "xgboost"), "cost", each=1.02, wins=0.7)
    results = {"a": case(1, 2, xgboost={"fit": 4}), "b": case(3, 6, xgboost={"fit": 3})}
    assert outcomes(target, results) == [(1, "met"), (0.5, "MISSED")]


def test_a_stopped_peer_gives_a_bound_and_our_failure_meets_nothing():
    stopped = case(1, 0) | {"lightgbm": {"fit": 2.5, "bound": True}}
    assert outcomes(SPEED, {"a": stopped}) == [(2.5, "undecided"), (2.5, "met")]
    assert report.cell("fit", stopped["lightgbm"] | {"reused": True}) == "≥ 2.5 s*"
    results = {"a": case(1, 9), "b": case(1, 9) | {"fastgbdt": {"error": "crashed"}}}
    assert {v.outcome for v in judge(SPEED, results)} == {"FAILED to run in 1 of 2 cases"}


def test_ndcg_has_exponential_gains_and_skips_queries_without_a_relevant_row():
    value = ndcg(np.array([2, 1, 0, 0]), np.array([0.0, 1, 0, 1]), np.array([0, 0, 1, 1]))
    assert value == pytest.approx((1 + 3 / np.log2(3)) / (3 + 1 / np.log2(3)))


def test_a_folder_without_a_listing_is_described_and_split(tmp_path):
    frame = {"row": range(30), "text": ["a", "b", None] * 10, "target": list("xyz") * 10}
    pd.DataFrame(frame).to_parquet(tmp_path / "toy.parquet")
    (table,) = find_tables(tmp_path)
    assert (table.task, table.outputs, table.categories) == ("multiclass", 3, ("text",))
    train = table.load().train
    order = np.random.default_rng(0).permutation(30)[:24]
    expected = np.column_stack([order, np.array([0, 1, np.nan])[order % 3]])
    np.testing.assert_array_equal(train.X, expected)
    np.testing.assert_array_equal(train.y, order % 3)


def test_sparse_rows_have_the_stated_entries():
    X = Shape(100, 5000, "regression", entries=20).load().train.X
    assert set(np.diff(X.indptr)) == {20}


def test_a_stored_result_stands_in_only_for_the_same_job():
    job = Job("a", "lightgbm", "lightgbm", Shape(10, 1), Matched(rounds=5))
    stored = {"a": {"lightgbm": {"fit": 1.0, "job": job.signature}}}
    jobs = [job, replace(job, settings=Matched(rounds=6))]
    same, other = (result for _, result in runner.run(jobs, stored, run_peers=False))
    assert same["fit"] == 1.0 and same["reused"]
    assert list(other) == ["error"]


def test_toy_run_matches_lightgbm(tmp_path, capsys):
    arguments = ["engine", "--shapes", "2000x4", "--rounds", "5", "--output", str(tmp_path)]
    assert main([*arguments, "--libraries", "fastgbdt", "lightgbm"]) == 0
    (results,) = json.loads((tmp_path / "engine-partial.json").read_text()).values()
    assert results["fastgbdt"]["loss"] == pytest.approx(results["lightgbm"]["loss"], rel=0.03)
    assert results["fastgbdt"]["loss"] < 0.6
    assert "hist fit vs fastest peer" in capsys.readouterr().out
    assert (tmp_path / "engine-partial.png").read_bytes().startswith(b"\x89PNG")
