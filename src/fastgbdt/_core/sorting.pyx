"""Radix sort on the leading bits in which keys differ, then again within each tie."""

from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from fastgbdt._core.machine cimport bit_length

cdef enum:
    MOST_DIGIT_BITS = 11
    FEW = 12


cdef inline void insertion_sort(Item* items, int64_t n) noexcept nogil:
    cdef int64_t i, j
    cdef Item item
    for i in range(1, n):
        item, j = items[i], i
        while j and items[j - 1].key > item.key:
            items[j] = items[j - 1]
            j -= 1
        items[j] = item


cdef void distribute(const Item* source, Item* target, int64_t n, uint64_t lowest, int shift,
                     int bits) noexcept nogil:
    cdef uint32_t[1 << MOST_DIGIT_BITS] place
    cdef uint32_t total = 0
    cdef uint64_t digit, mask = (1 << bits) - 1
    cdef int64_t i
    memset(place, 0, sizeof(uint32_t) << bits)
    for i in range(n):
        place[((source[i].key - lowest) >> shift) & mask] += 1
    for i in range(1 << bits):
        place[i], total = total, total + place[i]
    for i in range(n):
        digit = ((source[i].key - lowest) >> shift) & mask
        target[place[digit]] = source[i]
        place[digit] += 1


cdef void sort_items(Item* items, Item* spare, int64_t n) noexcept nogil:
    if n <= FEW:
        insertion_sort(items, n)
        return
    cdef uint64_t lowest = items[0].key, highest = lowest
    cdef int64_t i, start = 0
    for i in range(n):
        lowest, highest = min(lowest, items[i].key), max(highest, items[i].key)
    if lowest == highest:
        return
    # Signs and exponents fill a dozen bits thinly, so a wide range takes one more digit.
    cdef int span = bit_length(highest - lowest), n_digits = 3 if span > 56 else 2
    cdef int bits = min(bit_length(n) // 2 + 3, <int>MOST_DIGIT_BITS)
    cdef int digit, shift = max(span - n_digits * bits, 0)
    for digit in range(n_digits):
        if digit % 2:
            distribute(spare, items, n, lowest, shift + digit * bits, bits)
        else:
            distribute(items, spare, n, lowest, shift + digit * bits, bits)
    if n_digits % 2:
        memcpy(items, spare, n * sizeof(Item))
    for i in range(1, n + 1):
        if i == n or (items[i].key - lowest) >> shift != (items[i - 1].key - lowest) >> shift:
            if i - start > 1:
                sort_items(items + start, spare, i - start)
            start = i
