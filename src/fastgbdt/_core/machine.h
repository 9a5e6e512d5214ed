/* What Cython cannot spell: vector types, prefetch, bit casts and forced inlining. */
#pragma once
#include <stdint.h>

typedef int64_t Duo __attribute__((vector_size(16), aligned(8)));
typedef int64_t Quad __attribute__((vector_size(32), aligned(8)));
typedef int32_t Eight __attribute__((vector_size(32), aligned(4)));

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
typedef struct { uint32_t low, high; } Halves;
#else
typedef struct { uint32_t high, low; } Halves;
#endif

#ifdef __clang__
#define permute(eight, order) __builtin_shufflevector(eight, order)
#define pick(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define permute(eight, order) __builtin_shuffle(eight, order)
#define pick(a, b, ...) __builtin_shuffle(a, b, (Quad){__VA_ARGS__})
#endif
#define quad_of(x) ((Quad){x, x, x, x})
/* Stops the compiler from turning a scalar into a vector lane, or a select into a branch. */
#define keep_in_register(x) __asm__("" : "+r"(x))
#define prefetch(address) __builtin_prefetch(address)
#define prefetch_far(address) __builtin_prefetch(address, 0, 2)
#define rarely(condition) __builtin_expect(condition, 0)
#define bit_length(x) ((x) ? 64 - __builtin_clzll(x) : 0)
#define BIT_CAST(From, To, x) (((union { From from; To to; }){.from = (x)}).to)
#define double_bits(x) BIT_CAST(double, int64_t, x)
#define float_bits(x) BIT_CAST(float, int32_t, x)
#define bits_double(x) BIT_CAST(int64_t, double, x)
#define bits_float(x) BIT_CAST(int32_t, float, x)

/* Kernels pass constant flags to inline functions to get one loop for each case. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
