"""Rearranges binned columns so that histograms take fewer steps."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

from fastgbdt._core.arrays cimport address
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.table cimport Feature, code_t, stored_code

import numpy as np

cdef enum:
    ROWS_A_TASK = 4096
    TILE = 256

cdef struct PairJob:
    uint8_t* codes
    const uint8_t* bins
    int64_t n_rows, n_bins
    uint8_t* table


cdef void mark_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef PairJob job = (<PairJob*>context)[0]
    cdef int64_t i, pair
    for i in range(index * ROWS_A_TASK, min((index + 1) * ROWS_A_TASK, job.n_rows)):
        pair = job.codes[i] * job.n_bins + job.bins[i]
        if not job.table[pair]:  # reading first keeps the cache line shared between threads
            job.table[pair] = 1


cdef void recode_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef PairJob job = (<PairJob*>context)[0]
    cdef int64_t i
    for i in range(index * ROWS_A_TASK, min((index + 1) * ROWS_A_TASK, job.n_rows)):
        job.codes[i] = job.table[job.codes[i] * job.n_bins + job.bins[i]]


def join(uint8_t[::1] codes, int n_codes, const uint8_t[::1] bins, int n_bins, int most,
         int n_threads):
    """Recode `codes` in place to stand for (code, bin) pairs, if at most `most` pairs occur.

    Returns each new code's `code * n_bins + bin`, or None.
    """
    seen = np.zeros(n_codes * n_bins, np.uint8)
    cdef uint8_t[::1] table = seen
    cdef PairJob job = PairJob(&codes[0], &bins[0], codes.shape[0], n_bins, &table[0])
    cdef int64_t n_tasks = (job.n_rows - 1) // ROWS_A_TASK + 1
    mark_task(&job, 0, 0)  # most failures show at once
    if n_tasks > 1 and np.count_nonzero(seen) <= most:
        with nogil:
            parallel_for(mark_task, &job, n_tasks, n_threads)
    pairs = seen.nonzero()[0]
    if len(pairs) > most:
        return None
    seen[pairs] = np.arange(len(pairs))
    with nogil:
        parallel_for(recode_task, &job, n_tasks, n_threads)
    return pairs


cdef struct BlockJob:
    const size_t* columns
    int64_t n_columns, n_rows, code_size
    void* block


cdef inline void copy_rows(code_t* block, BlockJob* job, int64_t start) noexcept nogil:
    """Eight columns at a time, which the compiler can turn with vector shuffles."""
    cdef int64_t i, j, first = 0, width = job.n_columns, n = min(job.n_rows - start, <int64_t>TILE)
    cdef const code_t* columns[8]
    cdef code_t[8 * TILE] turned
    while first < width:
        first = max(min(first, width - 8), 0)  # the last eight overlap those before
        for j in range(8):
            columns[j] = <const code_t*>job.columns[min(first + j, width - 1)] + start
        for i in range(n):
            for j in range(8):
                turned[8 * i + j] = columns[j][i]
        for i in range(n):
            if (n - i) * width >= 8:  # in a narrower row, the next overwrites what is too much
                memcpy(block + (start + i) * width + first, turned + 8 * i, 8 * sizeof(code_t))
            else:
                memcpy(block + (start + i) * width, turned + 8 * i, width * sizeof(code_t))
        first += 8


cdef void interleave_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef BlockJob* job = <BlockJob*>context
    cdef int64_t tile
    for tile in range(ROWS_A_TASK // TILE):
        if job.code_size == 1:
            copy_rows(<uint8_t*>job.block, job, index * ROWS_A_TASK + tile * TILE)
        else:
            copy_rows(<uint16_t*>job.block, job, index * ROWS_A_TASK + tile * TILE)


def interleave(columns, block, int n_threads):
    """Write columns of one dtype to a flat block, row by row."""
    cdef size_t[::1] addresses = np.array([<size_t>address(one) for one in columns], np.uintp)
    cdef BlockJob job = BlockJob(&addresses[0], len(columns), len(columns[0]),
                                 columns[0].itemsize, address(block))
    with nogil:
        parallel_for(interleave_task, &job, job.n_rows // ROWS_A_TASK + 1, n_threads)


def spread_codes(const Feature[::1] feature, code_t[::1] codes):
    """Write one sparse feature's codes at their rows."""
    cdef int64_t i
    for i in range(feature[0].n_codes):
        codes[(<const int32_t*>feature[0].code_rows)[i]] = <code_t>stored_code(&feature[0], i)


def to_rows(const Feature[::1] features, int64_t n_rows):
    """Sparse features row by row: each row's start, and its values' raw cells."""
    cdef int64_t[::1] cursor = np.zeros(n_rows + 2, np.int64)
    cdef int64_t i, j
    cdef const int32_t* rows
    with nogil:
        for j in range(features.shape[0]):
            rows = <const int32_t*>features[j].code_rows
            for i in range(features[j].n_codes):
                cursor[rows[i] + 2] += 1
        for i in range(n_rows):
            cursor[i + 2] += cursor[i + 1]
    cdef uint32_t[::1] cells = np.empty(cursor[n_rows + 1] + 1, np.uint32)
    with nogil:
        for j in range(features.shape[0]):
            rows = <const int32_t*>features[j].code_rows
            for i in range(features[j].n_codes):
                cells[cursor[rows[i] + 1]] = features[j].raw_start + stored_code(&features[j], i)
                cursor[rows[i] + 1] += 1
    return cursor.base, cells.base
