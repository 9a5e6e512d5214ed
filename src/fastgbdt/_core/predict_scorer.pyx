"""From rows to finished predictions in one call: the start, the trees, then the link."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastgbdt._core.arrays cimport (
    NPY_DOUBLE, NPY_INT32, NPY_UINT8, Strided, address, import_array, new_array, strided
)
from fastgbdt._core.machine cimport round_up
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.predict cimport Predictor
from fastgbdt._core.predict_data cimport Job, Trees, cell, leaf_t, value_at
from fastgbdt._core.predict_links cimport IDENTITY, Formula, Link, link_rows

import_array()

cdef enum:
    NO_OFFSET = -1
    STAGED_BYTES = 1 << 25  # of leaves found at once, but for STAGED_TREES trees at least
    STAGED_TREES = 16
    STAGE_ROWS = 2048  # in a task

cdef struct Ends:  # what comes before the trees, and after
    const double* base_score
    int64_t offset_column
    Formula formula
    char* result

cdef struct Stage:
    const Job* job
    int64_t first_tree
    const char* leaves  # (the round's trees, rows)
    int leaf_size


cdef void start_rows(const Job* job, int64_t first, int64_t n_rows) noexcept nogil:
    cdef const Ends* ends = <Ends*>job.context
    cdef Strided scores = job.output
    cdef int64_t row, k
    cdef double base, offset
    if ends.offset_column == NO_OFFSET:
        for k in range(scores.n_columns):
            base = ends.base_score[k]
            for row in range(first, first + n_rows):
                (<double*>cell(&scores, row, k))[0] = base
        return
    for row in range(first, first + n_rows):
        offset = value_at(&job.rows, row, ends.offset_column)
        for k in range(scores.n_columns):
            (<double*>cell(&scores, row, k))[0] = ends.base_score[k] + offset


cdef void finish_rows(const Job* job, int64_t first, int64_t n_rows) noexcept nogil:
    cdef const Ends* ends = <Ends*>job.context
    if ends.formula != IDENTITY or ends.result != job.output.data:
        link_rows(ends.formula, &job.output, first, n_rows, ends.result)


cdef inline void add_leaves(const double* values, int64_t width, const leaf_t* leaves,
                            int64_t n_rows, double* sums, int64_t n_outputs) noexcept nogil:
    cdef int64_t row, k
    if width == 1:
        for row in range(n_rows):
            sums[row * n_outputs] += values[leaves[row]]
    else:
        for row in range(n_rows):
            for k in range(width):
                sums[row * width + k] += values[leaves[row] * width + k]


cdef void stage_task(void* context, int64_t index, int _slot) noexcept nogil:
    """Adds a round to some rows, and links them while they are in cache."""
    cdef const Stage* stage = <Stage*>context
    cdef const Trees* trees = stage.job.trees
    cdef const Strided* scores = &stage.job.output
    cdef int64_t first = index * STAGE_ROWS, n = min(scores.n_rows - first, <int64_t>STAGE_ROWS)
    cdef int64_t tree, width = trees.leaf_width
    for tree in range(trees.per_round):
        values = trees.values + trees.start[stage.first_tree + tree] * width
        leaves = stage.leaves + (tree * scores.n_rows + first) * stage.leaf_size
        sums = <double*>cell(scores, first, tree)
        if stage.leaf_size == 1:
            add_leaves(values, width, <const uint8_t*>leaves, n, sums, scores.n_columns)
        else:
            add_leaves(values, width, <const int32_t*>leaves, n, sums, scores.n_columns)
    finish_rows(stage.job, first, n)


@cython.final
cdef class Scorer:
    """One kind of result from one forest. Safe to use from many threads.

    The caller's own arrays need no encoding up to `max_plain_rows`, unless that is None.
    """

    cdef Predictor predictor
    cdef Link link
    cdef Ends ends
    cdef int64_t width, max_plain_rows

    def __cinit__(self, Predictor predictor not None, Link link not None, offset_column,
                  max_plain_rows):
        if offset_column is not None and not 0 <= offset_column < predictor.trees.n_features:
            raise ValueError(f"The matrix has no column {offset_column} to take offsets from.")
        self.predictor, self.link, self.width = predictor, link, link.width(predictor.n_outputs)
        self.max_plain_rows = -1 if max_plain_rows is None else max_plain_rows
        cdef int64_t column = NO_OFFSET if offset_column is None else offset_column
        self.ends = Ends(predictor.base_score, column, link.formula, NULL)

    @cython.binding(False)  # a plain method is quicker to call
    def is_plain(self, table, /):
        """Whether `table` is an array that is already its own encoding."""
        return self.predictor.is_dense_matrix(table, self.max_plain_rows)

    @cython.binding(False)
    def predict(self, matrix, int n_threads, /):
        cdef Job job
        cdef Ends ends = self.ends
        _held = self.predictor.begin(&job, matrix)
        cdef int64_t n_rows = job.rows.values.n_rows, n_outputs = self.predictor.n_outputs
        result = self.link.new_result(n_rows, self.width)
        # The scores are summed in the result's own rows, if they fit there.
        scores = result if self.width >= n_outputs else new_array(n_rows, n_outputs, NPY_DOUBLE)
        cdef int64_t row_stride = max(self.width, n_outputs) * sizeof(double)
        job.output = Strided(address(scores), n_rows, n_outputs, row_stride, sizeof(double))
        job.start, job.finish, job.context = start_rows, finish_rows, &ends
        ends.result = address(result)
        self.predictor.run(&job, n_threads)
        return self.link.conclude(result)

    def stages(self, matrix, int n_threads):
        """The result after each round, each in an array of its own."""
        cdef Job job
        cdef Ends ends = self.ends
        _held = self.predictor.begin(&job, matrix)
        cdef int64_t n_rows = job.rows.values.n_rows, n_trees = job.trees.n_trees, first, tree
        scores = new_array(n_rows, self.predictor.n_outputs, NPY_DOUBLE)
        job.output, job.context = strided(scores), &ends
        start_rows(&job, 0, n_rows)
        cdef int leaf_size = 1 if self.predictor.most_nodes <= 256 else 4
        cdef int64_t size = max(STAGED_BYTES // max(n_rows * leaf_size, 1), <int64_t>STAGED_TREES)
        size = round_up(size, job.trees.per_round)
        leaves = new_array(min(size, n_trees), n_rows, NPY_UINT8 if leaf_size == 1 else NPY_INT32)
        for first in range(0, n_trees, size):
            part = self.predictor.part(first, min(first + size, n_trees))
            part.fill_leaves(matrix, leaves.T, n_threads)
            for tree in range(0, part.trees.n_trees, job.trees.per_round):
                found = address(leaves) + tree * n_rows * leaf_size
                yield self.next_stage(Stage(&job, first + tree, found, leaf_size), n_threads)

    cdef object next_stage(self, Stage stage, int n_threads):
        cdef int64_t n_rows = stage.job.output.n_rows
        result = self.link.new_result(n_rows, self.width)
        (<Ends*>stage.job.context).result = address(result)
        with nogil:
            parallel_for(stage_task, &stage, round_up(n_rows, STAGE_ROWS) // STAGE_ROWS, n_threads)
        return self.link.conclude(result)
