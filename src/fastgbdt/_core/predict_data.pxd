# What prediction reads and writes, as plain pointers. All strides are in bytes.

from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)

from fastgbdt._core.tree cimport Node

cdef enum Kind:
    FLOAT32, INT8, UINT8, INT16, UINT16  # every value of these fits a float
    FLOAT64, INT32, UINT32, INT64, UINT64

ctypedef fused leaf_t:  # a leaf's place in its tree
    uint8_t
    int32_t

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
    Strided output  # float64 scores to add to, or leaves to fill
    int leaf_size  # in bytes, 1 or 4; 0 for scores
    # Unless NULL, these run on each task's rows before the first tree and after the last.
    void (*start)(const Job* job, int64_t first, int64_t n_rows) noexcept nogil
    void (*finish)(const Job* job, int64_t first, int64_t n_rows) noexcept nogil
    void* context  # theirs


cdef inline void start_task(const Job* job, int64_t first, int64_t n_rows) noexcept nogil:
    if job.start != NULL:
        job.start(job, first, n_rows)


cdef inline void finish_task(const Job* job, int64_t first, int64_t n_rows) noexcept nogil:
    if job.finish != NULL:
        job.finish(job, first, n_rows)


cdef inline char* cell(const Strided* array, int64_t row, int64_t column) noexcept nogil:
    return array.data + row * array.row_stride + column * array.column_stride


cdef inline void put_leaf(char* place, int leaf_size, int32_t leaf) noexcept nogil:
    if leaf_size == 1:
        (<uint8_t*>place)[0] = leaf
    else:
        (<int32_t*>place)[0] = leaf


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
