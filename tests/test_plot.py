from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shap
from explained_models import Explained, chain_model, hostile_model, shop_model
from numpy.testing import assert_allclose
from random_forests import random_model

from fastgbdt import plot
from fastgbdt.data.schema import Column, Schema
from fastgbdt.errors import DataError, ParameterError

plt.switch_backend("Agg")
SHOP = Explained(shop_model())
ROW = {"plan": "pro", "signup": "2024-03-01", "age": 31, "member": None}
ROWS = [
    ROW | {"plan": plan, "age": age, "member": age > 30}
    for plan in ("pro", "team", None)
    for age in (20, 50)
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def tick_texts(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_importances():
    ax = plt.subplots()[1]
    assert plot.importances(SHOP, max_features=2, ax=ax) is ax
    assert tick_texts(ax) == ["plan", "signup"]
    assert_allclose([bar.get_width() for bar in ax.patches], [0.4, 0.3])


@pytest.mark.parametrize(("scoring", "n_axes"), [("loss", 1), ("auc", 2)])
def test_learning_curves(scoring, n_axes):
    model = replace(hostile_model(), scoring=scoring)
    axes = plot.learning_curves(Explained(model)).figure.axes
    assert len(axes) == n_axes
    curves = [line.get_ydata() for ax in axes for line in ax.lines]
    assert_allclose(curves, [model.train_score, model.validation_score])


def test_partial_dependence():
    line = plot.partial_dependence(SHOP, "age", ROWS).lines[0]
    assert_allclose(line.get_ydata(), SHOP.partial_dependence("age", ROWS).average)
    assert tick_texts(plot.partial_dependence(SHOP, "plan")) == ["basic", "pro", "team"]
    ax = plot.partial_dependence(SHOP, ["signup", "plan"])
    assert tick_texts(ax) == ["basic", "pro", "team"]
    assert_allclose(ax.images[0].get_array().T, SHOP.partial_dependence(["signup", "plan"]).average)


def test_durations_get_a_unit():
    model = replace(chain_model(1, 1), schema=Schema((Column("wait", "duration"),), named=True))
    ax = plot.partial_dependence(Explained(model), 0, grid={0: np.array([36, 12], "m8[h]")})
    assert ax.get_xlabel() == "wait (hours)"
    assert_allclose(ax.lines[0].get_xdata(), [12, 36])


def test_the_waterfall_runs_from_the_expected_value_to_the_score():
    ax = plot.prediction(SHOP, ROW, max_features=2)
    assert tick_texts(ax) == ["age = 31", "plan = pro", "2 more"]
    assert ax.patches[-1].get_x() == pytest.approx(SHOP.expected_value_)
    assert ax.patches[0].get_x() + ax.patches[0].get_width() == pytest.approx(5)
    with pytest.raises(DataError, match="one row"):
        plot.prediction(SHOP, ROWS)


def test_tree():
    texts = [text.get_text() for text in plot.tree(SHOP, max_depth=2).texts]
    assert {"plan\nin {basic, team}\nrows: 100", "…\nrows: 20", "-3\nrows: 40"} <= set(texts)
    with pytest.raises(ParameterError, match="max_depth"):
        plot.tree(Explained(chain_model(1500, 2)), max_depth=None)


def test_outputs_are_chosen_by_label():
    model = random_model(0, task="classification", n_outputs=3)
    model = Explained(replace(model, classes=np.array([2, 0, 1])))
    line = plot.partial_dependence(model, 0, output=0).lines[0]
    assert_allclose(line.get_ydata(), model.partial_dependence(0).average[:, 1])
    with pytest.raises(ParameterError, match="set output to one of '2', '0', '1'"):
        plot.partial_dependence(model, [0, 1])


def test_users_text_is_never_read_as_a_formula():
    fitted = hostile_model(n_levels=4)
    model, row = Explained(fitted), dict.fromkeys(fitted.schema.names)
    for ax in (
        plot.importances(model),
        plot.learning_curves(model),
        plot.partial_dependence(model, 0),
        plot.partial_dependence(model, [0, 1], output=fitted.classes[0]),
        plot.prediction(model, row),
        plot.tree(model, max_depth=1),
    ):
        ax.figure.canvas.draw()
        texts = "".join(text.get_text() for text in ax.figure.findobj(plt.Text))
        assert texts.count("$") == texts.count(r"\$")
        assert "\x1b" not in texts


def test_models_without_splits():
    empty, row = Explained(random_model(0, n_rounds=0)), np.zeros((1, 5))
    for ax in (plot.importances(empty), plot.prediction(empty, row)):
        assert [bar.get_width() for bar in ax.patches] == [0] * 5
    assert not len(plot.learning_curves(empty).lines[0].get_xdata())
    assert len(plot.tree(Explained(random_model(0, max_depth=0))).texts) == 1


def test_explanations_go_into_shaps_plots():
    explanation = SHOP.explain(ROWS)
    assert_allclose(explanation.values, SHOP.shap_values(ROWS))
    assert "pro = plan" in tick_texts(
        shap.plots.waterfall(explanation[0], show=False).figure.axes[0]
    )
    for draw in (shap.plots.bar, shap.plots.beeswarm, shap.plots.heatmap):
        plt.figure()
        assert {"plan", "age"} <= set(tick_texts(draw(explanation, show=False)))
    ax = shap.plots.scatter(explanation[:, "plan"], color=explanation[:, "age"], show=False)
    assert {label.get_text() for label in ax.get_xticklabels()} == {"pro", "team", "missing"}


@pytest.mark.parametrize("n_rows", [1, 3, 5])  # shap guesses axes by their lengths
def test_explanations_name_their_outputs(n_rows):
    model = random_model(0, task="classification", n_outputs=3, n_categorical=1)
    model = Explained(replace(model, classes=np.array(["a", "b", "c"])))
    rows = [{"f0": "level 000001"} | {f"f{i}": 0.1 * i for i in range(1, 5)}] * n_rows
    one = model.explain(rows)[0, :, "b"]
    assert_allclose(one.values, model.shap_values(rows)[0, :, 1])
    assert one.base_values == model.expected_value_[1]
    ax = shap.plots.waterfall(one, show=False).figure.axes[0]
    assert "level 000001 = f0" in tick_texts(ax)
