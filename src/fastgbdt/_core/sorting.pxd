from libc.stdint cimport int64_t, uint64_t

from fastgbdt._core.machine cimport bits_double, double_bits

cdef struct Item:
    uint64_t key
    int64_t payload

# Stable, by key. `spare` has room for n items.
cdef void sort_items(Item* items, Item* spare, int64_t n) noexcept nogil


cdef inline uint64_t key_of(double x) noexcept nogil:
    """Keys rise as the values do."""
    cdef int64_t bits = double_bits(x)
    return <uint64_t>bits ^ (<uint64_t>(bits >> 63) | 0x8000000000000000ULL)


cdef inline double value_of(uint64_t key) noexcept nogil:
    return bits_double(key ^ (<uint64_t>(<int64_t>~key >> 63) | 0x8000000000000000ULL))
