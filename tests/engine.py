"""The booster without the estimators around it, and a plain full scan to hold it to."""

import numpy as np

from fastgbdt.data.encoding import learn_and_encode
from fastgbdt.data.targets import Targets
from fastgbdt.forest import LEAF
from fastgbdt.losses import make_loss
from fastgbdt.training.booster import Booster
from fastgbdt.training.settings import Settings


def make_booster(X, y, *, loss="squared_error", weight=None, categorical=None, **settings):
    schema, matrix = learn_and_encode(X, categorical_features=categorical)
    y = np.ascontiguousarray(np.atleast_2d(np.asarray(y, float).T))
    is_classes = loss in ("log_loss", "exponential")
    the_loss = make_loss(
        loss,
        task="classification" if is_classes else "regression",
        n_outputs=int(y.max()) + 1 if is_classes else len(y),
    )
    targets = Targets(y, None if weight is None else weight / weight.mean())
    return Booster(matrix, schema, targets, the_loss, Settings(**settings))


def boost(X, y, n_rounds=1, **options):
    booster = make_booster(X, y, **options)
    return booster.start.followed_by([booster.boost() for _ in range(n_rounds)])


def assert_same_forest(a, b):
    assert a.nodes.tobytes() == b.nodes.tobytes()
    assert a.values.tobytes() == b.values.tobytes()
    assert a.set_words.tobytes() == b.set_words.tobytes()


def goes_left(node, x):
    return np.where(np.isnan(x), bool(node["missing_left"]), x <= node["threshold"])


def walk(nodes, X, rows, index=0, depth=0):
    """Each node of a tree of numeric splits, with its depth and the rows that reach it."""
    yield index, depth, rows
    node = nodes[index]
    if node["feature"] != LEAF:
        left = goes_left(node, X[rows, node["feature"]])
        yield from walk(nodes, X, rows[left], node["left"], depth + 1)
        yield from walk(nodes, X, rows[~left], node["left"] + 1, depth + 1)


class FullScan:
    """The gain of every candidate, in float64. `g` and `h` are (rows, outputs)."""

    def __init__(self, X, g, h, min_rows=1, l1=0.0, l2=0.0, signs=None):
        self.X, self.g, self.h, self.min_rows, self.l1, self.l2 = X, g, h, min_rows, l1, l2
        self.signs = signs or [0] * X.shape[1]

    def value(self, G, H, bounds):
        return np.clip(np.sign(G) * np.maximum(abs(G) - self.l1, 0) / (H + self.l2), *bounds)

    def term(self, G, H, bounds):
        value = self.value(G, H, bounds)
        return (2 * G * value - (H + self.l2) * value**2 - 2 * self.l1 * abs(value)).sum(axis=-1)

    def gains(self, rows, sides, column, bounds):
        """`sides` is (candidates, rows): whether each row goes left."""
        n_left = sides.sum(axis=1)
        sides = sides[np.minimum(n_left, len(rows) - n_left) >= self.min_rows]
        g, h = self.g[rows], self.h[rows]
        left, right = (sides @ g, sides @ h), (~sides @ g, ~sides @ h)
        rises = self.signs[column] * (self.value(*right, bounds) - self.value(*left, bounds))
        gains = self.term(*left, bounds) + self.term(*right, bounds)
        return gains[(rises >= 0).all(axis=1)] - self.term(g.sum(axis=0), h.sum(axis=0), bounds)

    def best_gain(self, rows, bounds=(-np.inf, np.inf)):
        best = 0.0
        for column in range(self.X.shape[1]):
            x = self.X[rows, column]
            below = x <= np.unique(x[~np.isnan(x)])[:, None]
            sides = np.vstack([below, below | np.isnan(x)])
            best = max(best, self.gains(rows, sides, column, bounds).max(initial=0))
        return best

    def check_tree(self, nodes, rows, max_depth, tolerance):
        """Every split is the best there is, and no leaf above `max_depth` has one left to make."""
        X, bounds = self.X, {0: (-np.inf, np.inf)}
        floor = tolerance * (self.g[rows] ** 2 / self.h[rows]).sum()
        for index, depth, here in walk(nodes, X, rows):
            node = nodes[index]
            assert node["count"] == len(here)
            best = self.best_gain(here, bounds[index]) if depth < max_depth else 0
            if node["feature"] == LEAF:
                assert best <= floor
                continue
            left = goes_left(node, X[here, node["feature"]])
            (gain,) = self.gains(here, left[None], node["feature"], bounds[index])
            assert gain >= best - floor
            assert abs(node["gain"] - gain) <= floor
            low, high = bounds[index]
            middle = np.mean(
                [
                    self.value(self.g[part].sum(axis=0), self.h[part].sum(axis=0), (low, high))
                    for part in (here[left], here[~left])
                ],
                axis=0,
            )
            sign = self.signs[node["feature"]]
            parts = [(low, middle), (middle, high)][::sign] if sign else [(low, high)] * 2
            bounds[node["left"]], bounds[node["left"] + 1] = parts
