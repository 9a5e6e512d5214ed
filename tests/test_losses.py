"""One battery over every loss, and what is particular to some."""

import os
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from loss_cases import CASES, derive, fingerprint, on_machines, row_losses
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn.metrics import mean_tweedie_deviance

from fastgbdt._core.cpu import instruction_sets
from fastgbdt._core.gradients import exp, log
from fastgbdt._core.leaf_statistics import Selector
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.losses import make_loss


def cases(keep=lambda name: True):
    names = [name for name in CASES if keep(name)]
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


both_weightings = pytest.mark.parametrize("weighted", [False, True])


def exact_quantile(values, weights, level):
    order = np.argsort(values)
    totals = list(accumulate(Fraction(weight) for weight in weights[order].tolist()))
    goal = Fraction(str(level)) * totals[-1]
    return values[order][next(i for i, total in enumerate(totals) if total >= goal)]


def weights_of(targets):
    return np.ones(targets.n_rows) if targets.weight is None else targets.weight


@both_weightings
@cases()
def test_masses_are_the_sums_of_the_derivatives(case, weighted):
    loss, targets, scores = case.data(9000, weighted)
    _, g, h = derive(loss, targets, scores)
    one, two = np.empty((2, len(scores), 3))
    loss.derivatives(targets, scores, g, h, 1, one)
    loss.derivatives(targets, scores, g, h, 2, two)
    assert_array_equal(one, two)
    h = np.broadcast_to(weights_of(targets) if h is None else h, g.shape)
    assert_allclose(one.T, np.sum([g, abs(g), h], axis=2), atol=1e-9)


@both_weightings
@cases()
def test_derivatives_match_numerical_ones(case, weighted):
    loss, targets, scores = case.data(2500, weighted)
    mean_loss, residual, curvature = derive(loss, targets, scores)
    weight, values = weights_of(targets), row_losses(loss, targets.y, scores)
    assert mean_loss == pytest.approx((values * weight).mean(), rel=1e-12)
    assert loss.mean_loss(targets, scores, 1) == mean_loss
    for output, axis in enumerate(np.eye(loss.n_outputs)[:, :, None]):
        if isinstance(case.loss, str):  # an imaginary step gives the slope to full precision
            slope = row_losses(loss, targets.y, scores + 1e-30j * axis).imag / 1e-30
        else:
            up, down = (row_losses(loss, targets.y, scores + h * axis) for h in (1e-6, -1e-6))
            slope = (up - down) / 2e-6
        tolerance = 1e-12 if isinstance(case.loss, str) else 1e-6
        assert_allclose(residual[output], -weight * slope.sum(axis=0), atol=tolerance)
        if curvature is not None:
            up, down = (derive(loss, targets, scores + h * axis)[1] for h in (1e-5, -1e-5))
            assert_allclose(curvature[output], (down - up)[output] / 2e-5, atol=1e-9)


@both_weightings
@pytest.mark.parametrize("offset", [False, True])
@cases(lambda name: not name.startswith(("huber", "adaboost")))
def test_start_minimises_the_loss(case, weighted, offset):
    loss, targets, scores = case.data(weighted=weighted, offset=offset)
    loss.check(targets)
    scores[:] = loss.start(targets)[:, None] + (0 if targets.offset is None else targets.offset)
    for axis in np.eye(loss.n_outputs)[:, :, None]:
        best = minimize_scalar(lambda c, axis=axis: loss.mean_loss(targets, scores + c * axis, 1))
        assert loss.mean_loss(targets, scores, 1) <= best.fun + 1e-12


@both_weightings
@cases(lambda name: not (CASES[name].make().leaves_from_sums or name.startswith(("hub", "ada"))))
def test_leaf_values_minimise_the_loss(case, weighted):
    loss, targets, scores = case.data(weighted=weighted)
    leaves, output = np.arange(targets.n_rows, dtype=np.int32) % 4 - 1, loss.n_outputs - 1
    values = loss.leaf_values(targets, scores, output, leaves, 4, 1)
    assert values[3] == 0  # it has no rows
    for leaf in range(3):

        def moved_by(step, leaf=leaf):
            moved = scores.copy()
            moved[output, leaves == leaf] += step
            return loss.mean_loss(targets, moved, 1)

        assert moved_by(values[leaf]) <= minimize_scalar(moved_by).fun + 1e-12


@both_weightings
def test_huber_follows_its_formula(weighted):
    loss, targets, scores = CASES["huber-2"].data(weighted=weighted, offset=True)
    weight, leaves = weights_of(targets), np.arange(targets.n_rows, dtype=np.int32) % 3 - 1
    _, residual, _ = derive(loss, targets, scores)
    loss.mean_loss(targets, scores + 100, 1)  # scoring other rows leaves this round's delta
    for output, error in enumerate(targets.y - scores):
        median = exact_quantile(targets.y[output] - targets.offset, weight, 0.5)
        assert loss.start(targets)[output] == median
        delta = exact_quantile(np.abs(error), weight, 0.9)
        assert_array_equal(residual[output], weight * np.clip(error, -delta, delta))
        for leaf, value in enumerate(loss.leaf_values(targets, scores, output, leaves, 2, 1)):
            own, own_weight = error[leaves == leaf], weight[leaves == leaf]
            median = exact_quantile(own, own_weight, 0.5)
            shift = np.average(np.clip(own - median, -delta, delta), weights=own_weight)
            assert value == pytest.approx(median + shift)


@pytest.mark.parametrize("name", ["huber-1", "absolute_error-1", "quantiles"])
def test_only_wrong_rows_of_a_mostly_constant_target_have_a_gradient(name):
    loss, targets = CASES[name].make(), Targets((np.arange(100.0) > 97)[None] * 5.0)
    _, residual, _ = derive(loss, targets, loss.start(targets)[:, None] + np.zeros(100))
    assert_array_equal(np.sign(residual[0]), np.sign(targets.y[0]))


@pytest.mark.parametrize("margin", [0, 1000])
def test_adaboost_leaves_vote(margin):
    loss, targets, scores = CASES["adaboost"].data(weighted=True)
    sign, leaves = 2 * targets.y[0] - 1, np.arange(targets.n_rows, dtype=np.int32) % 30 - 1
    weight = (targets.weight * np.exp(-sign * scores[0]))[leaves >= 0]
    votes = np.sign(np.bincount(leaves[leaves >= 0], weight * sign[leaves >= 0]))
    error = np.average((votes[leaves] != sign)[leaves >= 0], weights=weight)
    values = loss.leaf_values(targets, scores + margin * sign, 0, leaves, 29, 1)
    assert_allclose(values, votes * np.log((1 - error) / error) / 2)
    assert not loss.finished
    values = loss.leaf_values(targets, scores, 0, targets.y[0].astype(np.int32), 2, 1)
    assert_allclose(values, np.array([-0.5, 0.5]) * np.log(1e10))
    assert loss.finished


@pytest.mark.parametrize("seed", range(40))
def test_quantiles_are_exact_whatever_the_rounding_of_the_weights(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 10, 20, 100, 1000]))
    values = rng.normal(size=n) if seed % 2 else np.sort(rng.integers(0, 9, n)).astype(float)
    root, zero = np.zeros(n, np.int32), np.zeros(n)
    for counts in (np.ones(n, int), rng.integers(1, 4, n)):
        for level in (0.1, 0.3, 0.5, 0.55, 0.7, 0.9, 1.0):
            expected = exact_quantile(values, counts, level)
            for weight in (counts * 0.1, counts / 3e8, None if counts.max() == 1 else counts / 7):
                assert Selector().by_leaf(values, zero, weight, root, 1, level, 0, 1) == [expected]


@pytest.mark.parametrize("name", ["poisson-1", "gamma-1", "tweedie"])
def test_mean_loss_is_half_the_deviance(name):
    loss, targets, scores = CASES[name].data(weighted=True)
    expected = mean_tweedie_deviance(
        targets.y[0], np.exp(scores[0]), sample_weight=targets.weight, power=loss.power
    )
    assert loss.mean_loss(targets, scores, 1) == pytest.approx(expected / 2)


@cases()
def test_derivatives_stay_finite_at_extreme_scores(case):
    loss, targets, scores = case.data(weighted=True)
    scores *= np.logspace(0, 30, targets.n_rows)
    mean_loss, residual, curvature = derive(loss, targets, scores)
    assert np.isfinite(mean_loss)
    assert np.isfinite(residual).all()
    assert curvature is None or (np.isfinite(curvature) & (curvature > 0)).all()


@pytest.mark.parametrize("factor", [1e-6, 1e20])
@cases(lambda name: CASES[name].task == "regression" and not name.startswith("own"))
def test_a_rescaled_target_gives_the_same_steps(case, factor):
    def start_and_step(loss, targets):
        scores = loss.start(targets)[:, None] + np.zeros(targets.n_rows)
        _, residual, curvature = derive(loss, targets, scores)
        if not loss.leaves_from_sums:
            leaves = np.arange(targets.n_rows, dtype=np.int32) % 9
            return scores[0, 0] + loss.leaf_values(targets, scores, 0, leaves, 9, 1)
        bend = 30 if curvature is None else curvature[0, :30].sum()
        return scores[0, 0] + residual[0, :30].sum() / (bend + loss.curvature_unit(targets))

    loss, targets, _ = case.data()
    plain = start_and_step(loss, targets)
    scaled = start_and_step(case.make(), replace(targets, y=targets.y * factor))
    assert_allclose(scaled, plain + np.log(factor) if loss.link == "exp" else plain * factor)


@cases(lambda name: not name.startswith(("absolute", "huber", "quantile")))
def test_machines_agree_with_one_though_they_lack_rows_or_classes(case):
    _, targets, scores = case.data(weighted=True, offset=True)
    leaves = np.arange(targets.n_rows, dtype=np.int32) % 3

    def work(own, rows):
        loss, own_scores = case.make(), np.ascontiguousarray(scores[:, rows])
        loss.check(own)
        found = [*loss.start(own), loss.curvature_unit(own), loss.mean_loss(own, own_scores, 1)]
        found.append(own.peers.sum(derive(loss, own, own_scores)[0]))
        if not loss.leaves_from_sums:
            found += [*loss.leaf_values(own, own_scores, 0, leaves[rows], 3, 1)]
        return found

    order = np.argsort(targets.y[0])
    for found in on_machines(targets, [order[:20], order[:0], order[20:]], work):
        assert_allclose(found, work(targets, slice(None)), atol=1e-7)


@cases(lambda name: CASES[name].task == "classification")
def test_a_class_without_rows_has_a_finite_start(case):
    loss, targets, _ = case.data(offset=True)
    assert np.isfinite(loss.start(replace(targets, y=np.maximum(targets.y, 1)))).all()


def test_results_do_not_depend_on_threads_or_instruction_set():
    expected = fingerprint(1)
    assert fingerprint(3) == expected
    for name in instruction_sets()[:-1]:
        output = subprocess.check_output(
            [sys.executable, "-c", "import loss_cases; print(loss_cases.fingerprint(2))"],
            cwd=Path(__file__).parent,
            env=os.environ | {"FASTGBDT_INSTRUCTION_SET": name},
        )
        assert int(output) == expected


def test_exp_and_log_agree_with_numpy():
    rng = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 5e-324, 1.7e308, 709.78, 709.79, -745.2]
    x = np.concatenate([rng.uniform(-750, 712, 50_000), rng.normal(size=50_000)])
    with np.errstate(all="ignore"):
        for ours, theirs, values in [(exp, np.exp, x), (log, np.log, np.exp(x))]:
            np.testing.assert_array_max_ulp(ours(values), theirs(values), 2)
            assert_allclose(ours(special), theirs(special), rtol=5e-16)


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("poisson", [1, -1], "y >= 0"),
        ("tweedie", [0, 0], "some y > 0"),
        ("gamma", [1, 0], "y > 0"),
        ("squared_error", [1, 1e200], "Divide"),
    ],
)
def test_targets_outside_the_domain_are_refused(name, y, message):
    loss, targets = make_loss(name, task="regression"), Targets(np.array([y], float))
    with pytest.raises(DataError, match=message):
        loss.check(targets)
        loss.start(targets)


@pytest.mark.parametrize(
    ("name", "task", "options", "message"),
    [
        ("adaboost", "classification", {"n_outputs": 3}, "two classes"),
        ("exponential", "classification", {"n_outputs": 3}, "two classes"),
        ("log_loss", "regression", {}, "must be one of"),
        ("quantile", "regression", {"quantile": [0.9, 0.1]}, "rising"),
        ("quantile", "regression", {"quantile": [0.1, 0.9], "n_outputs": 2}, "one target"),
    ],
)
def test_impossible_settings_are_refused(name, task, options, message):
    with pytest.raises(ParameterError, match=message):
        make_loss(name, task=task, **options)
