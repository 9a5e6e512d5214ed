# exp and log, within about an ulp. Unlike the C library's, they have no branches or tables, so
# loops that call them vectorise, and they round alike on every CPU.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint64_t

from fastgbdt._core.machine cimport bits_double, double_bits

cdef extern from *:
    """
    #define LN2_HIGH 0x1.62e42feep-1  /* so short that its product with an exponent is exact */
    #define LN2_LOW 0x1.a39ef35793c76p-33
    #define LOG2_E 0x1.71547652b82fep+0
    #define SQRT_HALF 0x1.6a09e667f3bcdp-1
    #define SMALLEST_NORMAL 0x1p-1022
    #define ROUNDER 0x1.8p52  /* adding it leaves the nearest integer in the low bits */
    """
    const double LN2_HIGH, LN2_LOW, LOG2_E, SQRT_HALF, SMALLEST_NORMAL, ROUNDER


cdef inline double clip_(double x, double low, double high) noexcept nogil:
    """NaN stays NaN."""
    x = low if x < low else x
    return high if x > high else x


cdef inline double power_of_two(double k_plus_rounder) noexcept nogil:
    return bits_double((<uint64_t>double_bits(k_plus_rounder) + 1023) << 52)


cdef inline double exp_of_remainder(double x, double k) noexcept nogil:
    """exp(x - k ln 2) by Taylor's series, grouped so that the terms do not wait for each other."""
    cdef double r = (x - k * LN2_HIGH) - k * LN2_LOW
    cdef double r2 = r * r
    cdef double r4 = r2 * r2
    cdef double low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120))
    cdef double middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880))
    cdef double high = ((1. / 3628800 + r * (1. / 39916800))
                        + r2 * (1. / 479001600 + r * (1. / 6227020800.)))
    return 1 + (r + r2 * (low + r4 * (middle + r4 * high)))


cdef inline double exp_in_range(double x) noexcept nogil:
    """The same as `exp_`, and cheaper, for |x| <= 708."""
    cdef double rounded = x * LOG2_E + ROUNDER
    return exp_of_remainder(x, rounded - ROUNDER) * power_of_two(rounded)


cdef inline double exp_(double x) noexcept nogil:
    x = clip_(x, -746, 710)
    cdef double k = (x * LOG2_E + ROUNDER) - ROUNDER
    # 2^k comes in two factors, as it may itself overflow or be subnormal.
    cdef double half = 0.5 * k + ROUNDER
    cdef double rest = (k - (half - ROUNDER)) + ROUNDER
    return exp_of_remainder(x, k) * power_of_two(half) * power_of_two(rest)


cdef inline double log_in_range(double x, double doublings) noexcept nogil:
    """log(x * 2^doublings) for a positive, finite, normal x."""
    # x = 2^k (1 + f), with 1 + f within a factor of sqrt(2) of 1.
    cdef uint64_t biased = (<uint64_t>double_bits(x) + double_bits(1)
                            - double_bits(SQRT_HALF)) >> 52
    cdef double k = bits_double(double_bits(ROUNDER) + biased - 1023) - ROUNDER + doublings
    cdef double f = bits_double(double_bits(x) - ((biased - 1023) << 52)) - 1
    # log(1 + f) = 2 atanh(s) = f - s (f - series)
    cdef double s = f / (2 + f)
    cdef double z = s * s
    cdef double z2 = z * z
    cdef double z4 = z2 * z2
    cdef double low = (2. / 3 + z * (2. / 5)) + z2 * (2. / 7 + z * (2. / 9))
    cdef double middle = (2. / 11 + z * (2. / 13)) + z2 * (2. / 15 + z * (2. / 17))
    cdef double series = z * (low + z4 * (middle + z4 * (2. / 19 + z * (2. / 21))))
    return k * LN2_HIGH + (f - (s * (f - series) - k * LN2_LOW))


cdef inline double log_(double x) noexcept nogil:
    cdef double lifted = x * 18014398509481984.  # 2^54 makes a subnormal number normal
    cdef double result = log_in_range(
        lifted if x < SMALLEST_NORMAL else x, -54. if x < SMALLEST_NORMAL else 0.)
    result = result if x < INFINITY else x
    result = -INFINITY if x == 0 else result
    return NAN if x < 0 else result
