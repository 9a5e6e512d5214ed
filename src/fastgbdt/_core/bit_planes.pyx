"""Packs int64 arrays for the network, by leaving out the bits that a block of them does not use.

A block is turned into 64 planes, each with one bit of every number. A plane that equals the one
below it is left out, so numbers that hold several small fields, of either sign, shrink too.
A packed block is a word that marks the planes kept, and then those planes.
"""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._core.masks cimport count_bits
from fastgbdt._core.predict_masks cimport MASK_WORDS, Mask, fill, transpose_32

cdef enum:
    PLANE = MASK_WORDS // 2  # words: a mask holds a low plane, then the one 32 bits above it
    PLANE_BYTES = 4 * PLANE
    BLOCK = 32 * PLANE


cdef inline uint32_t* plane_of(Mask* masks, int64_t bit) noexcept nogil:
    return &masks[bit & 31].word[PLANE * (bit >> 5)]


cdef uint8_t* pack_block(const int64_t* numbers, int64_t n, uint8_t* out) noexcept nogil:
    """Returns the end of what it wrote."""
    cdef uint64_t[BLOCK] block
    cdef Mask[32] masks
    cdef Mask blank
    cdef const uint32_t* below = blank.word
    cdef uint32_t change
    cdef uint64_t kept = 0
    cdef uint8_t* end = out + 8
    cdef int64_t bit, i
    fill(&blank, 0)
    memcpy(block, numbers, 8 * n)
    memset(block + n, 0, 8 * (BLOCK - n))
    for bit in range(32):
        for i in range(PLANE):
            masks[bit].word[i] = <uint32_t>block[bit * PLANE + i]
            masks[bit].word[PLANE + i] = block[bit * PLANE + i] >> 32
    transpose_32(masks)
    for bit in range(64):
        change = 0
        for i in range(PLANE):
            change |= plane_of(masks, bit)[i] ^ below[i]
        below = plane_of(masks, bit)
        memcpy(end, below, PLANE_BYTES)
        kept |= <uint64_t>(change != 0) << bit
        end += PLANE_BYTES * (change != 0)
    memcpy(out, &kept, 8)
    return end


cdef void add_block(uint64_t kept, const uint8_t* planes, int64_t* numbers,
                    int64_t n) noexcept nogil:
    cdef uint64_t[BLOCK] block
    cdef Mask[32] masks
    cdef int64_t bit, i, n_seen = 0
    for bit in range(64):
        n_seen += kept >> bit & 1
        if n_seen:
            memcpy(plane_of(masks, bit), planes + PLANE_BYTES * (n_seen - 1), PLANE_BYTES)
        else:
            memset(plane_of(masks, bit), 0, PLANE_BYTES)
    transpose_32(masks)
    for bit in range(32):
        for i in range(PLANE):
            block[bit * PLANE + i] = <uint64_t>masks[bit].word[PLANE + i] << 32 | masks[bit].word[i]
    for i in range(n):
        numbers[i] += block[i]


def most_bytes(int64_t n_numbers):
    return (n_numbers + BLOCK - 1) // BLOCK * 8 * (BLOCK + 1)


def pack(const int64_t[::1] numbers, uint8_t[::1] out):
    """Returns how many bytes it wrote."""
    cdef int64_t block, size = 0, n = numbers.shape[0]
    if out.shape[0] < most_bytes(n):
        raise ValueError("There is too little room for the packed numbers.")
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            size = pack_block(&numbers[block * BLOCK], min(n - block * BLOCK, <int64_t>BLOCK),
                              &out[size]) - &out[0]
    return size


def add_packed(int64_t[::1] numbers, const uint8_t[::1] packed):
    """Unpack `packed` and add it to `numbers`, in place. A sum that overflows wraps around."""
    cdef int64_t done = 0, size = 0, n = numbers.shape[0]
    cdef const uint8_t* planes
    cdef uint64_t kept
    with nogil:
        while done < n and size + 8 <= packed.shape[0]:
            memcpy(&kept, &packed[size], 8)
            planes = &packed[size] + 8
            size += 8 + PLANE_BYTES * count_bits(kept)
            if size <= packed.shape[0]:
                add_block(kept, planes, &numbers[done], min(n - done, <int64_t>BLOCK))
            done += BLOCK
    if done < n or size != packed.shape[0]:
        raise ValueError("The packed numbers are not as many as those they are added to.")
