"""The memory that trees grow in, kept from one tree to the next."""

from libc.stdint cimport int32_t, uint64_t
from libc.stdlib cimport free

from fastgbdt._core.growing cimport (
    LINE_ROWS, MOST_LEVEL_BINS, PADDING, Mass, Output, Scale, Scratch,
)
from fastgbdt._core.machine cimport round_up
from fastgbdt._core.masks cimport MOST_MASKS
from fastgbdt._core.memory cimport allocate, carve, reserve
from fastgbdt._core.table cimport Table

cdef enum:
    SHARD_ROWS = 1 << 17  # a shard's rows and codes stay in a core's cache
    LEAST_SHARD_ROWS = 2048
    MOST_SHARDS = 64
    KEPT_HISTOGRAM_BYTES = 1 << 29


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
        growth.masses = <Mass*>carve(base, &used, n_outputs * sizeof(Mass))
        growth.scales = <Scale*>carve(base, &used, n_outputs * sizeof(Scale))
        growth.scratch = <Scratch*>carve(base, &used, growth.n_threads * sizeof(Scratch))
        growth.n_masks = <int64_t*>carve(base, &used, 8)
        growth.rows = <int32_t*>carve(base, &used, 4 * (n_rows + PADDING))
        if growth.table.slices:
            growth.label_of_row = <int32_t*>carve(base, &used, 4 * n_rows)
        spares = <int32_t*>carve(base, &used, 4 * spare_size * growth.n_threads)
        growth.sample = <uint64_t*>carve(base, &used, 8 * growth.mask_stride)
        growth.masks = <uint64_t*>carve(base, &used, 8 * growth.mask_stride * MOST_MASKS)
        base = <char*>checked(space, reserve(&space.fixed, used))
        if not base:
            return
    for i in range(growth.n_threads):
        growth.scratch[i].spare = spares + i * spare_size


cdef void free_histograms(Workspace* space) noexcept nogil:
    cdef int64_t i
    for i in range(space.n_histograms):
        free((<int64_t**>space.histograms.data)[i])
    space.n_histograms = 0


cdef void close_workspace(Workspace* space) noexcept nogil:
    cdef int64_t i
    free_histograms(space)
    for i in range(space.n_buds_allocated):
        free((<Bud**>space.buds.data)[i])
    free(space.buds.data)
    free(space.histograms.data)
    free(space.spare.data)
    free(space.frontier.data)
    free(space.fixed.data)
    free(space.gradients.data)
    free(space.partials.data)
    free(space.step.data)
    free(space.scratch.data)


cdef void fit_to_layout(Workspace* space) noexcept nogil:
    """Size the scratch memory and the histograms for this tree's layout; all become spare."""
    cdef Growth* growth = &space.growth
    cdef int64_t i, width = growth.layout.row_width, stride = growth.cells_stride
    cdef int64_t raw_size = growth.raw_cells * (width + 1), cells_size = stride * (width + 1)
    cdef int64_t size = (raw_size + cells_size + 2 * stride
                         + round_up(max(stride, growth.table.n_features + 1), 8))
    cdef int64_t* memory = <int64_t*>checked(space, reserve(&space.scratch,
                                                            8 * size * growth.n_threads))
    for i in range(growth.n_threads if memory else 0):
        growth.scratch[i].raw = memory + i * size
        growth.scratch[i].cells = growth.scratch[i].raw + raw_size
        growth.scratch[i].scores = <double*>growth.scratch[i].cells + cells_size
        growth.scratch[i].limits = growth.scratch[i].scores + stride
        growth.scratch[i].members = <int32_t*>(growth.scratch[i].limits + stride)
    if growth.layout.n_lanes > space.histogram_lanes:
        free_histograms(space)
        space.histogram_lanes = growth.layout.n_lanes
    space.n_spare = space.n_histograms
    for i in range(space.n_spare):
        (<int64_t**>space.spare.data)[i] = (<int64_t**>space.histograms.data)[space.n_spare - 1 - i]


cdef int64_t* take_histogram(Workspace* space) noexcept nogil:
    if space.n_spare:
        space.n_spare -= 1
        return (<int64_t**>space.spare.data)[space.n_spare]
    cdef int64_t size = (space.n_histograms + 1) * sizeof(int64_t*)
    cdef int64_t* histogram = NULL
    if reserve(&space.histograms, size) and reserve(&space.spare, size):
        histogram = <int64_t*>allocate(8 * space.histogram_lanes * space.growth.lane_stride
                                       + space.growth.table.n_features)
    if checked(space, histogram):
        (<int64_t**>space.histograms.data)[space.n_histograms] = histogram
        space.n_histograms += 1
    return histogram


cdef int64_t most_histograms(const Workspace* space) noexcept nogil:
    return KEPT_HISTOGRAM_BYTES // (8 * space.growth.layout.n_lanes * space.growth.lane_stride) + 2


cdef Bud* new_bud(Workspace* space) noexcept nogil:
    cdef const Growth* growth = &space.growth
    cdef int64_t n_outputs = growth.layout.n_outputs, n_lanes = 3 * n_outputs + 1
    cdef int64_t n_words = growth.rules.n_interaction_words
    cdef Bud* bud = NULL
    if space.n_buds == space.n_buds_allocated:
        if reserve(&space.buds, (space.n_buds + 1) * sizeof(Bud*)):
            bud = <Bud*>allocate(sizeof(Bud) + 8 * (3 * n_lanes + n_words + 2 * growth.n_shards)
                                 + n_outputs * sizeof(Output))
        if not checked(space, bud):
            return NULL
        bud.sums = <int64_t*>(bud + 1)
        bud.own_sums = bud.sums + n_lanes * growth.sums_own_rows
        bud.left_sums = bud.sums + 2 * n_lanes
        bud.outputs = <Output*>(bud.left_sums + n_lanes)
        bud.interactions = <uint64_t*>(bud.outputs + n_outputs)
        bud.bounds = <int32_t*>(bud.interactions + n_words)
        (<Bud**>space.buds.data)[space.n_buds] = bud
        space.n_buds_allocated += 1
    bud = (<Bud**>space.buds.data)[space.n_buds]
    bud.left, bud.right, bud.mask = NULL, NULL, NULL
    bud.kept = bud.partitioned = bud.inherits = False
    bud.histogram, bud.allowed, bud.split.gain, bud.label = NULL, NULL, 0, space.n_buds
    space.n_buds += 1
    return bud
