# What prediction reads and writes, as plain pointers. All strides are in bytes.

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from fastgbdt._core.tree cimport Node

cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void*)

cdef enum Kind:
    FLOAT32, INT8, UINT8, INT16, UINT16  # every value of these fits a float
    FLOAT64, INT32, UINT32, INT64, UINT64

cdef struct Trees:
    const Node* nodes
    const int64_t* start
    const double* values
    const uint32_t* set_words
    bint has_sets
    int64_t n_trees
    int64_t n_features
    int64_t leaf_width
    int64_t per_round

cdef struct Strided:  # a 2-D array
    char* data
    int64_t n_rows
    int64_t n_columns
    int64_t row_stride
    int64_t column_stride

cdef struct Rows:
    Strided values  # of sparse rows: just `data` and the shape
    Kind kind
    const int64_t* row_start  # NULL when dense
    const int32_t* columns

cdef struct Job:
    const Trees* trees
    Rows rows
    Strided output  # float64 scores to add to, or int32 leaves to fill
    bint wants_leaves


cdef inline char* address(array) except? NULL:
    """Valid for as long as the caller holds the array."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef char* data = <char*>view.buf
    PyBuffer_Release(&view)
    return data


cdef inline Strided strided(array) except *:
    """Valid for as long as the caller holds the array."""
    cdef Py_buffer view
    cdef Strided result
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if view.ndim != 2:
            raise ValueError(f"Expected an array of 2 dimensions, but it has {view.ndim}.")
        result.data = <char*>view.buf
        result.n_rows, result.n_columns = view.shape[0], view.shape[1]
        result.row_stride, result.column_stride = view.strides[0], view.strides[1]
    finally:
        PyBuffer_Release(&view)
    return result


cdef inline char* cell(const Strided* array, int64_t row, int64_t column) noexcept nogil:
    return array.data + row * array.row_stride + column * array.column_stride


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


cdef inline double entry_value(const Rows* rows, int64_t entry) noexcept nogil:
    if rows.kind == FLOAT32:
        return (<const float*>rows.values.data)[entry]
    return (<const double*>rows.values.data)[entry]


cdef inline double sparse_value(const Rows* rows, int64_t row, int64_t column) noexcept nogil:
    cdef int64_t half, entry = rows.row_start[row], n = rows.row_start[row + 1] - entry
    if n == 0:
        return 0.0
    while n > 1:
        half = n >> 1
        entry += half * (rows.columns[entry + half] <= column)
        n -= half
    cdef double value = entry_value(rows, entry)
    return value if rows.columns[entry] == column else 0.0


cdef inline double value_at(const Rows* rows, int64_t row, int64_t column) noexcept nogil:
    if rows.row_start != NULL:
        return sparse_value(rows, row, column)
    return number_at(cell(&rows.values, row, column), rows.kind)
