from libc.stdint cimport int32_t, int64_t, uint8_t

from fastgbdt._core.predict_data cimport Job
from fastgbdt._core.predict_plan cimport Arena, Plan

cdef extern from "predict_vectors.h" nogil:
    void look_up_bytes(const uint8_t* table, const uint8_t* places, uint8_t* out)
    enum:
        LOOKS_UP_BYTES

cdef enum:
    ABREAST = 128  # trees; two vectors of them, so that one need not wait for the other
    MOST_KEYS = 128
    MOST_LEAVES = 256
    MOST_TREES = 16_384

cdef struct Rung:  # one split of each of some trees, as in `Split`
    uint8_t[ABREAST] key  # its top bit is set where missing values go left
    uint8_t[ABREAST] limit
    uint8_t[ABREAST] first
    uint8_t[ABREAST] middle

cdef struct Seat:  # of a tree
    const double* leaf_values
    int32_t place  # among the trees by falling size, so that those abreast end together


cdef class Sweeper:
    cdef Plan plan
    cdef Arena memory
    cdef Rung* rungs
    cdef int64_t* n_rungs  # for each run of trees abreast
    cdef Seat* seats
    cdef int64_t total_rungs
    cdef bint prepare(self, Plan plan) except -1
    cdef int seat_trees(self) except -1
    cdef void run(self, const Job* job) noexcept nogil
