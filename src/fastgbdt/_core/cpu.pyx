"""What this CPU can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("bmi") && HAS("bmi2") && HAS("popcnt"))
    #define HAS_AVX512 (HAS_AVX2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") \
                        && HAS("avx512vl") && HAS("avx512vbmi") && HAS("avx512vbmi2"))
    """
    bint HAS_AVX2, HAS_AVX512


def instruction_sets():
    """The builds that run here, slowest first."""
    runs = {"baseline": True, "avx2": HAS_AVX2, "avx512": HAS_AVX512}
    return [name for name in runs if runs[name]]
