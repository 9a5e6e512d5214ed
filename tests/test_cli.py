"""The commands, from files to files."""

import io
import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fastgbdt import GBDTClassifier, GBDTRegressor, load
from fastgbdt.cli import main
from fastgbdt.cli import source as source_module
from fastgbdt.params import TASK_PARAMS, declared

QUICK = "--n-estimators 8 --learning-rate 0.5"


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "code": rng.choice(["007", "7", "12"], n),
            "spend": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n).round(2)),
            "signup": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "active": rng.random(n) < 0.5,
        }
    )
    score = (frame.code == "007") + frame.spend.fillna(0) + frame.signup.dt.month / 4 + frame.active
    frame["churn"] = np.where(score > 2.2, "yes", "no")
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def run(capsys):
    def run(command):
        status = main(command.split())
        out, err = capsys.readouterr()
        assert status == 0, err
        return out

    return run


@pytest.fixture
def fail(capsys):
    def fail(command):
        before = sorted(os.listdir())
        try:
            status = main(command.split())
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        assert status and err.count("\n") == 1 and sorted(os.listdir()) == before
        assert not out or command.startswith("train")
        return err

    return fail


@pytest.fixture
def trained(frame, run):
    return run(f"train data.csv --target churn -o m.fgb {QUICK}")


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"code": str})


def score(text, name):
    return float(re.search(rf"^  {name} +(\S+)$", text, re.MULTILINE)[1])


def test_train_and_predict_agree_with_python(frame, trained, run):
    X = frame.drop(columns="churn")
    model = GBDTClassifier(n_estimators=8, learning_rate=0.5).fit(X, frame.churn)
    out = table(run("predict m.fgb data.csv --keep code"))
    assert "Task: classification" in trained
    assert list(out) == ["code", "probability_no", "probability_yes", "prediction"]
    assert out.code.tolist() == frame.code.tolist()
    assert out.prediction.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(out.iloc[:, 1:3], model.predict_proba(X))
    accuracy = score(run("evaluate m.fgb data.csv --target churn"), "accuracy")
    assert accuracy == pytest.approx(model.score(X, frame.churn), abs=1e-6)
    assert "signup" in run("describe m.fgb")


def test_parquet_in_and_out(frame, trained, run):
    frame.sample(frac=1, random_state=0).sort_index().to_parquet("data.parquet", index=True)
    run(f"train data.parquet --target churn -o p.fgb {QUICK}")
    run("predict p.fgb data.parquet -o out.parquet")
    wanted = run("predict m.fgb data.csv")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), table(wanted))
    assert run("predict m.fgb data.parquet") == run("predict p.fgb data.csv") == wanted


def test_a_model_from_python_reads_every_kind_of_column(frame, run):
    rng = np.random.default_rng(1)
    pick = rng.integers(0, 2, (7, len(frame)))
    X = pd.DataFrame(
        {
            "padded": np.array([" a", "a"])[pick[0]],
            "number": pd.Categorical(pick[1] * 2.5),
            "long": pd.Categorical(pick[2] + 2**60),
            "flag": pd.Categorical(pick[3] > 0),
            "wait": pd.to_timedelta(pick[4] * 30 - 1, "h"),
            "zoned": pd.to_datetime(pick[5], unit="h", utc=True).tz_convert("Asia/Tokyo"),
            7: pick[6],
        }
    )
    model = GBDTRegressor(n_estimators=30).fit(X, 2.0 ** np.arange(7) @ pick)
    model.save("m.fgb")
    X.to_csv("new.csv")
    X.rename(columns=str).to_parquet("new.parquet")
    for file in ("new.csv", "new.parquet"):
        np.testing.assert_allclose(table(run(f"predict m.fgb {file}")).prediction, model.predict(X))


def test_one_row_is_read_as_the_training_file_was(frame, run):
    style = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "index": False}
    frame.to_csv("data.csv", **style)
    run(f"train data.csv --target churn -o m.fgb {QUICK}")
    row = frame[:1].assign(code="7", spend=1.234, signup=pd.Timestamp("2024-10-01"), active=False)
    row.to_csv("row.csv", **style)
    wanted = load("m.fgb").predict_proba(row)[0, 1]
    assert table(run("predict m.fgb row.csv")).probability_yes[0] == pytest.approx(wanted)
    row.assign(spend=-1.001).to_csv("row.csv")  # not thousands: this file is of another kind
    assert table(run("predict m.fgb row.csv")).probability_yes[0] == pytest.approx(
        load("m.fgb").predict_proba(row.assign(spend=-1.001))[0, 1]
    )


def test_batches_keep_order_and_see_the_last_date(frame, trained, run, fail, monkeypatch):
    monkeypatch.setattr(source_module, "BATCH_CELLS", 1)
    big = pd.concat([frame[frame.signup.dt.day <= 12]] * 30 + [frame], ignore_index=True)
    big.to_csv("big.csv", index_label="id", date_format="%m/%d/%Y")
    out = table(run("predict m.fgb big.csv --keep id"))
    assert out.id.tolist() == list(range(len(big)))
    np.testing.assert_allclose(out.probability_yes, load("m.fgb").predict_proba(big)[:, 1])
    with open("big.csv", "a") as file:
        file.write("1,7,oops,01/31/2024,True,no\n")
    assert "'oops'" in fail("predict m.fgb big.csv")
    assert "'oops'" in fail("predict m.fgb big.csv -o out.csv")


def test_a_file_without_rows_gives_a_header(frame, trained, run):
    frame[:0].to_csv("none.csv", index=False)
    assert run("predict m.fgb none.csv") == "probability_no,probability_yes,prediction\n"


def test_formulas_stay_text_and_numbers_numbers(frame, run):
    frame["churn"] = frame.churn.map({"yes": "=1+1", "no": "-2"})
    notes = ["=A1", "+x", "@y", "-1+1", "-1.5", "-2e5", 'a,"b"\nc', "007"]
    frame["=note"] = notes * 50
    frame.to_csv("data.csv", index=False)
    run(f"train data.csv --target churn --ignore =note -o m.fgb {QUICK}")
    out = table(run("predict m.fgb data.csv --keep =note"))
    assert out["'=note"][:8].tolist() == ["'" + note for note in notes[:4]] + notes[4:]
    assert set(out.prediction) == {"'=1+1", "-2"}


def test_validation_scores_come_from_unseen_rows(frame, run):
    rng = np.random.default_rng(0)
    pd.DataFrame({"x": rng.random(400), "y": rng.integers(0, 2, 400)}).to_csv("noise.csv")
    memorise = "--n-estimators 5 --max-depth none --max-leaf-nodes none --min-samples-leaf 1"
    assert (
        score(
            run(f"train noise.csv --target y -o m.fgb {memorise} --split-method exact"), "accuracy"
        )
        < 0.7
    )
    assert score(run("evaluate m.fgb noise.csv --target y"), "accuracy") > 0.9
    assert set(run("predict m.fgb noise.csv").split("\n")[1].split(",")[-1]) <= {"0", "1"}


def test_weights_offset_categories_and_test_file(frame, run):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"zone": rng.integers(0, 5, 200), "offset": rng.normal(size=200).round(2)})
    y, w = rng.poisson(X.zone + 1), rng.integers(0, 3, 200)
    X.assign(y=y, w=w).to_csv("data.csv", index=False)
    out = run(
        f"train data.csv --target y --weight w --loss poisson -o m.fgb {QUICK} --test data.csv "
        "--offset-column offset --categorical-features zone"
    )
    assert "Offset columns: 'offset'" in out
    columns = {"offset_column": "offset", "categorical_features": ["zone"]}
    model = GBDTRegressor(loss="poisson", n_estimators=8, learning_rate=0.5, **columns).fit(X, y, w)
    np.testing.assert_array_equal(load("m.fgb").predict(X), model.predict(X))
    assert score(out, "r2") == pytest.approx(model.score(X, y, w), rel=1e-5)


def test_classes_of_two_rows_are_not_forced_into_the_holdout(frame, run):
    y = np.r_[np.arange(100).repeat(2), np.arange(100, 110).repeat(10)]
    pd.DataFrame({"x": y, "y": [f"c{i}" for i in y]}).to_csv("data.csv", index=False)
    assert "on 20 held-out rows" in run(f"train data.csv --target y -o m.fgb {QUICK}")
    out = run(f"train data.csv --target y -o half.fgb {QUICK} --holdout 0.5")
    assert "No validation scores" in out
    assert len(load("half.fgb").classes_) == 110


def test_ranking(frame, run, fail):
    frame = frame.assign(query=[f"q{i % 40}" for i in range(400)], churn=frame.active * 2)
    frame.to_csv("data.csv", index=False)
    assert "Task: ranking" in run(f"train data.csv --target churn --query query -o m.fgb {QUICK}")
    assert "query" not in load("m.fgb").feature_names_in_
    assert score(run("evaluate m.fgb data.csv --target churn --query query"), "ndcg@10") == 1
    assert "--query" in fail("evaluate m.fgb data.csv --target churn")


def test_several_outputs(frame, run):
    frame.assign(a=frame.active * 1.5, b=frame.active * -1.0).to_csv("data.csv", index=False)
    run(f"train data.csv --target a,b -o m.fgb {QUICK}")
    assert list(table(run("predict m.fgb data.csv"))) == ["prediction_a", "prediction_b"]
    run(f"train data.csv --target a --loss quantile --quantile [0.1,0.9] -o m.fgb {QUICK}")
    assert table(run("predict m.fgb data.csv")).shape == (400, 2)


def test_the_default_quantile_is_scored_as_the_median(frame, run):
    frame.assign(a=np.arange(400) / 7).to_csv("data.csv", index=False)
    train = f"train data.csv --target a --loss quantile -o m.fgb {QUICK}"
    assert "pinball_loss" in run(train)
    assert run(train) == run(f"{train} --quantile 0.5")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train absent.csv --target churn -o new.fgb", "absent.csv"),
        ("train data.csv --target chum -o new.fgb", "'chum'.*'churn'"),
        ("train data.csv --target spend -o new.fgb", "'spend'.*no value"),
        ("train data.csv --target churn -o new.fgb --task regression", "not a number"),
        ("train data.csv --target churn -o new.fgb --max-depth 0", "max_depth"),
        ("train data.csv --target churn -o new.fgb --max-dept 3", "--max-dept"),
        ("train data.csv --target churn -o new.fgb --task classification --power 1", "--power"),
        ("train data.csv --target churn -o absent/new.fgb", "folder"),
        ("train m.fgb --target churn -o new.fgb", "not Parquet"),
        ("predict data.csv data.csv", "model"),
        ("predict m.fgb data.csv --keep id", "'id'"),
        ("evaluate m.fgb data.csv --target code", "label"),
        ("describe absent.fgb", "absent.fgb"),
    ],
)
def test_an_error_is_one_line(trained, fail, command, cause):
    assert re.search(cause, fail(command))


def test_doubtful_targets_are_refused(frame, fail, run):
    frame.assign(churn=frame.churn.replace("no", "NA")).to_csv("na.csv", index=False)
    assert "'NA' may be a class" in fail("train na.csv --target churn -o m.fgb")
    assert "'NA', 'yes'" in run(f"train na.csv --target churn -o m.fgb --missing= {QUICK}")
    with open("data.csv", "a") as file:
        file.write("Total,12.5,,,no\n")
    assert "totals" in fail("train data.csv --target churn -o new.fgb")
    assert "totals" in fail("predict m.fgb data.csv")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("victim", ["m.fgb", "data.csv"])
def test_an_input_is_never_overwritten(trained, fail, link, victim, tmp_path):
    before, output = (tmp_path / victim).read_bytes(), f"./{victim}"
    if link:
        link(victim, output := "link")
    assert "overwrite" in fail(f"predict m.fgb data.csv -o {output}")
    assert "overwrite" in fail(f"train {victim} --target churn -o {output}")
    assert (tmp_path / victim).read_bytes() == before


def test_a_closed_pipe_is_quiet(trained):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "fastgbdt", "predict", "m.fgb", "data.csv"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_has_every_parameter(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    text = "".join(capsys.readouterr().out.split())
    for kind in TASK_PARAMS.values():
        for parameter in declared(kind):
            if parameter.name != "warm_start":
                assert "--" + parameter.name.replace("_", "-") in text
                assert "".join(parameter.help.split()) in text


def test_a_trained_files_parameters_can_be_passed_back(frame, run):
    frame.to_csv("data.csv", index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    run(f"train data.csv --target churn --holdout 0 -o m.fgb {QUICK}")
    loaded, X = load("m.fgb"), frame.drop(columns="churn")
    assert "file_conventions" in loaded.model_.settings
    assert "file_conventions" not in loaded.describe()
    again = GBDTClassifier(**loaded.params_).fit(X, frame.churn)
    np.testing.assert_array_equal(again.predict_proba(X), loaded.predict_proba(X))
