from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud, Growth
from fastgbdt._core.table cimport Feature, Group

# Sum the bud's rows (or one of `n_parts` equal parts) into a group's raw cells.
cdef void accumulate(const Growth* growth, const Group* group, const Bud* bud, int n_lanes,
                     int part, int n_parts, int64_t* raw) noexcept nogil
# Fill `bud.own_sums`.
cdef void sum_own_rows(const Growth* growth, Bud* bud) noexcept nogil
# Add a range of `other`'s raw cells to `raw`.
cdef void add_raw(const Growth* growth, int64_t start, int64_t end, int n_lanes,
                  const int64_t* other, int64_t* raw) noexcept nogil
# Turn a feature's raw cells into its cells of the bud's histogram.
cdef void cumulate(const Growth* growth, const Feature* feature, Bud* bud, int n_lanes,
                   const int64_t* raw, int64_t* scratch) noexcept nogil
# Take the sibling's cells from the parent's, which the bud has inherited.
cdef void subtract(const Growth* growth, const Feature* feature, Bud* bud,
                   const Bud* sibling) noexcept nogil
