"""Scores every cut of a run of cumulative sums, a vector at a time.

Packed sums are scored in float32, wide ones in float64.
"""

from cython cimport floating
from libc.math cimport INFINITY, sqrt, sqrtf
from libc.stdint cimport int32_t, uint32_t, uint64_t

from fastgbdt._core.gain cimport bounded_term, leaf_term, leaf_value, plain_term
from fastgbdt._core.growing cimport (
    Layout, Output, Sums, count_of, has_count_lane, lanes_in, packed_g, packed_h, sums_of,
)
from fastgbdt._core.hashing cimport mix
from fastgbdt._core.machine cimport (
    Halves, bits_double, bits_float, double_bits, float_bits, to_double,
)


cdef void prepare_scoring(const Growth* growth, Bud* bud) noexcept nogil:
    cdef Output* output
    cdef Sums sums
    cdef double h
    cdef int k
    bud.baseline = 0
    for k in range(growth.layout.n_outputs):
        output, sums = &bud.outputs[k], sums_of(&growth.layout, bud.sums, 1, k)
        output.g, output.h = sums.g, sums.h
        output.l1, output.l2 = growth.scales[k].l1, growth.scales[k].l2
        output.factor, h = growth.scales[k].worth, sums.h + output.l2
        output.unsplit = leaf_term(sums.g, h, output.l1,
                                   leaf_value(sums.g, h, output.l1, output.low, output.high))
        if not growth.bounded:  # two leaves pay the L2 penalty twice, which the term leaves out
            output.factor /= h + output.l2
            bud.baseline += output.factor * output.unsplit * output.l2


cdef inline floating score_of(const Output* output, bint bounded, floating g_left,
                              floating h_left, floating g_right, floating h_right,
                              int sign) noexcept nogil:
    cdef floating l2 = <floating>output.l2
    if bounded:
        return <floating>output.factor * (
            bounded_term(g_left, h_left + l2, g_right, h_right + l2, <floating>output.l1,
                         <floating>output.low, <floating>output.high, <floating>sign,
                         <floating>-1e30)
            - <floating>output.unsplit
        )
    return <floating>output.factor * plain_term(g_left, h_left + l2, g_right, h_right + l2)


cdef inline int64_t missing_lane(const Growth* growth, const Run* run,
                                 int64_t lane) noexcept nogil:
    if not run.missing:
        return 0
    return run.missing[lane * growth.lane_stride + 1] - run.missing[lane * growth.lane_stride]


cdef inline double scan_packed(const Growth* growth, const Bud* bud, const Run* run, int k,
                               bint bounded, bint count_lane, bint adds, bint is_plain,
                               float* scores) noexcept nogil:
    """The commonest case is plain: one output, nothing missing on the left, no scores kept."""
    cdef const Layout* layout = &growth.layout
    cdef Output output = bud.outputs[k]
    cdef const int64_t* cells = run.cells + k * run.stride
    cdef const int64_t* counts = run.cells + layout.n_outputs * run.stride
    cdef int64_t extra = 0 if is_plain else missing_lane(growth, run, k)
    cdef int32_t extra_count = extra & layout.count_mask
    if count_lane and not is_plain:
        extra_count = missing_lane(growth, run, layout.n_outputs)
    cdef int32_t least = max(growth.rules.min_rows, extra_count + 1)  # some present value goes left
    cdef int32_t most = bud.count - growth.rules.min_rows, mask = layout.count_mask
    cdef int32_t i, g, h, count, best = 0, n = run.n, sign = run.sign
    cdef int32_t g_total = <int32_t>output.g, h_total = <int32_t>output.h
    cdef int g_shift = layout.g_shift, h_shift = layout.h_shift
    cdef uint32_t low, high
    cdef float score
    cdef bint is_allowed
    for i in range((n + 15) & ~15):
        if is_plain:  # reading the halves saves shifting them apart
            low, high = (<const Halves*>cells)[i].low, (<const Halves*>cells)[i].high
        else:
            low, high = <uint32_t>(cells[i] + extra), <uint64_t>(cells[i] + extra) >> 32
        g, h = packed_g(high, g_shift), packed_h(low, high, g_shift, h_shift)
        count = <int32_t>counts[i] + extra_count if count_lane else <int32_t>low & mask
        score = score_of(&output, bounded, <float>g, <float>h, <float>(g_total - g),
                         <float>(h_total - h), sign)
        if adds:
            score += scores[i]
        is_allowed = (count >= least) & (count <= most) & (i < n)
        if not is_plain:
            scores[i] = score if is_allowed else <float>-1
        best = max(best, float_bits(score) & -is_allowed)  # positive floats are ordered as bits
    return bits_float(best)


cdef inline double scan_wide(const Growth* growth, const Bud* bud, const Run* run, int k,
                             bint bounded, bint adds, double* scores) noexcept nogil:
    cdef Output output = bud.outputs[k]
    cdef int64_t count_lane = growth.layout.n_lanes - 1
    cdef const int64_t* gs = run.cells + 3 * k * run.stride
    cdef const int64_t* hs = gs + run.stride
    cdef const int64_t* counts = run.cells + count_lane * run.stride
    cdef int64_t extra_g = missing_lane(growth, run, 3 * k)
    cdef int64_t extra_h = missing_lane(growth, run, 3 * k + 1)
    cdef int64_t extra_count = missing_lane(growth, run, count_lane)
    cdef int64_t least = max(growth.rules.min_rows - extra_count, 1)
    cdef int64_t most = bud.count - growth.rules.min_rows - extra_count
    cdef int64_t i, best = 0, n = run.n
    cdef double g, h, score
    cdef int sign = run.sign
    for i in range((n + 7) & ~7):
        g, h = to_double(gs[i] + extra_g), to_double(hs[i] + extra_h)
        score = score_of(&output, bounded, g, h, output.g - g, output.h - h, sign)
        if adds:
            score += scores[i]
        scores[i] = score if (counts[i] >= least) & (counts[i] <= most) & (i < n) else -1
        best = max(best, double_bits(scores[i]))
    return bits_double(best)


cdef inline double scan_output(const Growth* growth, const Bud* bud, const Run* run, int k,
                               bint bounded, bint adds, double* scores) noexcept nogil:
    if growth.layout.wide:
        return scan_wide(growth, bud, run, k, bounded, adds, scores)
    if has_count_lane(&growth.layout, bud):
        return scan_packed(growth, bud, run, k, bounded, True, adds, False, <float*>scores)
    return scan_packed(growth, bud, run, k, bounded, False, adds, False, <float*>scores)


cdef inline double scan_outputs(const Growth* growth, const Bud* bud, const Run* run,
                                bint bounded, double* scores) noexcept nogil:
    cdef double best = scan_output(growth, bud, run, 0, bounded, False, scores)
    cdef int k
    for k in range(1, growth.layout.n_outputs):
        best = scan_output(growth, bud, run, k, bounded, True, scores)
    return best


cdef double score_all(const Growth* growth, const Bud* bud, const Run* run,
                      double* scores) noexcept nogil:
    """As `best_score`, leaving every cut's in `scores`."""
    if growth.bounded:
        return scan_outputs(growth, bud, run, True, scores)
    return scan_outputs(growth, bud, run, False, scores)


cdef double best_score(const Growth* growth, const Bud* bud, const Run* run,
                       double* scratch) noexcept nogil:
    if growth.bounded or growth.layout.row_width > 1 or run.missing:
        return score_all(growth, bud, run, scratch)
    if has_count_lane(&growth.layout, bud):
        return scan_packed(growth, bud, run, 0, False, True, False, True, NULL)
    return scan_packed(growth, bud, run, 0, False, False, False, True, NULL)


cdef inline int64_t take_cut(const Growth* growth, Bud* bud, const Run* run,
                             int64_t cut) noexcept nogil:
    cdef const Layout* layout = &growth.layout
    cdef int lane
    for lane in range(lanes_in(layout, bud)):
        bud.left_sums[lane] = run.cells[lane * run.stride + cut] + missing_lane(growth, run, lane)
    bud.left_sums[layout.n_lanes - 1] = count_of(layout, bud, bud.left_sums, 1)
    return cut


cdef int64_t take_best(const Growth* growth, Bud* bud, const Run* run,
                       double* scores) noexcept nogil:
    cdef const Layout* layout = &growth.layout
    cdef double best = score_all(growth, bud, run, scores)
    cdef int32_t i, first = run.n - 1, last = first
    if layout.wide:
        for i in range(last):
            first = min(first, i if scores[i] == best else last)
    else:
        for i in range(last):
            first = min(first, i if (<float*>scores)[i] == <float>best else last)
    return take_cut(growth, bud, run, first)


cdef inline float bell(uint32_t seed, uint32_t item) noexcept nogil:
    """Close to a standard normal: the sum of a hash's bytes. Unlike `mix`, it vectorises."""
    cdef uint32_t z = (seed + item) * 0x9E3779B1U
    z = (z ^ (z >> 16)) * 0x85EBCA6BU
    z = (z ^ (z >> 13)) * 0xC2B2AE35U
    z = (z & 0x00FF00FFU) + (z >> 8 & 0x00FF00FFU)
    return (<int32_t>((z & 0xFFFFU) + (z >> 16)) - 510) * <float>(1 / 147.8)


cdef inline int32_t noisy_best(const floating* scores, int32_t n, floating baseline, float noise,
                               uint32_t seed, float* noisy) noexcept nogil:
    """Returns -1 if no cut gains."""
    cdef int32_t i, best = 0, first = n
    cdef float gain, root
    for i in range(n):
        gain = <float>(scores[i] - baseline)
        # `bell` is above -4, so every cut that gains stays above every cut that does not.
        root = sqrtf(max(gain, <float>0)) + noise * (4 + bell(seed, i))
        noisy[i] = root if gain > 0 else <float>0
        best = max(best, float_bits(noisy[i]))
    for i in range(n):
        first = min(first, i if float_bits(noisy[i]) == best else n)
    return first if best else -1


cdef int64_t take_noisy_best(const Growth* growth, Bud* bud, const Run* run,
                             double* scores, float* noisy) noexcept nogil:
    """The noise is in units of what chance gains, so clear cuts stay and doubtful ones move."""
    cdef double chance = 0
    cdef int32_t k, cut, n_outputs = growth.layout.n_outputs
    for k in range(n_outputs):
        chance += growth.scales[k].dispersion * growth.scales[k].worth / n_outputs
    cdef float noise = <float>(growth.rules.threshold_noise * sqrt(chance))
    cdef uint32_t seed = <uint32_t>mix(~growth.seed, bud.path)
    score_all(growth, bud, run, scores)
    if growth.layout.wide:
        cut = noisy_best(scores, run.n, bud.baseline, noise, seed, noisy)
    else:
        cut = noisy_best(<float*>scores, run.n, <float>bud.baseline, noise, seed, noisy)
    return take_cut(growth, bud, run, cut) if cut >= 0 else take_best(growth, bud, run, scores)


cdef inline double corner(const Output* output, bint bounded, double g, double h) noexcept nogil:
    return score_of(output, bounded, g, h, output.g - g, output.h - h, 0)


cdef inline void limit_output(const Growth* growth, const Bud* bud, const Run* run, int k,
                              bint bounded, double* limits) noexcept nogil:
    """Within a cell, G_L lies between the sums with only its falling or its rising gradients.

    The score is convex in G_L and H_L, so it is highest at a corner of that box.
    """
    cdef Output output = bud.outputs[k]
    cdef const int64_t* gs = run.cells + 3 * k * run.stride
    cdef const int64_t* hs = gs + run.stride
    cdef const int64_t* sizes = hs + run.stride
    cdef int64_t extra_g = missing_lane(growth, run, 3 * k)
    cdef int64_t extra_h = missing_lane(growth, run, 3 * k + 1)
    cdef int64_t i, n = run.n
    cdef double middle, reach, h_before, h_after
    for i in range(1, 1 + ((n + 6) & ~7)):
        middle = (to_double(gs[i - 1] + extra_g) + to_double(gs[i] + extra_g)) / 2
        reach = to_double(sizes[i] - sizes[i - 1]) / 2
        h_before, h_after = to_double(hs[i - 1] + extra_h), to_double(hs[i] + extra_h)
        limits[i] += max(max(corner(&output, bounded, middle - reach, h_before),
                             corner(&output, bounded, middle + reach, h_before)),
                         max(corner(&output, bounded, middle - reach, h_after),
                             corner(&output, bounded, middle + reach, h_after)))


cdef void limit_scores(const Growth* growth, const Bud* bud, const Run* run,
                       double* limits) noexcept nogil:
    cdef int64_t i
    cdef int k
    for i in range(run.n + 8):
        limits[i] = 0
    limits[0] = INFINITY  # its box reaches H_L = 0, where the score has no useful bound
    for k in range(growth.layout.n_outputs):
        if growth.bounded:
            limit_output(growth, bud, run, k, True, limits)
        else:
            limit_output(growth, bud, run, k, False, limits)


cdef double split_gain(const Growth* growth, const Bud* bud) noexcept nogil:
    cdef double gain = -bud.baseline, size = 0
    cdef Sums left
    cdef int k
    for k in range(growth.layout.n_outputs):
        left = sums_of(&growth.layout, bud.left_sums, 1, k)
        gain += corner(&bud.outputs[k], growth.bounded, left.g, left.h)
        size += growth.scales[k].worth * abs(bud.outputs[k].unsplit)
    return gain if gain > size * (1e-13 if growth.bounded else 1e-24) else 0
