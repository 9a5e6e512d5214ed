"""Partial dependence. Rows go down a tree 64 at a time, as the bits of a word.

The average over a table splits in two. The table's rows decide each leaf's share by the other
features alone, and a grid point then collects the leaves that its own features allow.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastgbdt._core.machine cimport trailing_zeros
from fastgbdt._core.masks cimport count_bits
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.shap_paths cimport weight_share
from fastgbdt._core.tree cimport LEAF, Node, goes_left

import numpy as np

cdef enum:
    WORD = 64

cdef struct Job:
    const Node* nodes
    const int64_t* tree_start
    const uint32_t* set_words
    const int32_t* column_of  # by feature, its row in `x`; -1 sends every row both ways
    const double* x  # (columns, rows)
    uint64_t* reach  # (threads, largest_tree) the rows at each node
    int64_t n_rows, n_trees, largest_tree, trees_per_round, leaf_width
    double* counts
    const uint8_t* varies  # whether a node's subtree splits on the grid
    const double* totals  # of share * value, over a node's subtree
    double* out


cdef inline uint64_t rows_going_left(const Node* split, const uint32_t* set_words, const double* x,
                                     int64_t n_rows, uint64_t rows) noexcept nogil:
    cdef uint64_t left = 0
    cdef double threshold = split.threshold
    cdef int64_t i
    if split.set_size or n_rows < WORD:
        while rows:
            i = trailing_zeros(rows)
            left |= <uint64_t>goes_left(split, set_words, x[i]) << i
            rows &= rows - 1
    elif split.missing_left:
        for i in range(WORD):
            left |= <uint64_t>(not x[i] > threshold) << i
    else:
        for i in range(WORD):
            left |= <uint64_t>(x[i] <= threshold) << i
    return left


cdef inline void pass_on(const Job* job, const Node* split, int64_t first_row, uint64_t rows,
                         uint64_t* reach) noexcept nogil:
    cdef int64_t column = job.column_of[split.feature]
    cdef uint64_t left
    if column < 0 or not rows:
        reach[split.left] = reach[split.left + 1] = rows
        return
    left = rows_going_left(split, job.set_words, job.x + column * job.n_rows + first_row,
                           job.n_rows - first_row, rows)
    reach[split.left], reach[split.left + 1] = rows & left, rows & ~left


cdef inline uint64_t all_rows(const Job* job, int64_t first_row) noexcept nogil:
    return ~(<uint64_t>0) >> max(0, first_row + WORD - job.n_rows)


cdef void count_task(void* context, int64_t tree, int slot) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef uint64_t* reach = job.reach + slot * job.largest_tree
    cdef int64_t i, block, first_row, root = job.tree_start[tree]
    for block in range((job.n_rows + WORD - 1) // WORD):
        first_row = block * WORD
        reach[0] = all_rows(job, first_row)
        for i in range(job.tree_start[tree + 1] - root):
            if job.nodes[root + i].feature == LEAF:
                job.counts[root + i] += count_bits(reach[i])
            else:
                pass_on(job, &job.nodes[root + i], first_row, reach[i], reach)


cdef void grid_task(void* context, int64_t block, int slot) noexcept nogil:
    cdef const Job* job = <Job*>context
    cdef uint64_t* reach = job.reach + slot * job.largest_tree
    cdef int64_t tree, root, i, k, first_row = block * WORD, width = job.leaf_width
    cdef int64_t n_outputs = width * job.trees_per_round
    cdef const Node* node
    cdef double* out
    cdef uint64_t rows
    for tree in range(job.n_trees):
        root = job.tree_start[tree]
        out = job.out + first_row * n_outputs + tree % job.trees_per_round
        reach[0] = all_rows(job, first_row)
        for i in range(job.tree_start[tree + 1] - root):
            node, rows = &job.nodes[root + i], reach[i]
            while rows and not job.varies[root + i]:
                for k in range(width):
                    out[trailing_zeros(rows) * n_outputs + k] += job.totals[(root + i) * width + k]
                rows &= rows - 1
            if node.feature != LEAF:
                pass_on(job, node, first_row, rows, reach)


cdef class Descent:
    """A forest, and the features whose splits are decided by the rows that are sent down it."""

    cdef const Node[::1] nodes
    cdef const int64_t[::1] tree_start
    cdef const uint32_t[::1] set_words
    cdef const double[:, ::1] values
    cdef const int32_t[::1] column_of
    cdef uint64_t[:, ::1] reach
    cdef Job job

    def __cinit__(self, forest, features, int n_threads):
        column_of = np.full(forest.n_features, -1, np.int32)
        column_of[features] = np.arange(len(features))
        self.column_of = column_of
        self.nodes = np.ascontiguousarray(forest.nodes)
        self.tree_start = np.ascontiguousarray(forest.tree_start)
        self.set_words = np.ascontiguousarray(forest.set_words)
        self.values = np.ascontiguousarray(forest.values)
        self.reach = np.zeros((n_threads, np.diff(forest.tree_start).max(initial=1)), np.uint64)
        cdef Job* job = &self.job
        job.nodes = &self.nodes[0] if self.nodes.shape[0] else NULL
        job.set_words = &self.set_words[0] if self.set_words.shape[0] else NULL
        job.tree_start, job.n_trees = &self.tree_start[0], forest.n_trees
        job.column_of, job.reach = &self.column_of[0], &self.reach[0, 0]
        job.largest_tree = self.reach.shape[1]
        job.trees_per_round, job.leaf_width = forest.trees_per_round, forest.leaf_width

    cdef void take_rows(self, const double[:, ::1] x) noexcept:
        self.job.x = &x[0, 0] if x.shape[0] else NULL
        self.job.n_rows = x.shape[1]

    def count_rows(self, const double[:, ::1] x, double[::1] counts):
        """Add to each leaf's count the rows of `x`, which is (features, rows), that reach it."""
        if not self.job.n_trees:
            return
        self.take_rows(x)
        self.job.counts = &counts[0]
        with nogil:
            parallel_for(count_task, &self.job, self.job.n_trees, self.reach.shape[0])

    def training_shares(self):
        """Each node's share of the training weight, by the splits on other features alone."""
        cdef double[::1] shares = np.ones(self.nodes.shape[0])
        cdef int64_t tree, i, left, side
        with nogil:
            for tree in range(self.job.n_trees):
                for i in range(self.tree_start[tree], self.tree_start[tree + 1]):
                    if self.nodes[i].feature == LEAF:
                        continue
                    left = self.tree_start[tree] + self.nodes[i].left
                    for side in range(2):
                        shares[left + side] = shares[i]
                        if self.column_of[self.nodes[i].feature] < 0:
                            shares[left + side] *= weight_share(&self.nodes[left], side)
        return np.asarray(shares)

    def add_leaves(self, const double[:, ::1] x, shares, double[:, ::1] out):
        """Add to `out`, (rows, outputs), share * value for every leaf that a row of `x` reaches."""
        if not self.job.n_trees:
            return
        cdef double[:, ::1] totals = shares[:, None] * np.asarray(self.values)
        cdef uint8_t[::1] varies = np.zeros(self.nodes.shape[0], np.uint8)
        cdef int64_t tree, i, k, left
        self.take_rows(x)
        self.job.totals, self.job.varies, self.job.out = &totals[0, 0], &varies[0], &out[0, 0]
        with nogil:
            for tree in range(self.job.n_trees):
                for i in reversed(range(self.tree_start[tree], self.tree_start[tree + 1])):
                    if self.nodes[i].feature == LEAF:
                        continue
                    left = self.tree_start[tree] + self.nodes[i].left
                    varies[i] = (
                        varies[left] or varies[left + 1]
                        or self.column_of[self.nodes[i].feature] >= 0
                    )
                    for k in range(totals.shape[1]):
                        totals[i, k] = totals[left, k] + totals[left + 1, k]
            parallel_for(grid_task, &self.job, (x.shape[1] + WORD - 1) // WORD, self.reach.shape[0])
