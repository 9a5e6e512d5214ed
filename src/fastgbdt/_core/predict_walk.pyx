"""Walks one row at a time down the trees: for few rows, or for trees too large to plan.

A row's values first become integer keys that sort as the values do. Each has two, as missing is
lowest in one and highest in the other. Many trees then take a step each in turn, with no branch
on the data, so that their cache misses overlap.
"""

from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint32_t, uint64_t

from fastgbdt._core.arrays cimport Strided, address
from fastgbdt._core.machine cimport bits_double, double_bits
from fastgbdt._core.numbers cimport FLOAT32, FLOAT64, Kind, number_at
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.predict_data cimport Rows, cell, entry_value, finish_task, put_leaf, start_task
from fastgbdt._core.sorting cimport key_of
from fastgbdt._core.tree cimport LEAF, Node

import numpy as np

cdef enum:
    TREES_IN_STEP = 16
    GATHERED = 256
    STACK_KEYS = 2048
    IS_SET = 1 << 30  # in `Step.key`

cdef struct Walk:
    const Job* job
    const Route* route
    uint64_t* keys  # for each thread
    int64_t keys_per_thread


cdef inline void put_keys(uint64_t* keys, double x) noexcept nogil:
    cdef uint64_t key = key_of(x + 0.0)  # the sum has no negative zero
    cdef uint64_t missing = -<uint64_t>(x != x)
    keys[0], keys[1] = key & ~missing, key | missing


cdef inline void read_dense(const Route* route, Strided row, Kind kind,
                            uint64_t* keys) noexcept nogil:
    """The values are gathered first, so that their keys are made a vector at a time."""
    cdef const int32_t* used = route.used
    cdef double[GATHERED] values
    cdef int64_t i, n, n_left = route.n_used
    while n_left:
        n = min(n_left, <int64_t>GATHERED)
        for i in range(n):
            values[i] = number_at(cell(&row, 0, used[i]), kind)
        for i in range(n):
            put_keys(keys + 2 * (i + 1), values[i])
        used, keys, n_left = used + n, keys + 2 * n, n_left - n


cdef void read_keys(const Route* route, const Rows* rows, int64_t row,
                    uint64_t* keys) noexcept nogil:
    """The first two keys are spare: they take the entries that no tree tests."""
    cdef Strided values = rows.values
    cdef int64_t i, entry
    if rows.row_start != NULL:
        for i in range(2 * (route.n_used + 1)):
            keys[i] = key_of(0.0)
        for entry in range(rows.row_start[row], rows.row_start[row + 1]):
            put_keys(keys + 2 * route.place_of[rows.columns[entry]], entry_value(rows, entry))
        return
    keys[0] = 0
    values.data = cell(&values, row, 0)
    if rows.kind == FLOAT32:
        read_dense(route, values, FLOAT32, keys)
    elif rows.kind == FLOAT64:
        read_dense(route, values, FLOAT64, keys)
    else:
        read_dense(route, values, rows.kind, keys)


cdef inline uint64_t goes_right(const Step* step, const uint64_t* keys,
                                const uint32_t* set_words) noexcept nogil:
    """For a numeric or a set split alike. A negative code is in no set."""
    cdef uint64_t key = keys[step.key & ~IS_SET]
    cdef uint64_t is_set = step.key >> 30
    cdef uint64_t code = <int64_t>bits_double(min(key ^ 1ULL << 63, <uint64_t>double_bits(1e18)))
    cdef uint64_t covered = is_set & ((code >> 5) < <uint32_t>step.limit)
    cdef uint64_t word = set_words[((step.limit >> 32) + (code >> 5)) & -covered]
    cdef uint64_t left = (covered & (word >> (code & 31))) | (key == 0)
    return (is_set | (key > step.limit)) & ~left


cdef inline void walk_to_leaves(const Step* steps, const uint64_t* keys, const Trees* trees,
                                uint64_t* at, int64_t n_trees, int64_t depth) noexcept nogil:
    cdef const Step* step
    cdef int64_t t
    cdef uint64_t total = 0, before = 1
    # Children come after their parents, so the total rises until every tree is at a leaf.
    while depth and total != before:
        depth -= 1
        before, total = total, 0
        if trees.has_sets:
            for t in range(n_trees):
                step = steps + at[t]
                at[t] = step.left + goes_right(step, keys, trees.set_words)
                total += at[t]
        else:
            for t in range(n_trees):
                step = steps + at[t]
                at[t] = <uint64_t>step.left + (keys[step.key] > step.limit)
                total += at[t]


cdef inline void record(const Job* job, const uint64_t* leaves, int64_t row, int64_t first_tree,
                        int64_t n_trees) noexcept nogil:
    cdef const Trees* trees = job.trees
    cdef Strided output = job.output
    cdef int64_t t, k, leaf, first_output, width = trees.leaf_width, per_round = trees.per_round
    cdef const double* values = trees.values + trees.start[0] * width
    cdef double total
    output.data = cell(&job.output, row, 0)
    if job.leaf_size:
        for t in range(n_trees):
            leaf = leaves[t] + trees.start[0] - trees.start[first_tree + t]
            put_leaf(cell(&output, 0, first_tree + t), job.leaf_size, leaf)
    elif width > 1 or per_round == 1:
        for k in range(width):
            total = (<double*>cell(&output, 0, k))[0]
            for t in range(n_trees):
                total += values[leaves[t] * width + k]
            (<double*>cell(&output, 0, k))[0] = total
    else:
        first_output = first_tree % per_round
        for t in range(n_trees):
            (<double*>cell(&output, 0, first_output))[0] += values[leaves[t]]
            first_output = first_output + 1 if first_output + 1 < per_round else 0


cdef void walk_row(const Job* job, const Route* route, const uint64_t* keys,
                   int64_t row) noexcept nogil:
    cdef const Trees* trees = job.trees
    cdef uint64_t[TREES_IN_STEP] at
    cdef int64_t t, n, depth, first = 0
    while first < trees.n_trees:
        n = min(trees.n_trees - first, <int64_t>TREES_IN_STEP)
        for t in range(n):
            at[t] = trees.start[first + t] - trees.start[0]
        depth = route.depths[first // TREES_IN_STEP]
        if n == TREES_IN_STEP:  # a constant count unrolls
            walk_to_leaves(route.steps, keys, trees, at, TREES_IN_STEP, depth)
        else:
            walk_to_leaves(route.steps, keys, trees, at, n, depth)
        record(job, at, row, first, n)
        first += n


cdef void walk_rows(const Job* job, const Route* route, uint64_t* keys, int64_t first,
                    int64_t n_rows) noexcept nogil:
    cdef int64_t row
    start_task(job, first, n_rows)
    for row in range(first, first + n_rows):
        read_keys(route, &job.rows, row, keys)
        walk_row(job, route, keys, row)
    finish_task(job, first, n_rows)


cdef void walk_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef const Walk* walk = <Walk*>context
    cdef int64_t first = index * ROWS_PER_TASK
    walk_rows(walk.job, walk.route, walk.keys + slot * walk.keys_per_thread, first,
              min(walk.job.output.n_rows - first, <int64_t>ROWS_PER_TASK))


cdef inline Step step_for(const Node* node, int64_t root, Route* route) noexcept:
    cdef Step step = Step(key_of(node.threshold + 0.0), 0, root + node.left)
    if not route.place_of[node.feature]:
        route.used[route.n_used] = node.feature
        route.n_used += 1
        route.place_of[node.feature] = route.n_used
    step.key = 2 * route.place_of[node.feature] + (not node.missing_left)
    if node.set_size:
        step.key |= IS_SET
        step.limit = <uint64_t>node.set_start << 32 | node.set_size
    return step


cdef int64_t add_steps(Route* route, const Node* nodes, int64_t root, int64_t end) noexcept:
    """Returns the tree's depth. Until a step is written, its `limit` holds its own depth."""
    cdef Step* steps = route.steps
    cdef uint64_t depth, deepest = 0
    cdef int64_t i
    for i in range(root, end):
        depth = steps[i].limit
        deepest = max(deepest, depth)
        if nodes[i].feature == LEAF:
            steps[i] = Step(UINT64_MAX, 0, i)
        else:
            steps[i] = step_for(nodes + i, root, route)
            steps[steps[i].left].limit = steps[steps[i].left + 1].limit = depth + 1
    return deepest


cdef class Walker:
    cdef int prepare(self, const Trees* trees) except -1:
        cdef Route* route = &self.route
        cdef const Node* nodes = trees.nodes + trees.start[0]
        cdef int64_t tree, root, end, n_nodes = trees.start[trees.n_trees] - trees.start[0]
        cdef int64_t* deepest
        self.memory, self.places = Arena(), np.zeros(trees.n_features, np.int32)
        route.place_of = <int32_t*>address(self.places)
        route.steps = <Step*>self.memory.zeros(n_nodes, sizeof(Step))
        route.used = <int32_t*>self.memory.take(min(n_nodes, trees.n_features), sizeof(int32_t))
        route.depths = <int64_t*>self.memory.zeros(trees.n_trees, sizeof(int64_t))
        for tree in range(trees.n_trees):
            root, end = trees.start[tree] - trees.start[0], trees.start[tree + 1] - trees.start[0]
            deepest = &route.depths[tree // TREES_IN_STEP]
            deepest[0] = max(deepest[0], add_steps(route, nodes, root, end))
        return 0

    cdef int run(self, const Job* job, int n_threads) except -1:
        cdef int64_t n_tasks = (job.output.n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK
        cdef Arena memory = Arena()
        cdef Walk walk = Walk(job, &self.route, NULL, 2 * self.route.n_used + 16)
        n_threads = min(n_threads, n_tasks)
        walk.keys = <uint64_t*>memory.take(n_threads * walk.keys_per_thread, sizeof(uint64_t))
        with nogil:
            parallel_for(walk_task, &walk, n_tasks, n_threads)
        return 0

    cdef int run_briefly(self, const Job* job) except -1:
        """For work too short to repay allocating, calling the pool and releasing the GIL."""
        cdef uint64_t[STACK_KEYS] keys
        if 2 * (self.route.n_used + 1) > STACK_KEYS:
            return self.run(job, 1)
        walk_rows(job, &self.route, keys, 0, job.output.n_rows)
        return 0
