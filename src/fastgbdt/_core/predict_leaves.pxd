# From the answers to each row's leaves, and from leaves to scores.

from libc.stdint cimport int64_t, uint32_t

from fastgbdt._core.arrays cimport Strided
from fastgbdt._core.machine cimport trailing_zeros
from fastgbdt._core.predict_data cimport Job, cell, put_leaf
from fastgbdt._core.predict_masks cimport (
    BLOCK_ROWS, DOUBLES, PARTS, Doubles, Mask, fill, transpose_8
)
from fastgbdt._core.predict_plan cimport Layout, PlannedTree, Split

cdef enum:
    TREES_AT_ONCE = 4  # added to a row's sum while it is in a register

cdef struct Tally:  # a block's answers, and one thread's memory for using them
    const Mask* answers
    int64_t first_row
    int64_t n_rows
    Mask* reached  # for each leaf, the rows that end in it or in a later one; 8 more are padding
    uint32_t* leaves  # each row's leaf number in TREES_AT_ONCE trees
    double* sums


cdef inline void apply_splits(const PlannedTree* tree, const Mask* answers,
                              Mask* reached) noexcept nogil:
    """A row reaches a split's right side if it is past the split, or in it and goes right."""
    cdef const Split* splits = tree.splits
    cdef const Mask* right
    cdef const Mask* inside
    cdef const Mask* past
    cdef Mask* result
    cdef int64_t i, p
    fill(reached, 0xFFFFFFFFU)
    for i in range(8):
        fill(reached + tree.n_leaves + i, 0)
    for i in range(tree.n_leaves - 1):
        right, result = answers + splits[i].question, reached + splits[i].middle
        inside, past = reached + splits[i].first, reached + splits[i].end
        for p in range(PARTS):
            result.part[p] = past.part[p] | (inside.part[p] & right.part[p])


cdef inline void leaf_bits(const Mask* reached, int64_t n_leaves, Mask* bits,
                           int n_bits) noexcept nogil:
    """Bit `k` of a row's leaf number is the parity of the multiples of 2^k that it reached."""
    cdef const Mask* eight
    cdef Mask ones, twos, fours
    cdef int64_t i, k, p
    fill(&ones, 0)
    twos = fours = ones
    for k in range(n_bits):
        fill(bits + k, 0)
    for i in range((n_leaves + 7) >> 3):
        eight, k = reached + 8 * i, 3 + trailing_zeros(i + 1)
        for p in range(PARTS):
            ones.part[p] ^= (
                eight[1].part[p] ^ eight[3].part[p] ^ eight[5].part[p] ^ eight[7].part[p]
            )
            twos.part[p] ^= eight[2].part[p] ^ eight[6].part[p]
            fours.part[p] ^= eight[4].part[p]
            bits[k].part[p] ^= eight[8].part[p]
    bits[0], bits[1], bits[2] = ones, twos, fours
    for k in range(n_bits - 2, -1, -1):
        for p in range(PARTS):
            bits[k].part[p] ^= bits[k + 1].part[p]


cdef inline void find_leaves(const Tally* tally, const PlannedTree* tree,
                             uint32_t* leaves) noexcept nogil:
    """Each row's leaf number, in row order."""
    cdef Mask[16] bits
    cdef Mask* sixteen = <Mask*>leaves
    cdef int byte, i, p, n_bytes = (tally.n_rows + 127) >> 7
    apply_splits(tree, tally.answers, tally.reached)
    if tree.n_leaves <= 256:
        leaf_bits(tally.reached, tree.n_leaves, bits, 9)
    else:
        leaf_bits(tally.reached, tree.n_leaves, bits, 16)
    transpose_8(bits)
    for byte in range(n_bytes):
        for i in range(8):
            for p in range(PARTS):
                sixteen[8 * byte + i].part[p] = (bits[i].part[p] >> 8 * byte) & 255
    if tree.n_leaves > 256:
        transpose_8(bits + 8)
        for byte in range(n_bytes):
            for i in range(8):
                for p in range(PARTS):
                    sixteen[8 * byte + i].part[p] |= ((bits[8 + i].part[p] >> 8 * byte) & 255) << 8


cdef inline void add_scalars(const PlannedTree* trees, int n_trees, const uint32_t* leaves,
                             double* sums, int64_t n_rows) noexcept nogil:
    cdef const double* values[TREES_AT_ONCE]
    cdef int64_t row, t
    cdef double total
    for t in range(n_trees):
        values[t] = trees[t].leaf_values
    for row in range(n_rows):
        total = sums[row]
        for t in range(n_trees):
            total += values[t][leaves[t * BLOCK_ROWS + row]]
        sums[row] = total


cdef inline void add_vectors(const PlannedTree* trees, int n_trees, const uint32_t* leaves,
                             double* sums, int64_t n_rows, int64_t width) noexcept nogil:
    cdef const Doubles* values[TREES_AT_ONCE]
    cdef int64_t row, t, k
    cdef Doubles total
    for row in range(n_rows):
        for t in range(n_trees):
            values[t] = <Doubles*>(trees[t].leaf_values + leaves[t * BLOCK_ROWS + row] * width)
        for k in range(width // DOUBLES):
            total = (<Doubles*>sums)[k]
            for t in range(n_trees):
                total += values[t][k]
            (<Doubles*>sums)[k] = total
        sums += width


cdef inline void add_trees(const Tally* tally, const PlannedTree* trees, int n_trees,
                           int64_t width, uint32_t* leaves) noexcept nogil:
    cdef int t
    for t in range(n_trees):
        find_leaves(tally, trees + t, leaves + t * BLOCK_ROWS)
    if width == 1 and n_trees == TREES_AT_ONCE:
        add_scalars(trees, TREES_AT_ONCE, leaves, tally.sums, tally.n_rows)
    elif width == 1:
        add_scalars(trees, 1, leaves, tally.sums, tally.n_rows)
    elif n_trees == TREES_AT_ONCE:
        add_vectors(trees, TREES_AT_ONCE, leaves, tally.sums, tally.n_rows, width)
    else:
        add_vectors(trees, 1, leaves, tally.sums, tally.n_rows, width)


cdef inline void add_leaf_values(const Job* job, const Layout* layout,
                                 const Tally* tally) noexcept nogil:
    cdef const PlannedTree* tree = layout.trees
    cdef const PlannedTree* end = tree + layout.n_trees
    cdef Strided scores = job.output
    cdef int64_t row, k, output, n, width = layout.padded_width
    while tree < end:
        output = tree.first_output
        scores.data = cell(&job.output, tally.first_row, output)
        for k in range(job.trees.leaf_width):
            for row in range(tally.n_rows):
                tally.sums[row * width + k] = (<double*>cell(&scores, row, k))[0]
        while tree < end and tree.first_output == output:
            n = TREES_AT_ONCE
            if end - tree < n or tree[n - 1].first_output != output:
                n = 1
            add_trees(tally, tree, n, width, tally.leaves)
            tree += n
        for k in range(job.trees.leaf_width):
            for row in range(tally.n_rows):
                (<double*>cell(&scores, row, k))[0] = tally.sums[row * width + k]


cdef inline void write_leaves(const Job* job, const Layout* layout,
                              const Tally* tally) noexcept nogil:
    cdef const PlannedTree* tree
    cdef Strided output = job.output
    cdef uint32_t* leaves = tally.leaves
    cdef int64_t t, row, n_rows = tally.n_rows
    cdef int leaf_size = job.leaf_size
    for t in range(layout.n_trees):
        tree = layout.trees + t
        find_leaves(tally, tree, leaves)
        output.data, nodes = cell(&job.output, tally.first_row, tree.index), tree.leaf_nodes
        for row in range(n_rows):
            put_leaf(cell(&output, row, 0), leaf_size, nodes[leaves[row]])
