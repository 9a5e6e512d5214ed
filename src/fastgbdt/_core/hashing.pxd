# Every random draw is a hash of what it is for, so that no draw depends on the order of work.

from libc.stdint cimport uint64_t


cdef inline uint64_t mix(uint64_t seed, uint64_t item) noexcept nogil:
    """SplitMix64's output number `item` in the stream `seed`."""
    cdef uint64_t z = seed + (item + 1) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)
