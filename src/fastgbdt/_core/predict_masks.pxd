# A mask holds one bit for each row of a block: row `16 * b + w` is bit `b` of word `w`.
# Neighbouring rows sit in neighbouring words, so that rows and masks convert without shuffles.

from libc.stdint cimport int64_t, uint32_t

cdef extern from "predict_vectors.h" nogil:
    ctypedef uint32_t Words  # vectors, whose operators act on every element
    ctypedef double Doubles
    enum:
        VECTOR_BYTES "PREDICT_VECTOR_BYTES"
        PARTS "(64 / PREDICT_VECTOR_BYTES)"  # vectors in a mask
        DOUBLES "(PREDICT_VECTOR_BYTES / 8)"  # in a vector

cdef enum:
    BLOCK_ROWS = 512
    MASK_WORDS = 16

cdef union Mask:
    uint32_t word[MASK_WORDS]
    Words part[PARTS]


cdef inline void fill(Mask* mask, uint32_t word) noexcept nogil:
    cdef int i
    for i in range(MASK_WORDS):
        mask.word[i] = word


cdef inline void flip_row(Mask* mask, uint32_t row) noexcept nogil:
    mask.word[row & 15] ^= 1U << (row >> 4)


cdef inline void swap_bits(Mask* masks, int n_masks, int distance, uint32_t low) noexcept nogil:
    cdef int pair, i, p
    cdef Words moved
    for pair in range(n_masks // 2):
        i = pair + (pair & -distance)
        for p in range(PARTS):
            moved = ((masks[i].part[p] >> distance) ^ masks[i + distance].part[p]) & low
            masks[i + distance].part[p] ^= moved
            masks[i].part[p] ^= moved << distance


cdef inline void transpose_8(Mask* masks) noexcept nogil:
    """In each byte, bit `i` of mask `j` changes places with bit `j` of mask `i`."""
    swap_bits(masks, 8, 4, 0x0F0F0F0FU)
    swap_bits(masks, 8, 2, 0x33333333U)
    swap_bits(masks, 8, 1, 0x55555555U)


cdef inline void transpose_32(Mask* masks) noexcept nogil:
    """The same in each word. It turns a word for each row into a mask for each bit."""
    cdef int64_t i
    swap_bits(masks, 32, 16, 0x0000FFFFU)
    swap_bits(masks, 32, 8, 0x00FF00FFU)
    for i in range(4):
        transpose_8(masks + 8 * i)
