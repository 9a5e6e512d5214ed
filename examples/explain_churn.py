"""Draws the pictures of docs/explain.md from a generated table. The argument is the folder."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from fastgbdt import GBDTClassifier, plot

N_ROWS = 8000
rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "plan": rng.choice(["basic", "plus", "pro", "team"], N_ROWS),
        "age": rng.integers(18, 80, N_ROWS),
        "monthly fee": rng.gamma(6, 8, N_ROWS).round(2),
        "support calls": rng.poisson(1.2, N_ROWS),
        "signup": np.datetime64("2021-01-01") + rng.integers(0, 1400, N_ROWS).astype("m8[D]"),
        "newsletter": rng.random(N_ROWS) < 0.4,
    }
)
log_odds = (
    X["plan"].map({"basic": 0.6, "plus": 0.1, "pro": -0.7, "team": -1.2})
    + 0.02 * X["monthly fee"] * (X["age"] < 40)
    + 0.5 * X["support calls"]
    + 1.0 * (X["signup"] > "2023-09-01")
    - 2.0
)
y = np.where(rng.logistic(size=N_ROWS) < log_odds, "yes", "no")

model = GBDTClassifier(n_estimators=300, learning_rate=0.05, max_depth=3)
model.fit(X[:6000], y[:6000], X_val=X[6000:], y_val=y[6000:])
print(model.describe())

pictures = {
    "importances": plot.importances(model),
    "learning_curves": plot.learning_curves(model),
    "partial_dependence": plot.partial_dependence(model, ["age", "monthly fee"], X),
    "prediction": plot.prediction(model, X.iloc[[0]]),
    "tree": plot.tree(model),
}
folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
for name, ax in pictures.items():
    ax.figure.savefig(folder / f"{name}.png", dpi=80)
