"""From a node's histogram to its split."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastgbdt._core.categories cimport score_levels, split_levels
from fastgbdt._core.growing cimport Split, count_in_bin
from fastgbdt._core.refine cimport beats, refine, split_slice, threshold_between
from fastgbdt._core.scan cimport Run, best_score, split_gain, take_best, take_noisy_best
from fastgbdt._core.table cimport Feature


cdef inline Run run_of(const Growth* growth, const Bud* bud, const Feature* feature,
                       bint missing_left) noexcept nogil:
    """The last cut, after every present value, parts missing from present."""
    cdef const int64_t* cells = bud.histogram + feature.cell_start
    cdef Run run = Run(cells, growth.lane_stride, feature.n_ordered, feature.sign, NULL)
    if missing_left:
        run.missing = cells + feature.n_ordered - 1
    return run


cdef inline bint has_missing(const Growth* growth, const Bud* bud,
                             const Feature* feature) noexcept nogil:
    return feature.n_bins > feature.n_ordered and count_in_bin(
        growth, bud, bud.histogram + feature.cell_start, feature.n_ordered
    ) > 0


cdef void search_feature(const Growth* growth, const Bud* bud, int index, bint inside, Cut* best,
                         Scratch* scratch) noexcept nogil:
    cdef const Feature* feature = &growth.table.features[index]
    cdef Cut cut = Cut(0, index, -1, False)
    cdef Run run
    cdef int missing_left
    if (bud.allowed and not bud.allowed[index]) or (inside and not feature.sorted_rows):
        return
    for missing_left in range(1 + (not feature.categorical and has_missing(growth, bud, feature))):
        run, cut.missing_left = run_of(growth, bud, feature, missing_left), missing_left
        if inside:
            refine(growth, bud, index, &run, best, scratch)
            continue
        if feature.categorical:
            cut.score = score_levels(growth, bud, feature, scratch)
        else:
            cut.score = best_score(growth, bud, &run, scratch.scores)
        if beats(cut, best[0]):
            best[0] = cut


cdef double split_between_bins(const Growth* growth, Bud* bud, const Run* run,
                               Scratch* scratch) noexcept nogil:
    """Returns the threshold: in the middle of the gap, if the bud has no rows in some bins."""
    cdef const Feature* feature = &growth.table.features[bud.split.feature]
    cdef int64_t left, right
    if growth.rules.threshold_noise:
        left = take_noisy_best(growth, bud, run, scratch.scores, <float*>scratch.limits)
    else:
        left = take_best(growth, bud, run, scratch.scores)
    right = left + 1
    while right < feature.n_ordered and not count_in_bin(growth, bud, run.cells, right):
        right += 1
    if right == feature.n_ordered:
        return INFINITY
    if growth.table.slices and not feature.ordering:
        return threshold_between(growth, bud, bud.split.feature, left, right)
    return growth.table.edges[feature.cell_start + (left + right - 1) // 2]


cdef void locate_threshold(const Growth* growth, const Feature* feature,
                           Split* split) noexcept nogil:
    cdef const double* edges = growth.table.edges + feature.cell_start
    cdef int64_t middle, low = 0, high = feature.n_ordered - 1
    while low < high:
        middle = (low + high) // 2
        if edges[middle] < split.threshold:
            low = middle + 1
        else:
            high = middle
    split.bin, split.through_bin = low, edges[low] != split.threshold
    if split.through_bin and not growth.table.slices[feature.cell_start + low].size:
        split.through_bin = False
        split.bin -= growth.table.slices[feature.cell_start + low].value > split.threshold


cdef void settle_split(const Growth* growth, Bud* bud, Cut cut, Scratch* scratch) noexcept nogil:
    cdef Split* split = &bud.split
    split.gain, split.feature, split.missing_left = 0, cut.feature, cut.missing_left
    if cut.feature < 0:
        return
    cdef const Feature* feature = &growth.table.features[cut.feature]
    cdef Run run = run_of(growth, bud, feature, cut.missing_left)
    bud.chance = 0
    if feature.categorical:
        split.through_bin = False
        bud.chance = split_levels(growth, bud, feature, scratch)
    else:
        if cut.slice >= 0:
            split.threshold = split_slice(growth, bud, cut.feature, &run, cut.slice, scratch)
        else:
            split.threshold = split_between_bins(growth, bud, &run, scratch)
        locate_threshold(growth, feature, split)
        if not has_missing(growth, bud, feature):
            split.missing_left = 2 * bud.left_sums[growth.layout.n_lanes - 1] >= bud.count
    split.gain = split_gain(growth, bud)
    if growth.rules.min_gain and split.gain * growth.gain_unit <= growth.rules.min_gain:
        split.gain = 0
