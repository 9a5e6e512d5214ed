# Answers all of a plan's questions for a block of rows, column by column.

from libc.math cimport INFINITY
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
from libc.stdlib cimport labs
from libc.string cimport memset

from fastgbdt._core.arrays cimport Strided
from fastgbdt._core.grid cimport rank_values
from fastgbdt._core.machine cimport prefetch
from fastgbdt._core.numbers cimport (
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, number_t
)
from fastgbdt._core.predict_data cimport Rows, cell, entry_value
from fastgbdt._core.predict_masks cimport (
    BLOCK_ROWS, MASK_WORDS, PARTS, VECTOR_BYTES, Mask, fill, flip_row, transpose_32
)
from fastgbdt._core.predict_plan cimport SETS_PER_GROUP, Column, Cut, Layout, SetGroup

ctypedef fused real:
    float
    double

cdef enum:
    TILE_COLUMNS = 16  # copied out of the rows together
    TILE_STRIDE = BLOCK_ROWS + 16  # not a power of two, which would crowd a few cache sets
    ROWS_AHEAD = 32

cdef struct Block:  # some rows, and one thread's memory for them
    const Layout* layout
    int64_t first_row
    int64_t n_rows
    Mask* answers  # with room for a whole group of sets after the last
    Mask* bins  # the rows of each rank in one column, and then its missing rows
    void* tile
    # Sparse rows only: their entries, sorted by the plan's columns.
    const uint16_t* bucket_of  # a feature's column plus one, or 0 if the plan does not use it
    int64_t* bucket_end
    double* entry_values
    uint16_t* entry_rows


cdef inline bint few_cuts(int64_t n_cuts, int64_t value_size) noexcept nogil:
    """Whether comparing each value with each cut beats ranking the values."""
    return n_cuts * value_size <= 4 * VECTOR_BYTES


cdef inline void mark_at_most(Mask* mask, const real* x, real limit, bint above,
                              int64_t n_rows) noexcept nogil:
    """Mark the values at most `limit`, or those `above` it. NaN is neither."""
    cdef int64_t byte, i, bit
    cdef uint32_t bits
    cdef Mask marked
    fill(&marked, 0)
    for byte in range((n_rows + 127) >> 7):
        for i in range(MASK_WORDS):
            bits = 0
            for bit in range(8):
                if above:
                    bits |= 1U << bit if x[16 * bit + i] > limit else 0
                else:
                    bits |= 1U << bit if x[16 * bit + i] <= limit else 0
            marked.word[i] |= bits << <uint32_t>(8 * byte)
        x += 128
    mask[0] = marked


cdef inline const real* thresholds_for(const Column* column, const real* x) noexcept nogil:
    if real is float:
        return column.float_thresholds
    else:
        return column.thresholds


cdef inline void compare_cuts(Block* block, const Column* column, const real* x) noexcept nogil:
    cdef const real* thresholds = thresholds_for(column, x)
    cdef Mask* answers = block.answers + column.first_question
    cdef Mask present, above
    cdef int64_t i, p
    cdef uint32_t missing_right
    mark_at_most(&present, x, <real>INFINITY, False, block.n_rows)
    for i in range(column.n_cuts):
        if i == 0 or column.cuts[i].rank != column.cuts[i - 1].rank:
            mark_at_most(&above, x, thresholds[column.cuts[i].rank], True, block.n_rows)
        missing_right = column.cuts[i].missing_right
        for p in range(PARTS):
            answers[i].part[p] = above.part[p] | (~present.part[p] & missing_right)


cdef inline void answer_from_bins(Block* block, const Column* column) noexcept nogil:
    """The rows above a threshold are those of all higher ranks. Leaves the bins empty."""
    cdef Mask* bins = block.bins
    cdef Mask* answers = block.answers + column.first_question
    cdef const Cut* cuts = column.cuts
    cdef Mask above, missing = bins[column.n_thresholds + 1]
    cdef int64_t i, p
    cdef uint32_t missing_right
    fill(&above, 0)
    for i in range(column.n_cuts - 1, -1, -1):
        missing_right = cuts[i].missing_right
        for p in range(PARTS):
            above.part[p] |= bins[cuts[i].rank + 1].part[p]
            answers[i].part[p] = above.part[p] | (missing.part[p] & missing_right)
    memset(bins, 0, (column.n_thresholds + 2) * sizeof(Mask))


cdef inline void rank_cuts(Block* block, const Column* column, const real* x) noexcept nogil:
    cdef uint32_t[BLOCK_ROWS] ranks
    cdef Mask* bins = block.bins
    cdef int64_t bit, i, n_bits = (block.n_rows + 15) >> 4
    rank_values(column.grid, thresholds_for(column, x), x, 16 * n_bits, ranks)
    for bit in range(n_bits):
        for i in range(MASK_WORDS):
            bins[ranks[16 * bit + i]].word[i] |= 1U << bit
    answer_from_bins(block, column)


cdef inline void answer_sets(Block* block, const Column* column, const real* x) noexcept nogil:
    """One look-up a row answers a whole group, whatever the number of levels."""
    cdef uint32_t[BLOCK_ROWS] places
    cdef Mask* answers = block.answers + column.first_question + column.n_cuts
    cdef SetGroup group
    cdef int64_t g, i, n_rows = block.n_rows
    cdef real code
    for i in range(n_rows):
        code = x[i] if (x[i] >= 0) & (x[i] < <real>2e9) else <real>2e9
        places[i] = <int32_t>code + 1 if x[i] == x[i] else 0
    for g in range(column.n_groups):
        group = column.groups[g]
        for i in range(n_rows):
            (<uint32_t*>answers)[i] = group.goes_right[min(places[i], group.last)]
        transpose_32(answers)
        answers += SETS_PER_GROUP


cdef inline void answer_column(Block* block, const Column* column, const real* x) noexcept nogil:
    """`x` has room for a full block. What lies past the block's rows does not matter."""
    if not few_cuts(column.n_thresholds, sizeof(real)):
        rank_cuts(block, column, x)
    elif column.n_cuts:
        compare_cuts(block, column, x)
    if column.n_groups:
        answer_sets(block, column, x)


cdef inline void copy_numbers(const number_t* corner, const Strided* matrix, const Column* columns,
                              int64_t n_columns, int64_t n_rows, real* tile) noexcept nogil:
    cdef int64_t c, i, row = 0, n_lines = 0, stride = matrix.row_stride
    cdef int64_t[TILE_COLUMNS] offsets, lines  # lines: enough offsets to touch each cache line
    cdef const char* source
    for c in range(n_columns):
        offsets[c] = columns[c].feature * matrix.column_stride
    if stride == sizeof(number_t):
        for c in range(n_columns):
            for i in range(n_rows):
                tile[c * TILE_STRIDE + i] = <real>(<number_t*>(<char*>corner + offsets[c]))[i]
        return
    for c in range(n_columns):
        if c == 0 or c == n_columns - 1 or labs(offsets[c + 1] - lines[n_lines - 1]) > 64:
            lines[n_lines] = offsets[c]
            n_lines += 1
    while row + 8 <= n_rows:
        for i in range(row + ROWS_AHEAD, row + ROWS_AHEAD + 8):
            for c in range(n_lines):
                prefetch(<char*>corner + i * stride + lines[c])
        for c in range(n_columns):
            source = <char*>corner + row * stride + offsets[c]
            for i in range(8):
                tile[c * TILE_STRIDE + row + i] = <real>(<const number_t*>(source + i * stride))[0]
        row += 8
    for c in range(n_columns):
        source = <char*>corner + offsets[c]
        for i in range(row, n_rows):
            tile[c * TILE_STRIDE + i] = <real>(<const number_t*>(source + i * stride))[0]


cdef inline void copy_tile(const Block* block, const Rows* rows, const Column* columns, int64_t n,
                           real* tile) noexcept nogil:
    cdef const Strided* matrix = &rows.values
    cdef const char* corner = cell(matrix, block.first_row, 0)
    if real is float:
        if rows.kind == FLOAT32:
            copy_numbers(<const float*>corner, matrix, columns, n, block.n_rows, tile)
        elif rows.kind == INT8:
            copy_numbers(<const int8_t*>corner, matrix, columns, n, block.n_rows, tile)
        elif rows.kind == UINT8:
            copy_numbers(<const uint8_t*>corner, matrix, columns, n, block.n_rows, tile)
        elif rows.kind == INT16:
            copy_numbers(<const int16_t*>corner, matrix, columns, n, block.n_rows, tile)
        else:
            copy_numbers(<const uint16_t*>corner, matrix, columns, n, block.n_rows, tile)
    elif rows.kind == FLOAT64:
        copy_numbers(<const double*>corner, matrix, columns, n, block.n_rows, tile)
    elif rows.kind == INT32:
        copy_numbers(<const int32_t*>corner, matrix, columns, n, block.n_rows, tile)
    elif rows.kind == UINT32:
        copy_numbers(<const uint32_t*>corner, matrix, columns, n, block.n_rows, tile)
    elif rows.kind == INT64:
        copy_numbers(<const int64_t*>corner, matrix, columns, n, block.n_rows, tile)
    else:
        copy_numbers(<const uint64_t*>corner, matrix, columns, n, block.n_rows, tile)


cdef inline void answer_dense(Block* block, const Rows* rows, real* tile) noexcept nogil:
    cdef const Column* column = block.layout.columns
    cdef const Column* end = column + block.layout.n_columns
    cdef int64_t c, n
    cdef bint in_place = (
        (rows.kind == FLOAT32 or rows.kind == FLOAT64)
        and rows.values.row_stride == sizeof(real) and block.n_rows == BLOCK_ROWS
    )
    while in_place and column < end:
        answer_column(block, column,
                      <const real*>cell(&rows.values, block.first_row, column.feature))
        column += 1
    while column < end:
        n = min(<int64_t>(end - column), <int64_t>TILE_COLUMNS)
        copy_tile(block, rows, column, n, tile)
        for c in range(n):
            answer_column(block, column + c, tile + c * TILE_STRIDE)
        column += n


cdef inline void sort_entries(Block* block, const Rows* rows) noexcept nogil:
    cdef const int64_t* row_start = rows.row_start + block.first_row
    cdef const int32_t* features = rows.columns
    cdef const uint16_t* bucket_of = block.bucket_of
    cdef int64_t* end = block.bucket_end
    cdef int64_t entry, row, bucket, place, total = 0
    memset(end, 0, (block.layout.n_columns + 1) * sizeof(int64_t))
    for entry in range(row_start[0], row_start[block.n_rows]):
        end[bucket_of[features[entry]]] += 1
    for bucket in range(block.layout.n_columns + 1):
        end[bucket], total = total, total + end[bucket]
    for row in range(block.n_rows):
        for entry in range(row_start[row], row_start[row + 1]):
            bucket = bucket_of[features[entry]]
            place = end[bucket]
            end[bucket] = place + 1
            block.entry_values[place] = entry_value(rows, entry)
            block.entry_rows[place] = row


cdef inline void rank_entries(Block* block, const Column* column, const double* x,
                              const uint16_t* rows, int64_t n) noexcept nogil:
    cdef uint32_t[BLOCK_ROWS] ranks
    cdef Mask* zeros = block.bins + column.rank_of_zero
    cdef int64_t i
    rank_values(column.grid, thresholds_for(column, x), x, n, ranks)
    fill(zeros, 0xFFFFFFFFU)
    for i in range(n):
        flip_row(zeros, rows[i])
        flip_row(block.bins + ranks[i], rows[i])
    answer_from_bins(block, column)


cdef inline void answer_sparse(Block* block, const Rows* rows) noexcept nogil:
    cdef double* dense = <double*>block.tile
    cdef const Column* column
    cdef int64_t c, i, first, end
    sort_entries(block, rows)
    for c in range(block.layout.n_columns):
        column, first, end = &block.layout.columns[c], block.bucket_end[c], block.bucket_end[c + 1]
        if column.n_groups or 4 * (end - first) > BLOCK_ROWS:
            memset(dense, 0, BLOCK_ROWS * sizeof(double))
            for i in range(first, end):
                dense[block.entry_rows[i]] = block.entry_values[i]
            answer_column(block, column, dense)
        else:
            rank_entries(block, column, block.entry_values + first, block.entry_rows + first,
                         end - first)


cdef inline void answer_questions(Block* block, const Rows* rows) noexcept nogil:
    if rows.row_start != NULL:
        answer_sparse(block, rows)
    elif rows.kind <= UINT16:
        answer_dense(block, rows, <float*>block.tile)
    else:
        answer_dense(block, rows, <double*>block.tile)
