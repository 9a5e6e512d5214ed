"""What a fitted model can do. Estimators and loaded models share all of it."""

from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.predict_scorer import Scorer
from fastgbdt.data.encoding import encode
from fastgbdt.data.tables import is_lazy
from fastgbdt.estimators.explaining import ExplainMixin
from fastgbdt.estimators.lazy import predict_lazily
from fastgbdt.formats.native import from_bytes, save_model, to_bytes
from fastgbdt.model import Model
from fastgbdt.threads import thread_count

Path = str | PathLike[str]


class Fitted(ExplainMixin):
    model_: Model
    n_jobs: int | None

    def _fitted_model(self) -> Model:
        return self.model_

    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    def _predict(self, method: str, model: Model, scorer: Scorer, X: Any) -> Any:
        if not scorer.is_plain(X):
            if is_lazy(X):
                return self._lazily(method, X)
            X = encode(X, model.schema)
        return scorer.predict(X, thread_count(self.n_jobs))

    def _stages(self, model: Model, scorer: Scorer, X: Any) -> Iterator[NDArray[Any]]:
        return scorer.stages(encode(X, model.schema), self._n_threads())

    def _lazily(self, method: str, X: Any) -> Any:
        from fastgbdt.estimators.loaded import around  # which derives from this module

        # One thread, as Dask runs a task on each of a worker's.
        return predict_lazily(around(self._fitted_model(), n_jobs=1), method, X)

    def _score(self, X: Any, y: Any, sample_weight: Any, qid: Any = None) -> float:
        # Imported late, as a service that only predicts needs none of the training code.
        from fastgbdt.estimators.score import score
        from fastgbdt.training.intake import Given

        return score(self._fitted_model(), Given(X, y, sample_weight, qid), self._n_threads())

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted_model().schema.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The columns' names, if the table had any."""
        schema = self._fitted_model().schema
        if not schema.named:
            raise AttributeError("The model was fitted on a table without column names.")
        return np.fromiter((column.name for column in schema.columns), object)

    @property
    def n_iter_(self) -> int:
        """The rounds in the model."""
        return self._fitted_model().forest.n_rounds

    @property
    def train_score_(self) -> NDArray[np.float64]:
        """The training loss after each round."""
        return self._fitted_model().train_score

    @property
    def validation_score_(self) -> NDArray[np.float64]:
        """The loss or `scoring` on the validation rows after each round; empty without any."""
        return self._fitted_model().validation_score

    def apply(self, X: Any) -> NDArray[np.int32]:
        """Each row's leaf in each tree, as (rows, trees)."""
        if is_lazy(X):
            return self._lazily("apply", X)
        model = self._fitted_model()
        return model.leaves(encode(X, model.schema), self._n_threads())

    def save(self, path: Path) -> None:
        """Write the model file that `fastgbdt.load` reads."""
        save_model(self._fitted_model(), path)

    def to_onnx(self, path: Path) -> None:
        """Export as an ONNX graph."""
        from fastgbdt.formats.onnx import write_onnx

        write_onnx(self._fitted_model(), path)

    def to_lightgbm(self, path: Path) -> None:
        """Export in LightGBM's text format."""
        from fastgbdt.formats.lightgbm import write_lightgbm

        write_lightgbm(self._fitted_model(), path)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        if "model_" in state:
            state["model_"] = to_bytes(state["model_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "model_" in state:
            self.model_ = from_bytes(state["model_"])


class PredictsNumbers(Fitted):
    def predict(self, X: Any) -> NDArray[np.float64]:
        """A value per row, or (rows, outputs) for several targets or a list of quantiles."""
        model = self._fitted_model()
        return self._predict("predict", model, model.prediction_scorer, X)

    def staged_predict(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`predict` after each round."""
        model = self._fitted_model()
        return self._stages(model, model.prediction_scorer, X)


class FittedRegressor(PredictsNumbers):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over outputs."""
        return self._score(X, y, sample_weight)


class FittedRanker(PredictsNumbers):
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None) -> float:
        """The mean over queries of NDCG at `ndcg_at`."""
        return self._score(X, y, sample_weight, qid)


class FittedClassifier(Fitted):
    @property
    def classes_(self) -> NDArray[Any]:
        classes = self._fitted_model().classes
        assert classes is not None
        return classes

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        model = self._fitted_model()
        return self._predict("predict", model, model.label_scorer, X)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Probabilities as (rows, classes), in the order of `classes_`."""
        model = self._fitted_model()
        return self._predict("predict_proba", model, model.prediction_scorer, X)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Raw scores: the second class's if there are two, else (rows, classes)."""
        model = self._fitted_model()
        return self._predict("decision_function", model, model.decision_scorer, X)

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """`predict` after each round."""
        model = self._fitted_model()
        return self._stages(model, model.label_scorer, X)

    def staged_predict_proba(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`predict_proba` after each round."""
        model = self._fitted_model()
        return self._stages(model, model.prediction_scorer, X)

    def staged_decision_function(self, X: Any) -> Iterator[NDArray[np.float64]]:
        """`decision_function` after each round."""
        model = self._fitted_model()
        return self._stages(model, model.decision_scorer, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. A label that the fit never saw counts as missed."""
        return self._score(X, y, sample_weight)
