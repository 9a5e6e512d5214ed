"""Losses that users write."""

from types import SimpleNamespace

import numpy as np
import pytest
from loss_cases import CASES, OwnLogistic, derive
from numpy.testing import assert_allclose
from sklearn._loss import HalfBinomialLoss, HalfMultinomialLoss, HalfPoissonLoss

from fastgbdt.data.targets import Targets
from fastgbdt.errors import ParameterError
from fastgbdt.losses import Loss, make_loss
from fastgbdt.losses.classification import BinaryLogLoss


def half_square(y, raw):
    return (raw - y) ** 2 / 2


def error(y, raw):
    return raw - y


class CalledDirectly:
    def __call__(self, y, raw):
        return half_square(y, raw)

    def negative_gradient(self, y, raw):
        return list(y - raw)


def own(**methods):
    members = {"value": half_square, "gradient": error} | methods
    return make_loss(SimpleNamespace(**members), task="regression")


@pytest.mark.parametrize(
    ("source", "twin", "has_curvature"),
    [
        (CalledDirectly, "squared_error-2", False),
        (
            SimpleNamespace(loss=half_square, grad=error, hess=lambda y, raw: 1),
            "squared_error-1",
            True,
        ),
        (HalfPoissonLoss(), "poisson-1", True),
        (HalfBinomialLoss(), "binary", True),
        (HalfMultinomialLoss(n_classes=4), "softmax", True),
    ],
)
def test_other_spellings_give_the_built_in_results(source, twin, has_curvature):
    case = CASES[twin]
    built_in, targets, scores = case.data(weighted=True)
    loss = make_loss(source, task=case.task, n_outputs=case.width)
    assert (loss.link, loss.n_outputs) == (built_in.link, built_in.n_outputs)
    assert loss.has_curvature == loss.leaves_from_sums == has_curvature
    _, residual, curvature = derive(loss, targets, scores)
    _, expected, expected_curvature = derive(built_in, targets, scores)
    assert_allclose(residual, expected, atol=1e-12)
    if has_curvature:
        assert_allclose(
            curvature, expected_curvature if built_in.has_curvature else [targets.weight]
        )
    gap = loss.start(targets) - built_in.start(targets)
    assert_allclose(gap, gap[0] if loss.link == "softmax" else 0, atol=1e-8)


def test_overriding_a_built_in_takes_effect():
    class Doubled(BinaryLogLoss):
        def gradient(self, y, raw):
            return 2 * super().gradient(y, raw)

    built_in, targets, scores = CASES["binary"].data()
    doubled = make_loss(Doubled(), task="classification", n_outputs=2)
    assert_allclose(derive(doubled, targets, scores)[1], 2 * derive(built_in, targets, scores)[1])


def test_the_users_object_is_left_alone():
    source = OwnLogistic()
    assert make_loss(source, task="classification", n_outputs=2).link == "sigmoid"
    assert vars(source) == {}


@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-6, 0), (1e20, 0), (1, 1e9)])
def test_line_search_finds_a_kink_in_any_unit(factor, shift):
    y = np.random.default_rng(0).standard_cauchy(303) * factor + shift
    loss = own(value=lambda y, raw: np.abs(raw - y), gradient=lambda y, raw: np.sign(raw - y))
    targets, leaves = Targets(y[None]), np.arange(303, dtype=np.int32) % 3
    start = loss.start(targets)
    assert_allclose(start, np.median(y), rtol=1e-12)
    values = loss.leaf_values(targets, np.full((1, 303), start), 0, leaves, 3, 1)
    assert_allclose(values, np.median(y.reshape(-1, 3), axis=0) - start, atol=1e-6 * factor)


def test_a_bounded_loss_is_not_carried_off_by_outliers():
    y = np.append(np.random.default_rng(0).normal(500, 0.3, 200), [1e6, 2e6])
    loss = own(
        value=lambda y, raw: 1 - np.exp(-half_square(y, raw)),
        gradient=lambda y, raw: (raw - y) * np.exp(-half_square(y, raw)),
    )
    targets, root = Targets(y[None]), np.zeros(202, np.int32)
    assert loss.start(targets) == pytest.approx(500, abs=0.1)
    step = loss.leaf_values(targets, np.full((1, 202), 499.0), 0, root, 1, 1)
    assert step == pytest.approx(1, abs=0.1)


def test_a_leaf_of_one_class_takes_a_bounded_step():
    loss, targets, scores = CASES["own-binary"].data()
    leaves = targets.y[0].astype(np.int32)
    assert loss.leaf_values(targets, scores, 0, leaves, 2, 1).tolist() == [-8, 8]


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"value": lambda y, raw: half_square(y, raw).mean()}, "not summed"),
        ({"gradient": lambda y, raw: (raw - y)[:, None]}, r"shape \(300,\)"),
        ({"gradient": lambda y, raw: None}, "must return numbers"),
        ({"gradient": lambda y, raw: raw * np.nan}, "gradient returned NaN"),
        ({"gradient": lambda y, raw: y - raw}, "change its sign"),
        ({"hessian": error}, "negative"),
        ({"hessian": lambda y, raw: 0}, "zero for every row"),
        ({"link": "sigmoid"}, "link is one of"),
        ({"gradient": None}, "no gradient"),
    ],
)
def test_mistakes_are_named(methods, message):
    _, targets, scores = CASES["squared_error-1"].data()
    with pytest.raises(ParameterError, match=message):
        loss = own(**methods)
        loss.start(targets)
        derive(loss, targets, scores)


@pytest.mark.parametrize("source", [Loss(), half_square, object()])
def test_an_incomplete_loss_is_shown_the_protocol(source):
    with pytest.raises(ParameterError, match=r"value\(y, raw\) and gradient"):
        make_loss(source, task="regression")


def test_a_loss_cannot_change_the_scores():
    _, targets, scores = CASES["squared_error-1"].data()
    with pytest.raises(ValueError, match="read-only"):
        derive(own(gradient=lambda y, raw: np.subtract(raw, y, out=raw)), targets, scores)
