"""The records of table.pxd as NumPy dtypes, and reading of raw columns."""

import numpy as np

KINDS = tuple(map(np.dtype, ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]))
RAW_CELLS_PER_BYTE = BYTE_STRIDE

cdef Column a_column
cdef Feature a_feature
cdef Slice a_slice
cdef Group a_group
COLUMN = np.asarray(<Column[:1]>&a_column).dtype
FEATURE = np.asarray(<Feature[:1]>&a_feature).dtype
SLICE = np.asarray(<Slice[:1]>&a_slice).dtype
GROUP = np.asarray(<Group[:1]>&a_group).dtype


cdef void read_values(const Column* column, int64_t start, int64_t n, double* out) noexcept nogil:
    cdef int64_t stride = column.stride
    cdef const char* first = <const char*>column.data + start * stride
    if column.kind == 0:
        convert(<const float*>first, stride, n, out)
    elif column.kind == 1:
        convert(<const double*>first, stride, n, out)
    elif column.kind == 2:
        convert(<const int8_t*>first, stride, n, out)
    elif column.kind == 3:
        convert(<const int16_t*>first, stride, n, out)
    elif column.kind == 4:
        convert(<const int32_t*>first, stride, n, out)
    elif column.kind == 5:
        convert(<const int64_t*>first, stride, n, out)
    elif column.kind == 6:
        convert(<const uint8_t*>first, stride, n, out)
    elif column.kind == 7:
        convert(<const uint16_t*>first, stride, n, out)
    elif column.kind == 8:
        convert(<const uint32_t*>first, stride, n, out)
    else:
        convert(<const uint64_t*>first, stride, n, out)


cdef double value_in_row(const Column* column, int32_t row) noexcept nogil:
    cdef const int32_t* rows = <const int32_t*>column.rows
    cdef int64_t entry = row
    cdef double value
    if rows:
        entry = first_at_least(rows, column.size, row)
        if entry == column.size or rows[entry] != row:
            return 0
    read_values(column, entry, 1, &value)
    return value


def to_columns(const int64_t[::1] row_start, const int32_t[::1] columns, values, int64_t width):
    """Compressed rows as compressed columns: each column's start, the rows and the values."""
    starts = np.zeros(width + 2, np.int64)
    rows_array = np.empty(columns.shape[0] + 1, np.int32)  # never empty, so never at address 0
    moved = np.empty(columns.shape[0] + 1, values.dtype)
    cdef int64_t[::1] cursor = starts
    cdef int32_t[::1] rows = rows_array
    cdef size_t source = values.ctypes.data, target = moved.ctypes.data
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
