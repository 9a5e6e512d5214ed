"""Fits and predictions on a cluster of worker processes, on loopback."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from spread_tables import N_ROWS, labels_of, mixed_frame, raw_scores, weights

import fastgbdt
from fastgbdt import GBDTClassifier, GBDTRegressor
from fastgbdt.dask import DaskGBDTClassifier, DaskGBDTRegressor, WorkerLostError
from fastgbdt.errors import DataError, ParameterError

FRAME, Y = mixed_frame()
ARRAY = FRAME[["a", "b", "few", "late"]].to_numpy()
WIDE = np.c_[ARRAY, np.random.default_rng(0).normal(size=(N_ROWS, 100))]
FIXED = {"split_method": "hist", "n_estimators": 10, "random_state": 0, "subsample": 0.7}
ENDLESS = FIXED | {"n_estimators": 10**6}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options |= {"worker_dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=3, threads_per_worker=1, **options) as cluster,
        Client(cluster) as it,
    ):
        yield it


def dealt(client, n_workers=3, array=ARRAY):
    """The array and Y, with partitions dealt to the first few workers in turn."""
    workers = sorted(client.nthreads())[:n_workers]
    parts = [
        da.from_array(part, -1, name=False).persist(workers=[workers[i % n_workers]])
        for i, part in enumerate(np.split(array, [10, 1000, 1000, 2000, 3000, 4000, 4500, 5000]))
    ]
    wait(parts)
    return da.concatenate(parts), da.from_array(Y, 1700)


def assert_same(spread, alone, X):
    assert spread.n_iter_ == alone.n_iter_
    np.testing.assert_allclose(raw_scores(spread, X), raw_scores(alone, X), 1e-9, 1e-9)


def leftovers(dask_worker):
    from fastgbdt.training.fit import Fit

    names = [*dask_worker.handlers, *dask_worker.extensions, *map(str, dask_worker.state.tasks)]
    fits = [repr(item) for item in gc.get_objects() if type(item) is Fit]
    return [name for name in names if "fastgbdt" in name] + fits


def assert_workers_let_go(client):
    deadline = time.monotonic() + 5
    while any((found := client.run(leftovers)).values()):
        assert time.monotonic() < deadline, found


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_arrays_give_the_one_machine_model(client, n_workers):
    X, y = dealt(client, n_workers)
    holders = client.who_has(client.futures_of(X))
    spread = DaskGBDTRegressor(**FIXED).fit(X, y, da.from_array(weights(), 2500))
    assert_same(spread, GBDTRegressor(**FIXED).fit(ARRAY, Y, weights()), ARRAY)
    assert client.who_has(client.futures_of(X)) == holders


def test_histograms_too_large_to_go_inside_a_message(client):
    spread = DaskGBDTRegressor(**FIXED).fit(*dealt(client, 3, WIDE))
    assert_same(spread, GBDTRegressor(**FIXED).fit(WIDE, Y), WIDE)


def test_five_workers_in_one_process():
    options = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=5, processes=False, **options) as cluster, Client(cluster) as it:
        spread = DaskGBDTRegressor(**FIXED).fit(*dealt(it, 5, WIDE))
    assert_same(spread, GBDTRegressor(**FIXED).fit(WIDE, Y), WIDE)


def test_frames_with_empty_partitions_and_local_classes(client):
    whole = FRAME.assign(label=labels_of(Y), weight=weights())
    frame = dd.from_pandas(whole, npartitions=12)
    frame, whole = frame[frame.group != "g3"], whole[whole.group != "g3"]
    frame, whole = frame[frame.group != "g4"], whole[whole.group != "g4"]
    assert 0 in frame.map_partitions(len).compute().tolist()
    names = list(FRAME.columns)
    spread = DaskGBDTClassifier(**FIXED).fit(frame[names], frame.label, frame.weight)
    alone = GBDTClassifier(**FIXED).fit(whole[names], whole.label, whole.weight)
    assert_same(spread, alone, FRAME)
    assert spread.classes_.tolist() == ["high", "last", "low"]
    np.testing.assert_array_equal(spread.predict(frame).compute(), alone.predict(whole))
    assert spread.score(frame, frame.label) == pytest.approx(alone.score(whole, whole.label))


def test_a_few_columns_of_parquet_files(client, tmp_path):
    whole = pd.DataFrame(WIDE[:, :12]).add_prefix("x").assign(y=Y)
    dd.from_pandas(whole, npartitions=24).to_parquet(tmp_path)
    frame, names = dd.read_parquet(tmp_path), [f"x{i}" for i in range(6)]
    spread = DaskGBDTRegressor(**FIXED).fit(frame[names], frame.y)
    alone = GBDTRegressor(**FIXED).fit(whole[names], whole.y)
    assert_same(spread, alone, whole)
    assert spread.score(frame[names], frame.y) == pytest.approx(alone.score(whole, whole.y))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kinds", ["faa", "aff", "fnn", "afa"])
def test_frames_and_arrays_may_be_mixed(client, kinds):
    lazy = {"f": lambda x: dd.from_pandas(x, 4), "a": lambda x: da.from_array(x.to_numpy(), 1500)}
    given = [pd.DataFrame(column) for column in (ARRAY[:, 0] ** 2, Y, weights())]
    mixed = [lazy.get(kind, np.asarray)(x) for kind, x in zip(kinds, given, strict=True)]
    spread = DaskGBDTRegressor(**FIXED).fit(*mixed)
    assert_same(spread, GBDTRegressor(**FIXED).fit(*given), given[0])


def test_declared_chunks_are_not_trusted(client):
    whole = np.c_[Y, ARRAY]
    kept = da.from_array(whole, (1000, -1)).map_blocks(lambda x: x[x[:, 1] > 0], dtype=float)
    whole = whole[whole[:, 1] > 0]
    spread = DaskGBDTRegressor(**FIXED).fit(kept[:, 1:], kept[:, 0])
    assert_same(spread, GBDTRegressor(**FIXED).fit(whole[:, 1:], whole[:, 0]), ARRAY)


def test_targets_in_memory_keep_their_names(client):
    X, y = dealt(client)[0], pd.DataFrame({"u": Y, "v": -Y})
    assert DaskGBDTRegressor(**FIXED).fit(X, y).model_.output_names == ("u", "v")
    with pytest.raises(DataError, match="same columns as y"):
        DaskGBDTRegressor(**FIXED).fit(X, y, X_val=X, y_val=y[["v", "u"]])


def test_partitions_whose_levels_differ_in_type(client):
    parts = [FRAME[["a", "group"]][start : start + 500] for start in range(0, N_ROWS, 500)]
    parts = [part.astype({"group": "category"}) if i % 2 else part for i, part in enumerate(parts)]
    parts[3] = parts[3].assign(group=pd.Categorical([np.nan] * 500))
    whole = pd.concat([part.astype({"group": object}) for part in parts])
    frame = dd.from_map(lambda i: parts[i], range(12), meta=parts[1][:0], enforce_metadata=False)
    spread = DaskGBDTRegressor(**FIXED).fit(frame, Y)
    assert_same(spread, GBDTRegressor(**FIXED).fit(whole, Y), whole)


def test_default_settings(client):
    X, y = dealt(client, 2)
    spread = DaskGBDTRegressor(random_state=0).fit(X[:150], y[:150])
    assert_same(spread, GBDTRegressor(random_state=0).fit(ARRAY[:150], Y[:150]), ARRAY)


def test_a_validation_set_that_only_one_worker_holds(client):
    X, y = dealt(client)
    held = {"X_val": ARRAY[::9], "y_val": Y[::9] / 3, "sample_weight_val": weights()[::9]}
    lazy = {name: da.from_array(value, -1) for name, value in held.items()}
    params = FIXED | {"n_estimators": 200, "n_iter_no_change": 3}
    spread = DaskGBDTRegressor(**params).fit(X, y, **lazy)
    alone = GBDTRegressor(**params).fit(ARRAY, Y, **held)
    assert 0 < alone.n_iter_ < 100
    assert_same(spread, alone, ARRAY)


def test_callbacks_run_on_the_client_and_stop_the_fit(client, capsys):
    seen = []
    model = DaskGBDTRegressor(**ENDLESS, verbose=True)
    model.fit(*dealt(client), callbacks=[seen.append, lambda latest: latest.number == 4])
    assert [latest.train_score for latest in seen] == model.train_score_.tolist()
    assert model.n_iter_ == 4
    assert "training loss" in capsys.readouterr().err
    assert DaskGBDTRegressor(**ENDLESS, max_time=0.3).fit(*dealt(client)).n_iter_ < 10**4


@pytest.mark.filterwarnings("error::FutureWarning")
def test_explanations_compute_a_dask_frame():
    rows = FRAME[:200]
    model = GBDTRegressor(n_estimators=3).fit(rows, Y[:200])
    values = model.shap_values(dd.from_pandas(rows, npartitions=2))
    np.testing.assert_array_equal(values, model.shap_values(rows))


def test_the_client_shows_the_pilots(client, capsys):
    DaskGBDTRegressor(verbose=True, max_time=1).fit(*dealt(client))
    assert "held-out loss" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"split_method": "exact"}, "exact"),
        ({"loss": "quantile"}, "quantile"),
        ({"early_stopping": True, "scoring": lambda y, predictions: 0.0}, "scoring"),
    ],
)
def test_what_cannot_be_spread_is_refused_by_name(client, params, name):
    with pytest.raises(ParameterError, match=name):
        DaskGBDTRegressor(**params).fit(*dealt(client, 1))


def test_one_workers_error_reaches_the_caller(client):
    X, y = dealt(client)
    model = DaskGBDTRegressor(**FIXED)
    with pytest.raises(DataError, match="y contains NaN"):
        model.fit(X, np.where(np.arange(N_ROWS) == 100, np.nan, Y))
    with pytest.raises(DataError, match="inconsistent numbers"):
        model.fit(X, y[1:])
    for rowless in (y.sum(), dask.delayed(Y), dd.from_array(Y).sum()):
        with pytest.raises(DataError, match="y must be an array"):
            model.fit(X, rowless)
    with pytest.raises(ZeroDivisionError):
        model.fit(X, y.map_blocks(lambda _: 1 / 0, meta=Y[:0]))
    with pytest.raises(DataError, match="another order"):
        frame = dd.from_pandas(pd.DataFrame(ARRAY), npartitions=2)
        model.fit(frame, frame[0].map_partitions(lambda part: part[::-1]))
    assert not hasattr(model, "model_")
    assert_workers_let_go(client)


def test_an_interrupt_stops_the_workers_and_keeps_the_rounds(client):
    def interrupt(latest):
        if latest.number == 3:
            raise KeyboardInterrupt

    model = DaskGBDTRegressor(**ENDLESS)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*dealt(client), callbacks=[interrupt])
    assert model.n_iter_ == 3
    assert_workers_let_go(client)


def test_workers_stop_when_the_client_goes(client):
    X, y = dealt(client)
    with Client(client.cluster) as leaving, pytest.raises(WorkerLostError, match="closed"):
        DaskGBDTRegressor(**ENDLESS).fit(X, y, callbacks=[lambda _: leaving.close()])
    assert_workers_let_go(client)


def test_fits_share_a_cluster_with_each_other_and_with_tasks(client):
    X, y = dealt(client)
    in_task = client.submit(
        lambda: DaskGBDTRegressor(**FIXED).fit(da.from_array(ARRAY, 2000), da.from_array(Y, 2000))
    )
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(lambda _: DaskGBDTRegressor(**FIXED).fit(X, y), range(2)))
    for model in [*models, in_task.result(30)]:
        assert_same(model, GBDTRegressor(**FIXED).fit(ARRAY, Y), ARRAY)


def test_any_model_scores_collections_lazily(client, tmp_path):
    GBDTClassifier(**FIXED).fit(ARRAY, labels_of(Y)).save(tmp_path / "model")
    model = fastgbdt.load(tmp_path / "model")
    for method in ("predict", "predict_proba", "decision_function", "apply"):
        lazy = getattr(model, method)(da.from_array(ARRAY, (2500, 3)))
        expected = getattr(model, method)(ARRAY)
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(lazy.compute(), expected)
    with pytest.raises(DataError, match="expecting 4 features"):
        model.predict(da.zeros((10, 5)))


def test_the_model_needs_no_cluster(client, tmp_path):
    model = DaskGBDTRegressor(**FIXED).fit(*dealt(client))
    (tmp_path / "pickled").write_bytes(pickle.dumps(model))
    script = "import pickle; print(pickle.load(open('pickled', 'rb')).predict([[1, 2, 3, 4]])[0])"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(output) == model.predict([[1, 2, 3, 4]])[0]


def test_what_workers_run_does_not_import_scikit_learn():
    jobs = "fastgbdt.dask.member, fastgbdt.dask.scoring, fastgbdt.dask.training"
    script = f"import sys, {jobs}; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(("n_workers", "victim"), [(3, 1), (2, 0), (1, 0)])
def test_a_killed_worker_fails_the_fit_and_warm_start_goes_on(client, n_workers, victim):
    client.wait_for_workers(3, timeout=30)
    address = sorted(client.nthreads())[victim]
    pid = client.run(os.getpid, workers=[address])[address]
    model = DaskGBDTRegressor(**FIXED, warm_start=True)
    kill = lambda latest: latest.number == 4 and os.kill(pid, signal.SIGKILL)  # noqa: E731
    with pytest.raises(WorkerLostError, match=address):
        model.fit(*dealt(client, n_workers), callbacks=[kill])
    assert model.n_iter_ >= (4 if n_workers > 1 else 1)
    model.fit(da.from_array(ARRAY, 2000), da.from_array(Y, 2000))
    assert_same(model, GBDTRegressor(**FIXED).fit(ARRAY, Y), ARRAY)
