"""oneDAL, CatBoost, scikit-learn and shap."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench.data import Split
from bench.jobs import BINS, L2
from bench.libraries.base import Library, text_columns
from bench.libraries.lightgbm import LightGBM


class OneDAL(Library):
    """Where it cannot train, it still predicts: with LightGBM's model, converted."""

    modules = ("daal4py", "lightgbm")

    def prepare(self, split: Split) -> None:
        self.for_loss(dict.fromkeys(["squared_error", "log_loss", "softmax"]))
        self.api.daalinit(self.job.threads)
        X = split.train.X
        self.kind = "classification" if self.classifies else "regression"
        self.shared: dict[str, Any] = {"fptype": "float" if X.dtype == np.float32 else "double"}
        if self.classifies:
            self.shared["nClasses"] = self.n_classes
        if self.settings.leaves or np.isnan(X.min()):
            self.note = "predicts with LightGBM's model: no best-first growth or missing values"

    def fit(self, split: Split) -> None:
        if self.note:
            lender = LightGBM(self.job)
            lender.fit(split)
            self.model = self.api.mb.convert_model(lender.model).daal_model_
        else:
            training = getattr(self.api, f"gbt_{self.kind}_training")(
                splitMethod="inexact",
                maxIterations=self.settings.rounds,
                maxTreeDepth=self.settings.depth,
                shrinkage=self.settings.rate,
                lambda_=L2,
                minObservationsInLeafNode=self.settings.min_leaf,
                maxBins=BINS,
                **self.shared,
            )
            X, y = split.train.X, split.train.y
            self.model = training.compute(X, y.astype(X.dtype)[:, None]).model
        wanted = {"resultsToEvaluate": "computeClassProbabilities"} if self.classifies else {}
        kind = getattr(self.api, f"gbt_{self.kind}_prediction")
        # A predictor can be used again, but only for the same number of rows.
        self.predictors: dict[int, Any] = defaultdict(partial(kind, **self.shared, **wanted))

    def predict(self, X: Any) -> Any:
        result = self.predictors[len(X)].compute(X, self.model)
        return result.probabilities if self.classifies else result.prediction[:, 0]


class CatBoost(Library):
    modules = ("catboost",)

    def fit(self, split: Split) -> None:
        names = {
            "squared_error": "RMSE",
            "poisson": "Poisson",
            "log_loss": "Logloss",
            "softmax": "MultiClass",
        }
        params = {"loss_function": self.for_loss(names), "thread_count": self.job.threads}
        params |= {"logging_level": "Silent", "allow_writing_files": False}
        if self.settings:
            params |= {
                "iterations": self.settings.rounds,
                "learning_rate": self.settings.rate,
                "depth": self.settings.depth or math.ceil(math.log2(self.settings.leaves)),
                "border_count": BINS - 1,
                "l2_leaf_reg": L2,
                "boosting_type": "Plain",
                "bootstrap_type": "No",
                "random_strength": 0,
                "leaf_estimation_iterations": 1,
            }
        X, texts = self._filled(split.train.X)
        self.model = self.api.CatBoost(params)
        self.model.fit(X, split.train.y, cat_features=texts, sample_weight=split.train.weight)
        kind = "Exponent" if self.job.loss == "poisson" else "RawFormulaVal"
        self.output = "Probability" if self.classifies else kind

    def _filled(self, X: Any) -> tuple[Any, list[str] | None]:
        """CatBoost refuses a missing category."""
        if self.job.source.form == "codes":
            return X, None
        texts = text_columns(X)
        return X.fillna(dict.fromkeys(texts, "")).astype(dict.fromkeys(texts, "category")), texts

    def predict(self, X: Any) -> Any:
        return self.model.predict(self._filled(X)[0], self.output, thread_count=self.job.threads)

    def one_row(self, X: Any) -> tuple[Callable[[Any], Any], list[Any]]:
        return partial(self.model.predict, prediction_type=self.output, thread_count=1), list(X)


class Sklearn(Library):
    """The histogram booster."""

    modules = ("sklearn.ensemble", "sklearn.inspection")

    def fit(self, split: Split) -> None:
        params = {"loss": self.job.loss, "random_state": 0}
        if self.settings:
            params |= {
                "max_iter": self.settings.rounds,
                "learning_rate": self.settings.rate,
                "max_depth": self.settings.depth,
                "max_leaf_nodes": self.settings.leaves,
                "min_samples_leaf": self.settings.min_leaf,
                "l2_regularization": L2,
                "max_bins": BINS,
                "early_stopping": False,
            }
        kind = "Classifier" if self.classifies else "Regressor"
        self.model = getattr(self.api, f"HistGradientBoosting{kind}")(**params)
        X = self._narrowed(self.declared(split.train.X, learn=True))
        self.model.fit(X, split.train.y, split.train.weight)

    def _narrowed(self, X: Any) -> Any:
        """It takes at most 255 categories, so wider columns go in as plain codes."""
        wide = [name for name, kind in self.levels.items() if len(kind.categories) > 255]
        return X.assign(**{name: X[name].cat.codes for name in wide}) if wide else X

    def predict(self, X: Any) -> Any:
        X = self._narrowed(self.declared(X))
        return self.model.predict_proba(X) if self.classifies else self.model.predict(X)

    def staged(self, X: Any) -> None:
        for _ in self.model.staged_predict(X):
            pass

    def dependence(self, X: Any, columns: list[int], points: int) -> Any:
        inspection = import_module("sklearn.inspection")
        return inspection.partial_dependence(self.model, X, columns, grid_resolution=points)


class SklearnClassic(Sklearn):
    """The exact boosters, which alone have some of the classic options. They have no L2."""

    def fit(self, split: Split) -> None:
        self.refuse_options(but=["ccp_alpha", "split_criterion"])
        tree = {"max_depth": self.settings.depth, "min_samples_leaf": self.settings.min_leaf}
        boost = {"n_estimators": self.settings.rounds, "learning_rate": self.settings.rate}
        if self.job.loss == "adaboost":
            voter = import_module("sklearn.tree").DecisionTreeClassifier(**tree)
            self.model = self.api.AdaBoostClassifier(voter, **boost)
        else:
            kind = "Classifier" if self.classifies else "Regressor"
            self.model = getattr(self.api, f"GradientBoosting{kind}")(
                loss=self.job.loss, ccp_alpha=self.options.get("ccp_alpha", 0.0), **tree, **boost
            )
        self.model.fit(split.train.X, split.train.y)


class Shap(Sklearn):
    """shap's own kernel. Given a LightGBM or XGBoost model, it would call theirs."""

    modules = ("sklearn.ensemble", "shap")
    note = "explains scikit-learn's histogram booster"

    def fit(self, split: Split) -> None:
        super().fit(split)
        self.explainer = import_module("shap").TreeExplainer(self.model)

    def shap(self, X: Any) -> Any:
        return self.explainer.shap_values(X, check_additivity=False)

    def shap_interactions(self, X: Any) -> Any:
        return self.explainer.shap_interaction_values(X)
