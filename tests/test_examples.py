import runpy
import sys

import numpy as np
from small_tables import ROOT


def run_example(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    return runpy.run_path(str(ROOT / "examples" / name))


def test_two_trees_fit_the_ages(monkeypatch):
    names = run_example("ages.py", monkeypatch)
    np.testing.assert_allclose(names["first"], [15, 15, 25, 25])
    np.testing.assert_allclose(names["both"] - names["first"], [-1, 1, -1, 1])


def test_each_tree_removes_one_sine(monkeypatch):
    names = run_example("two_sines.py", monkeypatch)
    np.testing.assert_allclose(names["after_first"], np.sin(names["x2"]).ravel(), atol=1e-9)
    np.testing.assert_allclose(names["after_second"], 0, atol=1e-9)
