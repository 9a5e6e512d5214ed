"""Leaf values, and adding them to the scores."""

from libc.math cimport INFINITY, copysign, isfinite
from libc.stdint cimport int8_t, int32_t, int64_t

from fastgbdt._core.arrays cimport (
    NPY_DOUBLE, NPY_INT8, NPY_INT32, NPY_INT64, NPY_VOID, doubles, import_array, length, new_array,
    packed,
)
from fastgbdt._core.gain cimport leaf_value
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.tree cimport LEAF, Node

import_array()

cdef enum:
    ROWS_A_TASK = 4096

cdef struct Trees:
    const Node* nodes
    const int64_t* start
    double* values  # (nodes, width)
    int64_t n_trees, width


cdef Trees read_trees(nodes, tree_start, values) except *:
    return Trees(<Node*>packed(nodes, NPY_VOID), <int64_t*>packed(tree_start, NPY_INT64),
                 doubles(values), length(tree_start) - 1, length(values, 1))


def newton_values(sums, double l1, double l2, double scale, double bound):
    """Each node's Newton step from its G and H. Where H vanishes, only a bounded step is taken."""
    steps = new_array(length(sums), length(sums, 1), NPY_DOUBLE)
    cdef double* values = doubles(steps)
    cdef const double* pairs = doubles(sums)
    cdef int64_t i
    cdef double g, h
    for i in range(length(sums) * length(sums, 1)):
        g, h, values[i] = pairs[2 * i], pairs[2 * i + 1] + l2, 0
        if h > 0:
            values[i] = scale * leaf_value(g, h, l1, -INFINITY, INFINITY)
        elif abs(g) > l1 and isfinite(bound):
            values[i] = copysign(bound, g)
    return steps


cdef void smooth_tree(const Node* nodes, int64_t n, double* values, double* hs, int64_t stride,
                      double bound, double rows, double* lost) noexcept nogil:
    """One output of one tree. `hs` has twice the stride."""
    cdef int64_t i, left, child
    cdef double share
    for i in range(n - 1, -1, -1):
        left = nodes[i].left * stride
        if nodes[i].feature == LEAF:
            if abs(values[i * stride]) > bound:
                values[i * stride] = copysign(bound, values[i * stride])
            continue
        hs[2 * i * stride] = hs[2 * left] + hs[2 * (left + stride)]
        share = hs[2 * left] / hs[2 * i * stride] if hs[2 * i * stride] > 0 else 0.5
        values[i * stride] = share * values[left] + (1 - share) * values[left + stride]
    lost[0] = 0
    for i in range(n):
        for child in range(nodes[i].left, nodes[i].left + 2 * (nodes[i].feature != LEAF)):
            share = rows / (nodes[child].count + rows)
            lost[child] = lost[i] + share * (values[child * stride] - values[i * stride])
        values[i * stride] -= lost[i]


def smooth_values(nodes, tree_start, values, sums, double bound, double rows):
    """Keep `n / (n + rows)` of each step from a node's value to that of its child of n rows.

    A node's value is the mean of its leaves', weighted by H. Fills in the other nodes' H.
    """
    cdef Trees trees = read_trees(nodes, tree_start, values)
    cdef int64_t tree, root, k
    lost = new_array(length(values), 1, NPY_DOUBLE)
    for tree in range(trees.n_trees):
        root = trees.start[tree]
        for k in range(root * trees.width, (root + 1) * trees.width):
            smooth_tree(trees.nodes + root, trees.start[tree + 1] - root, trees.values + k,
                        doubles(sums) + 2 * k + 1, trees.width, bound, rows, doubles(lost))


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


def finish_values(nodes, tree_start, values, signs, double bound, double rate):
    """Bound, constrain and shrink the leaves' values, and zero the other nodes'.

    Returns whether all are finite.
    """
    cdef Trees trees = read_trees(nodes, tree_start, values)
    cdef int64_t i, k, root, n_nodes = length(values)
    cdef bint finite = True
    for i in range(n_nodes):
        for k in range(i * trees.width, (i + 1) * trees.width):
            finite &= trees.nodes[i].feature != LEAF or trees.values[k] == trees.values[k]
            trees.values[k] = min(max(trees.values[k], -bound), bound)
    if signs is not None:
        limits = new_array(2, n_nodes, NPY_DOUBLE)
        for i in range(trees.n_trees):
            root = trees.start[i]
            for k in range(root * trees.width, (root + 1) * trees.width):
                make_monotone(trees.nodes + root, trees.start[i + 1] - root,
                              <int8_t*>packed(signs, NPY_INT8), trees.values + k, trees.width,
                              doubles(limits), doubles(limits) + n_nodes)
    for i in range(n_nodes):
        for k in range(i * trees.width, (i + 1) * trees.width):
            trees.values[k] = trees.values[k] * rate if trees.nodes[i].feature == LEAF else 0
            finite &= abs(trees.values[k]) < 1e140  # so that no later square overflows
    return finite


cdef struct Update:
    Trees trees
    double* scores
    const int32_t* leaf_of_row
    int64_t n_rows


cdef void update_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Update job = (<Update*>context)[0]
    cdef int64_t row, tree, k, width = job.trees.width
    cdef const int32_t* leaves
    cdef const double* values
    cdef double* scores
    for tree in range(job.trees.n_trees):
        leaves = job.leaf_of_row + tree * job.n_rows
        for k in range(width):
            values = job.trees.values + job.trees.start[tree] * width + k
            scores = job.scores + (tree + k) * job.n_rows
            for row in range(index * ROWS_A_TASK, min((index + 1) * ROWS_A_TASK, job.n_rows)):
                scores[row] += values[(leaves[row] ^ (leaves[row] >> 31)) * width]


def add_to_scores(scores, int64_t first_output, leaf_of_row, tree_start, values, int n_threads):
    cdef int64_t n_rows = length(scores, 1)
    cdef Update job = Update(read_trees(None, tree_start, values),
                             doubles(scores) + first_output * n_rows,
                             <int32_t*>packed(leaf_of_row, NPY_INT32), n_rows)
    if not 0 <= first_output <= length(scores) - job.trees.n_trees * job.trees.width:
        raise ValueError("The trees have more outputs than the scores.")
    with nogil:
        parallel_for(update_task, &job, (n_rows + ROWS_A_TASK - 1) // ROWS_A_TASK, n_threads)
