"""Hands a node's rows to its children."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._core.growing cimport (
    is_labelled, larger_child, shard_start, shard_word, smaller_child,
)
from fastgbdt._core.masks cimport MOST_MASKS, TILE_WORDS, count_bits, find_byte, list_tile
from fastgbdt._core.pool cimport atomic_add
from fastgbdt._core.routing cimport Router, open_router, part_list, route_tile


cdef inline void add_tile(const Growth* growth, Bud* bud, int shard, const uint64_t* bits,
                          int64_t first_word, int64_t n_words) noexcept nogil:
    """Move the ends of the bud's segments on. Rows outside the sample are never summed, so with
    a mask they need no list."""
    cdef uint64_t[TILE_WORDS] chosen
    cdef int32_t* end = &bud.bounds[2 * shard + 1]
    cdef int64_t word, n_outside = 0
    if not growth.inputs.in_sample:
        end[0] += list_tile(bits, first_word, n_words, growth.rows + end[0])
        return
    for word in range(n_words):
        chosen[word] = bits[word] & growth.sample[first_word + word]
    end[0] += list_tile(chosen, first_word, n_words, growth.rows + end[0])
    end += 2 * growth.n_shards
    for word in range(n_words):
        chosen[word] ^= bits[word]
        n_outside += count_bits(chosen[word])
    end[0] += n_outside if bud.mask else list_tile(chosen, first_word, n_words,
                                                   growth.rows + end[0])


cdef inline void empty_segments(const Growth* growth, Bud* bud, const Bud* source,
                                int shard) noexcept nogil:
    """Start them where those of `source` start."""
    cdef int segment = shard
    while segment < growth.n_segments:
        bud.bounds[2 * segment] = bud.bounds[2 * segment + 1] = source.bounds[2 * segment]
        segment += growth.n_shards


cdef void list_mask(const Growth* growth, Bud* bud, const uint64_t* mask, int shard) noexcept nogil:
    cdef int64_t word = shard_word(growth, shard), end = shard_word(growth, shard + 1)
    empty_segments(growth, bud, bud, shard)
    while word < end:
        add_tile(growth, bud, shard, mask + word, word, min(end - word, <int64_t>TILE_WORDS))
        word += TILE_WORDS


cdef void gather_root(Growth* growth, Bud* root, int shard) noexcept nogil:
    cdef int32_t start = shard_start(growth, shard), end = shard_start(growth, shard + 1)
    cdef int64_t word, first = start // 64, n_whole = (end - start) // 64, n_inside = 0
    cdef const uint8_t* in_sample = growth.inputs.in_sample
    cdef uint8_t[64] last
    memset(root.mask + first, 0xFF, 8 * n_whole)
    if end % 64:
        root.mask[end // 64] = (1ULL << end % 64) - 1
    root.bounds[2 * shard] = start
    if in_sample:
        find_byte(in_sample + start, n_whole, 1, growth.sample + first)
        if end % 64:
            memset(last, 0, 64)
            memcpy(last, in_sample + end - end % 64, end % 64)
            find_byte(last, 1, 1, growth.sample + end // 64)
        for word in range(first, shard_word(growth, shard + 1)):
            n_inside += count_bits(growth.sample[word])
        root.bounds[2 * (growth.n_shards + shard)] = start + n_inside
    list_mask(growth, root, root.mask, shard)
    if growth.label_of_row:
        memset(growth.label_of_row + start, 0xFF, 4 * <int64_t>(end - start))
        label_rows(growth, root, shard)


cdef inline bint suits_mask(const Growth* growth, const Bud* bud) noexcept nogil:
    """No two leaves share a row, so this also bounds the masks in use."""
    return bud.count * MOST_MASKS >= growth.n_sampled


cdef void pass_on_masks(Growth* growth, Bud* bud) noexcept nogil:
    if bud.mask and suits_mask(growth, larger_child(bud)):
        larger_child(bud).mask = bud.mask
    if bud.mask and suits_mask(growth, smaller_child(bud)):
        smaller_child(bud).mask = growth.masks + atomic_add(growth.n_masks, 1) * growth.mask_stride


cdef void part_mask(const Growth* growth, const Bud* bud, const Router* router,
                    int shard) noexcept nogil:
    """The smaller child's rows leave the mask, which is then the larger child's."""
    cdef Bud* smaller = smaller_child(bud)
    cdef Bud* larger = larger_child(bud)
    cdef int64_t i, n, word = shard_word(growth, shard), end = shard_word(growth, shard + 1)
    cdef uint64_t flip = -<uint64_t>(smaller == bud.left)
    cdef uint64_t* mask = bud.mask
    cdef uint64_t[TILE_WORDS] bits
    cdef int segment = shard
    empty_segments(growth, smaller, bud, shard)
    while word < end:
        n = min(end - word, <int64_t>TILE_WORDS)
        route_tile(router, mask, word, n, bits)
        for i in range(n):
            bits[i] ^= mask[word + i] & flip
            mask[word + i] ^= bits[i]
        if smaller.mask:
            memcpy(smaller.mask + word, bits, 8 * n)
        add_tile(growth, smaller, shard, bits, word, n)
        word += n
    while segment < growth.n_segments:
        larger.bounds[2 * segment] = smaller.bounds[2 * segment + 1]
        larger.bounds[2 * segment + 1] = bud.bounds[2 * segment + 1]
        segment += growth.n_shards
    if not larger.mask or not larger.inherits:
        list_mask(growth, larger, mask, shard)


cdef void part_lists(const Growth* growth, const Bud* bud, const Router* router, int shard,
                     int32_t* spare) noexcept nogil:
    cdef int32_t start, middle, end, segment = shard
    while segment < growth.n_segments:
        start, end = bud.bounds[2 * segment], bud.bounds[2 * segment + 1]
        middle = start + part_list(router, growth.rows + start, end - start, spare)
        bud.left.bounds[2 * segment], bud.left.bounds[2 * segment + 1] = start, middle
        bud.right.bounds[2 * segment], bud.right.bounds[2 * segment + 1] = middle, end
        segment += growth.n_shards


cdef void label_rows(const Growth* growth, const Bud* bud, int shard) noexcept nogil:
    cdef const int32_t* rows = growth.rows
    cdef int32_t* labels = growth.label_of_row
    cdef int32_t i, label = bud.label
    if labels and is_labelled(growth, bud):
        for i in range(bud.bounds[2 * shard], bud.bounds[2 * shard + 1]):
            labels[rows[i]] = label


cdef void partition(const Growth* growth, const Bud* bud, int shard, int32_t* spare) noexcept nogil:
    cdef Router router
    open_router(growth, bud, &router)
    if bud.mask:
        part_mask(growth, bud, &router, shard)
    else:
        part_lists(growth, bud, &router, shard, spare)
    label_rows(growth, smaller_child(bud), shard)
    if not is_labelled(growth, bud):
        label_rows(growth, larger_child(bud), shard)
