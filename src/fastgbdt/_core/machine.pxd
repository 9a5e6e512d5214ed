from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

cdef extern from "machine.h" nogil:
    ctypedef double Quad  # really four int64 lanes: a stand-in that Cython tells from int64
    ctypedef double Duo  # likewise two
    ctypedef double Eight  # likewise eight int32 lanes
    ctypedef struct Halves:  # of an int64
        uint32_t low, high
    Eight permute(Eight, Eight)
    Quad pick(Quad, Quad, int, int, int, int)  # lanes 0 to 3 are the first's
    Quad quad_of(int64_t)
    void keep_in_register(int64_t)
    void prefetch(const void*)
    void prefetch_far(const void*)
    bint rarely(bint)
    int bit_length(uint64_t)
    int trailing_zeros "__builtin_ctzll"(uint64_t)
    int64_t double_bits(double)
    int32_t float_bits(float)
    double bits_double(int64_t)
    float bits_float(int32_t)


# AVX2 cannot convert between int64 and double, but below 2^51 adding 1.5 * 2^52 does it.
cdef inline int64_t to_integer(double x) noexcept nogil:
    return double_bits(x + 6755399441055744.0) - 0x4338000000000000LL


cdef inline double to_double(int64_t x) noexcept nogil:
    return bits_double(x + 0x4338000000000000LL) - 6755399441055744.0


cdef inline int64_t round_up(int64_t n, int64_t step) noexcept nogil:
    return (n + step - 1) // step * step
