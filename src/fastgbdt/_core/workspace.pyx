"""The memory that trees grow in, kept from one tree to the next."""

from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport calloc, free

from fastgbdt._core.growing cimport LINE_ROWS, MOST_LEVEL_BINS, PADDING, Output, Scale, Scratch
from fastgbdt._core.machine cimport round_up
from fastgbdt._core.masks cimport MOST_MASKS
from fastgbdt._core.memory cimport allocate, carve, reserve
from fastgbdt._core.table cimport Table, cost_of_row

cdef enum:
    SHARD_ROWS = 1 << 17  # a shard's rows and codes stay in a core's cache
    LEAST_SHARD_ROWS = 2048
    MOST_SHARDS = 64


cdef void open_workspace(Workspace* space) noexcept nogil:
    cdef Growth* growth = &space.growth
    cdef const Table* table = growth.table
    cdef int64_t i, longest = MOST_LEVEL_BINS
    growth.n_shards = min(growth.n_threads, table.n_rows // LEAST_SHARD_ROWS)
    growth.n_shards = max(growth.n_shards, 1)
    growth.n_shards *= table.n_rows // (SHARD_ROWS * growth.n_shards) + 1
    growth.n_shards = min(growth.n_shards, <int>MOST_SHARDS)
    growth.lane_stride = round_up(table.n_cells + PADDING, 8)
    growth.bounded = growth.rules.monotone or growth.rules.l1 > 0
    for i in range(table.n_groups):
        growth.raw_cells = max(growth.raw_cells, table.groups[i].n_columns * table.groups[i].stride)
    for i in range(table.n_features):
        longest = max(longest, table.features[i].n_bins)
        if growth.peers != NULL and table.features[i].default_bin < table.features[i].n_bins:
            growth.sums_own_rows = True
    for i in range(table.n_cells if table.slices else 0):
        longest = max(longest, table.slices[i].size)
    growth.raw_cells = round_up(growth.raw_cells, 8)
    growth.cells_stride = round_up(longest + PADDING, 8)
    growth.row_cost, growth.n_hands = cost_of_row(table), growth.n_threads
    space.hands = <Hand*>checked(growth, calloc(growth.n_hands, sizeof(Hand)))
    for i in range(growth.n_hands if space.hands else 0):
        space.hands[i].growth, space.hands[i].slot = growth, i
    lay_out_rows(space)


cdef void lay_out_rows(Workspace* space) noexcept nogil:
    cdef Growth* growth = &space.growth
    cdef int64_t i, used, n_rows = growth.table.n_rows, n_outputs = growth.layout.n_outputs
    cdef int64_t spare_size = round_up(n_rows // growth.n_shards + 2 * LINE_ROWS, LINE_ROWS)
    cdef int32_t* spares
    cdef char* base = NULL
    growth.mask_stride = round_up(n_rows, LINE_ROWS) // 64
    for _ in range(2):  # first to measure, then to place
        used = 0
        growth.scales = <Scale*>carve(base, &used, n_outputs * sizeof(Scale))
        growth.scratch = <Scratch*>carve(base, &used, growth.n_threads * sizeof(Scratch))
        growth.n_masks = <int64_t*>carve(base, &used, 8)
        growth.rows = <int32_t*>carve(base, &used, 4 * n_rows)
        if growth.table.slices:
            growth.label_of_row = <int32_t*>carve(base, &used, 4 * n_rows)
        spares = <int32_t*>carve(base, &used, 4 * spare_size * growth.n_threads)
        growth.sample = <uint64_t*>carve(base, &used, 8 * growth.mask_stride)
        growth.masks = <uint64_t*>carve(base, &used, 8 * growth.mask_stride * MOST_MASKS)
        base = <char*>checked(growth, reserve(&space.fixed, used))
        if not base:
            return
    for i in range(growth.n_threads):
        growth.scratch[i].spare = spares + i * spare_size


cdef void free_histograms(Hand* hand) noexcept nogil:
    cdef int64_t i
    for i in range(hand.n_histograms):
        free((<int64_t**>hand.histograms.data)[i])
    hand.n_histograms = 0


cdef void close_hand(Hand* hand) noexcept nogil:
    cdef int64_t i
    free_histograms(hand)
    for i in range(hand.n_buds_allocated):
        free((<Bud**>hand.buds.data)[i])
    free(hand.buds.data)
    free(hand.histograms.data)
    free(hand.spare.data)
    free(hand.step.data)
    free(hand.waiting.memory.data)


cdef void close_workspace(Workspace* space) noexcept nogil:
    cdef int i
    for i in range(space.growth.n_hands if space.hands else 0):
        close_hand(&space.hands[i])
    free(space.hands)
    free(space.frontier.memory.data)
    free(space.fixed.data)
    free(space.gradients.data)
    free(space.partials.data)
    free(space.scratch.data)


cdef void fit_to_layout(Workspace* space) noexcept nogil:
    """Size the scratch memory and the histograms for this tree's layout; all become spare."""
    cdef Growth* growth = &space.growth
    cdef int64_t i, width = growth.layout.row_width, stride = growth.cells_stride
    cdef int64_t raw_size = growth.raw_cells * (width + 1), cells_size = stride * (width + 1)
    cdef int64_t size = (raw_size + cells_size + 2 * stride
                         + round_up(max(stride, growth.table.n_features + 1), 8))
    cdef int64_t* memory = <int64_t*>checked(growth, reserve(&space.scratch,
                                                             8 * size * growth.n_threads))
    for i in range(growth.n_threads if memory else 0):
        growth.scratch[i].raw = memory + i * size
        growth.scratch[i].cells = growth.scratch[i].raw + raw_size
        growth.scratch[i].scores = <double*>growth.scratch[i].cells + cells_size
        growth.scratch[i].limits = growth.scratch[i].scores + stride
        growth.scratch[i].members = <int32_t*>(growth.scratch[i].limits + stride)
    for i in range(growth.n_hands):
        if growth.layout.n_lanes != space.histogram_lanes:
            free_histograms(&space.hands[i])
        reclaim_histograms(&space.hands[i])
    space.histogram_lanes = growth.layout.n_lanes


cdef inline int64_t histogram_size(const Growth* growth) noexcept nogil:
    return 8 * growth.layout.n_lanes * growth.lane_stride + growth.table.n_features


cdef void reclaim_histograms(Hand* hand) noexcept nogil:
    cdef int64_t i
    hand.n_spare = hand.n_histograms
    hand.most_histograms = hand.growth.rules.histogram_bytes // histogram_size(hand.growth) + 2
    for i in range(hand.n_spare):
        (<int64_t**>hand.spare.data)[i] = (<int64_t**>hand.histograms.data)[hand.n_spare - 1 - i]


cdef int64_t* take_histogram(Hand* hand) noexcept nogil:
    if hand.n_spare:
        hand.n_spare -= 1
        return (<int64_t**>hand.spare.data)[hand.n_spare]
    cdef int64_t size = (hand.n_histograms + 1) * sizeof(int64_t*)
    cdef int64_t* histogram = NULL
    if reserve(&hand.histograms, size) and reserve(&hand.spare, size):
        histogram = <int64_t*>allocate(histogram_size(hand.growth))
    if checked(hand.growth, histogram):
        (<int64_t**>hand.histograms.data)[hand.n_histograms] = histogram
        hand.n_histograms += 1
    return histogram


cdef void release_histogram(Hand* hand, Bud* bud) noexcept nogil:
    if bud.histogram and reserve(&hand.spare, (hand.n_spare + 1) * sizeof(int64_t*)):
        (<int64_t**>hand.spare.data)[hand.n_spare] = bud.histogram
        hand.n_spare += 1
    bud.histogram = NULL


cdef Bud* new_bud(Hand* hand) noexcept nogil:
    cdef Growth* growth = hand.growth
    cdef int64_t n_outputs = growth.layout.n_outputs, n_lanes = 3 * n_outputs + 1
    cdef int64_t n_words = growth.rules.n_interaction_words
    cdef Bud* bud = NULL
    if hand.n_buds == hand.n_buds_allocated:
        if reserve(&hand.buds, (hand.n_buds + 1) * sizeof(Bud*)):
            bud = <Bud*>allocate(sizeof(Bud) + 8 * (3 * n_lanes + n_words + 2 * growth.n_shards)
                                 + n_outputs * sizeof(Output))
        if not checked(growth, bud):
            return NULL
        bud.sums = <int64_t*>(bud + 1)
        bud.own_sums = bud.sums + n_lanes * growth.sums_own_rows
        bud.left_sums = bud.sums + 2 * n_lanes
        bud.outputs = <Output*>(bud.left_sums + n_lanes)
        bud.interactions = <uint64_t*>(bud.outputs + n_outputs)
        bud.bounds = <int32_t*>(bud.interactions + n_words)
        (<Bud**>hand.buds.data)[hand.n_buds] = bud
        hand.n_buds_allocated += 1
    bud = (<Bud**>hand.buds.data)[hand.n_buds]
    bud.left, bud.right, bud.mask = NULL, NULL, NULL
    bud.kept = bud.partitioned = bud.inherits = False
    bud.histogram, bud.allowed, bud.split.gain, bud.benefit = NULL, NULL, 0, 0
    bud.label = hand.n_buds * growth.n_hands + hand.slot
    hand.n_buds += 1
    return bud
