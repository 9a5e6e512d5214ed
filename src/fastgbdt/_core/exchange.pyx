"""The grower's seam between machines: the sums that it takes over all of them."""

from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport uint8_t, uint64_t

from fastgbdt._core.growing cimport counts_apart, lanes_for, spent_features

import numpy as np


cdef object as_array(void* data, int64_t n, dtype):
    return np.frombuffer(PyMemoryView_FromMemory(<char*>data, 8 * n, PyBUF_WRITE), dtype)


cdef int sum_integers(const Growth* growth, int64_t* data, int64_t n) except -1 nogil:
    if growth.peers:
        with gil:
            (<object>growth.peers).sum_integers(as_array(data, n, np.int64))
    return 0


cdef int sum_doubles(const Growth* growth, double* data, int64_t n) except -1 nogil:
    if growth.peers:
        with gil:
            own = as_array(data, n, np.float64)
            own[:] = (<object>growth.peers).sum(own)
    return 0


cdef inline void write_bins(const uint64_t* cells, const uint64_t* counts, int64_t n,
                            uint64_t* bins) noexcept nogil:
    cdef int64_t i
    bins[0] = cells[0] - (counts[0] if counts else 0)
    for i in range(1, n):
        bins[i] = cells[i] - cells[i - 1] - (counts[i] - counts[i - 1] if counts else 0)


cdef inline void read_bins(uint64_t* cells, const uint64_t* counts, int64_t n,
                           const uint64_t* bins) noexcept nogil:
    cdef uint64_t running = 0
    cdef int64_t i
    for i in range(n):
        running += bins[i]
        cells[i] = running + (counts[i] if counts else 0)


cdef int64_t* copy_histogram(const Growth* growth, const Pair* pair, int64_t* message,
                             bint outward) noexcept nogil:
    """Returns the message's end. It holds each bin's own sums, as small numbers pack well.

    For the same reason, a count that has a lane to itself is taken out of the packed lanes.
    """
    cdef int64_t lane, j, start, n, n_lanes = lanes_for(growth, pair)
    cdef const uint8_t* spent = spent_features(growth, pair.built)
    cdef uint64_t* counts = NULL
    cdef uint64_t* cells
    for lane in range(n_lanes - 1, -1, -1):  # the count first, as the others need it
        cells = <uint64_t*>pair.built.histogram + lane * growth.lane_stride
        for j in range(growth.table.n_features):
            start, n = growth.table.features[j].cell_start, growth.table.features[j].n_bins
            if spent[j]:
                continue
            if outward:
                write_bins(cells + start, counts + start if counts else NULL, n, <uint64_t*>message)
            else:
                read_bins(cells + start, counts + start if counts else NULL, n, <uint64_t*>message)
            message += n
        if not counts and counts_apart(growth, n_lanes):
            counts = cells
    return message


cdef int sum_histograms(const Growth* growth, const Pair* pairs, int n_pairs,
                        int64_t* message) except -1 nogil:
    cdef int64_t* end = message
    cdef int i
    for i in range(n_pairs):
        end = copy_histogram(growth, &pairs[i], end, True)
    sum_integers(growth, message, end - message)
    for i in range(n_pairs):
        message = copy_histogram(growth, &pairs[i], message, False)
    return 0
