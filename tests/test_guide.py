"""Runs the code in docs/guide.md, which also draws its pictures."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).parents[1] / "docs"


def test_the_guide_runs(tmp_path, monkeypatch):
    page, names = (DOCS / "guide.md").read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    plt.close("all")

    model, test = names["model"], names["test"]
    assert names["accuracy"] > 0.72
    assert names["labels"].tolist() == model.predict(test).tolist()
    np.testing.assert_allclose(names["probabilities"], model.predict_proba(test), atol=1e-9)
    np.testing.assert_allclose(names["stays"], model.predict_proba(test)[:, 1], atol=1e-9)
    shown = set(re.findall(r"\(images/(.*?)\)", page))
    assert shown == {path.name for path in tmp_path.glob("*.png")}
    assert all((DOCS / "images" / name).exists() for name in shown)
