/* Vector types as wide as the build's instruction set. They may sit at any element's address. */
#pragma once
#include <stdint.h>

#if defined(__AVX512F__)
#define PREDICT_VECTOR_BYTES 64
#elif defined(__AVX2__)
#define PREDICT_VECTOR_BYTES 32
#else
#define PREDICT_VECTOR_BYTES 16
#endif

typedef uint32_t Words __attribute__((vector_size(PREDICT_VECTOR_BYTES), aligned(4)));
typedef double Doubles __attribute__((vector_size(PREDICT_VECTOR_BYTES), aligned(8)));

/* out[i] = table[places[i] % 128] for 64 places: one instruction, or too slow to be of use. */
#if defined(__AVX512VBMI__)
#include <immintrin.h>
#define LOOKS_UP_BYTES 1
#define look_up_bytes(table, places, out)                                                          \
    _mm512_storeu_si512(out, _mm512_permutex2var_epi8(_mm512_loadu_si512(table),                   \
                                                      _mm512_loadu_si512(places),                  \
                                                      _mm512_loadu_si512((table) + 64)))
#else
#define LOOKS_UP_BYTES 0
#define look_up_bytes(table, places, out) \
    for (int i = 0; i < 64; i++) (out)[i] = (table)[(places)[i] % 128]
#endif
