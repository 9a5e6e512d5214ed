# What prediction reads and writes, as plain pointers. All strides are in bytes.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from fastgbdt._core.arrays cimport Strided
from fastgbdt._core.numbers cimport FLOAT32, Kind, number_at
from fastgbdt._core.tree cimport Node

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
