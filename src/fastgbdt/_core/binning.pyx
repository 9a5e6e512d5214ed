"""Bin edges from summaries, and each value's bin."""

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastgbdt._core.arrays cimport address
from fastgbdt._core.grid cimport CELLS_PER_THRESHOLD, PADDED, Grid, fit_grid, rank_values
from fastgbdt._core.lanes cimport lane_sum
from fastgbdt._core.machine cimport round_up
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.table cimport (
    MOST_NEIGHBOURS, Column, Feature, code_t, midpoint, read_with_neighbours,
)

import numpy as np

cdef enum:
    TILE = 128
    MOST_ROWS_A_TASK = 1 << 17
    LEAST_ROWS_A_BIN = 16  # in a task, to repay fitting its grids
    GRID_BYTES = 1 << 21   # in a task

# A row at quantile q counts 1 + PULL / (q + REACH) times, and likewise from the top, so that bins
# narrow towards both tails: about tenfold at the last 0.1%.
cdef double TAIL_PULL = 0.01, TAIL_REACH = 0.0003

cdef struct CutJob:
    const int64_t* start
    const int64_t* sizes
    const double* values
    const int64_t* counts
    const double* zero_counts
    const double* least_side
    const double* rates
    int64_t max_bins
    bint isolate_zero
    const int64_t* edge_start
    double* edges
    int32_t* n_bins
    double* scratch
    int64_t scratch_size


cdef double cap_masses(double* masses, int64_t n, int64_t max_bins) noexcept nogil:
    """Cap each value's mass at that of a bin, since it fills just one. Returns the cap."""
    cdef double cap = lane_sum(masses, n) / max_bins
    cdef int64_t i, n_heavy, n_before = 0
    while True:
        n_heavy = 0
        for i in range(n):
            n_heavy += masses[i] >= cap
            masses[i] = min(masses[i], cap)
        if n_heavy == n_before or n_heavy >= max_bins:
            return cap
        cap = min(cap, (lane_sum(masses, n) - n_heavy * cap) / (max_bins - n_heavy))
        n_before = n_heavy


cdef void choose_cuts(const double* below, double* marks, int64_t n,
                      int64_t max_bins) noexcept nogil:
    """Set marks[i] to 1 where a bin ends with value i, and to 0 elsewhere."""
    cdef int64_t i, bins_left = max_bins
    cdef double q, here, filled = 0, half_share = 0.5 / below[n]
    for i in range(n):
        q = (below[i] + below[i + 1]) * half_share
        marks[i] = (below[i + 1] - below[i]) * (
            1 + TAIL_PULL / ((q + TAIL_REACH) * (1 - q + TAIL_REACH))
        )
    cdef double mass = cap_masses(marks, n, max_bins), left = lane_sum(marks, n)
    cdef bint ends_heavy = marks[n - 1] == mass  # then the last bin is saved for that value
    for i in range(n - 1):
        here = marks[i]
        filled += here
        marks[i] = bins_left > 1 + (ends_heavy and i < n - 2) and (
            here == mass or marks[i + 1] == mass or (filled + marks[i + 1] / 2) * bins_left > left
        )
        if marks[i]:
            left, filled, bins_left = left - filled, 0, bins_left - 1


cdef inline double tight_edge(const double* values, const double* below) noexcept nogil:
    """Next to the commoner of two values: exact search never walks a bin that holds just one."""
    if below[2] - below[1] > below[1] - below[0]:
        return nextafter(values[1], -INFINITY)
    return values[0]


cdef void cut_task(void* context, int64_t j, int slot) noexcept nogil:
    cdef CutJob* job = <CutJob*>context
    cdef double* values = job.scratch + 3 * slot * job.scratch_size
    cdef double* below = values + job.scratch_size  # the count below each value, then the total
    cdef double* marks = below + job.scratch_size
    cdef double* edges = job.edges + job.edge_start[j]
    # Exact search must part the rows that a sample missed too, and they may lie anywhere.
    cdef bint misses_rows = job.isolate_zero and job.rates[j] < 1
    cdef double zeros = max(job.zero_counts[j] * job.rates[j], <double>misses_rows), total = 0
    cdef int64_t i, n = 0, n_edges = 0, end = job.start[j] + job.sizes[j]
    for i in range(job.start[j], end + 1):
        if zeros > 0 and (i == end or job.values[i] > 0):
            values[n], below[n], total, zeros = 0, total, total + zeros, 0
            n += 1
        if i < end:
            values[n], below[n], total = job.values[i], total, total + job.counts[i]
            n += 1
    below[n] = total
    if n > job.max_bins:
        choose_cuts(below, marks, n, job.max_bins)
    if misses_rows and values[0] == 0:
        edges[0], n_edges = nextafter(0, -1), 1
    for i in range(n - 1):
        if job.isolate_zero and (values[i] == 0 or values[i + 1] == 0):
            edges[n_edges] = 0 if values[i] == 0 else nextafter(0, -1)
            n_edges += 1
        elif ((n <= job.max_bins or marks[i])
              and min(below[i + 1], total - below[i + 1]) >= job.least_side[j]):
            edges[n_edges] = (tight_edge(values + i, below + i) if misses_rows
                              else midpoint(values[i], values[i + 1]))
            n_edges += 1
    if misses_rows and values[n - 1] == 0:
        edges[n_edges] = 0
        n_edges += 1
    edges[n_edges] = INFINITY
    job.n_bins[j] = n_edges + 1


def cut(summary, const double[::1] zero_counts, const double[::1] least_side,
        const double[::1] rates, int64_t max_bins, bint isolate_zero, int n_threads):
    """Each column's number of bins, and all the bins' upper edges, column after column.

    The summary holds the share `rates` of each column. An edge with a count under `least_side` on
    one side is left out. `isolate_zero` adds up to two edges, tight around zero.
    """
    cdef const int64_t[::1] start = summary[0], sizes = summary[1], counts = summary[3]
    cdef const double[::1] values = summary[2]
    room = np.minimum(summary[1] + 3, max_bins + 2)
    cdef int64_t[::1] edge_start = room.cumsum() - room
    cdef double[::1] edges = np.full(room.sum(), np.nan)
    cdef int32_t[::1] n_bins = np.empty(len(room), np.int32)
    cdef int64_t scratch_size = summary[1].max() + 2
    cdef double[::1] scratch = np.empty(3 * n_threads * scratch_size)
    cdef CutJob job = CutJob(&start[0], &sizes[0], &values[0], &counts[0], &zero_counts[0],
                             &least_side[0], &rates[0], max_bins, isolate_zero, &edge_start[0],
                             &edges[0], &n_bins[0], &scratch[0], scratch_size)
    with nogil:
        parallel_for(cut_task, &job, sizes.shape[0], n_threads)
    return n_bins.base, edges.base[~np.isnan(edges.base)]


cdef struct BinJob:
    const Column* columns
    const Feature* features
    const double* edges
    int64_t n_features, columns_a_task, rows_a_task, n_row_runs
    char* scratch
    int64_t scratch_size  # for one column


cdef void open_grid(const BinJob* job, const Feature* feature, Grid* grid,
                    double* edges) noexcept nogil:
    """Its cells follow the padded edges."""
    cdef int64_t i, n = feature.n_ordered
    for i in range(PADDED * n):
        edges[i] = job.edges[feature.cell_start + i] if i < n else INFINITY
    fit_grid(grid, edges, max(n - 1, 1), <uint16_t*>(edges + PADDED * n))


cdef inline void write_codes(const uint32_t* ranks, int64_t n, uint32_t missing,
                             code_t* codes) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        codes[i] = <code_t>min(ranks[i], missing)


cdef void bin_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef BinJob* job = <BinJob*>context
    cdef int64_t j, n, first = index // job.n_row_runs * job.columns_a_task
    cdef int64_t n_columns = min(job.columns_a_task, job.n_features - first)
    cdef int64_t start = index % job.n_row_runs * job.rows_a_task, end = 0
    cdef char* scratch = job.scratch + slot * job.columns_a_task * job.scratch_size
    cdef const Column* columns = job.columns + first
    cdef const Feature* feature
    cdef Grid[MOST_NEIGHBOURS] grids
    cdef double[TILE] values
    cdef uint32_t[TILE] ranks
    for j in range(n_columns):
        if columns[j].size > start:
            open_grid(job, &job.features[first + j], &grids[j],
                      <double*>(scratch + j * job.scratch_size))
            end = max(end, min(start + job.rows_a_task, columns[j].size))
    while start < end:
        for j in range(n_columns):
            feature, n = &job.features[first + j], min(<int64_t>TILE, columns[j].size - start)
            if n <= 0:
                continue
            read_with_neighbours(columns, n_columns, j, start, n, values)
            rank_values(grids[j], <double*>(scratch + j * job.scratch_size), &values[0], n, ranks)
            if feature.code_size == 1:
                write_codes(ranks, n, feature.n_ordered, <uint8_t*>feature.codes + start)
            else:
                write_codes(ranks, n, feature.n_ordered, <uint16_t*>feature.codes + start)
        start += TILE


def assign_bins(columns, features, const double[::1] edges, int n_threads):
    """Write the bin of each stored value to its feature's `codes`."""
    cdef int64_t n_rows = columns["size"].max(), most_bins = features["n_ordered"].max()
    cdef BinJob job
    job.columns, job.features = <Column*>address(columns), <Feature*>address(features)
    job.edges, job.n_features = &edges[0], len(features)
    job.scratch_size = round_up(most_bins * (8 * PADDED + 2 * CELLS_PER_THRESHOLD) + 2, 64)
    job.columns_a_task = min(GRID_BYTES // job.scratch_size + 1, <int64_t>MOST_NEIGHBOURS)
    cdef int64_t n_column_runs = (job.n_features - 1) // job.columns_a_task + 1
    job.columns_a_task = (job.n_features - 1) // n_column_runs + 1
    job.rows_a_task = n_rows * n_column_runs // (4 * n_threads)
    job.rows_a_task = round_up(max(min(job.rows_a_task, <int64_t>MOST_ROWS_A_TASK),
                                   LEAST_ROWS_A_BIN * most_bins), TILE)
    job.n_row_runs = n_rows // job.rows_a_task + 1
    scratch = np.empty(n_threads * job.columns_a_task * job.scratch_size, np.uint8)
    job.scratch = address(scratch)
    with nogil:
        parallel_for(bin_task, &job, n_column_runs * job.n_row_runs, n_threads)
