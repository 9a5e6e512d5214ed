"""LightGBM, through `train` and `Booster`."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bench.data import Rows, Split
from bench.jobs import BINS, L2, NDCG_AT
from bench.libraries.base import POWER, Library, huber_delta, squared_error_derivatives

OBJECTIVES = {
    "squared_error": {"objective": "regression"},
    "absolute_error": {"objective": "regression_l1"},
    "huber": {"objective": "huber"},
    "quantile": {"objective": "quantile"},
    "poisson": {"objective": "poisson"},
    "gamma": {"objective": "gamma"},
    "tweedie": {"objective": "tweedie", "tweedie_variance_power": POWER},
    "log_loss": {"objective": "binary"},
    "softmax": {"objective": "multiclass"},
    "lambdarank": {"objective": "lambdarank", "lambdarank_truncation_level": NDCG_AT},
    "own": {"objective": lambda scores, rows: squared_error_derivatives(rows.label, scores)},
}
RENAMED = {
    "subsample": "bagging_fraction",
    "max_features": "feature_fraction_bynode",
    "l1_regularization": "lambda_l1",
    "min_split_gain": "min_gain_to_split",
    "max_delta_step": "max_delta_step",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
}
HANDLED = ("quantile", "class_weight", "init", "offset_column", "validation", "warm_start")


class LightGBM(Library):
    modules = ("lightgbm",)
    variant: ClassVar[dict[str, Any]] = {}

    def params(self) -> dict[str, Any]:
        self.refuse_options(but=[*RENAMED, *HANDLED])
        params = {"num_threads": self.job.threads, "verbosity": -1} | self.for_loss(OBJECTIVES)
        if self.job.source.task == "multiclass":
            params["num_class"] = self.n_classes
        if not self.settings:
            return params
        params |= {
            "learning_rate": self.settings.rate,
            "max_depth": self.settings.depth or -1,
            "num_leaves": self.settings.leaves or 2**self.settings.depth,
            "max_bin": BINS,
            "min_data_in_leaf": self.settings.min_leaf,
            "min_sum_hessian_in_leaf": 1e-3,  # its default: at 0 it fails on empty leaves
            "lambda_l2": L2,
            "poisson_max_delta_step": 1e-9,  # otherwise it doubles Poisson's second derivative
            "bagging_freq": int("subsample" in self.options),
            "boost_from_average": "init" not in self.options,
        }
        renamed = {RENAMED[name]: value for name, value in self.options.items() if name in RENAMED}
        return params | renamed | self.variant

    def fit(self, split: Split) -> None:
        """Several quantiles or targets take a booster each, over the same bins."""
        params, y = self.params(), split.train.y
        if self.job.loss == "huber":
            params["alpha"] = huber_delta(y)
        targets = list(y.T) if y.ndim == 2 else [y]
        rows = self._dataset(split.train, targets[0], learn=True, params=params)
        watch: dict[str, Any] = {}
        if "validation" in self.options:
            watch["valid_sets"] = [self._dataset(split.test, split.test.y, reference=rows)]
            watch["callbacks"] = [self.api.early_stopping(self.settings.rounds, verbose=False)]
        variants = [{"alpha": q} for q in np.ravel(self.options.get("quantile", []))] or [{}]
        self.boosters = [
            self._train(params | variant, rows.set_label(target), watch)
            for target in targets
            for variant in variants
        ]
        self.model = self.boosters[0]

    def _dataset(self, rows: Rows, y: Any, learn: bool = False, **more: Any) -> Any:
        X, offset = self.features_and_offset(self.declared(rows.X, learn=learn))
        sizes = None if rows.query is None else np.unique(rows.query, return_counts=True)[1]
        more |= {"weight": self.weights(rows), "group": sizes, "init_score": offset}
        return self.api.Dataset(X, y, free_raw_data="warm_start" not in self.options, **more)

    def _train(self, params: dict[str, Any], rows: Any, watch: dict[str, Any]) -> Any:
        if not self.settings:
            return self.api.train(params, rows)
        if "warm_start" not in self.options:
            return self.api.train(params, rows, self.settings.rounds, **watch)
        half = self.settings.rounds // 2
        first = self.api.train(params, rows, half)
        return self.api.train(params, rows, self.settings.rounds - half, init_model=first)

    def predict(self, X: Any) -> Any:
        X, offset = self.features_and_offset(self.declared(X))
        parts = [booster.predict(X, num_threads=self.job.threads) for booster in self.boosters]
        predictions = parts[0] if len(parts) == 1 else np.column_stack(parts)
        return predictions if offset is None else predictions * np.exp(offset)

    def one_row(self, X: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        return partial(self.model.predict, num_threads=1), super().one_row(self.declared(X))[1]

    def one_coded_row(self, X: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        """LightGBM's quickest way, with the caller coding the categories beforehand."""
        X = self.declared(X)
        X = X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})
        return partial(self.model.predict, num_threads=1), list(X.to_numpy(float)[:, None])

    def shap(self, X: Any) -> Any:
        return self.model.predict(X, pred_contrib=True, num_threads=self.job.threads)

    def save(self, path: str) -> None:
        self.model.save_model(path)

    def load(self, path: str) -> Any:
        return self.api.Booster(model_file=path)

    def fit_dask(self, client: Any, X: Any, y: Any) -> None:
        params = {name: value for name, value in self.params().items() if name != "num_threads"}
        estimator = self.api.DaskLGBMClassifier(
            client=client, n_estimators=self.settings.rounds, **params
        )
        self.boosters = [estimator.fit(X, y).booster_]


class LightGBMQuantised(LightGBM):
    variant: ClassVar[dict[str, Any]] = {"use_quantized_grad": True}
