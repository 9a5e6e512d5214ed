"""Exact search: walks the presorted rows of just those bins that could hold a better cut."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from fastgbdt._core.growing cimport is_labelled
from fastgbdt._core.machine cimport prefetch
from fastgbdt._core.scan cimport best_score, limit_scores, take_best
from fastgbdt._core.table cimport Feature, Slice, midpoint, value_in_row

cdef enum:
    ROW_BITS = 0x7FFFFFFF

cdef struct Members:  # a bud's rows in the sample
    const uint64_t* mask
    const uint64_t* sample
    const int32_t* labels
    int32_t label


cdef inline Members members_of(const Growth* growth, const Bud* bud) noexcept nogil:
    cdef Members members = Members(bud.mask, growth.sample, growth.label_of_row, bud.label)
    if is_labelled(growth, bud):
        members.mask = NULL
    if not growth.inputs.in_sample:
        members.sample = NULL
    return members


cdef inline int64_t has_row(Members members, int32_t row) noexcept nogil:
    if not members.mask:
        return members.labels[row] == members.label
    if not members.sample:
        return members.mask[row >> 6] >> (row & 63) & 1
    return (members.mask[row >> 6] & members.sample[row >> 6]) >> (row & 63) & 1


cdef int64_t find_members(const Growth* growth, const Bud* bud, const Feature* feature,
                          int64_t bin, int32_t* rows, int32_t* ranks) noexcept nogil:
    """The bud's rows in a bin, by rising value. Equal values have equal ranks."""
    cdef Slice slice = growth.table.slices[feature.cell_start + bin]
    cdef const uint32_t* entries = <const uint32_t*>feature.sorted_rows + slice.start
    cdef Members members = members_of(growth, bud)
    cdef int32_t row, rank = 0
    cdef int64_t i, n = 0
    for i in range(slice.size):
        row, rank = entries[i] & ROW_BITS, rank + (entries[i] >> 31)
        rows[n], ranks[n] = row, rank
        n += has_row(members, row)
    return n


cdef Run slice_run(const Growth* growth, const Bud* bud, const Feature* feature, const Run* run,
                   int64_t bin, Scratch* scratch) noexcept nogil:
    """Cumulative sums after each distinct value in the bin but the last.

    Leaves a row with each distinct value in `scratch.members`.
    """
    cdef int32_t* rows = scratch.members
    cdef int32_t* ranks = rows + growth.cells_stride
    cdef int64_t n = find_members(growth, bud, feature, bin, rows, ranks)
    cdef int64_t i, j, quad, place, stride = growth.cells_stride, width = growth.layout.row_width
    cdef const int64_t* gradients
    cdef int64_t* cells
    cdef int64_t[4] running
    for quad in range(width // 4):
        gradients, cells = growth.gradients + 4 * quad, scratch.cells + 4 * quad * stride
        for j in range(4):
            running[j] = 0
            if bin and 4 * quad + j < growth.layout.n_lanes:
                running[j] = run.cells[(4 * quad + j) * run.stride + bin - 1]
        place = 0
        for i in range(n - 1):
            prefetch(gradients + rows[min(i + 12, n - 1)] * width)
            for j in range(4):
                running[j] += gradients[rows[i] * width + j]
                cells[j * stride + place] = running[j]
            place += ranks[i + 1] != ranks[i]
    place = 0
    for i in range(1, n):
        place += ranks[i] != ranks[i - 1]
        rows[place] = rows[i]
    return Run(scratch.cells, stride, place, run.sign, run.missing)


cdef void refine(const Growth* growth, const Bud* bud, int index, const Run* run, Cut* best,
                 Scratch* scratch) noexcept nogil:
    cdef const Feature* feature = &growth.table.features[index]
    cdef const Slice* slices = growth.table.slices + feature.cell_start
    cdef int64_t count_lane = (growth.layout.n_lanes - 1) * run.stride
    cdef const int64_t* counts = run.cells + count_lane
    cdef int64_t extra = run.missing[count_lane + 1] - run.missing[count_lane] if run.missing else 0
    cdef int64_t bin, before, least = growth.rules.min_rows
    cdef double margin = 0
    cdef Run inside
    cdef Cut cut
    limit_scores(growth, bud, run, scratch.limits)
    for bin in range(growth.layout.n_outputs):  # for rounding in the limits
        margin += 1e-12 * growth.bounded * bud.outputs[bin].factor * abs(bud.outputs[bin].unsplit)
    for bin in range(run.n):
        if scratch.limits[bin] < best.score * (1 - 1e-9) - margin:
            continue
        before = counts[bin - 1] if bin else 0
        if (not slices[bin].size or counts[bin] - before < 2 or counts[bin] + extra <= least
                or before + extra >= bud.count - least):
            continue
        inside = slice_run(growth, bud, feature, run, bin, scratch)
        cut = Cut(best_score(growth, bud, &inside, scratch.scores), index, bin, run.missing != NULL)
        if beats(cut, best[0]):
            best[0] = cut


cdef double split_slice(const Growth* growth, Bud* bud, int index, const Run* run, int64_t bin,
                        Scratch* scratch) noexcept nogil:
    cdef Run inside = slice_run(growth, bud, &growth.table.features[index], run, bin, scratch)
    cdef int64_t last_left = take_best(growth, bud, &inside, scratch.scores)
    return midpoint(value_in_row(&growth.table.columns[index], scratch.members[last_left]),
                    value_in_row(&growth.table.columns[index], scratch.members[last_left + 1]))


cdef double end_value(const Growth* growth, const Bud* bud, int index, int64_t bin,
                      int step) noexcept nogil:
    """The bud's least value in the bin, or with step -1 its greatest."""
    cdef const Feature* feature = &growth.table.features[index]
    cdef Slice slice = growth.table.slices[feature.cell_start + bin]
    if not slice.size:
        return slice.value
    cdef const uint32_t* entry = <const uint32_t*>feature.sorted_rows + slice.start
    if step < 0:
        entry += slice.size - 1
    while not has_row(members_of(growth, bud), entry[0] & ROW_BITS):
        entry += step
    return value_in_row(&growth.table.columns[index], entry[0] & ROW_BITS)


cdef double threshold_between(const Growth* growth, const Bud* bud, int index, int64_t left_bin,
                              int64_t right_bin) noexcept nogil:
    return midpoint(end_value(growth, bud, index, left_bin, -1),
                    end_value(growth, bud, index, right_bin, 1))
