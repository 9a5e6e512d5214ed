/* Between 64 bytes or row numbers and a 64-bit mask: the instructions, and their plain meaning. */
#pragma once
#include <stdint.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define EACH_BIT 0x8040201008040201ULL

/* Bit i is whether bytes[i] is in a set of 256 bits. */
static inline uint64_t bytes_in_set(const uint8_t *bytes, const uint64_t *set) {
    uint64_t bits = 0;
#if defined(__AVX512VBMI2__)
    __m512i x = _mm512_loadu_si512(bytes);
    __m512i table = _mm512_broadcast_i64x4(_mm256_loadu_si256((const void *)set));
    bits = _mm512_test_epi8_mask(_mm512_permutexvar_epi8(_mm512_srli_epi16(x, 3), table),
                                 _mm512_permutexvar_epi8(x, _mm512_set1_epi64(EACH_BIT)));
#elif defined(__AVX2__)
    __m256i low = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)set));
    __m256i high = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(set + 2)));
    __m256i nibble = _mm256_set1_epi8(15);
    for (int i = 0; i < 64; i += 32) {
        __m256i x = _mm256_loadu_si256((const void *)(bytes + i));
        __m256i place = _mm256_srli_epi16(x, 3) & nibble;
        __m256i bit = _mm256_shuffle_epi8(_mm256_set1_epi64x(EACH_BIT), x & nibble);
        x = _mm256_blendv_epi8(_mm256_shuffle_epi8(low, place), _mm256_shuffle_epi8(high, place), x);
        bits |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(x & bit, bit)) << i;
    }
#else
    for (int i = 63; i >= 0; i--) bits = 2 * bits + (set[bytes[i] >> 6] >> (bytes[i] & 63) & 1);
#endif
    return bits;
}

/* Writes `first` plus the place of each set bit, and then junk: up to 64 numbers in all. */
static inline void list_bits(uint64_t bits, int32_t first, int32_t *out) {
#if defined(__AVX512VBMI2__)
    typedef int64_t Longs __attribute__((vector_size(64)));
    Longs every = (Longs){0, 1, 2, 3, 4, 5, 6, 7} * 0x0808080808080808 + 0x0706050403020100;
    __m512i places = _mm512_mask_compress_epi8((__m512i)every, bits, (__m512i)every);
    for (int n = __builtin_popcountll(bits);; n -= 16, out += 16) {
        __m512i rows = _mm512_cvtepu8_epi32(_mm512_castsi512_si128(places));
        _mm512_storeu_si512(out, _mm512_add_epi32(rows, _mm512_set1_epi32(first)));
        if (n <= 16) break;
        places = _mm512_alignr_epi32(places, places, 4);
    }
#else
    do {
        for (int i = 0; i < 4; i++, bits &= bits - 1) {
            *out = first + __builtin_ctzll(bits | 1ULL << 63);
            __asm__("" : "+r"(out)); /* or the four are gathered into a vector, which is slower */
            out++;
        }
    } while (bits);
#endif
}

/* A mask beats a list for a node that holds one row in this many. */
#if defined(__AVX512VBMI2__)
#define MOST_MASKS 48
#elif defined(__AVX2__)
#define MOST_MASKS 16
#else
#define MOST_MASKS 1
#endif
