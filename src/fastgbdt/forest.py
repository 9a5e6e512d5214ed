"""A sum of trees as flat arrays, with thresholds in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

LEAF = -1

# Mirrors `Node` in _core/tree.pxd, which documents the fields.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("gain", "f8"),
        ("weight", "f8"),
        ("count", "i8"),
        ("feature", "i4"),
        ("left", "i4"),
        ("set_start", "i4"),
        ("set_size", "i4"),
        ("missing_left", "i4"),
        ("ordering", "i4"),
    ]
)


@dataclass(frozen=True, eq=False)
class Forest:
    """A row's raw score is `base_score` plus, tree by tree in order, its leaf's values.

    A round is either one tree whose leaves hold every output, or one tree per output.
    """

    n_features: int
    base_score: NDArray[np.float64]  # (outputs,)
    tree_start: NDArray[np.int64]  # (trees + 1,) each tree's root in `nodes`
    nodes: NDArray[np.void]  # (nodes,) of NODE
    values: NDArray[np.float64]  # (nodes, 1 or outputs), already shrunk; zero except at leaves
    set_words: NDArray[np.uint32]  # bitsets of category codes; nodes may share one

    @classmethod
    def constant(cls, n_features: int, score: NDArray[np.float64], leaf_width: int) -> "Forest":
        nodes, values = np.empty(0, NODE), np.empty((0, leaf_width))
        return cls(n_features, score, np.zeros(1, np.int64), nodes, values, np.empty(0, np.uint32))

    @property
    def n_outputs(self) -> int:
        return len(self.base_score)

    @property
    def n_trees(self) -> int:
        return len(self.tree_start) - 1

    @property
    def leaf_width(self) -> int:
        return self.values.shape[1]

    @property
    def trees_per_round(self) -> int:
        return self.n_outputs // self.leaf_width

    @property
    def n_rounds(self) -> int:
        return self.n_trees // self.trees_per_round

    def left_codes(self, node: int) -> NDArray[np.intp]:
        """The category codes that the set split at `nodes[node]` sends left."""
        start, size = self.nodes[node]["set_start"], self.nodes[node]["set_size"]
        words = self.set_words[start : start + size].astype("<u4")
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))

    def first_rounds(self, n_rounds: int) -> "Forest":
        tree_start = self.tree_start[: n_rounds * self.trees_per_round + 1]
        nodes = self.nodes[: tree_start[-1]]
        n_words = (nodes["set_start"] + nodes["set_size"]).max(initial=0)
        return replace(
            self,
            tree_start=tree_start,
            nodes=nodes,
            values=self.values[: len(nodes)],
            set_words=self.set_words[:n_words],
        )

    def followed_by(self, later: Sequence["Forest"]) -> "Forest":
        """This forest with the trees of `later` appended. Their base scores are not used."""
        parts = [self, *later]
        nodes = np.concatenate([part.nodes.view(np.uint8) for part in parts]).view(NODE)
        n_nodes = np.array([len(part.nodes) for part in parts])
        n_words = np.array([len(part.set_words) for part in parts])
        word_shift = np.repeat(n_words.cumsum() - n_words, n_nodes)
        nodes["set_start"] += np.where(nodes["set_size"] > 0, word_shift, 0)
        ends = np.concatenate([part.tree_start[1:] for part in parts])
        ends += np.repeat(n_nodes.cumsum() - n_nodes, [part.n_trees for part in parts])
        return replace(
            self,
            tree_start=np.append(0, ends),
            nodes=nodes,
            values=np.concatenate([part.values for part in parts]),
            set_words=np.concatenate([part.set_words for part in parts]),
        )
