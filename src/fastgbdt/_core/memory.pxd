from libc.stdint cimport int64_t

from fastgbdt._core.machine cimport round_up

cdef struct Buffer:  # grows on demand; starts zeroed
    void* data
    int64_t size

# Aligned to a cache line; NULL on failure. Release with free().
cdef void* allocate(int64_t size) noexcept nogil
# Room for `size` bytes, with the contents kept; NULL on failure.
cdef void* reserve(Buffer* buffer, int64_t size) noexcept nogil
# The same, without the contents, whose pages then stay untouched.
cdef void* reserve_blank(Buffer* buffer, int64_t size) noexcept nogil


cdef inline void* carve(char* memory, int64_t* used, int64_t size) noexcept nogil:
    """The next whole cache lines of a block."""
    used[0] += round_up(size, 64)
    return memory + used[0] - round_up(size, 64)
