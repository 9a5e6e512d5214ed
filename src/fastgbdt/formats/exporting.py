"""What the exports to other libraries' formats have in common."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fastgbdt.forest import LEAF, Forest

BLOCK_CELLS = 1 << 22  # bounds the memory of one block of `level_masks`


class SplitsAndLeaves:
    """A forest's splits and leaves, numbered apart, as both formats store them."""

    def __init__(self, forest: Forest) -> None:
        self.is_leaf = forest.nodes["feature"] == LEAF
        leaves_before = np.concatenate([[0], self.is_leaf.cumsum()])
        splits_before = np.arange(len(leaves_before)) - leaves_before
        # Each node's position among the forest's leaves, or among its splits.
        self.number = np.where(self.is_leaf, leaves_before[:-1], splits_before[:-1])
        self.leaf_start = leaves_before[forest.tree_start]  # (trees + 1,)
        self.split_start = splits_before[forest.tree_start]  # (trees + 1,)
        self.splits = forest.nodes[~self.is_leaf]
        self.tree = np.repeat(np.arange(forest.n_trees), np.diff(self.split_start))  # per split
        self._left = forest.tree_start[self.tree] + self.splits["left"]

    def children(
        self, swapped: NDArray[np.bool_], splits: slice = slice(None)
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The two children of `splits` as nodes of the forest, right first where `swapped`."""
        return self._left[splits] + swapped, self._left[splits] + ~swapped


def level_masks(
    forest: Forest, splits: NDArray[np.void], chosen: NDArray[np.intp], n_levels: int
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
    """Blocks of `chosen`, which split one category, with which levels each sends left."""
    word = np.arange(-(-n_levels // 32))
    words = np.pad(forest.set_words, (0, 1)).astype("<u4")  # the last is any word past a set
    step = max(1, BLOCK_CELLS // max(1, n_levels))
    for start in range(0, len(chosen), step):
        block = chosen[start : start + step]
        nodes = splits[block, None]
        bitsets = words[np.where(word < nodes["set_size"], nodes["set_start"] + word, -1)]
        left = np.unpackbits(bitsets.view(np.uint8), axis=1, count=n_levels, bitorder="little")
        by_threshold = nodes["set_size"][:, 0] == 0
        left[by_threshold] = np.arange(n_levels) <= nodes["threshold"][by_threshold]
        yield block, left.view(np.bool_)


def distinct_names(names: Iterable[str]) -> list[str]:
    """`names`, with a number after each repeat."""
    wanted = list(names)
    reserved, repeats, result = set(wanted), dict.fromkeys(wanted, 0), []
    for name in wanted:
        repeats[name] += 1
        if repeats[name] > 1:
            while f"{name}_{repeats[name]}" in reserved:
                repeats[name] += 1
            name = f"{name}_{repeats[name]}"
            reserved.add(name)
        result.append(name)
    return result
