"""Every per-row loss, with data to try it on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy
from spread_tables import ThreadPeers

from fastgbdt.data.targets import Targets
from fastgbdt.losses import Loss, make_loss


class PseudoHuber(Loss):
    def value(self, y, raw):
        return np.hypot(1, raw - y) - 1

    def gradient(self, y, raw):
        return (raw - y) / np.hypot(1, raw - y)


class NewtonPseudoHuber(PseudoHuber):
    def hessian(self, y, raw):
        return np.hypot(1, raw - y) ** -3


class OwnLogistic(Loss):
    def value(self, y, raw):
        return np.logaddexp(0, raw) - y * raw

    def gradient(self, y, raw):
        return expit(raw) - y


class OwnSoftmax(Loss):
    def value(self, y, raw):
        return logsumexp(raw, axis=1) - raw[np.arange(len(y)), y.astype(int)]

    def gradient(self, y, raw):
        return softmax(raw, axis=1) - np.eye(raw.shape[1])[y.astype(int)]


@dataclass
class Case:
    loss: object
    task: str = "regression"
    width: int = 1  # classes, or target columns
    options: dict = field(default_factory=dict)

    def make(self):
        return make_loss(self.loss, task=self.task, n_outputs=self.width, **self.options)

    def data(self, n=300, weighted=False, offset=False):
        """A fresh loss, targets and scores."""
        rng, loss = np.random.default_rng(0), self.make()
        if self.task == "classification":
            y = rng.choice(self.width, (1, n), p=softmax(np.arange(self.width) / 2)).astype(float)
        else:
            y = rng.gamma(2, size=(self.width, n))
            if self.loss in ("poisson", "tweedie"):
                y = np.floor(y)
        weight = rng.gamma(2, size=n)
        targets = Targets(
            y,
            weight / weight.mean() if weighted else None,
            rng.normal(size=n) if offset and loss.link != "softmax" else None,
        )
        return loss, targets, rng.normal(size=(loss.n_outputs, n))


CASES = {
    **{
        f"{name}-{width}": Case(name, width=width)
        for name in ("squared_error", "absolute_error", "huber", "poisson", "gamma")
        for width in (1, 2)
    },
    "quantile-2": Case("quantile", width=2, options={"quantile": 0.8}),
    "quantiles": Case("quantile", options={"quantile": [0.1, 0.5, 0.95]}),
    "tweedie": Case("tweedie", options={"power": 1.3}),
    "binary": Case("log_loss", "classification", 2),
    "softmax": Case("log_loss", "classification", 4),
    "exponential": Case("exponential", "classification", 2),
    "adaboost": Case("adaboost", "classification", 2),
    "own": Case(PseudoHuber(), width=2),
    "own-newton": Case(NewtonPseudoHuber()),
    "own-binary": Case(OwnLogistic(), "classification", 2),
    "own-softmax": Case(OwnSoftmax(), "classification", 3),
}


def row_losses(loss, y, raw):
    """The textbook formulas, as (outputs or 1, rows). A built-in's take complex scores too."""
    if not hasattr(loss, "kernel"):
        if loss.link == "softmax":
            return loss.value(y[0], raw.T)[None]
        return np.array([loss.value(*output) for output in zip(y, raw, strict=True)])
    error, margin = y - raw, (2 * y - 1) * raw
    size = error * np.sign(error.real)
    match loss.kernel:
        case "squared_error":
            return error**2 / 2
        case "absolute_error":
            return size
        case "quantile":
            return error * (loss.levels[:, None] - (error.real < 0))
        case "huber":
            delta = loss.deltas[:, None]
            return np.where(size.real <= delta, error**2 / 2, delta * (size - delta / 2))
        case "poisson":
            return xlogy(y, y) - y * raw - y + np.exp(raw)
        case "gamma":
            return raw - np.log(y) + y / np.exp(raw) - 1
        case "tweedie":
            a, b = 1 - loss.power, 2 - loss.power
            return y**b / (a * b) - y * np.exp(a * raw) / a + np.exp(b * raw) / b
        case "binary_log_loss":
            return np.log(1 + np.exp(-margin))
        case "exponential":
            return np.exp(-margin)
    return np.log(np.exp(raw).sum(axis=0)) - np.take_along_axis(raw, y.astype(int), axis=0)


def derive(loss, targets, scores, n_threads=1):
    """The mean loss, the residuals and the curvature (or None)."""
    residual = np.full_like(scores, np.nan)
    curvature = np.full_like(scores, np.nan) if loss.has_curvature else None
    return loss.derivatives(targets, scores, residual, curvature, n_threads), residual, curvature


def on_machines(targets, parts, work):
    """`work(targets, rows)` on a thread for each part of the rows."""
    board, barrier = [None] * len(parts), threading.Barrier(len(parts), timeout=5)

    def run(rank):
        rows = parts[rank]
        own = {
            name: np.ascontiguousarray(getattr(targets, name)[..., rows])
            for name in ("y", "weight", "offset")
            if getattr(targets, name) is not None
        }
        return work(replace(targets, **own, peers=ThreadPeers(rank, board, barrier)), rows)

    with ThreadPoolExecutor(len(parts)) as pool:
        return list(pool.map(run, range(len(parts))))


def fingerprint(n_threads):
    found = []
    for case in (case for case in CASES.values() if isinstance(case.loss, str)):
        for weighted in (False, True):
            loss, targets, scores = case.data(13_001, weighted, offset=True)
            found += [loss.start(targets), *derive(loss, targets, scores, n_threads)]
            if not loss.leaves_from_sums:
                leaves = np.arange(targets.n_rows, dtype=np.int32) % 7 - 1
                found.append(loss.leaf_values(targets, scores, 0, leaves, 6, n_threads))
    queries = replace(targets, query_start=np.append(np.arange(114) ** 2, 13_001))
    found += derive(make_loss("lambdarank", task="ranking"), queries, scores, n_threads)
    return hash(tuple(np.concatenate([np.ravel(x) for x in found if x is not None]).tolist()))
