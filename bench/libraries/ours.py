"""fastgbdt, through its public estimators."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from bench.data import Split
from bench.jobs import BINS, L2, NDCG_AT
from bench.libraries.base import POWER, Library

LOSS_PARAMS: dict[str, dict[str, Any]] = {
    "tweedie": {"power": POWER},
    "lambdarank": {"ndcg_at": NDCG_AT},
}


class OwnLoss:
    def value(self, y: Any, scores: Any) -> Any:
        return 0.5 * (scores - y) ** 2

    def gradient(self, y: Any, scores: Any) -> Any:
        return scores - y

    def hessian(self, y: Any, scores: Any) -> Any:
        return np.ones_like(scores)


class Fastgbdt(Library):
    modules = (
        "fastgbdt",
        "fastgbdt.estimators.classifier",
        "fastgbdt.estimators.ranker",
        "fastgbdt.estimators.regressor",
    )
    method = "hist"

    def params(self) -> dict[str, Any]:
        loss = self.job.loss
        params: dict[str, Any] = {"n_jobs": self.job.threads}
        params["loss"] = OwnLoss() if loss == "own" else loss
        if not self.settings:
            return params
        params |= {
            "n_estimators": self.settings.rounds,
            "learning_rate": self.settings.rate,
            "split_method": self.method,
            "max_depth": self.settings.depth,
            "max_leaf_nodes": self.settings.leaves,
            "min_samples_leaf": self.settings.min_leaf,
            "l2_regularization": 0.0 if loss == "adaboost" else L2,
            "max_delta_step": None,
            "subsample": 1.0,
            "max_features": 1.0,
        }
        if self.method == "hist":
            params["max_bins"] = BINS
        if self.job.source.outputs > 1:
            params["multi_strategy"] = "per_class"
        return params | LOSS_PARAMS.get(loss, {}) | self.options

    def fit(self, split: Split) -> None:
        params, train, more = self.params(), split.train, {}
        kind = self.api.GBDTClassifier if self.classifies else self.api.GBDTRegressor
        if train.query is not None:
            kind, more = self.api.GBDTRanker, {"qid": train.query}
        if params.pop("validation", False):
            more = {"X_val": split.test.X, "y_val": split.test.y}
            params["n_iter_no_change"] = self.settings.rounds
        self.model = kind(**params)
        if "warm_start" in params:
            self.model.set_params(n_estimators=self.settings.rounds // 2).fit(train.X, train.y)
            self.model.set_params(n_estimators=self.settings.rounds)
        self.model.fit(train.X, train.y, train.weight, **more)

    @property
    def predict(self) -> Any:
        """The estimator's own method, so that one row's time holds no call of ours."""
        return self.model.predict_proba if self.classifies else self.model.predict

    def one_row(self, X: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        if self.job.source.form == "codes":
            return super().one_row(X)
        return self.predict, X.astype(object).where(X.notna(), None).to_dict("records")

    one_coded_row = one_row  # the same dicts, against a peer that is handed numbers

    def staged(self, X: Any) -> None:
        for _ in self.model.staged_predict(X):
            pass

    def shap(self, X: Any) -> Any:
        return self.model.shap_values(X)

    def shap_interactions(self, X: Any) -> Any:
        return self.model.shap_interaction_values(X)

    def dependence(self, X: Any, columns: list[int], points: int) -> Any:
        return self.model.partial_dependence(columns, X, grid_resolution=points)

    def save(self, path: str) -> None:
        self.model.save(path)

    def load(self, path: str) -> Any:
        return self.api.load(path)

    def to_lightgbm(self, path: str) -> None:
        self.model.to_lightgbm(path)

    def to_onnx(self, path: str) -> None:
        self.model.to_onnx(path)

    def fit_dask(self, client: Any, X: Any, y: Any) -> None:
        params = {name: value for name, value in self.params().items() if name != "n_jobs"}
        self.model = import_module("fastgbdt.dask").DaskGBDTClassifier(**params).fit(X, y)


class FastgbdtExact(Fastgbdt):
    method = "exact"
