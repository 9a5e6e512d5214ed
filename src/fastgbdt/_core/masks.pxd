# A large node keeps its rows as a mask, a bit for each row of the table, and is split 64 rows to an
# instruction. A small one keeps a list. Only lists are summed, usually the smaller child's.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

cdef extern from "masks.h" nogil:
    uint64_t bytes_in_set(const uint8_t* bytes, const uint64_t* set)
    void list_bits(uint64_t bits, int32_t first, int32_t* out)
    int count_bits "__builtin_popcountll"(uint64_t)
    enum:
        MOST_MASKS

cdef enum:
    TILE_WORDS = 64  # of a mask, handled at a time


cdef inline void find_byte(const uint8_t* bytes, int64_t n_words, int value,
                           uint64_t* bits) noexcept nogil:
    """The mask of where 64 * n_words bytes equal a value, which is below 64."""
    cdef uint64_t[4] only
    cdef int64_t word
    only[0], only[1], only[2], only[3] = 1ULL << value, 0, 0, 0
    for word in range(n_words):
        bits[word] = bytes_in_set(bytes + 64 * word, only)


cdef inline int64_t list_tile(const uint64_t* bits, int64_t first_word, int64_t n_words,
                              int32_t* out) noexcept nogil:
    """Returns how many rows it wrote."""
    cdef int32_t[64 * TILE_WORDS] rows  # the junk must not reach another node's list
    cdef int64_t word, n = 0
    for word in range(n_words):
        list_bits(bits[word], 64 * (first_word + word), rows + n)
        n += count_bits(bits[word])
    memcpy(out, rows, 4 * n)
    return n
