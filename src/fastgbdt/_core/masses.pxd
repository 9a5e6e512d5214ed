from libc.stdint cimport int64_t
from libc.string cimport memset

cdef enum:
    CHUNK = 2048  # floating-point sums run over fixed chunks, so threads do not change them


cdef inline void add_chunks(const double* partials, int64_t n_chunks, int64_t n,
                            double* total) noexcept nogil:
    cdef int64_t chunk, i
    memset(total, 0, n * sizeof(double))
    for chunk in range(n_chunks):
        for i in range(n):
            total[i] += partials[chunk * n + i]
