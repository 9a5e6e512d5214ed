/* Vector types as wide as the build's instruction set. They may sit at any element's address. */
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
