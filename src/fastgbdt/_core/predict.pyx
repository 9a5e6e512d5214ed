"""Sends rows through a forest, by the cheapest of three methods. All give the same bits."""

from libc.math cimport INFINITY, ceil, log2
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastgbdt._core.arrays cimport (
    NPY_INT32, NPY_NTYPES_LEGACY, PyArray_Check, PyArray_CheckExact, PyArray_DIM,
    PyArray_ISALIGNED, PyArray_ISNOTSWAPPED, PyArray_NDIM, PyArray_TYPE, PyArrayObject,
    Strided, address, import_array, new_array, strided
)
from fastgbdt._core.numbers cimport Kind
from fastgbdt._core.predict_blocks cimport run_plan
from fastgbdt._core.predict_data cimport finish_task, start_task
from fastgbdt._core.predict_masks cimport BLOCK_ROWS
from fastgbdt._core.predict_plan cimport MAX_TREE_NODES, Plan, make_plans
from fastgbdt._core.predict_sweep cimport (
    ABREAST, LOOKS_UP_BYTES, MOST_KEYS, MOST_LEAVES, MOST_TREES,
)
from fastgbdt._core.predict_walk cimport ROWS_PER_TASK
from fastgbdt._core.tree cimport Node

from dataclasses import replace

import numpy as np

from fastgbdt._core.pool import MAX_THREADS
from fastgbdt._core.table import KINDS

import_array()

cdef enum:  # rough costs in cycles, which only ever decide how a result is reached
    WALK_STEP = 3
    WALK_COLUMN = 3
    WALK_ROW = 150
    SWEEP_RUNG = 10
    SWEEP_TREE = 2
    SWEEP_COLUMN = 16
    PLAN_START = 20_000
    PLAN_SPLIT = 120
    BLOCK_SPLIT = 7
    BLOCK_TREE = 100
    BLOCK_COLUMN = 100
    BLOCKS_START = 4_000
    WORTH_RELEASING_GIL = 20_000
    WORTH_THREADS = 60_000

cdef enum:
    UNREADABLE = -1

cdef object contiguous = np.ascontiguousarray, float64 = np.dtype(np.float64)
cdef int max_threads = MAX_THREADS
cdef int[<int>NPY_NTYPES_LEGACY] kind_of_type  # by NumPy's type number
for type_number in range(NPY_NTYPES_LEGACY):
    kind_of_type[type_number] = UNREADABLE
for dtype in map(np.dtype, np.typecodes["AllInteger"] + "fd?"):
    kind_of_type[dtype.num] = KINDS[dtype.str[1:]]


cdef inline int kind_of(PyArrayObject* array) noexcept:
    if 0 <= PyArray_TYPE(array) < NPY_NTYPES_LEGACY and PyArray_ISNOTSWAPPED(array):
        return kind_of_type[PyArray_TYPE(array)]
    return UNREADABLE


cdef bint well_formed(const Rows* rows, int64_t n_entries) noexcept nogil:
    """Whether each sparse row's entries exist, and have rising columns of the matrix."""
    cdef int64_t row, entry, first, end
    cdef int falls = 0
    for row in range(rows.values.n_rows):
        first, end = rows.row_start[row], rows.row_start[row + 1]
        if not 0 <= first <= end <= n_entries:
            return False
        if first < end and (
            rows.columns[first] < 0 or rows.columns[end - 1] >= rows.values.n_columns
        ):
            return False
        for entry in range(first + 1, end):
            falls |= rows.columns[entry] <= rows.columns[entry - 1]
    return not falls


cdef object read_sparse(matrix, Rows* rows):
    row_start = contiguous(matrix.row_start, np.int64)
    columns = contiguous(matrix.columns, np.int32)
    values = contiguous(matrix.values, np.float32 if matrix.values.dtype == "f4" else float64)
    rows.values.n_rows, rows.values.n_columns = matrix.shape
    rows.values.data, rows.kind = address(values), <Kind>kind_of(<PyArrayObject*>values)
    rows.row_start, rows.columns = <int64_t*>address(row_start), <int32_t*>address(columns)
    if row_start.size != rows.values.n_rows + 1 or not well_formed(
        rows, min(columns.size, values.size)
    ):
        raise ValueError("The sparse rows do not fit their shape, or their columns are not sorted.")
    return row_start, columns, values


cdef object read_rows(matrix, Rows* rows):
    """Returns what the caller must hold while it uses `rows`."""
    if not PyArray_Check(matrix):
        return read_sparse(matrix, rows)
    cdef int kind = kind_of(<PyArrayObject*>matrix)
    if kind == UNREADABLE:
        raise TypeError(f"Cannot predict from a matrix of {matrix.dtype}.")
    rows.values, rows.kind, rows.row_start = strided(matrix), <Kind>kind, NULL
    return matrix


cdef class Predictor:
    """Safe to use from many threads. The forest's nodes must be valid and must not change."""

    def __cinit__(self, forest):
        nodes, start = contiguous(forest.nodes), contiguous(forest.tree_start, np.int64)
        values, base = contiguous(forest.values, float64), contiguous(forest.base_score, float64)
        set_words = contiguous(forest.set_words, np.uint32)
        self.forest, self.arrays = forest, (nodes, start, values, base, set_words)
        cdef Strided leaves = strided(values)
        self.n_outputs, self.base_score = base.size, <double*>address(base)
        if (nodes.itemsize != sizeof(Node) or leaves.n_rows != nodes.size or start.size == 0
                or self.n_outputs == 0 or leaves.n_columns not in (1, self.n_outputs)
                or (start.size - 1) * leaves.n_columns % self.n_outputs):
            raise ValueError("The forest's arrays do not fit each other.")
        self.trees = Trees(
            nodes=<Node*>address(nodes), start=<int64_t*>address(start),
            values=<double*>leaves.data, set_words=<uint32_t*>address(set_words),
            has_sets=set_words.size > 0, n_trees=start.size - 1, n_features=forest.n_features,
            leaf_width=leaves.n_columns, per_round=self.n_outputs // leaves.n_columns,
        )
        self.measure_trees(nodes.size)
        self.may_sweep = (LOOKS_UP_BYTES and not self.trees.has_sets
                          and self.most_nodes < 2 * MOST_LEAVES
                          and self.trees.n_trees <= MOST_TREES)

    cdef int measure_trees(self, int64_t n_nodes) except -1:
        cdef int64_t tree, first, end
        for tree in range(self.trees.n_trees):
            first, end = self.trees.start[tree], self.trees.start[tree + 1]
            if not 0 <= first < end <= n_nodes:
                raise ValueError(f"Tree {tree} lies outside the forest's nodes.")
            self.steps_per_row += log2(<double>(end - first + 1))
            self.most_nodes = max(self.most_nodes, end - first)
        return 0

    def add_scores(self, matrix, scores, int n_threads):
        """Add the trees, without the base score, to float64 (rows, outputs) of any strides."""
        cdef Job job
        _held = self.begin(&job, matrix)
        shape = (job.rows.values.n_rows, self.n_outputs)
        if scores.shape != shape or scores.dtype != float64 or not scores.flags.writeable:
            raise ValueError(f"The scores must be a writable float64 array of shape {shape}.")
        job.output = strided(scores)
        self.run(&job, n_threads)

    def leaves(self, matrix, int n_threads):
        """Each row's leaf in each tree, counted from the tree's root."""
        leaves = new_array(matrix.shape[0], self.trees.n_trees, NPY_INT32)
        self.fill_leaves(matrix, leaves, n_threads)
        return leaves

    cdef int fill_leaves(self, matrix, leaves, int n_threads) except -1:
        cdef Job job
        _held = self.begin(&job, matrix)
        job.output, job.leaf_size = strided(leaves), leaves.itemsize
        return self.run(&job, n_threads)

    cdef Predictor part(self, int64_t first, int64_t end):
        if end - first == self.trees.n_trees:
            return self
        return Predictor(replace(self.forest, tree_start=self.arrays[1][first:end + 1]))

    cdef bint is_dense_matrix(self, table, int64_t max_rows) noexcept:
        """A subclass is not, as it may give its values another meaning, such as a mask."""
        cdef PyArrayObject* array = <PyArrayObject*>table
        return (
            PyArray_CheckExact(table) and PyArray_NDIM(array) == 2 and PyArray_ISALIGNED(array)
            and kind_of(array) != UNREADABLE and PyArray_DIM(array, 0) <= max_rows
            and PyArray_DIM(array, 1) == self.trees.n_features
        )

    cdef object begin(self, Job* job, matrix):
        """Returns what the caller must hold while it uses `job`."""
        job.trees, job.leaf_size, job.start, job.finish = &self.trees, 0, NULL, NULL
        held = read_rows(matrix, &job.rows)
        if job.rows.values.n_columns != self.trees.n_features:
            raise ValueError(
                f"The matrix has {job.rows.values.n_columns} columns, "
                f"but the forest was fitted on {self.trees.n_features}."
            )
        return held

    cdef double n_columns(self) noexcept:
        """How many columns the trees test, or a bound until that is known."""
        if self.walker is not None:
            return self.walker.route.n_used
        if self.plans is not None:
            return (<Plan>self.plans[0]).layout.n_columns
        return min(<double>self.trees.n_features, self.n_splits())

    cdef double walk_cycles(self, const Rows* rows) noexcept:
        cdef double per_row = WALK_ROW + WALK_STEP * self.steps_per_row * (1 + self.trees.has_sets)
        per_row += self.n_columns() * (WALK_COLUMN if rows.row_start == NULL else 0.5)
        return per_row * rows.values.n_rows

    cdef double block_cycles(self, const Rows* rows) noexcept:
        cdef double n_columns = self.n_columns(), n_splits = self.n_splits()
        cdef double per_block = (
            BLOCK_SPLIT * n_splits + BLOCK_TREE * self.trees.n_trees + BLOCK_COLUMN * n_columns
        )
        cdef double per_row = self.trees.n_trees + (2 * n_columns if rows.row_start == NULL else 0)
        cdef double n_rows = rows.values.n_rows
        return BLOCKS_START + per_block * ceil(n_rows / BLOCK_ROWS) + per_row * n_rows

    cdef double sweep_cycles(self, const Job* job) noexcept:
        """Infinite where it does not serve."""
        cdef double n_columns = self.n_columns()
        if not self.may_sweep or job.leaf_size or job.rows.row_start or n_columns > MOST_KEYS:
            return INFINITY
        cdef double n_rungs = max(self.n_splits() / ABREAST, self.most_nodes / 2.0)
        if self.sweeper is not None:
            n_rungs = self.sweeper.total_rungs
        return job.output.n_rows * (
            WALK_ROW + SWEEP_RUNG * n_rungs + SWEEP_TREE * self.trees.n_trees
            + SWEEP_COLUMN * n_columns
        )

    cdef bint sweep(self, const Job* job, bint is_brief) except -1:
        """False if the plans turn out not to suit it."""
        cdef Sweeper sweeper = self.sweeper
        if sweeper is None:
            sweeper = Sweeper()
            self.may_sweep = len(self.plans) == 1 and sweeper.prepare(self.plans[0])
            if not self.may_sweep:
                return False
            self.sweeper = sweeper
        if is_brief:
            sweeper.run(job)
        else:
            with nogil:
                sweeper.run(job)
        return True

    cdef double n_splits(self) noexcept:
        return (self.trees.start[self.trees.n_trees] - self.trees.start[0]) / 2.0

    cdef int run(self, const Job* job, int n_threads) except -1:
        """Plans are built once walking has cost as much extra as building them would."""
        if job.output.n_rows == 0 or self.trees.n_trees == 0:
            start_task(job, 0, job.output.n_rows)
            finish_task(job, 0, job.output.n_rows)
            return 0
        cdef double walking = self.walk_cycles(&job.rows)
        cdef int64_t n_walkers
        cdef bint can_plan = self.most_nodes <= MAX_TREE_NODES
        cdef double in_blocks = self.block_cycles(&job.rows) if can_plan else INFINITY
        cdef double sweeping = self.sweep_cycles(job), saving = walking - min(in_blocks, sweeping)
        if walking < WORTH_THREADS:
            n_threads = 1
        n_threads = max(1, min(n_threads, max_threads))
        if saving > 0 and self.plans is None:
            self.forgone += saving / n_threads
            if self.forgone > PLAN_START + PLAN_SPLIT * self.n_splits():
                self.plans = make_plans(&self.trees)
        if saving > 0 and self.plans is not None:
            n_walkers = min(n_threads, (job.output.n_rows - 1) // ROWS_PER_TASK + 1)
            if (sweeping < min(in_blocks, walking / n_walkers)
                    and self.sweep(job, sweeping < WORTH_RELEASING_GIL)):
                return 0
            if in_blocks < walking:
                return self.run_plans(job, n_threads)
        cdef Walker walker = self.walker
        if walker is None:
            walker = Walker()
            walker.prepare(&self.trees)
            self.walker = walker
        if walking < WORTH_RELEASING_GIL:
            return walker.run_briefly(job)
        return walker.run(job, n_threads)

    cdef int run_plans(self, const Job* job, int n_threads) except -1:
        cdef list plans = self.plans
        cdef Job share = job[0]
        cdef Py_ssize_t i, last = len(plans) - 1
        for i in range(last + 1):
            share.start = job.start if i == 0 else NULL
            share.finish = job.finish if i == last else NULL
            run_plan(&share, &(<Plan>plans[i]).layout, n_threads)
        return 0
