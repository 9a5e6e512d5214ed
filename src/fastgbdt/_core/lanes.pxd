# Sums that vectorise and still round alike everywhere: element i always goes to lane i % LANES.

from libc.stdint cimport int64_t

cdef enum:
    LANES = 16
    TILE = 256  # rows handled at a time, so that every pass after the first stays in L1


cdef inline double lane_sum(const double* values, int64_t n) noexcept nogil:
    cdef double[LANES] lanes
    cdef int64_t group, i
    cdef double total = 0
    if n >= LANES:
        for i in range(LANES):
            lanes[i] = 0
        for group in range(n // LANES):
            for i in range(LANES):
                lanes[i] += values[group * LANES + i]
        for i in range(LANES // 4):
            total += (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12])
    for i in range(n - n % LANES, n):
        total += values[i]
    return total


cdef inline void multiply(double* values, const double* factors, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        values[i] *= factors[i]
