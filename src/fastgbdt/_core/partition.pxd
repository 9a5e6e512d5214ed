from libc.stdint cimport int32_t

from fastgbdt._core.growing cimport Bud, Growth

# Give the root a shard's rows.
cdef void list_rows(Growth* growth, Bud* root, int shard) noexcept nogil
# Hand the bud's rows in a segment to its children.
cdef void partition(Growth* growth, const Bud* bud, int segment) noexcept nogil
# Write the node of the bud's rows in a segment, or of its children if it is split. A row outside
# the sample gets the complement, which is negative.
cdef void write_leaves(const Growth* growth, const Bud* bud, int segment,
                       int32_t* leaf_of_row) noexcept nogil
