"""Seeded tables and small helpers for tests of the public API."""

import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastgbdt.formats.native import to_bytes

ROOT = Path(__file__).parents[1]
CLASSIC = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_depth": 3,
    "max_leaf_nodes": None,
    "min_samples_leaf": 1,
    "split_method": "exact",
    "split_criterion": "gradient",
    "l2_regularization": 0.0,
    "max_delta_step": None,
    "subsample": 1.0,
    "max_features": 1.0,
}


def regression(n_rows=400, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=n_rows)


def classification(n_rows=400, n_classes=2, seed=0):
    X, y = regression(n_rows, seed)
    return X, np.digitize(y, np.linspace(-3, 3, n_classes + 1)[1:-1])


def ranking(seed=0):
    X, y = classification(400, 4, seed)
    return X, y, np.repeat(np.arange(40), 10)


def rmse(y, predictions):
    return np.sqrt(np.mean((y - predictions) ** 2))


def same_model(first, second):
    return to_bytes(first.model_) == to_bytes(second.model_)


def same_fit(first, second):
    """The same model, whether or not pilots left their validation scores in it."""
    first, second = (replace(m.model_, validation_score=np.empty(0)) for m in (first, second))
    return to_bytes(first) == to_bytes(second)


def run_python(code, **environment):
    """What a fresh interpreter prints."""
    path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def hiding(*modules):
    """Code that makes importing `modules` fail from there on."""
    return f"import sys; sys.modules.update(dict.fromkeys({modules!r}))\n"
