"""Random draws for rows: each a hash of a seed and the row's position."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from fastgbdt._core.hashing cimport mix
from fastgbdt._core.pool cimport parallel_for

import numpy as np

cdef enum:
    ROWS_A_TASK = 4096

cdef struct Draw:
    uint8_t* in_sample
    const int64_t* row_ids
    int64_t n_rows
    uint64_t seed, limit


cdef void draw_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Draw job = (<Draw*>context)[0]
    cdef int64_t row
    for row in range(index * ROWS_A_TASK, min((index + 1) * ROWS_A_TASK, job.n_rows)):
        job.in_sample[row] = mix(job.seed, job.row_ids[row] if job.row_ids else row) < job.limit


cdef int check_length(const int64_t[::1] row_ids, int64_t n_rows) except -1:
    if row_ids is not None and row_ids.shape[0] != n_rows:
        raise ValueError("There must be an id for each row.")
    return 0


def draw_rows(int64_t n_rows, const int64_t[::1] row_ids, double fraction, uint64_t seed,
              int n_threads):
    """Whether each row is in the sample, and a spare so that the array is never empty."""
    check_length(row_ids, n_rows)
    cdef uint8_t[::1] in_sample = np.empty(n_rows + 1, np.uint8)
    cdef Draw job = Draw(&in_sample[0], NULL, n_rows, seed, <uint64_t>(fraction * 2.0 ** 64))
    if row_ids is not None and n_rows:
        job.row_ids = &row_ids[0]
    with nogil:
        parallel_for(draw_task, &job, (n_rows - 1) // ROWS_A_TASK + 1, n_threads)
    return in_sample.base


def derive_seed(uint64_t seed, uint64_t purpose):
    return mix(seed, purpose)


def row_priorities(int64_t n_rows, const int64_t[::1] row_ids, uint64_t seed):
    """A uniform 32-bit draw for each row, and a spare so that the array is never empty."""
    check_length(row_ids, n_rows)
    cdef uint32_t[::1] priority = np.zeros(n_rows + 1, np.uint32)
    cdef int64_t i
    with nogil:
        for i in range(n_rows):
            priority[i] = mix(seed, i if row_ids is None else row_ids[i]) >> 32
    return priority.base


def row_hashes(const int64_t[:] row_ids, uint64_t seed):
    """64 bits for each row. No two rows tie."""
    cdef uint64_t[::1] hashes = np.empty(row_ids.shape[0], np.uint64)
    cdef int64_t i
    with nogil:
        for i in range(row_ids.shape[0]):
            hashes[i] = mix(seed, row_ids[i])
    return hashes.base
