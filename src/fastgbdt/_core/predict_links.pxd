from libc.stdint cimport int64_t

from fastgbdt._core.arrays cimport Strided

cdef enum Formula:
    IDENTITY, EXP, SIGMOID, DOUBLE_SIGMOID, SOFTMAX, LIKELIEST

# Fills the same rows of a result from `Link.new_result`. Each row's scores may lie in its own row.
cdef void link_rows(Formula formula, const Strided* scores, int64_t first, int64_t n_rows,
                    char* result) noexcept nogil


cdef class Link:
    cdef Formula formula
    cdef bint flat, sorts
    cdef object classes
    cdef int64_t width(self, int64_t n_outputs) except -1
    cdef object new_result(self, int64_t n_rows, int64_t width)
    cdef object conclude(self, result)
