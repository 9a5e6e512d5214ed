"""XGBoost, and hessboost, which takes the same parameters."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from bench.data import Rows, Split
from bench.jobs import BINS, L2, NDCG_AT
from bench.libraries.base import (
    POWER,
    Library,
    Unsupported,
    huber_delta,
    squared_error_derivatives,
)

OBJECTIVES = {
    "squared_error": {"objective": "reg:squarederror"},
    "absolute_error": {"objective": "reg:absoluteerror"},
    "huber": {"objective": "reg:pseudohubererror"},
    "quantile": {"objective": "reg:quantileerror"},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": POWER},
    "log_loss": {"objective": "binary:logistic"},
    "softmax": {"objective": "multi:softprob"},
    "lambdarank": {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": NDCG_AT},
    "own": {"base_score": 0.0},
}
RENAMED = {
    "quantile": "quantile_alpha",
    "subsample": "subsample",
    "max_features": "colsample_bynode",
    "l1_regularization": "alpha",
    "min_split_gain": "gamma",
    "max_delta_step": "max_delta_step",
}
TRANSLATED: dict[str, Callable[[Any], dict[str, Any]]] = {
    "monotonic_cst": lambda signs: {"monotone_constraints": tuple(signs)},
    "interaction_cst": lambda groups: {"interaction_constraints": str(groups)},
    "multi_strategy": lambda _: {"multi_strategy": "multi_output_tree"},
    "init": lambda _: {"base_score": 0.0},
}
HANDLED = ("class_weight", "offset_column", "validation", "warm_start")


class XGBoostLike(Library):
    method = "hist"

    def params(self) -> dict[str, Any]:
        self.refuse_options(but=[*RENAMED, *TRANSLATED, *HANDLED])
        params = {"nthread": self.job.threads} | self.for_loss(OBJECTIVES)
        if self.job.source.task == "multiclass":
            params["num_class"] = self.n_classes
        if not self.settings:
            return params
        params |= {
            "tree_method": self.method,
            "eta": self.settings.rate,
            "max_depth": self.settings.depth or 0,
            "max_bin": BINS,
            # A floor above one row is used only where each row's second derivative is 1.
            "min_child_weight": self.settings.min_leaf if self.settings.min_leaf > 1 else 0,
            "lambda": L2,
            "max_delta_step": 0,  # Poisson's default is 0.7
        }
        if self.settings.leaves:
            params |= {"grow_policy": "lossguide", "max_leaves": self.settings.leaves}
        for name, value in self.options.items():
            if name in RENAMED:
                params[RENAMED[name]] = value
            elif name in TRANSLATED:
                params |= TRANSLATED[name](value)
        return params


class XGBoost(XGBoostLike):
    modules = ("xgboost",)

    def fit(self, split: Split) -> None:
        params = self.params()
        more: dict[str, Any] = {}
        rounds = self.settings.rounds if self.settings else 100  # its estimators' default
        rows = self._matrix(split.train, learn=True)
        if self.job.loss == "huber":
            params["huber_slope"] = huber_delta(split.train.y)
        if self.job.loss == "own":
            more["obj"] = lambda scores, _: squared_error_derivatives(split.train.y, scores)
        if "validation" in self.options:
            more["evals"] = [(self._matrix(split.test, ref=rows), "validation")]
            more["early_stopping_rounds"] = rounds
        if "warm_start" in self.options:
            more["xgb_model"] = self.api.train(params, rows, rounds // 2)
            rounds -= rounds // 2
        self.model = self.api.train(params, rows, rounds, verbose_eval=False, **more)

    def _matrix(self, rows: Rows, learn: bool = False, **more: Any) -> Any:
        X, offset = self.features_and_offset(self.declared(rows.X, learn=learn))
        more |= {"weight": self.weights(rows), "qid": rows.query, "base_margin": offset}
        more |= {"nthread": self.job.threads, "enable_categorical": True}
        if self.method == "exact":
            return self.api.DMatrix(X, rows.y, **more)
        return self.api.QuantileDMatrix(X, rows.y, max_bin=BINS if self.settings else None, **more)

    def predict(self, X: Any) -> Any:
        X, offset = self.features_and_offset(self.declared(X))
        return self.model.inplace_predict(X, base_margin=offset)

    def one_row(self, X: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        serial = self.model.copy()
        serial.set_param("nthread", 1)
        return serial.inplace_predict, super().one_row(self.declared(X))[1]

    def shap(self, X: Any) -> Any:
        return self.model.predict(self.api.DMatrix(X), pred_contribs=True)

    def shap_interactions(self, X: Any) -> Any:
        return self.model.predict(self.api.DMatrix(X), pred_interactions=True)

    def save(self, path: str) -> None:
        self.model.save_model(path + ".ubj")

    def load(self, path: str) -> Any:
        return self.api.Booster(model_file=path + ".ubj")

    def fit_dask(self, client: Any, X: Any, y: Any) -> None:
        spread = import_module("xgboost.dask")
        rows = spread.DaskQuantileDMatrix(client, X, y, max_bin=BINS)
        loopback = self.api.collective.Config(tracker_host_ip="127.0.0.1")
        output = spread.train(client, self.params(), rows, self.settings.rounds, coll_cfg=loopback)
        self.model = output["booster"]


class XGBoostExact(XGBoost):
    method = "exact"

    def prepare(self, split: Split) -> None:
        if self.settings.leaves:
            raise Unsupported("best-first growth")
        super().prepare(split)


class Hessboost(XGBoostLike):
    modules = ("hessboost",)

    def prepare(self, split: Split) -> None:
        """It reads a read-only float32 array in place, if the array owns its memory."""
        super().prepare(split)
        self.borrows = split.train.X.dtype == np.float32
        self.original = split.train.X  # kept, so that the copy leaves no peak behind
        if self.borrows:
            split.train.X = split.train.X.copy()
            split.train.X.setflags(write=False)

    def fit(self, split: Split) -> None:
        train = split.train
        rows = self.api.DMatrix(train.X, train.y, weight=train.weight, copy=not self.borrows)
        self.model = self.api.train(self.params(), rows, self.settings.rounds)

    def one_row(self, X: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        return self.model.predict_row, list(X)
