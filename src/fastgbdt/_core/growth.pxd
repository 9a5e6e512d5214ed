from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud, Growth
from fastgbdt._core.memory cimport Buffer

cdef struct Workspace:  # a `Growth`, and the memory that it keeps from tree to tree; starts zeroed
    Growth growth
    int64_t n_buds, n_buds_allocated, n_histograms, n_spare, histogram_lanes, n_frontier
    Buffer buds            # Bud*: the first `n_buds` are this tree's, parents before children
    Buffer histograms      # int64*: every one allocated
    Buffer spare           # int64*: those not in use
    Buffer frontier, fixed, gradients, partials, step
    Buffer scratch         # `close_workspace` frees every buffer from `buds` to here

# Set up for trees on `growth.table`. Sets `growth.out_of_memory` on failure, as `grow` does.
cdef void open_workspace(Workspace* space) noexcept nogil
cdef void close_workspace(Workspace* space) noexcept nogil
# Grow a tree on `growth.inputs`. Its root is the first bud.
cdef int grow(Workspace* space) except -1 nogil
