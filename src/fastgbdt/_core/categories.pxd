from fastgbdt._core.growing cimport Bud, Growth, Scratch
from fastgbdt._core.table cimport Feature

cdef double score_levels(const Growth* growth, const Bud* bud, const Feature* feature,
                         Scratch* scratch) noexcept nogil
# Make the best set the bud's split. Returns what `score_levels` took off for chance.
cdef double split_levels(const Growth* growth, Bud* bud, const Feature* feature,
                         Scratch* scratch) noexcept nogil
