"""Sends a node's rows left and right, without a branch on which."""

from libc.stdint cimport int64_t, uint8_t, uint16_t

from fastgbdt._core.growing cimport MOST_LEVEL_BINS, Split, shard_start
from fastgbdt._core.machine cimport Eight, keep_in_register, permute, rarely
from fastgbdt._core.table cimport Column, Feature, code_t, first_at_least, value_in_row

cdef enum:
    BY_VALUE = 2  # a side, beside 0 for left and 1 for right

cdef struct Router:
    const Feature* feature
    const Column* column
    const Split* split
    const int32_t* rows
    int64_t n_rows
    int32_t* out
    bint writes_leaves
    int32_t[2] leaves

# For each way that eight rows can go, the first row's side in the top bit: the left rows in order
# and then the right ones in reverse, and how many go right.
cdef int32_t[256][8] ORDERS
cdef uint8_t[256] N_RIGHT


cdef void fill_orders() noexcept nogil:
    cdef int mask, j
    for mask in range(256):
        for j in range(8):
            ORDERS[mask][7 - N_RIGHT[mask] if mask >> (7 - j) & 1 else j - N_RIGHT[mask]] = j
            N_RIGHT[mask] += mask >> (7 - j) & 1


fill_orders()


cdef void list_rows(Growth* growth, Bud* root, int shard) noexcept nogil:
    cdef int32_t row, start = shard_start(growth, shard), end = shard_start(growth, shard + 1)
    cdef int32_t front = start, back = end - 1
    cdef int32_t* rows = growth.rows[0]
    cdef int32_t* labels = growth.label_of_row
    cdef const uint8_t* in_sample = growth.inputs.in_sample
    if in_sample:
        for row in range(start, end):
            rows[front] = rows[back] = row
            front, back = front + in_sample[row], back - 1 + in_sample[row]
        root.bounds[2 * (growth.n_shards + shard)] = front
        root.bounds[2 * (growth.n_shards + shard) + 1] = end
    else:
        for row in range(start, end):
            rows[row] = row
        front = end
    root.bounds[2 * shard], root.bounds[2 * shard + 1] = start, front
    if labels:
        for row in range(start, end):
            labels[row] = in_sample[row] - 1 if in_sample else 0


cdef inline int side_of_bin(const Feature* feature, const Split* split,
                            int32_t bin) noexcept nogil:
    cdef int side = bin > split.bin
    if split.through_bin:
        side += BY_VALUE * (bin == split.bin)
    return 1 - split.missing_left if bin == feature.n_ordered else side


cdef inline int settle(const Router* router, int side, int32_t row) noexcept nogil:
    if rarely(side == BY_VALUE):
        return value_in_row(router.column, row) > router.split.threshold
    return side


cdef inline int64_t route_bytes(const Router* router, const uint8_t* sides, bint writes_leaves,
                                bint through_bin) noexcept nogil:
    """Left rows fill `out` from the front and right rows from the back. Returns the left ones."""
    cdef const uint8_t* codes = <const uint8_t*>router.feature.codes
    cdef const int32_t* rows = router.rows
    cdef int32_t* out = router.out
    cdef int64_t i, j, side, mask, start = 0, n_right = 0, n = router.n_rows
    cdef int32_t row, left = router.leaves[0], step = router.leaves[1] - left
    cdef Eight ordered
    while not writes_leaves and start + 16 <= n:  # the two stores must not meet
        mask = 0
        for j in range(8):
            side = sides[codes[rows[start + j]]]
            mask = 2 * mask + (settle(router, side, rows[start + j]) if through_bin else side)
            keep_in_register(mask)
        ordered = permute((<const Eight*>(rows + start))[0], (<const Eight*>ORDERS[mask])[0])
        (<Eight*>(out + start - n_right))[0] = (<Eight*>(out + n - 8 - n_right))[0] = ordered
        start, n_right = start + 8, n_right + N_RIGHT[mask]
    for i in range(start, n):
        row = rows[i]
        side = settle(router, sides[codes[row]], row) if through_bin else sides[codes[row]]
        if writes_leaves:
            out[row] = left + (step & -side)
        else:
            out[i - n_right] = out[n - 1 - n_right] = row
            n_right += side
    return n - n_right


cdef inline int64_t route_any(const Router* router, const code_t* codes) noexcept nogil:
    """As `route_bytes`, for two-byte and sparse codes. Rows are listed rising or falling."""
    cdef const Feature* feature = router.feature
    cdef const int32_t* stored = <const int32_t*>feature.code_rows
    cdef const int32_t* rows = router.rows
    cdef int64_t i, n_right = 0, n = router.n_rows, entry = 0, end = feature.n_codes
    cdef int64_t step = 1 if rows[0] <= rows[n - 1] else -1
    cdef int32_t row, usual = side_of_bin(feature, router.split, feature.default_bin), side
    if stored:
        entry = first_at_least(stored, end, rows[0] + (step < 0)) - (step < 0)
        end = end if step > 0 else -1
    for i in range(n):
        row = rows[i]
        if stored:
            while entry != end and (stored[entry] - row) * step < 0:
                entry += step
            side = usual
            if entry != end and stored[entry] == row:
                side = side_of_bin(feature, router.split, codes[entry])
        else:
            side = side_of_bin(feature, router.split, codes[row])
        side = settle(router, side, row)
        if router.writes_leaves:
            router.out[row] = router.leaves[side]
        else:
            router.out[i - n_right] = router.out[n - 1 - n_right] = row
            n_right += side
    return n - n_right


cdef int64_t route(const Growth* growth, const Bud* bud, int segment,
                   Router* router) noexcept nogil:
    cdef const Feature* feature = &growth.table.features[bud.split.feature]
    cdef const uint8_t* bins = <const uint8_t*>feature.bin_of_code
    cdef uint8_t[MOST_LEVEL_BINS] bin_sides, code_sides
    cdef const uint8_t* sides = &bud.split.right_bins[0]
    cdef int32_t i
    router.feature, router.column = feature, &growth.table.columns[bud.split.feature]
    router.split, router.rows = &bud.split, growth.rows[bud.depth % 2] + bud.bounds[2 * segment]
    router.n_rows = bud.bounds[2 * segment + 1] - bud.bounds[2 * segment]
    if not router.n_rows:
        return 0
    if feature.code_size == 2:
        return route_any(router, <const uint16_t*>feature.codes)
    if feature.code_rows:
        return route_any(router, <const uint8_t*>feature.codes)
    if not feature.categorical:
        sides = bin_sides
        for i in range(MOST_LEVEL_BINS):
            bin_sides[i] = side_of_bin(feature, &bud.split, i)
    if bins:
        for i in range(feature.n_bundle_codes):
            code_sides[i] = sides[bins[i]]
        sides = code_sides
    if bud.split.through_bin:
        return route_bytes(router, sides, router.writes_leaves, True)
    if router.writes_leaves:
        return route_bytes(router, sides, True, False)
    return route_bytes(router, sides, False, False)


cdef void partition(Growth* growth, const Bud* bud, int segment) noexcept nogil:
    cdef int32_t i, start = bud.bounds[2 * segment], end = bud.bounds[2 * segment + 1]
    cdef int32_t* rows = growth.rows[1 - bud.depth % 2]
    cdef Router router
    router.out, router.writes_leaves = rows + start, False
    cdef int32_t middle = start + route(growth, bud, segment, &router)
    bud.left.bounds[2 * segment], bud.left.bounds[2 * segment + 1] = start, middle
    bud.right.bounds[2 * segment], bud.right.bounds[2 * segment + 1] = middle, end
    cdef const Bud* renamed = bud.left if bud.left.label != bud.label else bud.right
    cdef int32_t* labels = growth.label_of_row
    cdef int32_t label = renamed.label
    if labels and segment < growth.n_shards:
        for i in range(renamed.bounds[2 * segment], renamed.bounds[2 * segment + 1]):
            labels[rows[i]] = label


cdef void write_leaves(const Growth* growth, const Bud* bud, int segment,
                       int32_t* leaf_of_row) noexcept nogil:
    cdef int32_t i, flip = -(segment >= growth.n_shards), leaf = bud.node ^ flip
    cdef const int32_t* rows = growth.rows[bud.depth % 2]
    cdef Router router
    if bud.kept:
        router.out, router.writes_leaves = leaf_of_row, True
        router.leaves[0], router.leaves[1] = bud.left.node ^ flip, bud.right.node ^ flip
        route(growth, bud, segment, &router)
    else:
        for i in range(bud.bounds[2 * segment], bud.bounds[2 * segment + 1]):
            leaf_of_row[rows[i]] = leaf
