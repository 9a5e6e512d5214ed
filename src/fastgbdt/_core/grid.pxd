# Counts the thresholds below a value in a step or two, where a binary search takes eight.
#
# A value's cell never falls as the value rises. So thresholds in lower cells are below it, those
# in higher cells are not, and only those in its own cell are left to search. The scale is linear
# near a centre and logarithmic far from it, which spreads out heavy tails.

from cython cimport floating
from libc.math cimport fabsf, isfinite
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from fastgbdt._core.machine cimport float_bits

cdef enum:
    CELLS_PER_THRESHOLD = 16  # at most
    PADDED = 4

cdef struct Grid:
    float centre
    float linear_range
    int32_t lowest
    int32_t highest
    uint32_t shift
    uint32_t n_cells  # one more cell, after these, is for NaN
    uint32_t first_step  # of the binary search within a cell
    uint16_t* below  # for each cell, the thresholds in lower cells


cdef inline int32_t scaled(const Grid* grid, float x) noexcept nogil:
    cdef float distance = x - grid.centre
    cdef int32_t size = (float_bits(fabsf(distance) + grid.linear_range) & 0x7FFFFFFF)
    size -= float_bits(grid.linear_range)
    return -size if distance < 0 else size


cdef inline uint32_t cell_of(const Grid* grid, float x) noexcept nogil:
    cdef int32_t place = min(max(scaled(grid, x), grid.lowest), grid.highest)
    cdef uint32_t cell = (<uint32_t>place - <uint32_t>grid.lowest) >> grid.shift
    return cell if x == x else grid.n_cells


cdef inline int64_t try_scale(Grid* grid, const double* thresholds, int64_t n, double centre,
                              double linear_range) noexcept nogil:
    """Set the scale, and return the most thresholds that share a cell."""
    cdef int64_t i, run = 0, crowd = 1
    cdef uint32_t cell, previous = 0
    grid.centre = <float>centre if isfinite(<float>centre) else 0
    grid.linear_range = <float>linear_range if 1e-30 < linear_range < 1e30 else 1
    grid.lowest = scaled(grid, <float>thresholds[0])
    # An infinite threshold shares the last cell, or it would stretch the scale.
    grid.highest = scaled(grid, <float>thresholds[n - 1 - (n > 1 and thresholds[n - 1] > 1e38)])
    grid.shift = 0
    while (<int64_t>grid.highest - grid.lowest) >> grid.shift >= CELLS_PER_THRESHOLD * n:
        grid.shift += 1
    grid.n_cells = ((<int64_t>grid.highest - grid.lowest) >> grid.shift) + 1
    for i in range(n):
        cell = cell_of(grid, <float>thresholds[i])
        run = run * (cell == previous) + 1
        crowd, previous = max(crowd, run), cell
    return crowd


cdef inline void fit_grid(Grid* grid, const double* thresholds, int64_t n,
                          uint16_t* below) noexcept nogil:
    """For `n` rising thresholds. `below` has room for the cells and NaN, which counts n + 1."""
    cdef const double* t = thresholds
    cdef Grid skewed
    cdef int64_t i, total = 0
    cdef int64_t crowd = try_scale(grid, t, n, t[n // 2], t[3 * n // 4] - t[n // 4])
    cdef int64_t skewed_crowd = try_scale(&skewed, t, n, t[0], t[n // 8] - t[0])
    if skewed_crowd < crowd:
        grid[0], crowd = skewed, skewed_crowd
    grid.first_step = 1
    while 2 * grid.first_step <= crowd:
        grid.first_step *= 2
    grid.below = below
    memset(below, 0, (grid.n_cells + 1) * sizeof(uint16_t))
    for i in range(n):
        below[cell_of(grid, <float>t[i]) + 1] += 1
    for i in range(grid.n_cells):
        total += below[i]
        below[i] = total
    below[grid.n_cells] = n + 1


cdef inline void rank_values(Grid grid, const floating* thresholds, const floating* x, int64_t n,
                             uint32_t* ranks) noexcept nogil:
    """Count the thresholds below each value. They are padded with infinity to PADDED times."""
    cdef uint64_t rank, step = grid.first_step
    cdef int64_t i
    for i in range(n):
        ranks[i] = cell_of(&grid, <float>x[i])
    if step == 1:
        for i in range(n):
            rank = grid.below[ranks[i]]
            ranks[i] = rank + (x[i] > thresholds[rank])
        return
    for i in range(n):
        rank = grid.below[ranks[i]]
        ranks[i] = rank + step * (x[i] > thresholds[rank + step - 1])
    while step > 1:
        step >>= 1
        for i in range(n):
            rank = ranks[i]
            ranks[i] = rank + step * (x[i] > thresholds[rank + step - 1])
