"""The records of table.pxd as NumPy dtypes, and reading of raw columns."""

from libc.stdint cimport int8_t, int16_t, uint32_t, uint64_t

from fastgbdt._core.arrays cimport PyArray_Check, address, import_array
from fastgbdt._core.machine cimport prefetch_far
from fastgbdt._core.numbers cimport (
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, Kind, number_at,
    number_t,
)

import numpy as np

import_array()

KINDS = dict(  # by a dtype's letter and size
    f4=FLOAT32, f8=FLOAT64, i1=INT8, i2=INT16, i4=INT32, i8=INT64,
    u1=UINT8, u2=UINT16, u4=UINT32, u8=UINT64, b1=UINT8,
)
RAW_CELLS_PER_BYTE = BYTE_STRIDE

cdef Column a_column
cdef Feature a_feature
cdef Slice a_slice
cdef Group a_group
COLUMN = np.asarray(<Column[:1]>&a_column).dtype
FEATURE = np.asarray(<Feature[:1]>&a_feature).dtype
SLICE = np.asarray(<Slice[:1]>&a_slice).dtype
GROUP = np.asarray(<Group[:1]>&a_group).dtype


def address_of(array):
    """As `array.ctypes.data`, which takes thirty times as long."""
    if not PyArray_Check(array):
        raise TypeError(f"Expected a NumPy array, not a {type(array).__name__}.")
    return <size_t>address(array)


cdef inline void convert(const number_t* first, int64_t stride, int64_t n,
                         double* out) noexcept nogil:
    cdef int64_t i
    if stride == sizeof(number_t):
        for i in range(n):
            out[i] = <double>first[i] + 0.0  # no -0.0
        return
    for i in range(n):
        out[i] = <double>(<const number_t*>(<const char*>first + i * stride))[0] + 0.0


cdef void read_values(const Column* column, int64_t start, int64_t n, double* out) noexcept nogil:
    cdef int64_t stride = column.stride
    cdef const char* first = <const char*>column.data + start * stride
    if column.kind == FLOAT32:
        convert(<const float*>first, stride, n, out)
    elif column.kind == FLOAT64:
        convert(<const double*>first, stride, n, out)
    elif column.kind == INT8:
        convert(<const int8_t*>first, stride, n, out)
    elif column.kind == INT16:
        convert(<const int16_t*>first, stride, n, out)
    elif column.kind == INT32:
        convert(<const int32_t*>first, stride, n, out)
    elif column.kind == INT64:
        convert(<const int64_t*>first, stride, n, out)
    elif column.kind == UINT8:
        convert(<const uint8_t*>first, stride, n, out)
    elif column.kind == UINT16:
        convert(<const uint16_t*>first, stride, n, out)
    elif column.kind == UINT32:
        convert(<const uint32_t*>first, stride, n, out)
    else:
        convert(<const uint64_t*>first, stride, n, out)


cdef void read_with_neighbours(const Column* columns, int64_t n_columns, int64_t j, int64_t start,
                               int64_t n, double* out) noexcept nogil:
    """Each turn fetches its share of the next tile's rows, for all of the columns."""
    cdef int64_t row, k
    cdef const Column* column
    for k in range((n_columns + 14) // 8 if columns[j].stride > 32 else 0):
        column = &columns[min(8 * k, n_columns - 1)]
        for row in range(start + n + n * j // n_columns, start + n + n * (j + 1) // n_columns):
            prefetch_far(<const char*>column.data + row * column.stride)
    read_values(&columns[j], start, n, out)


cdef double value_in_row(const Column* column, int32_t row) noexcept nogil:
    cdef const int32_t* rows = <const int32_t*>column.rows
    cdef int64_t entry = row
    if rows:
        entry = first_at_least(rows, column.size, row)
        if entry == column.size or rows[entry] != row:
            return 0
    return number_at(<const char*>column.data + entry * column.stride, <Kind>column.kind) + 0.0


def to_columns(const int64_t[::1] row_start, const int32_t[::1] columns, values, int64_t width):
    """Compressed rows as compressed columns: each column's start, the rows and the values."""
    starts = np.zeros(width + 2, np.int64)
    rows_array = np.empty(columns.shape[0] + 1, np.int32)  # never empty, so never at address 0
    moved = np.empty(columns.shape[0] + 1, values.dtype)
    cdef int64_t[::1] cursor = starts
    cdef int32_t[::1] rows = rows_array
    cdef size_t source = address_of(values), target = address_of(moved)
    cdef bint doubles = values.itemsize == 8
    cdef int64_t row, entry, place
    with nogil:
        for entry in range(columns.shape[0]):
            cursor[columns[entry] + 2] += 1
        for place in range(width):
            cursor[place + 2] += cursor[place + 1]
        for row in range(row_start.shape[0] - 1):
            for entry in range(row_start[row], row_start[row + 1]):
                place = cursor[columns[entry] + 1]
                cursor[columns[entry] + 1] += 1
                rows[place] = <int32_t>row
                if doubles:
                    (<double*>target)[place] = (<const double*>source)[entry]
                else:
                    (<float*>target)[place] = (<const float*>source)[entry]
    return starts[: width + 1], rows_array, moved
