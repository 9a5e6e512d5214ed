from fastgbdt._core.growing cimport Bud, Growth
from fastgbdt._core.memory cimport Buffer

cdef struct Pair:
    Bud* built     # its histogram is summed from its rows
    Bud* derived   # NULL, or its sibling, whose histogram is still the parent's

# Finish the histograms of a batch of buds, and find the split of each that can be split.
cdef int evaluate(Growth* growth, const Pair* pairs, int n_pairs, Buffer* memory) except -1 nogil


cdef inline bint can_split(const Growth* growth, const Bud* bud) noexcept nogil:
    return bud.depth < growth.rules.max_depth and bud.count >= 2 * growth.rules.min_rows
