from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud, Growth
from fastgbdt._core.memory cimport Buffer

cdef struct Workspace:  # starts zeroed
    Growth growth
    int64_t n_buds, n_buds_allocated, n_histograms, n_spare, histogram_lanes, n_frontier
    Buffer buds        # Bud*: the first `n_buds` are this tree's, parents before children
    Buffer histograms  # int64*: every one allocated
    Buffer spare       # int64*: those not in use
    Buffer frontier, fixed, gradients, partials, step, scratch

# These may run on any thread, so none raises: a failure sets `growth.out_of_memory`.
cdef void open_workspace(Workspace* space) noexcept nogil
cdef void close_workspace(Workspace* space) noexcept nogil
cdef void fit_to_layout(Workspace* space) noexcept nogil
cdef Bud* new_bud(Workspace* space) noexcept nogil
cdef int64_t* take_histogram(Workspace* space) noexcept nogil
# How many may wait in the frontier. Children of a bud without one are both summed from rows.
cdef int64_t most_histograms(const Workspace* space) noexcept nogil


cdef inline void* checked(Workspace* space, void* memory) noexcept nogil:
    space.growth.out_of_memory |= memory == NULL
    return memory


cdef inline void release_histogram(Workspace* space, Bud* bud) noexcept nogil:
    if bud.histogram:
        (<int64_t**>space.spare.data)[space.n_spare] = bud.histogram
        space.n_spare += 1
        bud.histogram = NULL
