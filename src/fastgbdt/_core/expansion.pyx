"""From a bud with a split to two children with rows, histograms and splits of their own."""

from libc.math cimport INFINITY
from libc.string cimport memset

from fastgbdt._core.evaluate cimport can_split, evaluate
from fastgbdt._core.gain cimport leaf_value
from fastgbdt._core.growing cimport (
    Output, Pair, Sums, larger_child, smaller_child, sums_of, threads_for,
)
from fastgbdt._core.hashing cimport mix
from fastgbdt._core.partition cimport gather_root, partition, pass_on_masks
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.quantize cimport quantize
from fastgbdt._core.scan cimport prepare_scoring
from fastgbdt._core.workspace cimport fit_to_layout, new_bud, release_histogram, take_histogram

cdef struct Batch:
    Growth* growth
    Bud** buds
    int n_buds


cdef void bound_children(const Growth* growth, const Bud* bud, int sign) noexcept nogil:
    """Under a monotone split, neither child's leaves may cross the middle of their values."""
    cdef const Output* output
    cdef Sums left
    cdef double middle
    cdef int k
    for k in range(growth.layout.n_outputs):
        output, left = &bud.outputs[k], sums_of(&growth.layout, bud.left_sums, 1, k)
        bud.left.outputs[k] = bud.right.outputs[k] = output[0]
        if sign:
            middle = (leaf_value(left.g, left.h + output.l2, output.l1, output.low, output.high)
                      + leaf_value(output.g - left.g, output.h - left.h + output.l2, output.l1,
                                   output.low, output.high)) / 2
            (bud.left if sign > 0 else bud.right).outputs[k].high = middle
            (bud.right if sign > 0 else bud.left).outputs[k].low = middle


cdef bint sprout(Hand* hand, Bud* bud) noexcept nogil:
    cdef const Growth* growth = hand.growth
    cdef int64_t i, side, n_words = growth.rules.n_interaction_words
    cdef Bud* child
    bud.left, bud.right = new_bud(hand), new_bud(hand)
    if growth.out_of_memory:
        return False
    bound_children(growth, bud, growth.table.features[bud.split.feature].sign)
    for side in range(2):
        child = bud.right if side else bud.left
        for i in range(growth.layout.n_lanes):
            child.sums[i] = bud.sums[i] - bud.left_sums[i] if side else bud.left_sums[i]
        for i in range(n_words):
            child.interactions[i] = (bud.interactions[i]
                                     & growth.rules.interactions[bud.split.feature * n_words + i])
        child.count, child.depth = child.sums[growth.layout.n_lanes - 1], bud.depth + 1
        child.path, child.position = mix(bud.path, side), bud.position + side * bud.left.count
        prepare_scoring(growth, child)
    larger_child(bud).label = bud.label  # so that only the smaller child's rows are relabelled
    return True


cdef void root_task(void* context, int64_t shard, int slot) noexcept nogil:
    gather_root((<Batch*>context).growth, (<Batch*>context).buds[0], shard)


cdef void partition_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    partition(batch.growth, batch.buds[index % batch.n_buds], index // batch.n_buds,
              batch.growth.scratch[slot].spare)


cdef int search_pairs(Hand* hand, const Pair* pairs, int n_pairs) except -1 nogil:
    cdef int i
    cdef Bud* bud
    if hand.growth.out_of_memory:
        return 0
    evaluate(hand.growth, pairs, n_pairs, &hand.step)
    for i in range(2 * n_pairs):
        bud = pairs[i // 2].derived if i % 2 else pairs[i // 2].built
        if bud and (not bud.split.gain or not children_can_split(hand.growth, bud)
                    or hand.n_histograms - hand.n_spare > hand.most_histograms):
            release_histogram(hand, bud)
    return 0


cdef int expand(Hand* hand, Bud** buds, int n_buds) except -1 nogil:
    cdef Batch batch = Batch(hand.growth, buds, n_buds)
    cdef Pair[2 * MOST_BATCH] pairs
    cdef int i, n_pairs = 0
    cdef int64_t n_rows = 0
    cdef Bud* bud
    cdef Bud* larger
    cdef Bud* smaller
    for i in range(n_buds):
        bud = buds[i]
        bud.partitioned, n_rows, larger = True, n_rows + bud.count, larger_child(bud)
        smaller, larger.inherits = smaller_child(bud), bud.histogram != NULL
        pass_on_masks(hand.growth, bud)
        if bud.histogram:
            larger.histogram, bud.histogram = bud.histogram, NULL
            pairs[n_pairs] = Pair(smaller, larger)
        else:
            larger.histogram = take_histogram(hand)
            pairs[n_pairs] = Pair(larger, NULL)
            n_pairs += 1
            if not can_split(hand.growth, smaller):
                continue
            pairs[n_pairs] = Pair(smaller, NULL)
        smaller.histogram = take_histogram(hand)
        n_pairs += 1
    parallel_for(partition_task, &batch, n_buds * hand.growth.n_shards,
                 threads_for(hand.growth, n_rows))
    return search_pairs(hand, pairs, n_pairs)


cdef int plant(Workspace* space) except -1 nogil:
    cdef Growth* growth = &space.growth
    cdef Hand* hand = space.hands
    cdef Batch batch = Batch(growth, &space.root, 1)
    cdef int k
    for k in range(growth.n_hands):
        space.hands[k].n_buds = 0
    growth.n_segments = growth.n_shards * (2 if growth.inputs.in_sample else 1)
    cdef Bud* root = new_bud(hand)
    space.root = root
    if root:
        quantize(growth, &space.gradients, &space.partials, root.sums)
    if not growth.out_of_memory:
        fit_to_layout(space)
    if growth.out_of_memory:
        return 0
    root.count, root.depth, root.path = root.sums[growth.layout.n_lanes - 1], 0, 0
    root.position, root.mask, growth.n_masks[0], growth.n_sampled = 0, growth.masks, 1, root.count
    memset(root.interactions, 0xFF, 8 * growth.rules.n_interaction_words)
    for k in range(growth.layout.n_outputs):
        root.outputs[k].low, root.outputs[k].high = -INFINITY, INFINITY
    prepare_scoring(growth, root)
    parallel_for(root_task, &batch, growth.n_shards, threads_for(growth, growth.table.n_rows))
    cdef Pair pair = Pair(root, NULL)
    if can_split(growth, root) and growth.table.n_features:
        root.histogram = take_histogram(hand)
        search_pairs(hand, &pair, 1)
    return 0
