# The types of number that kernels read from a caller's table, in place.

from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)

cdef enum Kind:
    FLOAT32, INT8, UINT8, INT16, UINT16  # every value of these fits a float
    FLOAT64, INT32, UINT32, INT64, UINT64

ctypedef fused number_t:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef inline double number_at(const char* place, Kind kind) noexcept nogil:
    if kind == FLOAT32:
        return (<const float*>place)[0]
    if kind == FLOAT64:
        return (<const double*>place)[0]
    if kind == INT8:
        return (<const int8_t*>place)[0]
    if kind == UINT8:
        return (<const uint8_t*>place)[0]
    if kind == INT16:
        return (<const int16_t*>place)[0]
    if kind == UINT16:
        return (<const uint16_t*>place)[0]
    if kind == INT32:
        return (<const int32_t*>place)[0]
    if kind == UINT32:
        return (<const uint32_t*>place)[0]
    if kind == INT64:
        return <double>(<const int64_t*>place)[0]
    return <double>(<const uint64_t*>place)[0]
