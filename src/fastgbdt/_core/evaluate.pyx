"""One step of growth: histograms and split search for a batch of nodes, spread over threads."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._core.exchange cimport sum_histograms
from fastgbdt._core.growing cimport (
    Cut, Scratch, count_in_bin, lanes_for, spent_features, threads_for,
)
from fastgbdt._core.hashing cimport mix
from fastgbdt._core.histogram cimport accumulate, add_raw, cumulate, subtract, sum_own_rows
from fastgbdt._core.machine cimport round_up
from fastgbdt._core.memory cimport carve, reserve_blank
from fastgbdt._core.pool cimport MAX_SLOTS, parallel_for
from fastgbdt._core.refine cimport beats
from fastgbdt._core.search cimport search_feature, settle_split
from fastgbdt._core.table cimport Feature, Group, cost_in_group

cdef enum:
    LEAST_PIECE_ROWS = 2048  # fewer do not repay adding up the pieces
    LEAST_STRIPE_CELLS = 1024
    PIECES_A_SHARE = 12  # at most, in one thread's share of a step

cdef struct Piece:  # a part of one pair's rows, summed on its own for one group
    int pair, group, part, n_parts

cdef struct Step:
    Growth* growth
    const Pair* pairs
    int n_pairs
    int n_stripes          # of a group's features, searched apart
    int n_runs             # of features, which exact search refines apart
    bint builds, searches
    Cut* cuts              # (stripes of groups or runs, pairs, 2)
    Cut* best              # (pairs, 2)
    int32_t* first_piece   # (groups, pairs), and the end
    Piece* pieces
    int32_t* order         # in which they are summed
    int64_t* raws          # each piece's
    int64_t raw_size


cdef inline Bud* searched(const Step* step, int64_t position) noexcept nogil:
    """The bud at a position of (pairs, 2), if it is to be searched."""
    cdef Bud* bud = step.pairs[position // 2].derived if position % 2 else (
        step.pairs[position // 2].built
    )
    return bud if bud and can_split(step.growth, bud) else NULL


cdef void allow_features(const Growth* growth, const Bud* bud, uint8_t* allowed) noexcept nogil:
    """Apply interaction constraints, then draw among what is left (Floyd's method)."""
    cdef int64_t n_words = growth.rules.n_interaction_words, n = growth.table.n_features
    cdef int32_t* candidates = growth.scratch[0].members
    cdef uint64_t shared, seed = mix(growth.seed, bud.path)
    cdef int64_t j, word, pick, n_candidates = 0
    for j in range(n):
        shared = n_words == 0
        for word in range(n_words):
            shared |= growth.rules.interactions[j * n_words + word] & bud.interactions[word]
        candidates[n_candidates], allowed[j] = j, False
        n_candidates += shared != 0
    for j in range(max(n_candidates - growth.rules.features_a_split, 0), n_candidates):
        pick = ((mix(seed, j) >> 32) * (j + 1)) >> 32
        allowed[candidates[j if allowed[candidates[pick]] else pick]] = True


cdef void own_sums_task(void* context, int64_t pair, int slot) noexcept nogil:
    sum_own_rows((<Step*>context).growth, (<Step*>context).pairs[pair].built)


cdef void piece_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Step* step = <Step*>context
    index = step.order[index]
    cdef Piece piece = step.pieces[index]
    cdef const Pair* pair = &step.pairs[piece.pair]
    accumulate(step.growth, &step.growth.table.groups[piece.group], pair.built,
               lanes_for(step.growth, pair), piece.part, piece.n_parts,
               step.raws + index * step.raw_size)


cdef void merge_task(void* context, int64_t index, int slot) noexcept nogil:
    """Add one stripe of cells of all of a sum's pieces to its first piece."""
    cdef Step* step = <Step*>context
    cdef Piece piece = step.pieces[index]
    cdef const Group* group = &step.growth.table.groups[piece.group]
    cdef const int32_t* bounds = step.first_piece + piece.group * step.n_pairs + piece.pair
    cdef int64_t other, stripe = piece.part, n_stripes = piece.n_parts
    cdef int64_t n_cells = group.n_columns * group.stride
    for other in range(bounds[0] + 1, bounds[1]):
        add_raw(step.growth, n_cells * stripe // n_stripes, n_cells * (stripe + 1) // n_stripes,
                lanes_for(step.growth, &step.pairs[piece.pair]), step.raws + other * step.raw_size,
                step.raws + bounds[0] * step.raw_size)


cdef int64_t* raw_cells(Step* step, int64_t index, Scratch* scratch) noexcept nogil:
    cdef const Growth* growth = step.growth
    cdef const Pair* pair = &step.pairs[index % step.n_pairs]
    if step.first_piece[index] < step.first_piece[index + 1]:
        return step.raws + step.first_piece[index] * step.raw_size
    accumulate(growth, &growth.table.groups[index // step.n_pairs], pair.built,
               lanes_for(growth, pair), 0, 1, scratch.raw)
    return scratch.raw


cdef inline bint is_spent(const Growth* growth, const Bud* bud,
                          const Feature* feature) noexcept nogil:
    """Too few rows lie outside zero's bin to make a leaf, as is common in sparse tables."""
    if growth.table.slices and growth.table.slices[feature.cell_start + feature.zero_bin].size:
        return False  # exact search can still cut through it
    return bud.count - growth.rules.min_rows < count_in_bin(
        growth, bud, bud.histogram + feature.cell_start, feature.zero_bin
    )


cdef inline bint decides_alone(const Step* step) noexcept nogil:
    """Whether one task sees all of a bud's candidates, and so can settle its split."""
    return step.growth.table.n_groups * step.n_stripes == 1 and not step.growth.table.slices


cdef void group_task(void* context, int64_t task, int slot) noexcept nogil:
    """Each feature is summed, subtracted and searched in turn, while its cells are in cache."""
    cdef Step* step = <Step*>context
    cdef const Growth* growth = step.growth
    cdef int64_t part = task // step.n_pairs, stripe = part % step.n_stripes
    cdef int64_t index = part // step.n_stripes * step.n_pairs + task % step.n_pairs
    cdef const Group* group = &growth.table.groups[index // step.n_pairs]
    cdef const Pair* pair = &step.pairs[index % step.n_pairs]
    cdef Scratch* scratch = &growth.scratch[slot]
    cdef int64_t* raw = raw_cells(step, index, scratch) if step.builds else NULL
    cdef int i, j, side, n_lanes = lanes_for(growth, pair)
    cdef const Feature* feature
    cdef Bud* buds[2]
    cdef Cut[2] cuts
    for side in range(2):
        buds[side] = searched(step, 2 * (index % step.n_pairs) + side) if step.searches else NULL
        cuts[side] = step.best[2 * (index % step.n_pairs) + side]
    for i in range(group.n_features * stripe // step.n_stripes,
                   group.n_features * (stripe + 1) // step.n_stripes):
        j = (<const int32_t*>group.features)[i]
        feature = &growth.table.features[j]
        if pair.derived and spent_features(growth, pair.derived)[j]:
            continue
        if raw:
            cumulate(growth, feature, pair.built, n_lanes, raw, scratch.cells)
        if pair.derived and step.searches:
            subtract(growth, feature, pair.derived, pair.built)
        for side in range(2):
            if not buds[side]:
                continue
            if is_spent(growth, buds[side], feature):
                spent_features(growth, buds[side])[j] = True
            else:
                search_feature(growth, buds[side], j, False, &cuts[side], scratch)
    for side in range(2):
        step.cuts[2 * task + side] = cuts[side]
        if buds[side] and decides_alone(step):
            settle_split(growth, buds[side], cuts[side], scratch)


cdef void refine_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Step* step = <Step*>context
    cdef const Bud* bud = searched(step, index % (2 * step.n_pairs))
    cdef Cut cut = step.best[index % (2 * step.n_pairs)]
    cdef int64_t j, run = index // (2 * step.n_pairs), n = step.growth.table.n_features
    for j in range(n * run // step.n_runs, n * (run + 1) // step.n_runs):
        if bud and not spent_features(step.growth, bud)[j]:
            search_feature(step.growth, bud, j, True, &cut, &step.growth.scratch[slot])
    step.cuts[index] = cut


cdef void settle_task(void* context, int64_t position, int slot) noexcept nogil:
    cdef Step* step = <Step*>context
    cdef Bud* bud = searched(step, position)
    if bud:
        settle_split(step.growth, bud, step.best[position], &step.growth.scratch[slot])


cdef void keep_best(Step* step, int64_t n_cuts) noexcept nogil:
    cdef int64_t i, n = 2 * step.n_pairs
    for i in range(n * n_cuts):
        if beats(step.cuts[i], step.best[i % n]):
            step.best[i % n] = step.cuts[i]


cdef inline double work_of(const Growth* growth, const Pair* pair, int group) noexcept nogil:
    return pair.built.count * cost_in_group(growth.table, group) * growth.layout.row_width


cdef int64_t cut_into_pieces(Step* step, double work) noexcept nogil:
    """Divide by rows the sums that are a good part of a thread's share. Returns the pieces made.

    If any is divided, the other large sums become one piece each, to run at the same time.
    So do all sums where they would leave several threads idle, which can then share the search.
    """
    cdef const Growth* growth = step.growth
    cdef int64_t index, part, n, n_pieces = 0
    cdef int pair, group
    cdef double share
    cdef bint is_narrow = growth.table.n_groups * step.n_pairs + 2 < growth.n_threads
    cdef bint divides = is_narrow
    for index in range(growth.table.n_groups * step.n_pairs):
        group, pair = index // step.n_pairs, index % step.n_pairs
        share = work_of(growth, &step.pairs[pair], group) * growth.n_threads / (work + 1)
        n = min(<int64_t>(PIECES_A_SHARE * share), growth.n_threads,
                step.pairs[pair].built.count // LEAST_PIECE_ROWS)
        if growth.table.n_groups % growth.n_threads == 0 and share < 1.25:
            n = 0  # whole groups already divide evenly
        n = max(n, <int64_t>is_narrow)
        divides |= n > 1
        step.first_piece[index] = n_pieces
        for part in range(n):
            step.pieces[n_pieces] = Piece(pair, group, part, n)
            n_pieces += 1
        step.first_piece[index + 1] = n_pieces
    if not divides:
        memset(step.first_piece, 0, 4 * (growth.table.n_groups * step.n_pairs + 1))
    return n_pieces * divides


cdef inline int thread_near(const Step* step, int64_t i) noexcept nogil:
    return (2 * step.pieces[i].part + 1) * step.growth.n_threads // (2 * step.pieces[i].n_parts)


cdef void order_pieces(Step* step, int64_t n_pieces) noexcept nogil:
    """By where their rows lie, so that a thread sums the rows that it has just partitioned."""
    cdef int32_t[MAX_SLOTS + 1] places
    cdef int64_t i
    memset(places, 0, 4 * (step.growth.n_threads + 1))
    for i in range(n_pieces):
        places[thread_near(step, i) + 1] += 1
    for i in range(step.growth.n_threads):
        places[i + 1] += places[i]
    for i in range(n_pieces):
        step.order[places[thread_near(step, i)]] = i
        places[thread_near(step, i)] += 1


cdef int count_stripes(const Step* step, int64_t n_sums, int n_threads) noexcept nogil:
    """Once all sums are made in pieces, threads can share the features of each."""
    cdef int64_t i
    for i in range(n_sums):
        if step.first_piece[i] == step.first_piece[i + 1]:
            return 1
    cdef int64_t n_cells = step.growth.table.n_cells // step.growth.table.n_groups
    return max(min((n_threads + n_sums - 1) // n_sums, n_cells // LEAST_STRIPE_CELLS), 1)


cdef int evaluate(Growth* growth, const Pair* pairs, int n_pairs, Buffer* memory) except -1 nogil:
    cdef Step step
    cdef int64_t i, used, n_features = growth.table.n_features
    cdef int64_t n_tasks = growth.table.n_groups * n_pairs
    cdef int64_t most_pieces = min(n_tasks, <int64_t>PIECES_A_SHARE + 1) * growth.n_threads
    cdef char* base = NULL
    cdef uint8_t* allowed
    cdef int64_t* message
    step.growth, step.pairs, step.n_pairs = growth, pairs, n_pairs
    step.n_runs = min(n_features, max(growth.table.n_groups, 8 * growth.n_threads // n_pairs))
    cdef int64_t most_tasks = max(n_tasks + growth.n_threads, n_pairs * step.n_runs)
    step.raw_size = round_up(growth.raw_cells * (growth.layout.row_width + 1), 8)
    for _ in range(2):  # first to measure, then to place
        used = 0
        step.cuts = <Cut*>carve(base, &used, 2 * most_tasks * sizeof(Cut))
        step.best = <Cut*>carve(base, &used, 2 * n_pairs * sizeof(Cut))
        step.first_piece = <int32_t*>carve(base, &used, 4 * (n_tasks + 1))
        step.pieces = <Piece*>carve(base, &used, most_pieces * sizeof(Piece))
        step.order = <int32_t*>carve(base, &used, 4 * most_pieces)
        allowed = <uint8_t*>carve(base, &used, 2 * n_pairs * n_features)
        step.raws = <int64_t*>carve(base, &used, 8 * most_pieces * step.raw_size)
        message = <int64_t*>carve(base, &used, 8 * (growth.peers != NULL) * n_pairs
                                  * growth.layout.n_lanes * growth.lane_stride)
        base = <char*>reserve_blank(memory, used)
        if not base:
            growth.out_of_memory = True
            return 0
    cdef Bud* bud
    cdef bint is_limited = (growth.rules.n_interaction_words > 0
                            or growth.rules.features_a_split < n_features)
    for i in range(2 * n_pairs):
        bud = searched(&step, i)
        step.best[i] = Cut(bud.baseline if bud else 0, -1, -1, False)
        if bud != NULL and is_limited:
            allow_features(growth, bud, allowed + i * n_features)
            bud.allowed = allowed + i * n_features
    for i in range(n_pairs):
        if pairs[i].derived:
            memcpy(spent_features(growth, pairs[i].built), spent_features(growth, pairs[i].derived),
                   n_features)
        else:
            memset(spent_features(growth, pairs[i].built), False, n_features)
    return run_step(&step, message)


cdef int run_step(Step* step, int64_t* message) except -1 nogil:
    cdef Growth* growth = step.growth
    cdef int64_t i, n_tasks = growth.table.n_groups * step.n_pairs
    cdef double work = 0
    for i in range(n_tasks):
        work += work_of(growth, &step.pairs[i % step.n_pairs], i // step.n_pairs)
    cdef double search = 3.0 * step.n_pairs * growth.table.n_cells * growth.layout.row_width
    # Unlike a pass over rows, a step moves histograms between caches, so it needs more to repay.
    cdef int n_threads = threads_for(growth, (work + search) / 2)
    cdef int64_t n_pieces = cut_into_pieces(step, work)
    order_pieces(step, n_pieces)
    parallel_for(piece_task, step, n_pieces, n_threads)
    parallel_for(merge_task, step, n_pieces, n_threads)
    if growth.sums_own_rows:
        parallel_for(own_sums_task, step, step.n_pairs, n_threads)
    step.builds, step.searches = True, growth.peers == NULL
    step.n_stripes = count_stripes(step, n_tasks, n_threads)
    n_tasks *= step.n_stripes
    parallel_for(group_task, step, n_tasks, n_threads)
    if growth.peers:
        sum_histograms(growth, step.pairs, step.n_pairs, message)
        step.builds, step.searches = False, True
        parallel_for(group_task, step, n_tasks, n_threads)
    if decides_alone(step):
        return 0
    keep_best(step, growth.table.n_groups * step.n_stripes)
    if growth.table.slices:  # the best cut between bins, of any feature, rules out most bins
        parallel_for(refine_task, step, 2 * step.n_pairs * step.n_runs, n_threads)
        keep_best(step, step.n_runs)
    return parallel_for(settle_task, step, 2 * step.n_pairs,
                        n_threads if growth.table.slices or step.n_pairs > 4 else 1)
