"""Bounded summaries of columns: their sorted non-zero values, all of them or a sample.

A summary is the same however the rows are divided among threads or machines.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastgbdt._core.machine cimport bit_length
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.sorting cimport Item, key_of, sort_items, value_of
from fastgbdt._core.table cimport Column, read_values

import numpy as np

cdef enum:
    TILE = 128
    MOST_COLUMNS_A_TASK = 16  # read together, since a row-major table has them in one cache line

cdef struct Job:
    const Column* columns
    int64_t n_columns, columns_a_task
    const int64_t* start   # each column's room in `values` and `counts`
    double* values
    int64_t* counts
    int64_t* sizes
    int64_t* n_nonzero
    int64_t* n_missing
    const uint32_t* priority
    const double* rates
    Item* scratch
    int64_t scratch_size


cdef void write_sorted(Job* job, int64_t j, Item* items, Item* spare, int64_t n) noexcept nogil:
    cdef double* values = job.values + job.start[j]
    cdef int64_t* counts = job.counts + job.start[j]
    cdef int64_t i, last = -1, count = 0
    cdef bint repeats
    sort_items(items, spare, n)
    for i in range(n):
        repeats = i > 0 and items[i].key == items[i - 1].key
        last += not repeats
        count = count * repeats + items[i].payload
        values[last], counts[last] = value_of(items[i].key), count
    job.sizes[j] = last + 1


cdef inline int table_bits(int64_t room) noexcept nogil:
    return bit_length(room + 2) + 1


cdef int64_t count_values(const double* values, int64_t n, Item* table, int64_t room,
                          int64_t n_distinct) noexcept nogil:
    """Add values to a hash table. Returns how many it holds, or -1 past `room`."""
    cdef int bits = table_bits(room)
    cdef uint64_t key, place, mask = (1ULL << bits) - 1
    cdef int64_t i
    for i in range(n):
        key = key_of(values[i] if values[i] == values[i] else 0)
        place = ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
        while table[place].key != key:
            if table[place].payload == 0:
                table[place].key = key
                n_distinct += key != key_of(0)
                if n_distinct > room:
                    return -1
            else:
                place = (place + 1) & mask
        table[place].payload += 1
    return n_distinct


cdef void tally_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t first = index * job.columns_a_task
    cdef int64_t end = min(first + job.columns_a_task, job.n_columns)
    cdef int64_t i, j, n, room, n_zero, n_missing, longest = 0, start = 0
    cdef Item* tables = job.scratch + slot * job.columns_a_task * job.scratch_size
    cdef Item* table
    cdef double[TILE] values
    for j in range(first, end):
        room = job.start[j + 1] - job.start[j]
        memset(tables + (j - first) * job.scratch_size, 0, sizeof(Item) << table_bits(room))
        longest = max(longest, job.columns[j].size)
    while start < longest:
        for j in range(first, end):
            n = min(<int64_t>TILE, job.columns[j].size - start)
            if n <= 0:
                continue
            read_values(&job.columns[j], start, n, values)
            n_zero = n_missing = 0
            for i in range(n):
                n_zero += values[i] == 0
                n_missing += values[i] != values[i]
            job.n_nonzero[j] += n - n_zero - n_missing
            job.n_missing[j] += n_missing
            if job.sizes[j] >= 0:
                job.sizes[j] = count_values(values, n, tables + (j - first) * job.scratch_size,
                                            job.start[j + 1] - job.start[j], job.sizes[j])
        start += TILE
    for j in range(first, end):
        if job.sizes[j] > 0:
            table, n = tables + (j - first) * job.scratch_size, 0
            for i in range(1LL << table_bits(job.start[j + 1] - job.start[j])):
                table[n] = table[i]
                n += (table[i].payload != 0) & (table[i].key != key_of(0))
            write_sorted(job, j, table, table + n, n)


cdef void sample_task(void* context, int64_t j, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef const Column* column = &job.columns[j]
    cdef const int32_t* rows = <const int32_t*>column.rows
    cdef Item* items = job.scratch + slot * job.scratch_size
    cdef int64_t i, n_chosen, start = 0, n = 0, room = job.start[j + 1] - job.start[j]
    cdef uint64_t limit = <uint64_t>(job.rates[j] * 4294967296.0)
    cdef int64_t[TILE] chosen
    cdef double[TILE] values
    while start < column.size:
        n_chosen = 0
        for i in range(start, min(start + TILE, column.size)):
            chosen[n_chosen] = i
            n_chosen += job.priority[rows[i] if rows else i] < limit
        if n_chosen == TILE:
            read_values(column, start, TILE, values)
        else:
            for i in range(n_chosen):
                read_values(column, chosen[i], 1, &values[i])
        for i in range(n_chosen):
            items[n] = Item(key_of(values[i]), 1)
            n += (values[i] != 0) & (values[i] == values[i]) & (n < room)
        start += TILE
    write_sorted(job, j, items, items + n, n)


cdef tuple prepare(Job* job, const Column[::1] columns, room):
    """Point the job at new output arrays: starts, sizes, values and counts."""
    start = np.concatenate([[0], np.cumsum(room)]).astype(np.int64)
    cdef int64_t[::1] starts = start, sizes = np.zeros(len(start), np.int64)
    cdef double[::1] values = np.empty(start.max() + 1)
    cdef int64_t[::1] counts = np.empty(start.max() + 1, np.int64)
    job.columns, job.n_columns, job.start = &columns[0], columns.shape[0], &starts[0]
    job.sizes, job.values, job.counts = &sizes[0], &values[0], &counts[0]
    return start[: len(room)], sizes.base[: len(room)], values.base, counts.base


def tally(columns, int64_t limit, int n_threads):
    """Count each distinct value; a column with over `limit` gets size -1.

    Also returns how many values of each column are non-zero, and how many missing.
    """
    cdef Job job
    summary = prepare(&job, columns, np.minimum(columns["size"], limit))
    cdef int64_t[:, ::1] totals = np.zeros((2, job.n_columns), np.int64)
    job.n_nonzero, job.n_missing = &totals[0, 0], &totals[1, 0]
    job.columns_a_task = min(max(job.n_columns // (2 * n_threads), 1), <int>MOST_COLUMNS_A_TASK)
    job.scratch_size = 1LL << table_bits(min(columns["size"].max(), limit))
    cdef int64_t[::1] scratch = np.empty(2 * n_threads * job.columns_a_task * job.scratch_size,
                                         np.int64)
    job.scratch = <Item*>&scratch[0]
    with nogil:
        parallel_for(tally_task, &job, (job.n_columns - 1) // job.columns_a_task + 1, n_threads)
    return summary, totals.base


def sample(columns, const uint32_t[::1] priority, const double[::1] rates, room, int n_threads):
    """Count the values in the rows whose priority is within each column's rate."""
    cdef Job job
    summary = prepare(&job, columns, room)
    job.priority, job.rates, job.scratch_size = &priority[0], &rates[0], 2 * room.max() + 1
    cdef int64_t[::1] scratch = np.empty(2 * n_threads * job.scratch_size, np.int64)
    job.scratch = <Item*>&scratch[0]
    with nogil:
        parallel_for(sample_task, &job, job.n_columns, n_threads)
    return summary
