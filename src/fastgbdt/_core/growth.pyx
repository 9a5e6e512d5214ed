"""Grows one tree, depth-wise or best-first, under either split method.

Several nodes are expanded in one step, to give threads enough to do. Best-first growth may so
expand a node that it never keeps; the tree is the same as if it had not.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastgbdt._core.evaluate cimport Pair, can_split, evaluate
from fastgbdt._core.gain cimport leaf_value
from fastgbdt._core.growing cimport (
    Bud, Growth, Output, Sums, larger_child, smaller_child, sums_of, threads_for,
)
from fastgbdt._core.hashing cimport mix
from fastgbdt._core.memory cimport reserve
from fastgbdt._core.partition cimport gather_root, partition, pass_on_masks
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.quantize cimport quantize
from fastgbdt._core.scan cimport prepare_scoring
from fastgbdt._core.workspace cimport (
    checked, fit_to_layout, most_histograms, new_bud, release_histogram, take_histogram,
)

cdef enum:
    MOST_BATCH = 256
    STEP_WORK = 200_000  # cells a thread should have in a step, to dwarf the hand-over

cdef struct Entry:  # of the frontier, a heap
    double priority
    Bud* bud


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


cdef bint sprout(Workspace* space, Bud* bud) noexcept nogil:
    """Give a bud its children, as yet without rows. False if memory ran out."""
    cdef const Growth* growth = &space.growth
    cdef int64_t i, side, n_words = growth.rules.n_interaction_words
    cdef Bud* child
    bud.left, bud.right = new_bud(space), new_bud(space)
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


cdef inline bint children_can_split(const Growth* growth, const Bud* bud) noexcept nogil:
    cdef int64_t n_left = bud.left_sums[growth.layout.n_lanes - 1]
    return (bud.depth + 1 < growth.rules.max_depth
            and max(n_left, bud.count - n_left) >= 2 * growth.rules.min_rows)


cdef inline bint comes_first(Entry a, Entry b) noexcept nogil:
    return a.priority > b.priority or (a.priority == b.priority and a.bud.path < b.bud.path)


cdef void push(Workspace* space, Bud* bud) noexcept nogil:
    """Without a limit on leaves, any order gives the same tree: deepest first saves memory."""
    cdef Entry* heap = <Entry*>checked(space, reserve(&space.frontier,
                                                      (space.n_frontier + 1) * sizeof(Entry)))
    cdef Entry entry = Entry(bud.split.gain - bud.chance, bud)
    cdef int64_t place = space.n_frontier
    if not heap or not bud.split.gain:
        return
    if not space.growth.rules.max_leaves:
        entry.priority = INFINITY if bud.left else bud.depth
    while place and comes_first(entry, heap[(place - 1) // 2]):
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = entry
    space.n_frontier += 1


cdef Bud* pop(Workspace* space) noexcept nogil:
    cdef Entry* heap = <Entry*>space.frontier.data
    cdef Bud* top = heap[0].bud
    cdef int64_t child, place = 0, n = space.n_frontier - 1
    space.n_frontier = n
    while 2 * place + 1 < n:
        child = 2 * place + 1
        child += child + 1 < n and comes_first(heap[child + 1], heap[child])
        if not comes_first(heap[child], heap[n]):
            break
        heap[place], place = heap[child], child
    heap[place] = heap[n]
    return top


cdef struct Batch:
    Growth* growth
    Bud* buds[MOST_BATCH]
    int n_buds


cdef void add_to_batch(Batch* batch, Bud* bud) noexcept nogil:
    """From left to right, so that a bud tends to go to the thread that has its parent in cache."""
    cdef int place = batch.n_buds
    while place and batch.buds[place - 1].position > bud.position:
        batch.buds[place] = batch.buds[place - 1]
        place -= 1
    batch.buds[place] = bud
    batch.n_buds += 1


cdef void list_task(void* context, int64_t shard, int slot) noexcept nogil:
    gather_root((<Batch*>context).growth, (<Batch*>context).buds[0], shard)


cdef void partition_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Batch* batch = <Batch*>context
    partition(batch.growth, batch.buds[index % batch.n_buds], index // batch.n_buds,
              batch.growth.scratch[slot].spare)


cdef int search_pairs(Workspace* space, const Pair* pairs, int n_pairs) except -1 nogil:
    cdef int i
    cdef Bud* bud
    if space.growth.out_of_memory:
        return 0
    evaluate(&space.growth, pairs, n_pairs, &space.step)
    for i in range(2 * n_pairs):
        bud = pairs[i // 2].derived if i % 2 else pairs[i // 2].built
        if bud and (not bud.split.gain or not children_can_split(&space.growth, bud)
                    or space.n_histograms - space.n_spare > most_histograms(space)):
            release_histogram(space, bud)
    return 0


cdef int expand(Workspace* space, Batch* batch) except -1 nogil:
    """Partition the buds' rows, and find their children's splits."""
    cdef Pair[2 * MOST_BATCH] pairs
    cdef int i, n_pairs = 0
    cdef int64_t n_rows = 0
    cdef Bud* bud
    cdef Bud* larger
    cdef Bud* smaller
    for i in range(batch.n_buds):
        bud = batch.buds[i]
        bud.partitioned, n_rows, larger = True, n_rows + bud.count, larger_child(bud)
        smaller, larger.inherits = smaller_child(bud), bud.histogram != NULL
        pass_on_masks(&space.growth, bud)
        if bud.histogram:
            larger.histogram, bud.histogram = bud.histogram, NULL
            pairs[n_pairs] = Pair(smaller, larger)
        else:
            larger.histogram = take_histogram(space)
            pairs[n_pairs] = Pair(larger, NULL)
            if not can_split(&space.growth, smaller):
                n_pairs += 1
                continue
            n_pairs += 1
            pairs[n_pairs] = Pair(smaller, NULL)
        smaller.histogram = take_histogram(space)
        n_pairs += 1
    parallel_for(partition_task, batch, batch.n_buds * space.growth.n_shards,
                 threads_for(&space.growth, 4 * n_rows))
    return search_pairs(space, pairs, n_pairs)


cdef int expand_frontier(Workspace* space, int64_t most_buds, bint is_last) except -1 nogil:
    """Give children to the first bud of the frontier and, if it is little work, the next few."""
    cdef Growth* growth = &space.growth
    cdef Bud* taken[MOST_BATCH]
    cdef Bud* bud
    cdef Batch batch
    cdef int i, n_taken = 0
    cdef double work = 0, enough = STEP_WORK * growth.n_threads * (growth.n_threads > 1)
    batch.growth, batch.n_buds = growth, 0
    if growth.peers:  # a step costs a round trip, and all machines must take the same buds
        enough = INFINITY
    most_buds = min(most_buds, <int64_t>MOST_BATCH, most_histograms(space) // 2)
    while space.n_frontier and n_taken < most_buds and work <= enough:
        bud = taken[n_taken] = pop(space)
        n_taken += 1
        if bud.left:
            continue
        if not sprout(space, bud):
            return 0
        if not is_last and children_can_split(growth, bud):
            add_to_batch(&batch, bud)
            work += growth.layout.row_width * (
                bud.count * (4 + growth.table.n_features / 4.0) + 3.0 * growth.table.n_cells
            )
    if batch.n_buds:
        expand(space, &batch)
    for i in range(n_taken):
        push(space, taken[i])
    return 0


cdef int plant(Workspace* space) except -1 nogil:
    """Make the root, and find its split."""
    cdef Growth* growth = &space.growth
    cdef Batch batch
    cdef int k
    space.n_buds = space.n_frontier = 0
    growth.n_segments = growth.n_shards * (2 if growth.inputs.in_sample else 1)
    cdef Bud* root = new_bud(space)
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
    batch.growth, batch.buds[0] = growth, root
    parallel_for(list_task, &batch, growth.n_shards, threads_for(growth, 4 * growth.table.n_rows))
    cdef Pair pair = Pair(root, NULL)
    if can_split(growth, root) and growth.table.n_features:
        root.histogram = take_histogram(space)
        search_pairs(space, &pair, 1)
        push(space, root)
    return 0


cdef int grow(Workspace* space) except -1 nogil:
    cdef int64_t splits_left = (space.growth.rules.max_leaves or 1LL << 40) - 1
    cdef Bud* bud
    plant(space)
    while space.n_frontier and splits_left and not space.growth.out_of_memory:
        if not (<Entry*>space.frontier.data)[0].bud.left:
            # The best third of the splits still to make are seldom overtaken by later ones.
            expand_frontier(space, 1 + splits_left // 3, splits_left == 1)
            continue
        bud = pop(space)
        bud.kept, splits_left = True, splits_left - 1
        push(space, bud.left)
        push(space, bud.right)
    return 0
