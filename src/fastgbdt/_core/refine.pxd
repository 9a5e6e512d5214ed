from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud, Cut, Growth, Scratch
from fastgbdt._core.scan cimport Run

# Replace `best` by any better cut through one of the bins of `run`, the feature's own.
cdef void refine(const Growth* growth, const Bud* bud, int index, const Run* run, Cut* best,
                 Scratch* scratch) noexcept nogil
# Make the best cut through that bin the bud's split. Returns its threshold.
cdef double split_slice(const Growth* growth, Bud* bud, int index, const Run* run,
                        int64_t bin, Scratch* scratch) noexcept nogil
# The midpoint between the bud's values in two bins that both hold some of its rows.
cdef double threshold_between(const Growth* growth, const Bud* bud, int index, int64_t left_bin,
                              int64_t right_bin) noexcept nogil


cdef inline bint beats(Cut cut, Cut other) noexcept nogil:
    """A total order, so that the winner does not depend on which was found first."""
    if cut.score != other.score or cut.feature < 0 or other.feature < 0:
        return cut.score > other.score
    if cut.feature != other.feature:
        return cut.feature < other.feature
    if cut.slice != other.slice:
        return cut.slice < other.slice
    return cut.missing_left < other.missing_left
