"""Sorts each column once for exact search: first into its bins, then within each."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.sorting cimport Item, key_of, sort_items, value_of
from fastgbdt._core.table cimport Column, Feature, Slice, code_t, read_values

import numpy as np

cdef enum:
    TILE = 512

cdef struct Job:
    const Column* columns
    Feature* features
    Slice* slices
    Item* scratch
    int64_t scratch_size


cdef inline void fill_slices(const Column* column, const code_t* bins, int n_bins, Slice* slices,
                             Item* items) noexcept nogil:
    cdef const int32_t* rows = <const int32_t*>column.rows
    cdef int64_t i, n, start = 0
    cdef Slice* slice
    cdef double[TILE] values
    for i in range(column.size):
        slices[bins[i]].size += 1
    for i in range(n_bins):
        slices[i].start, start = start, start + slices[i].size
        slices[i].size = 0
    start = 0
    while start < column.size:
        n = min(<int64_t>TILE, column.size - start)
        read_values(column, start, n, values)
        for i in range(start, start + n):
            slice = &slices[bins[i]]
            items[slice.start + slice.size] = Item(key_of(values[i - start]),
                                                   rows[i] if rows else i)
            slice.size += 1
        start += n


cdef void presort_task(void* context, int64_t j, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Feature* feature = &job.features[j]
    cdef const Column* column = &job.columns[j]
    cdef Slice* slices = job.slices + feature.cell_start
    cdef uint32_t* sorted_rows = <uint32_t*>feature.sorted_rows
    cdef Item* items = job.scratch + 2 * slot * job.scratch_size
    cdef Item* run
    cdef int64_t b, i, n, n_kept = 0
    if not sorted_rows:
        return
    if feature.code_size == 1:
        fill_slices(column, <const uint8_t*>feature.codes, feature.n_bins, slices, items)
    else:
        fill_slices(column, <const uint16_t*>feature.codes, feature.n_bins, slices, items)
    for b in range(feature.n_ordered):
        run, n = items + slices[b].start, slices[b].size
        sort_items(run, items + job.scratch_size, n)
        slices[b] = Slice(n_kept, 0, value_of(run[0].key) if n else 0)
        if n and run[0].key != run[n - 1].key:
            for i in range(n):
                sorted_rows[n_kept + i] = <uint32_t>run[i].payload | (
                    <uint32_t>(i > 0 and run[i].key != run[i - 1].key) << 31
                )
            slices[b].size = n
            n_kept += n
    slices[feature.n_bins - 1].size *= feature.n_bins == feature.n_ordered


def presort(columns, Feature[::1] features, Slice[::1] slices, int n_threads):
    """Fill the zeroed `slices`, and `sorted_rows` of each feature that has them.

    Zero must have a bin to itself, because a sparse column does not list its rows.
    """
    cdef const Column[::1] view = columns
    cdef int64_t longest = columns["size"].max() + 1
    n_threads = min(n_threads, features.shape[0])
    cdef int64_t[::1] scratch = np.empty(4 * n_threads * longest, np.int64)
    cdef Job job = Job(&view[0], &features[0], &slices[0], <Item*>&scratch[0], longest)
    with nogil:
        parallel_for(presort_task, &job, features.shape[0], n_threads)
