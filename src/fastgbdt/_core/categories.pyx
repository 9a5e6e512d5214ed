"""Splits on sets of levels: sort a node's levels by leaf value, then cut them like numbers."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from fastgbdt._core.growing cimport (
    MOST_LEVEL_BINS, Output, Sums, count_in_bin, lanes_in, sums_of,
)
from fastgbdt._core.machine cimport float_bits
from fastgbdt._core.scan cimport Run, best_score, take_best

# Each level is ranked as if it had this many more rows at the node's mean.
cdef double PRIOR_ROWS = 30
# Sorting levels that mean nothing gains about 2 / pi of the dispersion for each of them.
cdef double CHANCE_GAIN = 0.64

cdef struct Levels:
    int n
    int32_t[MOST_LEVEL_BINS] bins  # those with rows, in order of value
    double chance


cdef inline double level_values(const Growth* growth, const Bud* bud, const int64_t* cells,
                                const Levels* levels, int k, float* values) noexcept nogil:
    """Each level's smoothed distance from the node's value. Returns how much they differ."""
    cdef const Output* output = &bud.outputs[k]
    cdef double excess, h, spread = 0, mean = output.g / (output.h + output.l2)
    cdef double prior = output.l2 + PRIOR_ROWS * output.h / bud.count
    cdef Sums upto, before = Sums(0, 0)
    cdef int i
    for i in range(levels.n):
        upto = sums_of(&growth.layout, cells + levels.bins[i], growth.lane_stride, k)
        h = upto.h - before.h
        excess, before = upto.g - before.g - mean * h, upto
        values[i] = <float>(excess / (h + prior))
        spread += values[i] * excess
    return spread * growth.scales[k].worth


cdef void sort_levels(const Growth* growth, const Bud* bud, const Feature* feature,
                      Levels* levels) noexcept nogil:
    """With several outputs, the one that tells the levels apart best decides."""
    cdef const int64_t* cells = bud.histogram + feature.cell_start
    cdef float[MOST_LEVEL_BINS] values
    cdef int32_t[MOST_LEVEL_BINS + 16] keys
    cdef int32_t i, j, k, bits, rank, n = 0
    cdef double spread, widest = -1
    for i in range(feature.n_bins):
        levels.bins[n] = i
        n += count_in_bin(growth, bud, cells, i) > 0
    levels.n = n
    for k in range(growth.layout.n_outputs):
        spread = level_values(growth, bud, cells, levels, k, values)
        if spread > widest:
            widest = spread
            levels.chance = (CHANCE_GAIN * max(n - 2, 0) * growth.scales[k].dispersion
                             * growth.scales[k].worth)
            for i in range(n):
                bits = float_bits(values[i])
                keys[i] = ((bits ^ (bits >> 31 & 0x7FFFFFFF)) & ~255) | levels.bins[i]
    for i in range(n, n + 16):
        keys[i] = 0x7FFFFFFF
    for i in range(n):  # counting the smaller keys vectorises, and has no branch to mispredict
        rank = 0
        for j in range((n + 15) & ~15):
            rank += keys[j] < keys[i]
        levels.bins[rank] = keys[i] & 255


cdef Run sorted_run(const Growth* growth, const Bud* bud, const Feature* feature, Levels* levels,
                    Scratch* scratch) noexcept nogil:
    cdef const int64_t* cells
    cdef int64_t lane, i, bin, running
    sort_levels(growth, bud, feature, levels)
    for lane in range(lanes_in(&growth.layout, bud)):
        cells, running = bud.histogram + lane * growth.lane_stride + feature.cell_start, 0
        for i in range(levels.n):
            bin = levels.bins[i]
            running += cells[bin] - cells[bin - (bin > 0)] * (bin > 0)
            scratch.cells[lane * growth.cells_stride + i] = running
    return Run(scratch.cells, growth.cells_stride, levels.n, 0, NULL)


cdef double score_levels(const Growth* growth, const Bud* bud, const Feature* feature,
                         Scratch* scratch) noexcept nogil:
    cdef Levels levels
    cdef Run run = sorted_run(growth, bud, feature, &levels, scratch)
    return best_score(growth, bud, &run, scratch.scores) - levels.chance


cdef double split_levels(const Growth* growth, Bud* bud, const Feature* feature,
                         Scratch* scratch) noexcept nogil:
    cdef Levels levels
    cdef Run run = sorted_run(growth, bud, feature, &levels, scratch)
    cdef int64_t i, last_left = take_best(growth, bud, &run, scratch.scores)
    # Levels that the node has not seen follow the larger child.
    memset(bud.split.right_bins, 2 * bud.left_sums[growth.layout.n_lanes - 1] < bud.count,
           MOST_LEVEL_BINS)
    bud.split.missing_left = not bud.split.right_bins[0]
    for i in range(levels.n):
        bud.split.right_bins[levels.bins[i]] = i > last_left
    if feature.n_bins > feature.n_ordered:
        bud.split.missing_left = not bud.split.right_bins[feature.n_ordered]
    bud.split.threshold = 0
    return levels.chance
