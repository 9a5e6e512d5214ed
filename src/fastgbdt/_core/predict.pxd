from libc.stdint cimport int64_t

from fastgbdt._core.predict_data cimport Job, Rows, Trees
from fastgbdt._core.predict_sweep cimport Sweeper
from fastgbdt._core.predict_walk cimport Walker


cdef class Predictor:
    cdef object forest
    cdef tuple arrays  # what `trees` points into
    cdef Trees trees
    cdef const double* base_score
    cdef int64_t n_outputs
    cdef double steps_per_row
    cdef Walker walker
    cdef readonly Sweeper sweeper  # None until it pays
    cdef bint may_sweep
    cdef int64_t most_nodes  # in any one tree
    cdef double forgone  # the cycles that plans would have saved so far
    cdef readonly list plans  # None until they pay

    cdef int measure_trees(self, int64_t n_nodes) except -1
    cdef int fill_leaves(self, matrix, leaves, int n_threads) except -1
    cdef Predictor part(self, int64_t first, int64_t end)
    cdef bint is_dense_matrix(self, table, int64_t max_rows) noexcept
    cdef object begin(self, Job* job, matrix)
    cdef double n_columns(self) noexcept
    cdef double walk_cycles(self, const Rows* rows) noexcept
    cdef double block_cycles(self, const Rows* rows) noexcept
    cdef double sweep_cycles(self, const Job* job) noexcept
    cdef bint sweep(self, const Job* job, bint is_brief) except -1
    cdef double n_splits(self) noexcept
    cdef int run(self, const Job* job, int n_threads) except -1
    cdef int run_plans(self, const Job* job, int n_threads) except -1
