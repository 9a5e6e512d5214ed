from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from fastgbdt._core.predict_data cimport Job, Trees
from fastgbdt._core.predict_plan cimport Arena

cdef enum:
    ROWS_PER_TASK = 4

cdef struct Step:  # a node in a quarter of the space. A leaf leads to itself
    uint64_t limit  # the threshold's key, or a set's start and size
    uint32_t key  # which of the row's keys to test, and whether against a set
    uint32_t left

cdef struct Route:
    Step* steps  # for the nodes from the first tree's root on
    int64_t* depths  # of the deepest tree in each group that walks in step
    int64_t n_used
    int32_t* used  # the features that the trees test
    int32_t* place_of  # a feature's place in `used` plus one, or 0


cdef class Walker:
    cdef Route route
    cdef Arena memory
    cdef object places  # the array behind `route.place_of`
    cdef int prepare(self, const Trees* trees) except -1
    cdef int run(self, const Job* job, int n_threads) except -1
    cdef int run_briefly(self, const Job* job) except -1
