"""Leaf values, and adding them to the scores."""

from libc.math cimport INFINITY, copysign, isfinite
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from fastgbdt._core.gain cimport leaf_value
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.tree cimport LEAF, Node

import numpy as np

cdef enum:
    ROWS_A_TASK = 4096


def newton_values(const double[:, :, ::1] sums, double l1, double l2, double scale, double bound):
    """Each node's Newton step from its G and H. Where H vanishes, only a bounded step is taken."""
    cdef double[:, ::1] values = np.zeros((sums.shape[0], sums.shape[1]))
    cdef int64_t i, k
    cdef double g, h
    for i in range(sums.shape[0]):
        for k in range(sums.shape[1]):
            g, h = sums[i, k, 0], sums[i, k, 1] + l2
            if h > 0:
                values[i, k] = scale * leaf_value(g, h, l1, -INFINITY, INFINITY)
            elif abs(g) > l1 and isfinite(bound):
                values[i, k] = copysign(bound, g)
    return values.base


def smooth_values(const uint8_t[::1] node_bytes, const int64_t[::1] tree_start,
                  double[:, ::1] values, double[:, :, ::1] sums, double bound, double rows):
    """Keep `n / (n + rows)` of each step from a node's value to that of its child of n rows.

    A node's value is the mean of its leaves', weighted by H. Fills in the other nodes' H.
    """
    cdef const Node* nodes = <const Node*>&node_bytes[0]
    cdef double[:, ::1] lost = np.zeros((values.shape[0], values.shape[1]))
    cdef int64_t tree, root, i, k, left, child, width = values.shape[1]
    cdef double share
    for tree in range(tree_start.shape[0] - 1):
        root = tree_start[tree]
        for i in range(tree_start[tree + 1] - 1, root - 1, -1):
            left = root + nodes[i].left
            for k in range(width):
                if nodes[i].feature == LEAF:
                    if abs(values[i, k]) > bound:
                        values[i, k] = copysign(bound, values[i, k])
                    continue
                sums[i, k, 1] = sums[left, k, 1] + sums[left + 1, k, 1]
                share = sums[left, k, 1] / sums[i, k, 1] if sums[i, k, 1] > 0 else 0.5
                values[i, k] = share * values[left, k] + (1 - share) * values[left + 1, k]
        for i in range(root, tree_start[tree + 1]):
            left = root + nodes[i].left
            for child in range(left, left + 2 * (nodes[i].feature != LEAF)):
                share = rows / (nodes[child].count + rows)
                for k in range(width):
                    lost[child, k] = lost[i, k] + share * (values[child, k] - values[i, k])
            for k in range(width):
                values[i, k] -= lost[i, k]


cdef void make_monotone(const Node* nodes, int64_t n, const int8_t* signs, double* values,
                        int64_t stride, double* low, double* high) noexcept nogil:
    """Clip one tree's values so that, under a monotone split, a line parts the two sides."""
    cdef int64_t i, left, right
    cdef double middle, share
    for i in range(n - 1, -1, -1):
        if nodes[i].feature != LEAF:
            left = nodes[i].left
            share = nodes[left].weight / nodes[i].weight
            values[i * stride] = (share * values[left * stride]
                                  + (1 - share) * values[(left + 1) * stride])
    low[0], high[0] = -INFINITY, INFINITY
    for i in range(n):
        if nodes[i].feature == LEAF:
            values[i * stride] = min(max(values[i * stride], low[i]), high[i])
            continue
        left, right = nodes[i].left, nodes[i].left + 1
        low[left], low[right], high[left], high[right] = low[i], low[i], high[i], high[i]
        if signs[nodes[i].feature]:
            middle = (min(max(values[left * stride], low[i]), high[i])
                      + min(max(values[right * stride], low[i]), high[i])) / 2
            if signs[nodes[i].feature] < 0:
                left, right = right, left
            high[left] = low[right] = middle


def finish_values(const uint8_t[::1] node_bytes, const int64_t[::1] tree_start,
                  double[:, ::1] values, const int8_t[::1] signs, double bound, double rate):
    """Bound, constrain and shrink the leaves' values, and zero the other nodes'.

    Returns whether all are finite.
    """
    cdef const Node* nodes = <const Node*>&node_bytes[0]
    cdef int64_t i, k, start, width = values.shape[1]
    cdef double[:, ::1] limits
    cdef bint finite = True
    for i in range(values.shape[0]):
        for k in range(width):
            finite &= nodes[i].feature != LEAF or values[i, k] == values[i, k]
            values[i, k] = min(max(values[i, k], -bound), bound)
    if signs is not None:
        limits = np.empty((2, values.shape[0]))
        for i in range(tree_start.shape[0] - 1):
            start = tree_start[i]
            for k in range(width):
                make_monotone(nodes + start, tree_start[i + 1] - start, &signs[0],
                              &values[start, k], width, &limits[0, 0], &limits[1, 0])
    for i in range(values.shape[0]):
        for k in range(width):
            values[i, k] = values[i, k] * rate if nodes[i].feature == LEAF else 0
            finite &= abs(values[i, k]) < 1e140  # so that no later square overflows
    return finite


cdef struct Update:
    double* scores
    const int32_t* leaf_of_row
    const int64_t* tree_start
    const double* values
    int64_t n_rows, n_trees, width


cdef void update_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Update job = (<Update*>context)[0]
    cdef int64_t row, tree, k
    cdef const int32_t* leaves
    cdef const double* values
    cdef double* scores
    for tree in range(job.n_trees):
        leaves = job.leaf_of_row + tree * job.n_rows
        for k in range(job.width):
            values = job.values + job.tree_start[tree] * job.width + k
            scores = job.scores + (tree + k) * job.n_rows
            for row in range(index * ROWS_A_TASK, min((index + 1) * ROWS_A_TASK, job.n_rows)):
                scores[row] += values[(leaves[row] ^ (leaves[row] >> 31)) * job.width]


def add_to_scores(double[:, ::1] scores, const int32_t[:, ::1] leaf_of_row,
                  const int64_t[::1] tree_start, const double[:, ::1] values, int n_threads):
    if not scores.shape[1]:
        return
    cdef Update job = Update(&scores[0, 0], &leaf_of_row[0, 0], &tree_start[0], &values[0, 0],
                             scores.shape[1], leaf_of_row.shape[0], values.shape[1])
    with nogil:
        parallel_for(update_task, &job, (job.n_rows - 1) // ROWS_A_TASK + 1, n_threads)
