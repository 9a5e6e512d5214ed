"""The grower's buffers."""

from libc.stdlib cimport free
from libc.string cimport memcpy
from posix.stdlib cimport posix_memalign

cdef extern from *:
    """
    #include <sys/mman.h>
    #ifdef MADV_HUGEPAGE
    #define prefer_huge_pages(data, size) madvise(data, size, MADV_HUGEPAGE)
    #else
    #define prefer_huge_pages(data, size)
    #endif
    """
    void prefer_huge_pages(void*, size_t) nogil

cdef enum:
    HUGE_PAGE = 1 << 21


cdef void* allocate(int64_t size) noexcept nogil:
    cdef void* data
    cdef bint huge = size >= 2 * HUGE_PAGE  # rows are read at random, which small pages slow
    if posix_memalign(&data, HUGE_PAGE if huge else 64, size + 1):
        return NULL
    if huge:
        prefer_huge_pages(data, size)
    return data


cdef void* reserve(Buffer* buffer, int64_t size) noexcept nogil:
    cdef void* data
    if size > buffer.size or not buffer.data:
        size = max(size, 2 * buffer.size)
        data = allocate(size)
        if not data:
            return NULL
        if buffer.data:
            memcpy(data, buffer.data, buffer.size)
        free(buffer.data)
        buffer.data, buffer.size = data, size
    return buffer.data


cdef void* reserve_blank(Buffer* buffer, int64_t size) noexcept nogil:
    if size > buffer.size:
        free(buffer.data)
        buffer.data, buffer.size = NULL, 0
    return reserve(buffer, size)
