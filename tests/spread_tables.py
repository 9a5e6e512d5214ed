"""Tables and settings on which a fit over several machines must equal a fit on one."""

import numpy as np
import pandas as pd

N_ROWS = 6000


def mixed_frame(n_rows=N_ROWS, seed=0):
    """Sorted by `group`, so that each part of the table has levels and classes of its own."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n_rows),
            "b": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "few": rng.integers(0, 4, n_rows),
            "flag": rng.random(n_rows) < 0.3,
            "group": [f"g{i}" for i in np.sort(rng.integers(0, 9, n_rows))],
            "code": pd.Categorical(rng.integers(0, 300, n_rows)),
            "late": np.where(np.arange(n_rows) < n_rows // 2, np.nan, rng.random(n_rows)),
        }
    )
    signal = (
        frame.a
        + frame.b.fillna(1) * frame.few / 2
        + frame.flag
        + np.sin(frame.code.astype(int))
        + np.arange(n_rows) // (n_rows // 3)
    )
    return frame, (signal + rng.normal(size=n_rows)).to_numpy()


def labels_of(y):
    """Three classes, of which one is only in the last rows."""
    labels = np.where(y > np.median(y), "high", "low").astype(object)
    labels[-200:] = "last"
    return labels


def weights(n_rows=N_ROWS):
    """Zero for the first fifth of the rows and here and there, and largest in the last rows."""
    weight = np.random.default_rng(1).integers(0, 4, n_rows) * np.linspace(1, 5, n_rows)
    weight[: n_rows // 5] = 0
    return weight


def raw_scores(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)
