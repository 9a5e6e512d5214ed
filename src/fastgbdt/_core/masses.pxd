# Masses are the totals of a round's derivatives, from which the grower sets its scales.

from libc.stdint cimport int64_t
from libc.string cimport memset

from fastgbdt._core.lanes cimport lane_sum, lane_sum_of

cdef enum:
    CHUNK = 2048  # floating-point sums run over fixed chunks, so threads do not change them

cdef struct Mass:  # of one output
    double g, abs_g, h


cdef inline bint is_substantial(double mass) noexcept nogil:
    """Whether a range of integers can be divided by it without overflow."""
    return mass > 1e-280


cdef inline void weigh_chunk(const double* residual, const double* curvature, const double* weight,
                             int64_t n_outputs, int64_t n_rows, int64_t chunk,
                             Mass* masses) noexcept nogil:
    """Fills its row of `masses` (chunks, outputs). Without curvatures, H sums the weights."""
    cdef int64_t k, start = chunk * CHUNK, n = min(<int64_t>CHUNK, n_rows - start)
    cdef const double* g
    cdef const double* h
    for k in range(n_outputs):
        g, h = residual + k * n_rows + start, curvature + k * n_rows if curvature else weight
        masses[chunk * n_outputs + k] = Mass(lane_sum(g, n), lane_sum_of(g, n, 1),
                                             lane_sum(h + start, n) if h else n)


cdef inline void add_chunks(const double* partials, int64_t n_chunks, int64_t n,
                            double* total) noexcept nogil:
    cdef int64_t chunk, i
    memset(total, 0, n * sizeof(double))
    for chunk in range(n_chunks):
        for i in range(n):
            total[i] += partials[chunk * n + i]
