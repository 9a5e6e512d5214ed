# Sums that vectorise and still round alike everywhere: element i always goes to lane i % LANES.

from libc.math cimport fabs
from libc.stdint cimport int64_t

cdef enum:
    LANES = 16
    TILE = 256  # rows handled at a time, so that every pass after the first stays in L1


cdef inline double raised(double x, int power) noexcept nogil:
    return x if power == 0 else fabs(x) if power == 1 else x * x


cdef inline double lane_sum_of(const double* values, int64_t n, int power) noexcept nogil:
    """The sum of x (power 0), |x| (1) or x^2 (2)."""
    cdef double[LANES] lanes
    cdef int64_t group, i
    cdef double total = 0
    if n >= LANES:
        for i in range(LANES):
            lanes[i] = 0
        for group in range(n // LANES):
            for i in range(LANES):
                lanes[i] += raised(values[group * LANES + i], power)
        for i in range(LANES // 4):
            total += (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12])
    for i in range(n - n % LANES, n):
        total += raised(values[i], power)
    return total


cdef inline double lane_sum(const double* values, int64_t n) noexcept nogil:
    return lane_sum_of(values, n, 0)


cdef inline void multiply(double* values, const double* factors, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        values[i] *= factors[i]
