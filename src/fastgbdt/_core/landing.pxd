from libc.stdint cimport int32_t, int64_t

from fastgbdt._core.growing cimport Bud, Growth

# Leaf sums are integers too, so as not to depend on order, but with more bits than a float64.
cdef inline double leaf_room() noexcept nogil:
    return 4611686018427387904.0  # 2^62

cdef struct Landing:
    const Growth* growth
    Bud** holders      # the buds that hold rows in the end; each knows its `node`
    int64_t n_holders
    int64_t n_nodes
    int32_t* leaf_of_row
    int64_t* sums      # for each thread: (outputs + 1, nodes + 1, 2); the last output is weight
    int64_t sums_size

# A task for each shard: write its rows' leaves, and add to their sums. A row outside the sample
# gets its leaf's complement, which is negative, and counts in the pair of sums before the first.
cdef void land_shard(void* landing, int64_t shard, int slot) noexcept nogil
