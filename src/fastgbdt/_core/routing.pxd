from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from fastgbdt._core.growing cimport Bud, Growth, Split
from fastgbdt._core.table cimport Column, Feature

cdef struct Router:
    const Feature* feature
    const Column* column
    const Split* split
    uint8_t[256] sides  # of each code, when the feature has a byte for each row

cdef void open_router(const Growth* growth, const Bud* bud, Router* router) noexcept nogil
# Of the rows in one tile of a mask, those that go right.
cdef void route_tile(const Router* router, const uint64_t* mask, int64_t first_word,
                     int64_t n_words, uint64_t* right) noexcept nogil
# Put a list's left rows before its right ones, each still rising. Returns how many go left.
cdef int64_t part_list(const Router* router, int32_t* rows, int64_t n,
                       int32_t* spare) noexcept nogil
# Write `left` or `right` at each listed row.
cdef void mark_list(const Router* router, int32_t* rows, int64_t n, int32_t left, int32_t right,
                    int32_t* out) noexcept nogil
