from libc.stdint cimport int32_t

from fastgbdt._core.growing cimport Bud, Growth

# Give the root a shard's rows, as a mask and a list.
cdef void gather_root(Growth* growth, Bud* root, int shard) noexcept nogil
# Decide which of the bud's children keep their rows as masks.
cdef void pass_on_masks(Growth* growth, Bud* bud) noexcept nogil
# Hand the bud's rows in a shard to its children. Those to be summed get lists too.
cdef void partition(const Growth* growth, const Bud* bud, int shard, int32_t* spare) noexcept nogil
