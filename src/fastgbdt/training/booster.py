"""The boosting loop: start from a constant, then fit a tree to the gradients each round."""

import math

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.draws import derive_seed, draw_rows
from fastgbdt._core.grower import Grower
from fastgbdt._core.leaves import (
    add_to_scores,
    finish_values,
    newton_values,
    smooth_values,
)
from fastgbdt._core.predict import Predictor
from fastgbdt.data.levels import (
    N_FOLDS,
    LevelView,
    as_seen_by_fold,
    folds_of,
    has_many_levels,
    level_views,
)
from fastgbdt.data.matrix import Matrix, take_rows
from fastgbdt.data.schema import Schema
from fastgbdt.data.targets import Targets
from fastgbdt.errors import ParameterError
from fastgbdt.forest import NODE, Forest
from fastgbdt.losses.base import Loss
from fastgbdt.training.derivatives import Derivatives, derivatives_for
from fastgbdt.training.rules import dataset_for, rules_for
from fastgbdt.training.settings import Settings

FOLDS, ROWS, FEATURES = range(3)  # what a seed is derived for


class Booster:
    """`start.followed_by` the results of `boost` is the model."""

    def __init__(
        self,
        matrix: Matrix,
        schema: Schema,
        targets: Targets,
        loss: Loss,
        settings: Settings,
        previous: Forest | None = None,
    ):
        self._targets, self._loss, self._settings = targets, loss, settings
        own = 2 * settings.member  # folds are shared, so that a warm start can replay any member
        uses = FOLDS, ROWS + own, FEATURES + own
        self._seeds = [derive_seed(settings.seed, use) for use in uses]
        width = loss.n_outputs if settings.multi_strategy == "vector" else 1
        self.start = previous or Forest.constant(len(schema.columns), self._first_score(), width)
        self._round = self.start.n_rounds
        self._scores = np.repeat(self.start.base_score[:, None], targets.n_rows, axis=1)
        if targets.offset is not None:
            self._scores += targets.offset
        views = self._level_views(matrix, schema)
        dataset = dataset_for(matrix, schema, targets, views, settings, width)
        if previous:
            self._replay(previous, matrix, views)
        self._derivatives = held = derivatives_for(loss, targets, width, settings.n_threads)
        self._grower = Grower(
            dataset,
            rules_for(dataset, settings),
            held,
            targets.weight,
            settings.split_criterion == "newton" or loss.always_newton,
            len(held.residual) // width,
            targets.peers,
            settings.n_threads,
            NODE,
        )
        signs = settings.monotonic_cst
        self._signs = np.array(signs, np.int8) if signs and any(signs) else None
        self._blend: tuple[NDArray[np.float64], int] | None = None
        self.train_loss = held.update(self._scores)

    @property
    def scores(self) -> NDArray[np.float64]:
        """The training rows' raw scores, as (outputs, rows)."""
        return self._scores

    @property
    def finished(self) -> bool:
        return self._loss.finished

    def join(self, mean: NDArray[np.float64], n_members: int) -> None:
        """From now on, return this booster's share of each tree, and add that to a blend's mean."""
        self._blend = mean, n_members

    def boost(self) -> Forest:
        """Run one round, and return its trees."""
        in_sample, seed = self._draw_rows(), derive_seed(self._seeds[FEATURES], self._round)
        trees, at_once = self._add_trees(0, in_sample, seed), len(self._derivatives.residual)
        if at_once < len(self._scores):
            others = range(at_once, len(self._scores), at_once)
            trees = trees.followed_by([self._add_trees(k, in_sample, seed) for k in others])
        self.train_loss = self._derivatives.update(self._scores)
        self._round += 1
        return trees

    def _add_trees(self, output: int, in_sample: NDArray[np.uint8] | None, seed: int) -> Forest:
        """Fit trees to the residuals that are held at once, from this output's on."""
        settings, start = self._settings, self.start
        self._derivatives.turn_to(self._scores, output)
        tree_start, nodes, set_words, sums = self._grower.grow(in_sample, seed, output)
        bound = settings.max_delta_step or math.inf
        values = self._leaf_values(output, tree_start, sums, bound)
        if settings.leaf_smoothing:
            smooth_values(nodes, tree_start, values, sums, bound, settings.leaf_smoothing)
        if not finish_values(nodes, tree_start, values, self._signs, bound, settings.learning_rate):
            raise ParameterError(
                f"Training diverged in round {self._round + 1}: a leaf's value overflowed. "
                "Lower learning_rate, or set max_delta_step or l2_regularization."
            )
        leaves = self._grower.leaf_of_row
        add_to_scores(self._scores, output, leaves, tree_start, values, settings.n_threads)
        if self._blend:
            mean, n_members = self._blend
            values /= n_members
            add_to_scores(mean, output, leaves, tree_start, values, settings.n_threads)
        return Forest(start.n_features, start.base_score, tree_start, nodes, values, set_words)

    def _first_score(self) -> NDArray[np.float64]:
        if self._settings.init == "zero":
            return np.zeros(self._loss.n_outputs)
        return self._loss.start(self._targets)

    def _draw_rows(self) -> NDArray[np.uint8] | None:
        targets, settings = self._targets, self._settings
        if settings.subsample == 1:
            return None
        seed = derive_seed(self._seeds[ROWS], self._round)
        return draw_rows(
            targets.n_rows, targets.row_ids, settings.subsample, seed, settings.n_threads
        )

    def _leaf_values(
        self, output: int, tree_start: NDArray[np.int64], sums: NDArray[np.float64], bound: float
    ) -> NDArray[np.float64]:
        loss, settings = self._loss, self._settings
        if loss.leaves_from_sums:
            l1, l2 = settings.l1_regularization, settings.l2_regularization
            return newton_values(sums, l1, l2, loss.newton_scale, bound)
        values = np.empty(sums.shape[:2])
        for tree, leaf_of_row in enumerate(self._grower.leaf_of_row):
            first = output + tree
            leaves = leaf_of_row if settings.subsample == 1 else np.maximum(leaf_of_row, -1)
            of_tree = values[tree_start[tree] : tree_start[tree + 1]]
            for k in range(sums.shape[1]):
                of_tree[:, k] = loss.leaf_values(
                    self._targets, self._scores, first + k, leaves, len(of_tree), settings.n_threads
                )
        return values

    def _level_views(self, matrix: Matrix, schema: Schema) -> list[LevelView]:
        if not has_many_levels(schema):
            return []
        targets, loss = self._targets, self._loss
        first = Derivatives(loss, targets, loss.n_outputs, self._settings.n_threads)
        first.update(self._scores)
        residual, hessian = first.residual, first.curvature
        if hessian is None:
            weight = 1.0 if targets.weight is None else targets.weight
            hessian = np.broadcast_to(weight, residual.shape)
        return list(level_views(matrix, schema, targets, residual, hessian, self._seeds[FOLDS]))

    def _replay(self, forest: Forest, matrix: Matrix, views: list[LevelView]) -> None:
        """Bring the scores to where the rounds of `forest` left them."""
        n_threads = self._settings.n_threads
        if all(view.fold_numbers is None for view in views):
            Predictor(forest).add_scores(matrix, self._scores.T, n_threads)
            return
        folds = folds_of(self._targets, self._seeds[FOLDS])
        for fold in range(N_FOLDS):
            rows = np.flatnonzero(folds == fold)
            scores = self._scores[:, rows]
            predictor = Predictor(as_seen_by_fold(forest, views, fold))
            predictor.add_scores(take_rows(matrix, rows), scores.T, n_threads)
            self._scores[:, rows] = scores
