"""Rounds a tree's gradients to integers, as finely as their sums leave room for."""

from libc.math cimport fabs, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memset

from fastgbdt._core.exchange cimport sum_doubles, sum_integers
from fastgbdt._core.growing cimport COUNT_BITS, SUM_BITS, Layout, Scale, threads_for
from fastgbdt._core.lanes cimport lane_sum_of
from fastgbdt._core.machine cimport round_up, to_integer
from fastgbdt._core.masses cimport CHUNK, Mass, add_chunks, is_substantial
from fastgbdt._core.memory cimport reserve_blank
from fastgbdt._core.pool cimport parallel_for

cdef enum:
    TILE = 256
    MOST_PACKED_ROWS = 1 << 23

cdef struct Tally:  # of one output in one chunk; int64 throughout, to be summed as an array
    int64_t g, h, abs_g, count
    int64_t n_blurred  # rows with one of g and h rounded away, though the other counts

cdef struct Job:
    Growth* growth
    Tally* tallies     # (chunks, outputs), as is the next
    double* squares

cdef double[TILE] ONES
cdef uint8_t[TILE] EVERY_ROW
for place in range(TILE):
    ONES[place], EVERY_ROW[place] = 1, 1


cdef inline double sum_of_squares(const double* g, double scale, int64_t n) noexcept nogil:
    """Scaled first, so that none overflows."""
    cdef double[TILE] scaled
    cdef int64_t i
    for i in range(n):
        scaled[i] = g[i] * scale
    return lane_sum_of(scaled, n, 2)


cdef inline void round_rows(const Layout* layout, bint wide, int64_t width, const Scale* scale,
                            const double* g, const double* h, const uint8_t* in_sample,
                            int64_t n, int64_t* out, Tally* tally) noexcept nogil:
    """Write one output's lanes for a tile of rows."""
    cdef int64_t i, g_units, h_units, keep
    cdef int64_t g_sum = 0, h_sum = 0, abs_sum = 0, count = 0, n_blurred = 0
    cdef int64_t one = layout.h_shift > 0  # otherwise H is itself the count
    cdef int64_t g_shift = 32 + layout.g_shift, h_shift = layout.h_shift
    cdef double scaled, size, weight, g_scale = scale.g, h_scale = scale.h
    for i in range(n):
        scaled, weight = g[i] * g_scale, h[i] * h_scale
        keep = -<int64_t>in_sample[i] if in_sample else -1
        g_units, h_units, size = to_integer(scaled), to_integer(weight), fabs(scaled)
        if wide:
            out[i * width], out[i * width + 1] = g_units, h_units
            out[i * width + 2] = max(g_units, -g_units)
            abs_sum += max(g_units, -g_units) & keep
        else:
            # G without any H would make a few faint rows look like the best split there is.
            h_units = to_integer(max(weight, min(size, 1.0)))
            out[i * width] = g_units * (1LL << g_shift) + (h_units << h_shift) + one
            n_blurred += ((size > 0) & (size < 1) & ((weight >= 8) | (one == 0))
                          | (size >= 8) & (weight < 1))
        g_sum += g_units & keep
        h_sum += h_units & keep
        count -= keep
    tally[0] = Tally(tally.g + g_sum, tally.h + h_sum, tally.abs_g + abs_sum, tally.count + count,
                     tally.n_blurred + n_blurred)


cdef void round_task(void* context, int64_t chunk, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Growth* growth = job.growth
    cdef const Layout* layout = &growth.layout
    cdef int64_t i, k, n, at, width = layout.row_width, start = chunk * CHUNK
    cdef int64_t end = min(start + CHUNK, growth.table.n_rows)
    cdef const double* g
    cdef const double* h = ONES
    cdef const uint8_t* in_sample = EVERY_ROW
    cdef int64_t* out
    cdef const Scale* scale
    cdef Tally* tally
    while start < end:
        n, out = min(<int64_t>TILE, end - start), growth.gradients + start * width
        if growth.inputs.in_sample:
            in_sample = growth.inputs.in_sample + start
        for k in range(layout.n_outputs):
            at = chunk * layout.n_outputs + k
            g = growth.inputs.residual + k * growth.table.n_rows + start
            if growth.inputs.split_hessian:
                h = growth.inputs.split_hessian + k * growth.inputs.split_stride + start
            scale, tally = &growth.scales[k], &job.tallies[at]
            if layout.wide:
                round_rows(layout, True, width, scale, g, h, in_sample, n, out + 3 * k, tally)
            elif width > 1:
                round_rows(layout, False, width, scale, g, h, in_sample, n, out + k, tally)
            elif growth.inputs.in_sample:
                round_rows(layout, False, 1, scale, g, h, in_sample, n, out, tally)
            else:
                round_rows(layout, False, 1, scale, g, h, NULL, n, out, tally)
            if growth.rules.weighs_chance:
                job.squares[at] += sum_of_squares(g, scale.g, n)
        if layout.wide:
            for i in range(n):
                out[i * width + layout.n_lanes - 1] = 1
        start += n


cdef void choose_layout(Growth* growth, bint wide) noexcept nogil:
    cdef Layout* layout = &growth.layout
    cdef int n = layout.n_outputs
    layout.wide = wide
    layout.n_lanes = 3 * n + 1 if wide else n + 1
    layout.row_width = round_up(3 * n + 1, 4) if wide else 1 if n == 1 else round_up(n, 4)
    if growth.inputs.split_hessian:
        layout.g_shift, layout.h_shift = 32 - SUM_BITS, COUNT_BITS
        layout.count_mask = (1 << COUNT_BITS) - 1
    else:
        layout.g_shift, layout.h_shift, layout.count_mask = 0, 0, 0x7FFFFFFF


cdef inline double units_per(double room, double mass) noexcept nogil:
    return room / mass if is_substantial(mass) else 1


cdef void choose_scales(Growth* growth) noexcept nogil:
    """Fill each field's room, less what rounding up every row could add."""
    cdef const Layout* layout = &growth.layout
    # Not a round number, or equal gradients could all fall on a rounding boundary.
    cdef double slack = 0.5013 * growth.n_rows_everywhere + 2.718
    cdef double g_room = (2.0 ** 49 if layout.wide else 2.0 ** (31 - layout.g_shift)) - slack
    cdef double h_room = (2.0 ** 50 if layout.wide else 2.0 ** SUM_BITS) - 2 * slack
    cdef bint on_weights = growth.inputs.split_hessian == growth.inputs.weight
    cdef Scale* scale
    cdef const Mass* mass
    cdef double root_unit = 0  # worths are compared by their roots, which do not underflow
    cdef int k
    for k in range(layout.n_outputs):
        scale, mass = &growth.scales[k], &growth.inputs.masses[k]
        # No sum is further from zero than that of the gradients of one sign.
        scale.g, scale.h = units_per(g_room, (mass.abs_g + fabs(mass.g)) / 2), 1
        if growth.inputs.split_hessian:
            scale.h = units_per(h_room, growth.total_weight if on_weights else mass.h)
        scale.l1 = min(growth.rules.l1 * scale.g, 2 * g_room)
        # The floor keeps a gain finite where H rounds to nothing.
        scale.l2 = max(growth.rules.l2 * scale.h, 0.25 if growth.inputs.split_hessian else 1e-13)
        scale.l2 = min(scale.l2, h_room * 2.0 ** 24)
        scale.worth = sqrt(scale.h) / scale.g * is_substantial(mass.abs_g)
        root_unit = max(root_unit, scale.worth)
    for k in range(layout.n_outputs):
        growth.scales[k].worth = (growth.scales[k].worth / (root_unit or 1)) ** 2
    growth.gain_unit = root_unit * root_unit


cdef int round_all(Job* job, int64_t n_chunks, int n_threads) except -1 nogil:
    """Leaves the totals after the last chunk's. Returns whether too much was rounded away."""
    cdef Growth* growth = job.growth
    cdef int64_t chunk, i, n = growth.layout.n_outputs, n_integers = n * sizeof(Tally) // 8
    cdef int64_t* integers = <int64_t*>job.tallies
    memset(job.tallies, 0, (n_chunks + 1) * n * sizeof(Tally))
    memset(job.squares, 0, (n_chunks + 1) * n * sizeof(double))
    parallel_for(round_task, job, n_chunks, n_threads)
    for chunk in range(n_chunks):
        for i in range(n_integers):
            integers[n_chunks * n_integers + i] += integers[chunk * n_integers + i]
    sum_integers(growth, integers + n_chunks * n_integers, n_integers)
    for i in range(n):
        if 4 * job.tallies[n_chunks * n + i].n_blurred > growth.n_rows_everywhere:
            return True
    return False


cdef void write_root(Growth* growth, const Tally* totals, const double* squares,
                     int64_t* sums) noexcept nogil:
    cdef const Layout* layout = &growth.layout
    cdef int k
    for k in range(layout.n_outputs):
        if layout.wide:
            sums[3 * k], sums[3 * k + 1] = totals[k].g, totals[k].h
            sums[3 * k + 2] = totals[k].abs_g
        else:
            sums[k] = (totals[k].g * (1LL << (32 + layout.g_shift))
                       + (totals[k].h << layout.h_shift) + totals[k].count * (layout.h_shift > 0))
        growth.scales[k].dispersion = (
            squares[k] / growth.n_rows_everywhere * totals[k].count / max(totals[k].h, 1)
        )
    sums[layout.n_lanes - 1] = totals[0].count


cdef int quantize(Growth* growth, Buffer* memory, Buffer* partials,
                  int64_t* root_sums) except -1 nogil:
    cdef int64_t n = growth.layout.n_outputs, n_rows = growth.table.n_rows
    cdef int64_t n_chunks = (n_rows + CHUNK - 1) // CHUNK, n_parts = (n_chunks + 1) * n
    cdef int n_threads = threads_for(growth, 4 * n_rows * n)
    cdef Tally* tallies = <Tally*>reserve_blank(partials, n_parts * (sizeof(Tally) + 8))
    growth.out_of_memory = not tallies
    if growth.out_of_memory:
        return 0
    cdef Job job = Job(growth, tallies, <double*>(tallies + n_parts))
    cdef bint wide = (growth.table.slices != NULL or growth.n_rows_everywhere > MOST_PACKED_ROWS
                      or 4 * growth.n_light_rows > growth.n_rows_everywhere)
    while True:
        choose_layout(growth, wide)
        choose_scales(growth)
        growth.gradients = growth.lent_lane
        if not growth.lent_lane or growth.layout.row_width > 1:
            growth.gradients = <int64_t*>reserve_blank(memory, 8 * n_rows * growth.layout.row_width)
        growth.out_of_memory = not growth.gradients
        if growth.out_of_memory:
            return 0
        if not round_all(&job, n_chunks, n_threads):
            break
        wide = True
    if growth.rules.weighs_chance:
        add_chunks(job.squares, n_chunks, n, job.squares + n_chunks * n)
        sum_doubles(growth, job.squares + n_chunks * n, n)
    write_root(growth, tallies + n_chunks * n, job.squares + n_chunks * n, root_sums)
    return 0
