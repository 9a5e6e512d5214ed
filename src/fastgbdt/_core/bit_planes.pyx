"""Packs int64 arrays for the network, by leaving out the bits that a block of them does not use.

A block is turned into 64 planes, each with one bit of every number. A plane that equals the one
below it is left out, so numbers that hold several small fields, of either sign, shrink too.
A packed block is a word that marks the planes kept, and then those planes.
"""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._core.masks cimport count_bits

cdef enum:
    PLANE = 4  # words
    BLOCK = 64 * PLANE


cdef inline void swap_squares(uint64_t* block, int size, uint64_t low_bits) noexcept nogil:
    cdef int64_t i, square
    cdef uint64_t change
    for square in range(32 // size):
        for i in range(2 * square * size * PLANE, (2 * square + 1) * size * PLANE):
            change = ((block[i] >> size) ^ block[i + size * PLANE]) & low_bits
            block[i] ^= change << size
            block[i + size * PLANE] ^= change


cdef inline void transpose(uint64_t* block) noexcept nogil:
    """From numbers to planes, or back: `PLANE` interleaved 64 x 64 bit matrices."""
    swap_squares(block, 32, 0x00000000FFFFFFFFULL)
    swap_squares(block, 16, 0x0000FFFF0000FFFFULL)
    swap_squares(block, 8, 0x00FF00FF00FF00FFULL)
    swap_squares(block, 4, 0x0F0F0F0F0F0F0F0FULL)
    swap_squares(block, 2, 0x3333333333333333ULL)
    swap_squares(block, 1, 0x5555555555555555ULL)


cdef uint8_t* pack_block(const int64_t* numbers, int64_t n, uint8_t* out) noexcept nogil:
    """Returns the end of what it wrote."""
    cdef uint64_t[PLANE + BLOCK] planes  # the first is blank
    cdef uint64_t change, kept = 0
    cdef uint8_t* end = out + 8
    cdef int64_t bit, i
    memset(planes, 0, 8 * PLANE)
    memcpy(planes + PLANE, numbers, 8 * n)
    memset(planes + PLANE + n, 0, 8 * (BLOCK - n))
    transpose(planes + PLANE)
    for bit in range(64):
        change = 0
        for i in range(bit * PLANE, (bit + 1) * PLANE):
            change |= planes[i] ^ planes[i + PLANE]
        memcpy(end, planes + (bit + 1) * PLANE, 8 * PLANE)
        kept |= <uint64_t>(change != 0) << bit
        end += 8 * PLANE * (change != 0)
    memcpy(out, &kept, 8)
    return end


cdef void add_block(uint64_t kept, const uint8_t* planes, int64_t* numbers,
                    int64_t n) noexcept nogil:
    cdef uint64_t[BLOCK] block
    cdef int64_t bit, i, n_seen = 0
    for bit in range(64):
        n_seen += kept >> bit & 1
        if n_seen:
            memcpy(block + bit * PLANE, planes + 8 * PLANE * (n_seen - 1), 8 * PLANE)
        else:
            memset(block + bit * PLANE, 0, 8 * PLANE)
    transpose(block)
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
            size += 8 + 8 * PLANE * count_bits(kept)
            if size <= packed.shape[0]:
                add_block(kept, planes, &numbers[done], min(n - done, <int64_t>BLOCK))
            done += BLOCK
    if done < n or size != packed.shape[0]:
        raise ValueError("The packed numbers are not as many as those they are added to.")
