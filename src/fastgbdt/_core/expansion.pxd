from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud, Growth
from fastgbdt._core.workspace cimport Hand, Workspace

cdef enum:
    MOST_BATCH = 256

# Make `space.root`, and find its split.
cdef int plant(Workspace* space) except -1 nogil
# Give a bud its children, as yet without rows. False if memory ran out.
cdef bint sprout(Hand* hand, Bud* bud) noexcept nogil
# Partition the rows of some sprouted buds, and find their children's splits.
cdef int expand(Hand* hand, Bud** buds, int n_buds) except -1 nogil


cdef inline bint children_can_split(const Growth* growth, const Bud* bud) noexcept nogil:
    cdef int64_t n_left = bud.left_sums[growth.layout.n_lanes - 1]
    return (bud.depth + 1 < growth.rules.max_depth
            and max(n_left, bud.count - n_left) >= 2 * growth.rules.min_rows)


cdef inline double expansion_work(const Growth* growth, const Bud* bud) noexcept nogil:
    """In cells, roughly."""
    cdef int64_t n_left = bud.left_sums[growth.layout.n_lanes - 1]
    return bud.count + growth.layout.row_width * (
        min(n_left, bud.count - n_left) * growth.row_cost + 3.0 * growth.table.n_cells
    )
