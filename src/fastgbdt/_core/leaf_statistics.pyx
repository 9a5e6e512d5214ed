"""Weighted quantiles and sums of the rows in each leaf."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint64_t

from fastgbdt._core.elementary cimport clip_
from fastgbdt._core.hashing cimport mix
from fastgbdt._core.lanes cimport TILE, lane_sum, multiply
from fastgbdt._core.pool cimport parallel_for

import numpy as np

cdef enum:
    MIN_ROWS_PER_THREAD = 4096
    COUNTER_PADDING = 16  # keeps two threads' counters out of one cache line

# A cumulative weight this close to its goal has reached it: 0.1 + 0.7 must reach 0.8.
cdef double ROUNDING = 1e-12

cdef struct Rows:
    int64_t n
    double* value
    double* weight  # NULL when all are 1

cdef struct Job:
    int64_t n_rows, n_leaves, n_parts
    const double* y
    const double* score
    const double* weight
    const int32_t* leaf_of_row
    int64_t* cursors  # per part: a counter for the rows outside the sample, then one per leaf
    int64_t* leaf_start
    Rows grouped, spare
    double level, delta
    double* result


cdef double total_weight(Rows rows) noexcept nogil:
    cdef double total = 0
    cdef int64_t tile
    if not rows.weight:
        return rows.n
    for tile in range((rows.n + TILE - 1) // TILE):
        total += lane_sum(rows.weight + tile * TILE, min(rows.n - tile * TILE, <int64_t>TILE))
    return total


cdef inline (double, double) weigh_around(Rows rows, double pivot) noexcept nogil:
    """The weight of the rows below the pivot, and of those not above it."""
    cdef double[TILE] below, up_to
    cdef double weight, weight_below = 0, weight_up_to = 0
    cdef int64_t i, n, first = 0, n_below = 0, n_above = 0
    if not rows.weight:
        for i in range(rows.n):
            n_below += rows.value[i] < pivot
            n_above += rows.value[i] > pivot
        return n_below, rows.n - n_above
    while first < rows.n:
        n = min(rows.n - first, <int64_t>TILE)
        for i in range(n):
            weight = rows.weight[first + i]
            below[i] = weight if rows.value[first + i] < pivot else 0.
            up_to[i] = 0. if rows.value[first + i] > pivot else weight
        weight_below += lane_sum(below, n)
        weight_up_to += lane_sum(up_to, n)
        first += n
    return weight_below, weight_up_to


cdef inline Rows keep_side(Rows rows, double pivot, bint lower, Rows kept) noexcept nogil:
    """Copy one side of the pivot to `kept`, which may be `rows`, with no branch to mispredict."""
    cdef int64_t i, n = 0
    cdef double value
    for i in range(rows.n):
        value = rows.value[i]
        kept.value[n] = value
        if rows.weight:
            kept.weight[n] = rows.weight[i]
        n += value < pivot if lower else value > pivot
    kept.n = n
    return kept


cdef inline double draw_pivot(Rows rows, uint64_t step) noexcept nogil:
    """The median of three drawn rows, so that no order of the rows is slow."""
    cdef double[3] drawn
    cdef uint64_t i
    for i in range(3):
        drawn[i] = rows.value[mix(step, i) % <uint64_t>rows.n]
    return clip_(drawn[2], min(drawn[0], drawn[1]), max(drawn[0], drawn[1]))


cdef double select(Rows rows, double level, Rows spare) noexcept nogil:
    """The smallest value whose cumulative weight reaches `level` of the total; 0 for no rows."""
    cdef double goal = level * total_weight(rows) * (1 - ROUNDING)
    cdef double below, up_to, passed = 0, pivot = 0
    while rows.n:
        pivot = draw_pivot(rows, rows.n)
        below, up_to = weigh_around(rows, pivot)
        if passed + below >= goal:
            rows = keep_side(rows, pivot, True, spare)
        elif passed + up_to < goal:
            passed += up_to
            rows = keep_side(rows, pivot, False, spare)
        else:
            break
    return pivot


cdef double clipped_mean(Rows rows, double centre, double delta, double* spare) noexcept nogil:
    cdef int64_t i
    for i in range(rows.n):
        spare[i] = clip_(rows.value[i] - centre, -delta, delta)
    if rows.weight:
        multiply(spare, rows.weight, rows.n)
    return lane_sum(spare, rows.n) / total_weight(rows)


cdef inline int64_t* cursors_of(Job* job, int64_t part) noexcept nogil:
    return job.cursors + part * (job.n_leaves + COUNTER_PADDING) + 1


cdef void count_part(void* context, int64_t part, int slot) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int64_t* counts = cursors_of(&job, part)
    cdef int64_t row
    for row in range(job.n_rows * part // job.n_parts, job.n_rows * (part + 1) // job.n_parts):
        counts[job.leaf_of_row[row]] += 1


cdef void place_parts(Job* job) noexcept nogil:
    """Turn counts into positions. A leaf's rows keep their order, however many parts there are."""
    cdef int64_t leaf, part, count, position = 0
    for leaf in range(-1, job.n_leaves):
        for part in range(job.n_parts):
            count = cursors_of(job, part)[leaf]
            cursors_of(job, part)[leaf] = position
            position += count
        job.leaf_start[leaf + 1] = position


cdef void group_part(void* context, int64_t part, int slot) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef int64_t* cursors = cursors_of(&job, part)
    cdef int64_t row, position
    for row in range(job.n_rows * part // job.n_parts, job.n_rows * (part + 1) // job.n_parts):
        position = cursors[job.leaf_of_row[row]]
        cursors[job.leaf_of_row[row]] = position + 1
        job.grouped.value[position] = job.y[row] - job.score[row]
        if job.weight:
            job.grouped.weight[position] = job.weight[row]


cdef inline Rows rows_of_leaf(Job* job, Rows rows, int64_t leaf) noexcept nogil:
    cdef int64_t first = job.leaf_start[leaf]
    rows.n = job.leaf_start[leaf + 1] - first
    rows.value += first
    if rows.weight:
        rows.weight += first
    return rows


cdef void solve_leaf(void* context, int64_t leaf, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Rows rows = rows_of_leaf(job, job.grouped, leaf)
    cdef Rows spare = rows_of_leaf(job, job.spare, leaf)
    cdef double value = select(rows, job.level, spare)
    if job.delta > 0 and rows.n:
        value += clipped_mean(rows, value, job.delta, spare.value)
    job.result[leaf] = value


cdef int check_leaves(const int32_t[::1] leaf_of_row, int64_t n_rows, int64_t n_leaves) except -1:
    cdef int32_t lowest = -1, highest = -1
    cdef int64_t row
    for row in range(leaf_of_row.shape[0]):
        lowest, highest = min(lowest, leaf_of_row[row]), max(highest, leaf_of_row[row])
    if leaf_of_row.shape[0] != n_rows or lowest < -1 or highest >= n_leaves:
        raise ValueError("Every row needs a leaf below n_leaves, or -1.")
    return 0


cdef class Selector:
    """Quantiles of `y - score`. It keeps its working memory, as fresh pages cost more than the
    selection does, so one thread uses it at a time."""

    cdef double[:, ::1] memory

    def __init__(self):
        self.memory = np.empty((4, 1))

    cdef int prepare(self, Job* job, const double[::1] y, const double[::1] score,
                     const double[::1] weight) except -1:
        cdef int64_t n = y.shape[0]
        if score.shape[0] != n or weight is not None and weight.shape[0] != n:
            raise ValueError("Targets, scores and weights differ in length.")
        if self.memory.shape[1] < n:
            self.memory = np.empty((4, n))
        job.n_rows, job.weight = n, NULL
        job.grouped = Rows(n, &self.memory[0, 0], NULL)
        job.spare = Rows(n, &self.memory[1, 0], NULL)
        if n:
            job.y, job.score = &y[0], &score[0]
        if n and weight is not None:
            job.weight = &weight[0]
            job.grouped.weight, job.spare.weight = &self.memory[2, 0], &self.memory[3, 0]
        return 0

    def of_sizes(self, y, score, weight, double level):
        """The `level` quantile of `abs(y - score)` over all rows."""
        cdef Job job
        cdef int64_t row
        cdef double result
        self.prepare(&job, y, score, weight)
        with nogil:
            for row in range(job.n_rows):
                job.spare.value[row] = fabs(job.y[row] - job.score[row])
            result = select(Rows(job.n_rows, job.spare.value, <double*>job.weight), level,
                            job.spare)
        return result

    def by_leaf(self, y, score, weight, const int32_t[::1] leaf_of_row, int64_t n_leaves,
                double level, double delta, int n_threads):
        """Each leaf's `level` quantile, plus the mean distance from it clipped to +-`delta`."""
        cdef Job job
        self.prepare(&job, y, score, weight)
        check_leaves(leaf_of_row, job.n_rows, n_leaves)
        result = np.zeros(n_leaves)
        if job.n_rows == 0 or n_leaves == 0:
            return result
        n_threads = max(1, min(n_threads, job.n_rows // MIN_ROWS_PER_THREAD))
        cdef double[::1] values = result
        cdef int64_t[:, ::1] counters = np.zeros((n_threads + 1, n_leaves + COUNTER_PADDING),
                                                 np.int64)
        job.n_leaves, job.n_parts, job.leaf_of_row = n_leaves, n_threads, &leaf_of_row[0]
        job.cursors, job.leaf_start = &counters[0, 0], &counters[n_threads, 0]
        job.level, job.delta, job.result = level, delta, &values[0]
        with nogil:
            parallel_for(count_part, &job, job.n_parts, n_threads)
            place_parts(&job)
            parallel_for(group_part, &job, job.n_parts, n_threads)
            parallel_for(solve_leaf, &job, n_leaves, n_threads)
        return result


def signed_sums(const double[::1] values, const int32_t[::1] leaf_of_row, int64_t n_leaves):
    """Each leaf's sum of positive values and its sum of negative ones: (2, leaves)."""
    check_leaves(leaf_of_row, values.shape[0], n_leaves)
    result = np.zeros((n_leaves + 1, 2))
    cdef double[:, ::1] sums = result
    cdef int64_t row
    with nogil:
        for row in range(values.shape[0]):
            sums[leaf_of_row[row] + 1, <int>(values[row] < 0)] += values[row]
    return result[1:].T
