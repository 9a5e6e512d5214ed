"""Ways in which boosting libraries misbehave inside a process."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from small_tables import classification, hiding, regression, run_python, same_model

from fastgbdt import GBDTClassifier, GBDTRegressor, load, threads
from fastgbdt._core.cpu import instruction_sets
from fastgbdt.errors import ModelFileError

X, y = regression()
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or sets affinity")


def run_lean(code, **environment):
    """Without scikit-learn, whose import takes longer than any of these tests."""
    return run_python(f"{hiding('sklearn')}if True:{code}", **environment)


@pytest.mark.parametrize("params", [{}, {"split_method": "exact", "subsample": 0.7}])
def test_the_thread_count_does_not_change_a_bit(params):
    X, y = classification(30_000, 3)
    one, many = (GBDTClassifier(n_estimators=4, n_jobs=n, **params).fit(X, y) for n in (1, 5))
    assert same_model(one, many)
    np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))


def test_the_instruction_set_does_not_change_a_bit():
    code = """
        import hashlib, pickle
        from fastgbdt import GBDTClassifier, GBDTRegressor
        from small_tables import classification
        X, y = classification(3000, 3)
        models = [GBDTClassifier(), GBDTRegressor(loss="poisson", split_method="exact")]
        outputs = models[0].fit(X, y).predict_proba(X), models[1].fit(X, y).predict(X)
        print(hashlib.sha256(pickle.dumps((models, outputs))).hexdigest())
    """
    assert len({run_lean(code, FASTGBDT_INSTRUCTION_SET=name) for name in instruction_sets()}) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_can_fit_after_its_parent_did():
    code = """
        import multiprocessing
        from fastgbdt import GBDTRegressor
        from small_tables import regression
        X, y = regression(30_000)
        def total(_):
            return GBDTRegressor(n_estimators=5, n_jobs=2).fit(X, y).predict(X).sum()
        expected = total(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(total, range(2)).get(60) == [expected] * 2)
    """
    assert run_lean(code) == "True"


def test_many_threads_fit_and_predict_at_once():
    X, y = regression(10_000)
    shared = GBDTRegressor(n_estimators=8, n_jobs=2).fit(X, y)

    def work(_):
        return GBDTRegressor(n_estimators=8, n_jobs=2).fit(X, y).predict(X), shared.predict(X)

    with ThreadPoolExecutor(6) as pool:
        results = np.array(list(pool.map(work, range(6))))
    assert (results == shared.predict(X)).all()


@linux_only
def test_no_more_threads_run_than_the_process_may_use(monkeypatch):
    count = threads.usable_cores.__wrapped__
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.setattr(threads, "cgroup_quotas", lambda *_: [])
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert count() == 8
    monkeypatch.setattr(threads, "cgroup_quotas", lambda *_: [6, 4])
    assert count() == 4
    for value, expected in [("3,2", 3), ("99", 4), ("", 4), ("0", 4)]:
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert count() == expected


@linux_only
def test_threads_that_share_one_core_still_finish():
    code = """
        import os
        from fastgbdt import GBDTRegressor
        from small_tables import regression, same_model
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        X, y = regression(20_000)
        print(same_model(*(GBDTRegressor(n_estimators=50, n_jobs=n).fit(X, y) for n in (1, 16))))
    """
    assert run_lean(code) == "True"


def test_ctrl_c_stops_a_fit_that_would_not_end():
    code = """
        import signal, threading
        from fastgbdt import GBDTRegressor
        from small_tables import regression
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = regression(50_000)
        press = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
        model = GBDTRegressor(n_estimators=10**9)
        try:
            model.fit(X, y, callbacks=[lambda latest: latest.number == 9 and press.start()])
        except KeyboardInterrupt:
            print(model.n_iter_ == len(model.train_score_) >= 9 and model.score(X, y) > 0.7)
    """
    assert run_lean(code) == "True"


def test_a_fit_leaves_no_trace(tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X).assign(c=np.where(y > 0, "a", None))
    target, weight = y.copy(), np.arange(len(y), dtype=float)
    for table in (frame, X.copy()):
        before = table.copy()
        GBDTRegressor().fit(table, target, weight).predict(table)
        assert pd.DataFrame(table).equals(pd.DataFrame(before))
    assert (target == y).all()
    assert (weight == np.arange(len(y))).all()
    assert (list(tmp_path.iterdir()), capfd.readouterr(), list(recwarn)) == ([], ("", ""), [])


@linux_only
@pytest.mark.uninstrumented
def test_memory_stays_flat():
    X, y = classification(20_000)

    def resident_after(n_fits):
        for _ in range(n_fits):
            GBDTClassifier(n_estimators=2).fit(X, y).predict_proba(X)
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    settled = resident_after(10)
    assert resident_after(60) - settled < 4e6  # less than a leak of 4 bytes a row per fit


@linux_only
@pytest.mark.uninstrumented
def test_a_failed_allocation_is_a_memory_error():
    """The limit rises until the fit passes, so each large allocation fails in turn."""
    code = """
        import resource, numpy as np, fastgbdt
        X = np.random.default_rng(0).normal(size=(200_000, 6))
        model = fastgbdt.GBDTRegressor(n_estimators=1, split_method="exact", n_jobs=1)
        expected, n_failures = model.fit(X, X[:, 0]).train_score_, 0
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        while True:
            resource.setrlimit(resource.RLIMIT_AS, (used + n_failures * 2**21, -1))
            try:
                assert model.fit(X, X[:, 0]).train_score_ == expected
                break
            except MemoryError:
                n_failures += 1
        assert n_failures > 3, n_failures
    """
    run_lean(code, MALLOC_MMAP_THRESHOLD_="65536")


def test_a_bad_file_gives_one_clear_error(tmp_path):
    path = tmp_path / "m.fgb"
    GBDTRegressor(n_estimators=3).fit(X, y).save(path)
    good = path.read_bytes()
    places = [*range(24), *range(24, len(good), 97)]
    damaged = [good[:i] + bytes([good[i] ^ 0x40]) + good[i + 1 :] for i in places]
    for content in [*damaged, *(good[:i] for i in places), b"cos\nsystem\n"]:
        path.write_bytes(content)
        with pytest.raises(ModelFileError):
            load(path)


@linux_only
def test_a_crash_during_save_leaves_the_earlier_file(tmp_path):
    path = tmp_path / "m.fgb"
    GBDTRegressor(n_estimators=1).fit(X, y).save(path)
    code = f"""
        import os, resource, signal
        from fastgbdt import GBDTRegressor
        from small_tables import regression
        model = GBDTRegressor(n_estimators=50).fit(*regression())
        if os.fork() == 0:  # the kernel kills this child part of the way through its write
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            model.save({str(path)!r})
            os._exit(0)
        print(os.WTERMSIG(os.wait()[1]) == signal.SIGXFSZ)
    """
    assert run_lean(code) == "True"
    assert load(path).n_iter_ == 1
