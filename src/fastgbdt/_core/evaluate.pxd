from fastgbdt._core.growing cimport Bud, Growth, Pair
from fastgbdt._core.memory cimport Buffer

# Finish the histograms of a batch of buds, and find the split of each that can be split.
cdef int evaluate(Growth* growth, const Pair* pairs, int n_pairs, Buffer* memory) except -1 nogil


cdef inline bint can_split(const Growth* growth, const Bud* bud) noexcept nogil:
    return bud.depth < growth.rules.max_depth and bud.count >= 2 * growth.rules.min_rows
