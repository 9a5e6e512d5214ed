/* The widest vector of doubles that this instruction set has. A mask is all ones or all zeros. */
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif

typedef double Lanes __attribute__((vector_size(8 * LANES)));
typedef int64_t Mask __attribute__((vector_size(8 * LANES)));

enum { BLOCK_ROWS = 32, BLOCK_VECTORS = BLOCK_ROWS / LANES };

static inline Lanes broadcast(double x) { return x - (Lanes){0}; }
static inline Mask mask_of(int truth) { return (Mask){0} - (int64_t)truth; }
static inline Mask at_most(Lanes a, Lanes b) { return (Mask)(a <= b); }
static inline Mask above(Lanes a, Lanes b) { return (Mask)(a > b); }
static inline Lanes only(Mask mask, Lanes a) { return (Lanes)(mask & (Mask)a); }
static inline Lanes choose(Mask mask, Lanes a, Lanes b) {
    return (Lanes)((Mask)b ^ (mask & ((Mask)a ^ (Mask)b)));
}
