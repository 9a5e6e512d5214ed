# Buds by priority. Ties go by path, so the order never depends on when they were added.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud
from fastgbdt._core.memory cimport Buffer, reserve

cdef struct Entry:
    double priority
    Bud* bud

cdef struct Heap:  # starts zeroed
    Buffer memory
    int64_t size


cdef inline Entry* entries(const Heap* heap) noexcept nogil:
    return <Entry*>heap.memory.data


cdef inline bint comes_first(Entry a, Entry b) noexcept nogil:
    return a.priority > b.priority or (a.priority == b.priority and a.bud.path < b.bud.path)


cdef inline void lift(Entry* items, int64_t place, Entry entry) noexcept nogil:
    while place and comes_first(entry, items[(place - 1) // 2]):
        items[place], place = items[(place - 1) // 2], (place - 1) // 2
    items[place] = entry


cdef inline bint push(Heap* heap, double priority, Bud* bud) noexcept nogil:
    """False if memory ran out."""
    if not reserve(&heap.memory, (heap.size + 1) * sizeof(Entry)):
        return False
    lift(entries(heap), heap.size, Entry(priority, bud))
    heap.size += 1
    return True


cdef inline Bud* pop(Heap* heap) noexcept nogil:
    cdef Entry* items = entries(heap)
    cdef Bud* top = items[0].bud
    cdef int64_t child, place = 0, n = heap.size - 1
    heap.size = n
    while 2 * place + 1 < n:
        child = 2 * place + 1
        child += child + 1 < n and comes_first(items[child + 1], items[child])
        if not comes_first(items[child], items[n]):
            break
        items[place], place = items[child], child
    items[place] = items[n]
    return top


cdef inline Bud* pop_last(Heap* heap) noexcept nogil:
    """In linear time."""
    cdef Entry* items = entries(heap)
    cdef int64_t i, last = 0
    for i in range(1, heap.size):
        if items[i].priority < items[last].priority:
            last = i
    lift(items, last, Entry(INFINITY, items[last].bud))
    return pop(heap)
