"""Sums gradients by bin: the hottest loops of training."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from fastgbdt._core.growing cimport counts_apart, lanes_in
from fastgbdt._core.machine cimport Quad, pick, prefetch, quad_of
from fastgbdt._core.table cimport BYTE_STRIDE, code_t

cdef enum:
    AHEAD = 24  # rows between a prefetch and its use
    FAR_AHEAD = 64  # when rows pass quickly, or come from main memory
    CACHED_CELLS = 8_000_000

cdef struct Rows:
    const int32_t* listed
    const int32_t* later  # the rows to prefetch
    int64_t n
    const int64_t* gradients

ctypedef fused lane_t:
    int64_t
    Quad

ctypedef fused index_t:
    uint8_t
    uint16_t
    uint32_t


cdef inline void add_to_cells(lane_t* cells, int64_t stride, int64_t width, const index_t* codes,
                              int64_t n, lane_t first, const lane_t* row) noexcept nogil:
    """Add a row's `width` lanes to a cell of each of n columns, `stride` cells apart."""
    cdef int64_t j, lane
    cdef lane_t* cell
    for j in range(n):
        cell = cells + j * stride * width + codes[j] * width
        cell[0] += first
        for lane in range(1, width):
            cell[lane] += row[lane]


cdef inline void add_dense(lane_t* raw, int64_t stride, int64_t width, const code_t* block,
                           const Rows* rows, int64_t n_eights, int64_t n_more) noexcept nogil:
    """For `8 * n_eights + n_more` columns. Runs of constant length unroll."""
    cdef const lane_t* gradients = <const lane_t*>rows.gradients
    cdef const int32_t* listed = rows.listed
    cdef const int32_t* later = rows.later
    cdef int64_t i, _, n = rows.n, n_columns = 8 * n_eights + n_more
    cdef const code_t* codes
    cdef const lane_t* row
    cdef lane_t* cells
    cdef lane_t first
    for i in range(n):
        prefetch(block + later[i] * n_columns)
        prefetch(gradients + later[i] * width)
        if n_eights:
            prefetch(block + later[i] * n_columns + n_columns - 1)
        codes, row, cells = block + listed[i] * n_columns, gradients + listed[i] * width, raw
        first = row[0]
        for _ in range(n_eights):
            add_to_cells(cells, stride, width, codes, 8, first, row)
            codes, cells = codes + 8, cells + 8 * stride * width
        add_to_cells(cells, stride, width, codes, n_more, first, row)


cdef inline void add_bytes(lane_t* raw, int64_t width, const uint8_t* block, const Rows* rows,
                           int64_t n_eights, int n_more) noexcept nogil:
    """A loop for each remainder: with few columns, a branch a row costs as much as its sums."""
    if n_more == 0:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 0)
    elif n_more == 1:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 1)
    elif n_more == 2:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 2)
    elif n_more == 3:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 3)
    elif n_more == 4:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 4)
    elif n_more == 5:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 5)
    elif n_more == 6:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 6)
    else:
        add_dense(raw, BYTE_STRIDE, width, block, rows, n_eights, 7)


cdef inline void add_rows(lane_t* raw, int64_t width, bint unrolls, const Group* group,
                          const Rows* rows) noexcept nogil:
    cdef const int64_t* start = <const int64_t*>group.row_start
    cdef const uint32_t* cells = <const uint32_t*>group.codes
    cdef const uint8_t* block = <const uint8_t*>group.codes
    cdef const lane_t* gradients = <const lane_t*>rows.gradients
    cdef int64_t i, row, n_eights = group.n_columns >> 3, n_more = group.n_columns & 7
    if start:
        for i in range(rows.n):
            prefetch(start + rows.later[i])
            row = rows.listed[i]
            add_to_cells(raw, 0, width, cells + start[row], start[row + 1] - start[row],
                         gradients[row * width], gradients + row * width)
    elif group.code_size == 2:
        add_dense(raw, group.stride, width, <const uint16_t*>block, rows, n_eights, n_more)
    elif not unrolls:
        add_dense(raw, BYTE_STRIDE, width, block, rows, 0, group.n_columns)
    elif n_eights == 0:
        add_bytes(raw, width, block, rows, 0, n_more)
    elif n_eights == 1:
        add_bytes(raw, width, block, rows, 1, n_more)
    else:
        add_bytes(raw, width, block, rows, n_eights, n_more)


cdef inline int64_t rows_ahead(const Growth* growth, const Group* group) noexcept nogil:
    cdef bint is_cached = growth.table.n_rows * (growth.row_cost + 8) < CACHED_CELLS
    return AHEAD if is_cached and group.cost >= 16 else FAR_AHEAD


cdef inline void fetch_first_rows(const Growth* growth, const Group* group, const int32_t* listed,
                                  int64_t n) noexcept nogil:
    """All at once. Behind the stores of the sums, their misses would come one after another."""
    cdef int64_t i, size = group.n_columns * group.code_size
    cdef const char* codes = <const char*>group.codes
    for i in range(0 if group.row_start else n):
        prefetch(codes + listed[i] * size)
        prefetch(codes + listed[i] * size + size - 1)
        prefetch(growth.gradients + <int64_t>listed[i] * growth.layout.row_width)


cdef void add_any_rows(const Growth* growth, const Group* group, const int32_t* listed, int64_t n,
                       int64_t ahead, int64_t* raw) noexcept nogil:
    cdef Rows rows = Rows(listed, listed + ahead, n, growth.gradients)
    cdef int width = growth.layout.row_width
    if width == 1:
        add_rows(raw, 1, True, group, &rows)
    elif width == 4:
        add_rows(<Quad*>raw, 1, True, group, &rows)
    elif width == 8:
        add_rows(<Quad*>raw, 2, False, group, &rows)
    elif width == 12:
        add_rows(<Quad*>raw, 3, False, group, &rows)
    else:
        add_rows(<Quad*>raw, width // 4, False, group, &rows)


cdef void catch_up_counts(const Growth* growth, const Group* group, int64_t* raw) noexcept nogil:
    """Right as long as no cell has gained more rows since the last call than its low bits hold."""
    cdef int64_t j, i, width = growth.layout.row_width, mask = growth.layout.count_mask
    cdef int64_t* counts = raw + growth.raw_cells * width
    cdef const int32_t* sizes = <const int32_t*>group.column_sizes
    for j in range(group.n_columns):
        for i in range(j * group.stride, j * group.stride + sizes[j]):
            counts[i] += ((raw[i] if width == 1 else raw[i * width]) - counts[i]) & mask


cdef void accumulate(const Growth* growth, const Group* group, const Bud* bud, int n_lanes,
                     int part, int n_parts, int64_t* raw) noexcept nogil:
    cdef int64_t j, size, shard, start, end, n, width = growth.layout.row_width
    cdef bint counting = counts_apart(growth, n_lanes)
    cdef int64_t interval = growth.layout.count_mask
    if not counting or group.most_rows <= interval:
        interval = 1LL << 31
    for j in range(group.n_columns):
        size = (<const int32_t*>group.column_sizes)[j]
        memset(raw + j * group.stride * width, 0, size * width * 8)
        if counting:
            memset(raw + growth.raw_cells * width + j * group.stride, 0, size * 8)
    cdef int64_t room = interval, n_rows = 0, passed = 0, reach, ahead = rows_ahead(growth, group)
    for shard in range(growth.n_shards):
        n_rows += bud.bounds[2 * shard + 1] - bud.bounds[2 * shard]
    for shard in range(growth.n_shards):
        start, size = bud.bounds[2 * shard], bud.bounds[2 * shard + 1] - bud.bounds[2 * shard]
        end = start + min(n_rows * (part + 1) // n_parts - passed, size)
        start += max(n_rows * part // n_parts - passed, 0)
        passed += size
        fetch_first_rows(growth, group, growth.rows + start, min(end - start, ahead))
        while start < end:
            if not room:
                catch_up_counts(growth, group, raw)
                room = interval
            reach = ahead if start + ahead < end else 0  # the last rows have none to fetch
            n = min(room, end - start - reach)
            add_any_rows(growth, group, growth.rows + start, n, reach, raw)
            start, room = start + n, room - n
    if counting:
        catch_up_counts(growth, group, raw)


cdef void sum_own_rows(const Growth* growth, Bud* bud) noexcept nogil:
    cdef int64_t shard, lane, i, total, last = growth.layout.n_lanes - 1
    cdef const int32_t* rows = growth.rows
    memset(bud.own_sums, 0, 8 * (last + 1))
    for shard in range(growth.n_shards):
        bud.own_sums[last] += bud.bounds[2 * shard + 1] - bud.bounds[2 * shard]
        for lane in range(last):
            total = 0
            for i in range(bud.bounds[2 * shard], bud.bounds[2 * shard + 1]):
                total += growth.gradients[<int64_t>rows[i] * growth.layout.row_width + lane]
            bud.own_sums[lane] += total


cdef void add_raw(const Growth* growth, int64_t start, int64_t end, int n_lanes,
                  const int64_t* other, int64_t* raw) noexcept nogil:
    cdef int64_t i, width = growth.layout.row_width, counts = growth.raw_cells * width
    for i in range(start * width, end * width):
        raw[i] += other[i]
    if counts_apart(growth, n_lanes):
        for i in range(counts + start, counts + end):
            raw[i] += other[i]


cdef inline void cumulate_quads(const Quad* raw, int64_t n, Quad* cells) noexcept nogil:
    cdef Quad sums, before = quad_of(0)
    cdef int64_t i
    for i in range(n):
        sums = raw[i] + pick(raw[i], quad_of(0), 4, 0, 6, 2)
        sums += pick(sums, quad_of(0), 4, 5, 1, 1)
        cells[i] = sums + before
        before += pick(sums, sums, 3, 3, 3, 3)


cdef inline void cumulate_lane(const Feature* feature, const uint16_t* sources, const int64_t* raw,
                               int64_t width, int64_t total, int64_t* cells) noexcept nogil:
    cdef int64_t i, start = 0, running = 0, n = feature.n_bins
    if sources:
        for i in range(feature.n_sources):
            running += raw[sources[2 * i] * width]
            cells[sources[2 * i + 1]] = running
    else:
        if width == 1 and n >= 8:
            start = n & ~3
            cumulate_quads(<const Quad*>raw, start // 4, <Quad*>cells)
            running = cells[start - 1]
        for i in range(start, n):
            running += raw[i * width]
            cells[i] = running
    for i in range(feature.default_bin, n):
        cells[i] += total - running


cdef void unbundle(const Feature* feature, const Quad* raw, int64_t n_quads,
                   Quad* bins) noexcept nogil:
    """Raw cells by bin, from those by shared code."""
    cdef const uint16_t* sources = <const uint16_t*>feature.sources
    cdef int64_t i, quad
    memset(bins, 0, feature.n_bins * n_quads * sizeof(Quad))
    for i in range(feature.n_sources):
        for quad in range(n_quads):
            bins[sources[2 * i + 1] * n_quads + quad] += raw[sources[2 * i] * n_quads + quad]


cdef void cumulate(const Growth* growth, const Feature* feature, Bud* bud, int n_lanes,
                   const int64_t* raw, int64_t* scratch) noexcept nogil:
    cdef int64_t lane, width = growth.layout.row_width, stride = growth.lane_stride
    cdef const uint16_t* sources = <const uint16_t*>feature.sources
    cdef int64_t* cells = bud.histogram + feature.cell_start
    if counts_apart(growth, n_lanes):
        n_lanes -= 1
        cumulate_lane(feature, sources, raw + growth.raw_cells * width + feature.raw_start, 1,
                      bud.own_sums[n_lanes], cells + n_lanes * stride)
    raw += feature.raw_start * width
    if width == 1:
        cumulate_lane(feature, sources, raw, 1, bud.own_sums[0], cells)
        return
    if sources:
        unbundle(feature, <const Quad*>raw, width // 4, <Quad*>scratch)
        raw = scratch
    for lane in range(n_lanes):
        cumulate_lane(feature, NULL, raw + lane, width, bud.own_sums[lane], cells + lane * stride)


cdef void subtract(const Growth* growth, const Feature* feature, Bud* bud,
                   const Bud* sibling) noexcept nogil:
    cdef int64_t lane, i, start, n = feature.n_bins
    cdef int64_t* cells = bud.histogram
    cdef const int64_t* others = sibling.histogram
    for lane in range(lanes_in(&growth.layout, bud)):
        start = lane * growth.lane_stride + feature.cell_start
        for i in range(start, start + n):
            cells[i] -= others[i]
