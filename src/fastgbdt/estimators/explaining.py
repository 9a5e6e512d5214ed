"""The methods that explain a fitted model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.encoding import encode
from fastgbdt.explain import dependence, importance, report, shapley, trees
from fastgbdt.explain.outputs import drop_lone_output, has_output_axis
from fastgbdt.model import Model


class ExplainMixin:
    def _fitted_model(self) -> Model:
        raise NotImplementedError

    def _n_threads(self) -> int:
        raise NotImplementedError

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits. All zero if there is no split."""
        return self.importances("gain")

    def importances(self, kind: importance.ImportanceKind = "gain") -> NDArray[np.float64]:
        """Each column's share of the gain, or with `kind="split"` its number of splits."""
        return importance.importances(self._fitted_model().forest, kind)

    @property
    def expected_value_(self) -> float | NDArray[np.float64]:
        """What SHAP values start from: the training rows' mean raw score, without the offset."""
        model = self._fitted_model()
        expected = shapley.expected_value(model)
        return expected if has_output_axis(model) else float(expected[0])

    def shap_values(self, X: Any) -> NDArray[np.float64]:
        """Path-dependent SHAP values, as (rows, features) or (rows, features, outputs).

        A row's values and `expected_value_` sum to its raw score.
        """
        model = self._fitted_model()
        values = shapley.shap_values(model, encode(X, model.schema), self._n_threads())
        return drop_lone_output(model, values)

    def shap_interaction_values(self, X: Any) -> NDArray[np.float64]:
        """(rows, features, features), and a last axis for several outputs.

        Each pair's effect is halved between its two cells, so either feature axis sums to
        `shap_values`.
        """
        model = self._fitted_model()
        values = shapley.shap_interaction_values(model, encode(X, model.schema), self._n_threads())
        return drop_lone_output(model, values)

    def explain(self, X: Any) -> Any:
        """`shap_values` as a `shap.Explanation` with names and labels, for shap's plots."""
        model = self._fitted_model()
        return shapley.explanation(model, encode(X, model.schema), self._n_threads())

    def partial_dependence(
        self,
        features: Any,
        X: Any = None,
        *,
        grid: Mapping[Any, Any] | None = None,
        grid_resolution: int = 50,
        scale: dependence.Scale = "raw",
    ) -> dependence.PartialDependence:
        """The mean score when one column, or a list of two, is set to each value of a grid.

        With `X`, the mean is over its rows. Without, each split on another column is averaged by
        the training weight that went each way. `scale="prediction"` averages probabilities or
        predictions in place of raw scores. `grid` maps a column to its values; otherwise it gets
        up to `grid_resolution` of them.
        """
        model = self._fitted_model()
        matrix = None if X is None else encode(X, model.schema)
        return dependence.partial_dependence(
            model,
            features,
            matrix,
            self._n_threads(),
            grid=grid,
            grid_resolution=grid_resolution,
            scale=scale,
        )

    def tree_table(self) -> dict[str, NDArray[Any]]:
        """Every node of every tree, as columns that `pandas.DataFrame` takes."""
        return trees.tree_table(self._fitted_model())

    def tree_text(self, tree: int = 0, *, max_depth: int | None = None) -> str:
        """One tree as indented questions, in the caller's names and units."""
        return trees.tree_text(self._fitted_model(), tree, max_depth)

    def describe(self) -> report.Report:
        """The task, scores, top features, columns and settings: text, or HTML in a notebook."""
        return report.describe(self._fitted_model())
