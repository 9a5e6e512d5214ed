"""Where each row lands in the finished tree, and each leaf's unrounded sums."""

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._core.growing cimport shard_start, shard_word
from fastgbdt._core.machine cimport Duo, bit_length
from fastgbdt._core.masks cimport TILE_WORDS
from fastgbdt._core.masses cimport is_substantial
from fastgbdt._core.routing cimport Router, mark_list, open_router, route_tile

cdef enum:
    TILE = 256
    COPIES = 4  # of the sums, so that neighbours in one leaf do not wait for each other
    MOST_COPIED_NODES = 511

cdef struct Planes:  # bit b of every row's leaf, for each b: a mask lands a vector at a time
    uint64_t* words
    int64_t n, first_word, n_words

cdef uint32_t[32] BITS
for place in range(32):
    BITS[place] = 1U << place


cdef inline bint still_splits(const Bud* holder) noexcept nogil:
    return holder.kept and holder.left.node != holder.right.node


cdef void add_to_planes(const Growth* growth, const Bud* bud, const Planes* planes) noexcept nogil:
    cdef int64_t i, n, bit, start = 0
    cdef uint64_t of_all, of_right
    cdef int32_t left = bud.node, change = 0
    cdef uint64_t[TILE_WORDS] right
    cdef uint64_t* plane
    cdef const uint64_t* mask
    cdef Router router
    if still_splits(bud):
        open_router(growth, bud, &router)
        left, change = bud.left.node, bud.left.node ^ bud.right.node
    memset(right, 0, sizeof(right))
    while start < planes.n_words:
        n = min(planes.n_words - start, <int64_t>TILE_WORDS)
        mask = bud.mask + planes.first_word + start
        if change:
            route_tile(&router, bud.mask, planes.first_word + start, n, right)
        for bit in range(planes.n):
            of_all, of_right = -(left >> bit & 1), -(change >> bit & 1)
            plane = planes.words + bit * planes.n_words + start
            for i in range(n if of_all | of_right else 0):
                plane[i] |= (mask[i] & of_all) ^ (right[i] & of_right)
        start += n


cdef inline void flip_bits(int32_t* leaves, uint64_t word, int32_t bits) noexcept nogil:
    cdef uint32_t low = <uint32_t>word, high = word >> 32
    cdef int i
    for i in range(32):
        leaves[i] = leaves[i] ^ bits if low & BITS[i] else leaves[i]
    for i in range(32):
        leaves[32 + i] = leaves[32 + i] ^ bits if high & BITS[i] else leaves[32 + i]


cdef void read_planes(const Growth* growth, const Planes* planes,
                      int32_t* leaf_of_row) noexcept nogil:
    cdef int32_t[64] leaves
    cdef int64_t word, bit, i, row
    for word in range(planes.n_words):
        for i in range(64):
            leaves[i] = 0
        for bit in range(planes.n):
            flip_bits(leaves, planes.words[bit * planes.n_words + word], 1 << bit)
        if growth.inputs.in_sample:
            flip_bits(leaves, ~growth.sample[planes.first_word + word], -1)
        row = 64 * (planes.first_word + word)
        if row + 64 <= growth.table.n_rows:
            memcpy(leaf_of_row + row, leaves, sizeof(leaves))
        else:
            memcpy(leaf_of_row + row, leaves, 4 * (growth.table.n_rows - row))


cdef void land_lists(const Growth* growth, const Bud* bud, int segment,
                     int32_t* leaf_of_row) noexcept nogil:
    cdef int32_t i, flip, leaf, n
    cdef int32_t* rows
    cdef Router router
    if still_splits(bud):
        open_router(growth, bud, &router)
    while segment < growth.n_segments:
        rows, flip = growth.rows + bud.bounds[2 * segment], -(segment >= growth.n_shards)
        n, leaf = bud.bounds[2 * segment + 1] - bud.bounds[2 * segment], bud.node ^ flip
        if still_splits(bud):
            mark_list(&router, rows, n, bud.left.node ^ flip, bud.right.node ^ flip, leaf_of_row)
        else:
            for i in range(n):
                leaf_of_row[rows[i]] = leaf
        segment += growth.n_shards


cdef inline void add_tile(const int32_t* leaves, int64_t n, const double* g, double g_units,
                          const double* h, double h_units, int copies, Duo* sums) noexcept nogil:
    cdef int64_t[2 * TILE] units
    cdef int32_t[TILE] places
    cdef int32_t i
    for i in range(n):
        places[i] = (max(leaves[i], -1) + 1) * copies + (i & (copies - 1))
        units[2 * i] = <int64_t>(g[i] * g_units)
        units[2 * i + 1] = <int64_t>(h[i] * h_units) if h else 0
    for i in range(n):
        sums[places[i]] += (<Duo*>units)[i]


cdef void add_by_leaf(const Landing* job, int64_t start, int64_t end, const double* g,
                      double g_mass, const double* h, double h_mass, Duo* sums) noexcept nogil:
    cdef double g_units = leaf_room() / g_mass if is_substantial(g_mass) else 0
    cdef double h_units = leaf_room() / h_mass if is_substantial(h_mass) else 0
    cdef Duo[COPIES * (MOST_COPIED_NODES + 1)] copied
    cdef int copies = COPIES if job.n_nodes <= MOST_COPIED_NODES else 1
    cdef int64_t i, n, n_copied = COPIES * (job.n_nodes + 1) * (copies > 1)
    cdef Duo* target = &copied[0] if n_copied else sums
    memset(copied, 0, n_copied * sizeof(Duo))
    while start < end:
        n = min(end - start, <int64_t>TILE)
        if h:
            add_tile(job.leaf_of_row + start, n, g + start, g_units, h + start, h_units, copies,
                     target)
        else:
            add_tile(job.leaf_of_row + start, n, g + start, g_units, NULL, 0, copies, target)
        start += n
    for i in range(n_copied):
        sums[i // COPIES] += copied[i]


cdef void land_shard(void* landing, int64_t shard, int slot) noexcept nogil:
    cdef const Landing* job = <Landing*>landing
    cdef const Growth* growth = job.growth
    cdef int64_t i, k, start = shard_start(growth, shard), end = shard_start(growth, shard + 1)
    cdef Planes planes = Planes(<uint64_t*>growth.scratch[slot].spare, bit_length(job.n_nodes - 1),
                                start // 64, shard_word(growth, shard + 1) - start // 64)
    memset(planes.words, 0, 8 * planes.n * planes.n_words)
    for i in range(job.n_holders):
        if job.holders[i].mask:
            add_to_planes(growth, job.holders[i], &planes)
    read_planes(growth, &planes, job.leaf_of_row)
    for i in range(job.n_holders):
        if not job.holders[i].mask:
            land_lists(growth, job.holders[i], shard, job.leaf_of_row)
    cdef Duo* sums = <Duo*>(job.sums + slot * job.sums_size)
    for k in range(growth.layout.n_outputs):
        add_by_leaf(job, start, end, growth.inputs.residual + k * growth.table.n_rows,
                    growth.inputs.masses[k].abs_g,
                    growth.inputs.leaf_hessian + k * growth.inputs.leaf_stride,
                    growth.inputs.masses[k].h, sums)
        sums += job.n_nodes + 1
    if growth.inputs.weight:
        add_by_leaf(job, start, end, growth.inputs.weight, growth.total_weight, NULL, 0, sums)
