"""From the buds of a grown tree to its nodes, its rows' leaves and its leaves' sums."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from fastgbdt._core.exchange cimport sum_doubles, sum_integers
from fastgbdt._core.growing cimport Bud, Growth, threads_for
from fastgbdt._core.landing cimport Landing, land_shard, leaf_room
from fastgbdt._core.machine cimport round_up
from fastgbdt._core.memory cimport reserve
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.table cimport Feature
from fastgbdt._core.tree cimport LEAF, Node


cdef int sample_weight(const Growth* growth, const Bud* root, double* total) except -1 nogil:
    cdef int64_t row
    total[0] = root.count
    if growth.inputs.weight:
        total[0] = 0
        for row in range(growth.table.n_rows):
            if not growth.inputs.in_sample or growth.inputs.in_sample[row]:
                total[0] += growth.inputs.weight[row]
        sum_doubles(growth, total, 1)
    return 0


cdef int64_t list_buds(Bud* root, Bud** buds) noexcept nogil:
    """Breadth first, down to those that hold rows. Returns how many."""
    cdef int64_t i = 0, n = 1
    buds[0] = root
    while i < n:
        if buds[i].partitioned:
            buds[n], buds[n + 1] = buds[i].left, buds[i].right
            n += 2
        i += 1
    return n


cdef int weigh_subtrees(const Growth* growth, Bud** buds, int64_t n_buds) except -1 nogil:
    """Cost-complexity pruning: a subtree stays if it gains more than its leaves cost."""
    cdef double cost = 0
    cdef int64_t i
    cdef Bud* bud
    if growth.rules.ccp_alpha:
        sample_weight(growth, buds[0], &cost)
        cost *= growth.rules.ccp_alpha / growth.gain_unit
    for i in range(n_buds - 1, -1, -1):
        bud = buds[i]
        if bud.kept:
            bud.benefit = max(bud.split.gain + bud.left.benefit + bud.right.benefit - cost, 0)
    return 0


cdef bint write_set(const Feature* feature, const Bud* bud, Node* node, Crop* crop) noexcept nogil:
    cdef const uint8_t* bins = <const uint8_t*>feature.level_bins
    cdef int64_t level, size = (feature.n_levels + 31) // 32
    cdef uint32_t* words = <uint32_t*>reserve(&crop.words, 4 * (crop.n_words + size))
    cdef uint32_t right
    if not words:
        return False
    words += crop.n_words
    memset(words, 0, 4 * size)
    for level in range(feature.n_levels):
        right = bud.split.right_bins[bins[level]] if feature.categorical else (
            bins[level] > bud.split.bin
        )
        if bins[level] == feature.n_ordered:
            right = not node.missing_left
        words[level >> 5] |= (1 - right) << (level & 31)
    node.set_start, node.set_size, node.ordering = crop.n_words, size, feature.ordering
    crop.n_words += size
    return True


cdef bint write_nodes(const Growth* growth, int64_t n_buds, Crop* crop,
                      Landing* job) noexcept nogil:
    """Number the nodes, and cut the list in `job.holders` down to the buds that hold rows."""
    cdef Node* nodes = <Node*>crop.nodes.data
    cdef const Feature* feature
    cdef int64_t i
    cdef Bud* bud = job.holders[0]
    bud.node, crop.n_nodes, crop.n_words, job.n_holders = 0, 1, 0, 0
    nodes[0] = Node(0, 0, 0, bud.count, LEAF, 0, 0, 0, 0, 0)
    for i in range(n_buds):
        bud = job.holders[i]
        if not bud.partitioned:
            job.holders[job.n_holders] = bud
            job.n_holders += 1
        if not bud.left:
            continue
        if not bud.benefit:
            bud.left.node = bud.right.node = bud.node
            bud.left.benefit = bud.right.benefit = 0
            continue
        feature = &growth.table.features[bud.split.feature]
        bud.left.node, bud.right.node = crop.n_nodes, crop.n_nodes + 1
        crop.n_nodes += 2
        nodes[bud.node] = Node(bud.split.threshold, bud.split.gain * growth.gain_unit, 0, bud.count,
                               feature.column, bud.left.node, 0, 0, bud.split.missing_left, 0)
        nodes[bud.left.node] = Node(0, 0, 0, bud.left.count, LEAF, 0, 0, 0, 0, 0)
        nodes[bud.right.node] = Node(0, 0, 0, bud.right.count, LEAF, 0, 0, 0, 0, 0)
        if feature.level_bins and not write_set(feature, bud, &nodes[bud.node], crop):
            return False
    return True


cdef void write_sums(const Growth* growth, const int64_t* totals, Crop* crop) noexcept nogil:
    cdef Node* nodes = <Node*>crop.nodes.data
    cdef double* sums = <double*>crop.sums.data
    cdef int64_t i, k, n_outputs = growth.layout.n_outputs, stride = 2 * (crop.n_nodes + 1)
    cdef const int64_t* leaf
    cdef double* pair
    for i in range(crop.n_nodes - 1, -1, -1):
        leaf = totals + 2 * (i + 1)
        if nodes[i].feature != LEAF:
            nodes[i].weight = nodes[nodes[i].left].weight + nodes[nodes[i].left + 1].weight
        elif growth.inputs.weight:  # a leaf too light to register still has some weight
            nodes[i].weight = max(leaf[n_outputs * stride], 1) / leaf_room() * growth.total_weight
        else:
            nodes[i].weight = nodes[i].count
        for k in range(n_outputs):
            pair = sums + 2 * (i * n_outputs + k)
            pair[0] = leaf[k * stride] / leaf_room() * growth.inputs.masses[k].abs_g
            pair[1] = nodes[i].count
            if growth.inputs.leaf_hessian:
                pair[1] = leaf[k * stride + 1] / leaf_room() * growth.inputs.masses[k].h


cdef int harvest(Workspace* space, Crop* crop, int32_t* leaf_of_row) except -1 nogil:
    cdef Growth* growth = &space.growth
    cdef int64_t i, slot, n_buds = 0, n_outputs = growth.layout.n_outputs
    for slot in range(growth.n_hands):
        n_buds += space.hands[slot].n_buds
    cdef int n_threads = min(threads_for(growth, 4 * growth.table.n_rows), growth.n_shards)
    cdef Landing job
    job.growth, job.leaf_of_row = growth, leaf_of_row
    cdef int64_t n_sums = n_threads * (2 * (n_outputs + 1) * (n_buds + 1) + 8)
    job.sums = <int64_t*>reserve(&space.hands.step, 8 * (n_sums + n_buds))
    growth.out_of_memory = not (job.sums and reserve(&crop.nodes, n_buds * sizeof(Node))
                                and reserve(&crop.sums, 16 * n_buds * n_outputs))
    if growth.out_of_memory:
        return 0
    job.holders = <Bud**>(job.sums + n_sums)
    n_buds = list_buds(space.root, job.holders)
    weigh_subtrees(growth, job.holders, n_buds)
    if not write_nodes(growth, n_buds, crop, &job):
        growth.out_of_memory = True
        return 0
    job.n_nodes, job.sums_size = crop.n_nodes, round_up(2 * (n_outputs + 1) * (crop.n_nodes + 1), 8)
    memset(job.sums, 0, 8 * n_threads * job.sums_size)
    parallel_for(land_shard, &job, growth.n_shards, n_threads)
    for slot in range(1, n_threads):
        for i in range(job.sums_size):
            job.sums[i] += job.sums[slot * job.sums_size + i]
    sum_integers(growth, job.sums, job.sums_size)
    write_sums(growth, job.sums, crop)
    return 0
