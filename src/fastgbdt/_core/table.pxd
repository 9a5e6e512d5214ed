# The training table as the grower reads it. data/dataset.py fills these records, and keeps alive
# the arrays whose addresses they hold.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

cdef enum:
    BYTE_STRIDE = 264  # raw cells per one-byte column; not 256, or columns share cache sets
    MOST_NEIGHBOURS = 16  # columns read together, as a row-major table has them in one cache line

ctypedef fused code_t:
    uint8_t
    uint16_t

cdef struct Column:  # raw values, where the caller keeps them
    size_t data
    int64_t stride
    int64_t size      # stored values
    size_t rows       # int32 and rising, for a sparse column; else 0
    int64_t kind      # a `Kind` of numbers.pxd

cdef struct Feature:
    int64_t cell_start    # in a histogram, and in `edges`
    int32_t n_bins
    int32_t n_ordered     # bins of present values; one more holds missing values, if any
    int32_t column        # the caller's
    int32_t sign          # of the monotone constraint
    int32_t categorical   # whether the bins have no order
    int32_t ordering
    size_t level_bins     # uint8: each level's bin, when the split is stored as a set
    int64_t n_levels
    size_t codes          # one for each row, padded to 64 rows; or one for each stored value
    size_t code_rows      # as Column.rows; rows without a code are in `default_bin`
    int64_t n_codes
    int32_t code_size     # in bytes
    int32_t default_bin   # gets whatever the other bins leave of a node's sums; or n_bins
    int64_t zero_bin
    int64_t raw_start     # in its group's raw cells
    size_t bin_of_code    # uint8, when several features share a code
    int64_t n_bundle_codes
    size_t sources        # then also uint16 (raw cell, bin) pairs, by rising bin
    int64_t n_sources
    size_t sorted_rows    # exact search: uint32; the top bit marks a rise in value

cdef struct Slice:  # exact search: a bin's run of `sorted_rows`
    int32_t start
    int32_t size          # 0 if the bin holds one value
    double value          # that value

cdef struct Group:  # features whose histograms are built in one pass over rows
    size_t codes          # dense: (rows, n_columns); sparse: uint32 raw cells, row by row
    size_t row_start      # int64, when sparse
    size_t column_sizes   # int32: raw cells that each column uses
    size_t features       # int32, rising
    int64_t n_features
    int64_t n_columns
    int64_t stride        # raw cells per column
    int64_t code_size
    int64_t most_rows     # in any one raw cell
    double cost           # cells added to per row

cdef struct Table:
    int64_t n_rows
    int64_t n_cells
    int n_features
    int n_groups
    const Column* columns
    const Feature* features
    const Group* groups
    const double* edges   # each bin's upper end
    const Slice* slices   # NULL unless the search is exact
cdef void read_values(const Column* column, int64_t start, int64_t n, double* out) noexcept nogil
# The same for column j of some that take turns, each a tile of rows at a time.
cdef void read_with_neighbours(const Column* columns, int64_t n_columns, int64_t j, int64_t start,
                               int64_t n, double* out) noexcept nogil
cdef double value_in_row(const Column* column, int32_t row) noexcept nogil


cdef inline int64_t first_at_least(const int32_t* rows, int64_t n, int32_t row) noexcept nogil:
    cdef int64_t low = 0, middle
    while low < n:
        middle = (low + n) // 2
        if rows[middle] < row:
            low = middle + 1
        else:
            n = middle
    return low


cdef inline uint16_t stored_code(const Feature* feature, int64_t entry) noexcept nogil:
    if feature.code_size == 1:
        return (<const uint8_t*>feature.codes)[entry]
    return (<const uint16_t*>feature.codes)[entry]


cdef inline double cost_in_group(const Table* table, int group) noexcept nogil:
    """Of a row: the cells that it is added to, and two for fetching it."""
    return table.groups[group].cost + 2


cdef inline double cost_of_row(const Table* table) noexcept nogil:
    cdef double cost = 0
    cdef int i
    for i in range(table.n_groups):
        cost += cost_in_group(table, i)
    return cost


cdef inline double midpoint(double low, double high) noexcept nogil:
    """A threshold that parts the two, even if they are neighbours or infinite."""
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else low
