"""Which side of a split each row goes to, found without a branch on the answer."""

from libc.stdint cimport uint16_t
from libc.string cimport memcpy, memset

from fastgbdt._core.machine cimport (
    Eight, keep_in_register, permute, prefetch_far, rarely, trailing_zeros,
)
from fastgbdt._core.masks cimport TILE_WORDS, bytes_in_set, find_byte
from fastgbdt._core.table cimport first_at_least, stored_code, value_in_row

cdef enum:
    RIGHT = 1
    BY_VALUE = 2  # a side, for the bin that an exact split cuts through

cdef struct Targets:
    bint marks      # whether to write `left` or `right` at each row, or to move the right rows out
    int32_t left, right
    int32_t* out

# For each way that eight rows can go, the first row's side in the top bit: the right rows in order.
cdef int32_t[256][8] ORDERS
cdef uint8_t[256] N_RIGHT


cdef void fill_orders() noexcept nogil:
    cdef int mask, j
    for mask in range(256):
        for j in range(8):
            ORDERS[mask][N_RIGHT[mask]] = j
            N_RIGHT[mask] += mask >> (7 - j) & 1


fill_orders()


cdef inline bint has_bytes(const Feature* feature) noexcept nogil:
    return feature.code_size == 1 and not feature.code_rows


cdef inline void find_sides(const Router* router, const uint16_t* bins, int64_t n,
                            uint8_t* sides) noexcept nogil:
    """For an ordered feature. Without `bins`, of the first n bins."""
    cdef uint16_t bin, last_left = router.split.bin, missing = router.feature.n_ordered
    cdef uint8_t side, missing_side = not router.split.missing_left
    cdef uint8_t last_side = BY_VALUE * router.split.through_bin
    cdef int64_t i
    for i in range(n):
        bin = bins[i] if bins else <uint16_t>i
        side = last_side if bin == last_left else bin > last_left
        sides[i] = missing_side if bin == missing else side


cdef inline uint8_t side_of_bin(const Router* router, uint16_t bin) noexcept nogil:
    cdef uint8_t side
    find_sides(router, &bin, 1, &side)
    return side


cdef inline int settle(const Router* router, int side, int32_t row) noexcept nogil:
    if rarely(side == BY_VALUE):
        return value_in_row(router.column, row) > router.split.threshold
    return side


cdef void open_router(const Growth* growth, const Bud* bud, Router* router) noexcept nogil:
    cdef const Feature* feature = &growth.table.features[bud.split.feature]
    cdef const uint8_t* bins = <const uint8_t*>feature.bin_of_code
    cdef uint8_t[256] bin_sides
    cdef int64_t code
    router.feature, router.column = feature, &growth.table.columns[bud.split.feature]
    router.split = &bud.split
    if feature.categorical:
        memcpy(bin_sides, bud.split.right_bins, 256)
    else:
        find_sides(router, NULL, 256, bin_sides)
    memcpy(router.sides, bin_sides, 256)
    for code in range(feature.n_bundle_codes):
        router.sides[code] = bin_sides[bins[code]]


cdef void spell_sides(const Router* router, int64_t first, int64_t n,
                      uint8_t* sides) noexcept nogil:
    """Of a run of rows, for two-byte and sparse codes."""
    cdef const Feature* feature = router.feature
    cdef const int32_t* stored = <const int32_t*>feature.code_rows
    if not stored:
        find_sides(router, <const uint16_t*>feature.codes + first, n, sides)
        return
    cdef int64_t entry = first_at_least(stored, feature.n_codes, first)
    memset(sides, side_of_bin(router, feature.default_bin), n)
    while entry < feature.n_codes and stored[entry] < first + n:
        sides[stored[entry] - first] = side_of_bin(router, stored_code(feature, entry))
        entry += 1


cdef inline void find_side(const Router* router, int side, const uint8_t* spelt,
                           const uint64_t* mask, int64_t first_word, int64_t n_words,
                           uint64_t* bits) noexcept nogil:
    cdef const uint8_t* bytes = spelt
    cdef uint64_t[4] wanted
    cdef int64_t word
    wanted[0], wanted[1], wanted[2], wanted[3] = 1 << side, 0, 0, 0
    if has_bytes(router.feature):
        bytes = <const uint8_t*>router.feature.codes + 64 * first_word
        find_byte(router.sides, 4, side, wanted)
    for word in range(n_words):
        prefetch_far(bytes + 64 * (word + TILE_WORDS))
        bits[word] = bytes_in_set(bytes + 64 * word, wanted) & mask[first_word + word]


cdef void route_tile(const Router* router, const uint64_t* mask, int64_t first_word,
                     int64_t n_words, uint64_t* right) noexcept nogil:
    cdef uint8_t[64 * TILE_WORDS] spelt
    cdef uint64_t[TILE_WORDS] open
    cdef int64_t word, bit
    if not has_bytes(router.feature):
        spell_sides(router, 64 * first_word, 64 * n_words, spelt)
    find_side(router, RIGHT, spelt, mask, first_word, n_words, right)
    if not router.split.through_bin:
        return
    find_side(router, BY_VALUE, spelt, mask, first_word, n_words, open)
    for word in range(n_words):
        while open[word]:
            bit, open[word] = trailing_zeros(open[word]), open[word] & (open[word] - 1)
            right[word] |= <uint64_t>settle(router, BY_VALUE, 64 * (first_word + word) + bit) << bit


cdef inline int64_t send(Targets to, int32_t* rows, int64_t i, int64_t side,
                         int64_t n_right) noexcept nogil:
    """Returns the new `n_right`."""
    cdef int32_t row = rows[i]
    if to.marks:
        to.out[row] = to.left + ((to.right - to.left) & -side)
    else:
        rows[i - n_right] = to.out[n_right] = row
    return n_right + side


cdef inline int64_t route_bytes(const Router* router, int32_t* rows, int64_t n, Targets to,
                                bint through_bin) noexcept nogil:
    cdef const uint8_t* codes = <const uint8_t*>router.feature.codes
    cdef int64_t i, j, side, mask, start = 0, n_right = 0
    cdef Eight eight
    while not to.marks and start + 8 <= n:
        mask = 0
        for j in range(8):
            side = router.sides[codes[rows[start + j]]]
            mask = 2 * mask + (settle(router, side, rows[start + j]) if through_bin else side)
            keep_in_register(mask)
        eight = (<const Eight*>(rows + start))[0]
        (<Eight*>(rows + start - n_right))[0] = permute(eight, (<Eight*>ORDERS[mask ^ 255])[0])
        (<Eight*>(to.out + n_right))[0] = permute(eight, (<Eight*>ORDERS[mask])[0])
        start, n_right = start + 8, n_right + N_RIGHT[mask]
    for i in range(start, n):
        side = router.sides[codes[rows[i]]]
        n_right = send(to, rows, i, settle(router, side, rows[i]) if through_bin else side, n_right)
    return n_right


cdef inline int64_t route_list(const Router* router, int32_t* rows, int64_t n,
                               Targets to) noexcept nogil:
    """Returns how many go right."""
    cdef const Feature* feature = router.feature
    if has_bytes(feature) and router.split.through_bin:
        return route_bytes(router, rows, n, to, True)
    if has_bytes(feature):
        return route_bytes(router, rows, n, to, False)
    cdef const int32_t* stored = <const int32_t*>feature.code_rows
    cdef int64_t i, n_right = 0, entry = 0
    cdef uint16_t bin
    if stored and n:
        entry = first_at_least(stored, feature.n_codes, rows[0])
    for i in range(n):
        if stored:
            while entry < feature.n_codes and stored[entry] < rows[i]:
                entry += 1
            bin = feature.default_bin
            if entry < feature.n_codes and stored[entry] == rows[i]:
                bin = stored_code(feature, entry)
        else:
            bin = (<const uint16_t*>feature.codes)[rows[i]]
        n_right = send(to, rows, i, settle(router, side_of_bin(router, bin), rows[i]), n_right)
    return n_right


cdef int64_t part_list(const Router* router, int32_t* rows, int64_t n,
                       int32_t* spare) noexcept nogil:
    cdef int64_t n_right = route_list(router, rows, n, Targets(False, 0, 0, spare))
    memcpy(rows + n - n_right, spare, 4 * n_right)
    return n - n_right


cdef void mark_list(const Router* router, int32_t* rows, int64_t n, int32_t left, int32_t right,
                    int32_t* out) noexcept nogil:
    route_list(router, rows, n, Targets(True, left, right, out))
