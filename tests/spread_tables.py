"""Tables and settings on which a fit over several machines must equal a fit on one."""

from copy import deepcopy
from functools import reduce

import numpy as np
import pandas as pd

from fastgbdt.peers import Peers

N_ROWS = 6000


class ThreadPeers(Peers):
    """Threads that stand for machines. `board` has a place for each."""

    def __init__(self, rank, board, barrier):
        self.size, self.rank, self._board, self._barrier = len(board), rank, board, barrier

    def reduce(self, item, combine):
        self._board[self.rank] = item
        self._barrier.wait()
        items = deepcopy(self._board)
        self._barrier.wait()
        return reduce(combine, items)


def mixed_frame():
    """Sorted by `group`, so that each part of the table has levels and classes of its own."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=N_ROWS),
            "b": np.where(rng.random(N_ROWS) < 0.2, np.nan, rng.normal(size=N_ROWS)),
            "few": rng.integers(0, 4, N_ROWS),
            "flag": rng.random(N_ROWS) < 0.3,
            "group": [f"g{i}" for i in np.sort(rng.integers(0, 9, N_ROWS))],
            "code": pd.Categorical(rng.integers(0, 300, N_ROWS)),
            "late": np.where(np.arange(N_ROWS) < N_ROWS // 2, np.nan, rng.random(N_ROWS)),
        }
    )
    signal = (
        frame.a
        + frame.b.fillna(1) * frame.few / 2
        + frame.flag
        + np.sin(frame.code.astype(int))
        + np.arange(N_ROWS) // (N_ROWS // 3)
    )
    return frame, (signal + rng.normal(size=N_ROWS)).to_numpy()


def labels_of(y):
    """Three classes, of which one is only in the last rows."""
    labels = np.where(y > np.median(y), "high", "low").astype(object)
    labels[-200:] = "last"
    return labels


def weights():
    """Zero for the first fifth of the rows and here and there, and largest in the last rows."""
    weight = np.random.default_rng(1).integers(0, 4, N_ROWS) * np.linspace(1, 5, N_ROWS)
    weight[: N_ROWS // 5] = 0
    return weight


def raw_scores(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)
