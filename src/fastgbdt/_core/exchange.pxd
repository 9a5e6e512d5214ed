from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Growth, Pair

# Each replaces numbers by their sums over all machines. On one machine, they do nothing.
cdef int sum_integers(const Growth* growth, int64_t* data, int64_t n) except -1 nogil
cdef int sum_doubles(const Growth* growth, double* data, int64_t n) except -1 nogil

# Sums the histograms that pairs have built. Only for a fit with peers: it copies them through
# `message`, which has room for all of them.
cdef int sum_histograms(const Growth* growth, const Pair* pairs, int n_pairs,
                        int64_t* message) except -1 nogil
