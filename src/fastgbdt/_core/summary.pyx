"""Bounded summaries of columns: their sorted non-zero values, all of them or a sample.

A summary is the same however the rows are divided among threads or machines.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._core.arrays cimport NPY_INT64, doubles, import_array, packed
from fastgbdt._core.machine cimport bit_length, prefetch
from fastgbdt._core.masks cimport TILE_WORDS, find_byte, list_tile
from fastgbdt._core.numbers cimport Kind, number_at
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.sorting cimport Item, key_of, sort_items, value_of
from fastgbdt._core.table cimport MOST_NEIGHBOURS, Column, read_with_neighbours

import numpy as np

import_array()

cdef enum:
    TILE = 128

cdef struct Run:  # one column of a summary
    const double* values
    const int64_t* counts
    int64_t size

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


cdef inline int64_t list_flags(uint8_t* flags, int64_t n, int32_t* places) noexcept nogil:
    """Where the first n are 1. `flags` has room for whole words of them."""
    cdef uint64_t[TILE_WORDS] bits
    memset(flags + n, 0, -n & 63)
    find_byte(flags, (n + 63) // 64, 1, bits)
    return list_tile(bits, 0, (n + 63) // 64, places)


cdef int64_t count_values(const double* values, int64_t n, Item* table, int64_t room,
                          int64_t n_distinct) noexcept nogil:
    """Add the non-zero numbers to a hash table. Returns how many it holds, or -1 past `room`."""
    cdef int bits = table_bits(room)
    cdef uint64_t key, place, mask = (1ULL << bits) - 1
    cdef uint8_t[TILE] is_nonzero
    cdef int32_t[TILE] places
    cdef int64_t i
    for i in range(n):
        is_nonzero[i] = fabs(values[i]) > 0
    for i in range(list_flags(is_nonzero, n, places)):
        key = key_of(values[places[i]])
        place = ((key ^ (key >> 32)) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
        while table[place].key != key:
            if table[place].payload == 0:
                table[place].key = key
                n_distinct += 1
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
    cdef int64_t[MOST_NEIGHBOURS] sizes, nonzero, missing  # other threads write beside the job's
    for j in range(first, end):
        room = job.start[j + 1] - job.start[j]
        sizes[j - first] = nonzero[j - first] = missing[j - first] = 0
        memset(tables + (j - first) * job.scratch_size, 0, sizeof(Item) << table_bits(room))
        longest = max(longest, job.columns[j].size)
    while start < longest:
        for j in range(first, end):
            n = min(<int64_t>TILE, job.columns[j].size - start)
            if n <= 0:
                continue
            read_with_neighbours(job.columns + first, end - first, j - first, start, n, values)
            n_zero = n_missing = 0
            for i in range(n):
                n_zero += values[i] == 0
                n_missing += values[i] != values[i]
            nonzero[j - first] += n - n_zero - n_missing
            missing[j - first] += n_missing
            if sizes[j - first] >= 0 and n_zero + n_missing < n:
                sizes[j - first] = count_values(values, n, tables + (j - first) * job.scratch_size,
                                                job.start[j + 1] - job.start[j], sizes[j - first])
        start += TILE
    for j in range(first, end):
        job.sizes[j], job.n_nonzero[j] = sizes[j - first], nonzero[j - first]
        job.n_missing[j] = missing[j - first]
        if job.sizes[j] > 0:
            table, n = tables + (j - first) * job.scratch_size, 0
            for i in range(1LL << table_bits(job.start[j + 1] - job.start[j])):
                table[n] = table[i]
                n += table[i].payload != 0
            write_sorted(job, j, table, table + n, n)


cdef void sample_task(void* context, int64_t j, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef const Column* column = &job.columns[j]
    cdef const int32_t* rows = <const int32_t*>column.rows
    cdef Item* items = job.scratch + slot * job.scratch_size
    cdef int64_t i, n_seen, n_chosen, start = 0, n = 0, room = job.start[j + 1] - job.start[j]
    cdef const uint32_t* priority = job.priority
    cdef uint64_t limit = <uint64_t>(job.rates[j] * 4294967296.0)
    cdef const char* first
    cdef uint8_t[64 * TILE_WORDS] is_chosen
    cdef int32_t[64 * TILE_WORDS] chosen
    cdef double value
    while start < column.size:
        n_seen = min(column.size - start, 64 * TILE_WORDS)
        first = <const char*>column.data + start * column.stride
        for i in range(n_seen):
            is_chosen[i] = priority[rows[start + i] if rows else start + i] < limit
        n_chosen = list_flags(is_chosen, n_seen, chosen)
        for i in range(n_chosen):
            prefetch(first + chosen[min(i + 32, n_chosen - 1)] * column.stride)
            value = number_at(first + chosen[i] * column.stride, <Kind>column.kind)
            items[n] = Item(key_of(value), 1)
            n += (fabs(value) > 0) & (n < room)
        start += n_seen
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
    job.columns_a_task = min(max(job.n_columns // (2 * n_threads), 1), <int>MOST_NEIGHBOURS)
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


cdef int64_t merge_runs(Run a, Run b, double* values, int64_t* counts) noexcept nogil:
    cdef int64_t takes_a, takes_b, i = 0, j = 0, n = 0
    while i < a.size and j < b.size:
        takes_a, takes_b = a.values[i] <= b.values[j], b.values[j] <= a.values[i]
        values[n] = min(a.values[i], b.values[j])
        counts[n] = takes_a * a.counts[i] + takes_b * b.counts[j]
        i, j, n = i + takes_a, j + takes_b, n + 1
    if j < b.size:
        a, i = b, j
    memcpy(values + n, a.values + i, 8 * (a.size - i))
    memcpy(counts + n, a.counts + i, 8 * (a.size - i))
    return n + a.size - i


cdef Run run_of(summary, int64_t j) except *:
    cdef int64_t start = (<int64_t*>packed(summary[0], NPY_INT64))[j]
    return Run(doubles(summary[2]) + start, <int64_t*>packed(summary[3], NPY_INT64) + start,
               max((<int64_t*>packed(summary[1], NPY_INT64))[j], 0))


def merge(first, second):
    """One summary of the rows of two, with no unused room. A size of -1 counts as 0."""
    cdef int64_t j, n = 0, room = np.maximum([first[1], second[1]], 0).sum() + 1
    cdef int64_t[::1] start = np.empty_like(first[1]), sizes = np.empty_like(first[1])
    cdef double[::1] values = np.empty(room)
    cdef int64_t[::1] counts = np.empty(room, np.int64)
    for j in range(sizes.shape[0]):
        start[j] = n
        sizes[j] = merge_runs(run_of(first, j), run_of(second, j), &values[n], &counts[n])
        n += sizes[j]
    return start.base, sizes.base, values.base[: n + 1], counts.base[: n + 1]
