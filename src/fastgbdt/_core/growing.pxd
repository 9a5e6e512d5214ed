# The state of one growing tree, shared by the kernels that grow it.
#
# Gradients are rounded to integers, so sums do not depend on the order of rows, threads or
# machines. A sum is a few int64 lanes, in one of two layouts:
#
#   packed  a lane per output, holding G, H and the low bits of the row count; then the count
#   wide    three lanes per output, holding G, H and the sum of |g|; then the count
#
# A histogram is (lanes, cells), cumulative over each feature's bins. In the packed layout it
# leaves out the count lane when the node is small enough for the low bits to be the count.

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastgbdt._core.machine cimport Halves, round_up, to_double
from fastgbdt._core.masses cimport Mass
from fastgbdt._core.table cimport Table

cdef enum:
    PADDING = 64       # loops may read this far past the end of histogram lanes
    LINE_ROWS = 512    # in a cache line of a mask
    MOST_LEVEL_BINS = 256
    MOST_CACHED_LABELS = 400_000
    LEAST_PARALLEL_WORK = 20_000  # in cells; less is over before a helper has joined
    COUNT_BITS = 12    # of a packed lane; G and H have 26 each
    SUM_BITS = 26

cdef struct Rules:
    int max_depth
    int64_t max_leaves
    int64_t min_rows
    double min_gain, ccp_alpha, l1, l2
    int64_t features_a_split
    const uint64_t* interactions  # (features, n_interaction_words): the groups that each is in
    int n_interaction_words
    bint monotone
    double threshold_noise
    int64_t histogram_bytes  # that may wait for their buds' turn; a crew may add half as much
    bint weighs_chance  # whether anything reads `Scale.dispersion`

cdef struct Layout:
    bint wide
    int n_outputs
    int n_lanes        # the last is the count
    int row_width      # lanes per row and per raw cell, padded to whole vectors
    int g_shift        # packed: G starts this far into the upper half
    int h_shift        # packed: H starts here
    int32_t count_mask

cdef struct Scale:  # of one output's integers
    double g, h        # integer units per real one
    double l1, l2      # in integer units
    double worth       # of a unit of its gain, relative to `Growth.gain_unit`
    double dispersion  # sum of g^2 over sum of h: the gain of a split that knows nothing

cdef struct Output:  # one output in one node, in integer units
    double g, h, l1, l2
    double low, high   # monotone constraints' bounds on the leaf value
    double factor      # from a term to a score
    double unsplit     # the term of the node itself

cdef struct Cut:  # a candidate, as search reports it
    double score
    int32_t feature    # -1 for none
    int32_t slice      # exact search: the bin that it cuts through; -1 between bins
    bint missing_left

cdef struct Split:
    double gain        # relative to `Growth.gain_unit`; 0 for no split
    double threshold
    int32_t feature
    int32_t bin        # the last that goes left
    bint through_bin   # whether rows in `bin` go by their raw value
    bint missing_left
    uint8_t[MOST_LEVEL_BINS] right_bins  # for a categorical feature

cdef struct Bud:  # a node while the tree grows
    Bud* left
    Bud* right
    bint kept          # whether its split is in the tree
    bint partitioned   # whether its children have rows
    bint inherits      # its parent's histogram, so that its own rows are not summed
    int depth
    int32_t label      # exact search: its rows' entry in `Growth.label_of_row`
    int32_t node       # in the finished tree: itself, or the leaf that it was pruned into
    int64_t count
    int64_t position   # how many rows lie to its left in the tree
    uint64_t path      # a hash of the way from the root
    double baseline    # the score of a split that gains nothing
    double benefit     # of its subtree, net of the cost of its leaves
    double chance      # the part of its gain that sorting levels would find in noise
    int64_t* sums
    int64_t* own_sums  # of this machine's rows, to fill the bins that its layout leaves out
    int64_t* left_sums
    Output* outputs
    uint64_t* interactions
    int32_t* bounds    # each segment's start and end, in `Growth.rows`
    uint64_t* mask     # its rows, if it is large; its segments then hold them only to be summed
    int64_t* histogram
    const uint8_t* allowed  # while it is searched: which features it may use; NULL for all
    Split split

cdef struct Pair:
    Bud* built     # its histogram is summed from its rows
    Bud* derived   # NULL, or its sibling, whose histogram is still the parent's

cdef struct Scratch:  # one thread's
    int64_t* raw       # (raw cells, row_width), then a count for each
    double* scores
    double* limits
    int64_t* cells     # a small histogram, of one feature, sorted levels or the rows in a slice
    int32_t* members
    int32_t* spare     # room for a shard's rows

cdef struct Inputs:  # the first output's; each further one is a stride on
    const Mass* masses           # over all machines
    const double* residual
    const double* split_hessian  # NULL for ones
    const double* leaf_hessian
    const double* weight
    const uint8_t* in_sample     # NULL for all
    int64_t split_stride, leaf_stride

cdef struct Growth:
    const Table* table
    const Rules* rules
    PyObject* peers    # NULL on one machine
    bint sums_own_rows  # whether histograms need `Bud.own_sums` apart from `Bud.sums`
    int n_threads      # that share a step
    int n_hands        # threads that work on the tree
    int64_t n_rows_everywhere
    int64_t n_light_rows  # everywhere: their weights are below the packed layout's unit
    double total_weight
    double row_cost    # `cost_of_row`
    Inputs inputs
    uint64_t seed
    Layout layout
    bint bounded       # whether gains need leaf values: under L1 or monotone constraints
    bint out_of_memory
    double gain_unit
    Scale* scales
    int64_t* gradients  # (rows, row_width)
    int64_t* lent_lane  # NULL, or room for a lane of them that is free until the harvest
    # Rows are cut into shards that are partitioned apart. Segment s holds shard s's rows in the
    # sample, and segment n_shards + s those outside it, which only ride along.
    int n_shards, n_segments
    int32_t* rows
    int64_t n_sampled   # on all machines
    uint64_t* sample    # `inputs.in_sample` as a mask
    uint64_t* masks     # room for every one that a tree can need
    int64_t* n_masks
    int64_t mask_stride
    int32_t* label_of_row
    Scratch* scratch
    int64_t raw_cells, cells_stride, lane_stride

cdef struct Sums:
    double g, h


cdef inline int32_t packed_g(uint32_t high, int g_shift) noexcept nogil:
    return <int32_t>high >> g_shift


cdef inline int32_t packed_h(uint32_t low, uint32_t high, int g_shift, int h_shift) noexcept nogil:
    return <int32_t>((high & ((1U << g_shift) - 1)) << (32 - COUNT_BITS) | low >> h_shift)


cdef inline Sums sums_of(const Layout* layout, const int64_t* cell, int64_t stride,
                         int64_t k) noexcept nogil:
    """Output k's G and H, from lanes that are `stride` apart."""
    if layout.wide:
        return Sums(to_double(cell[3 * k * stride]), to_double(cell[(3 * k + 1) * stride]))
    cdef Halves lane = (<const Halves*>cell)[k * stride]
    return Sums(packed_g(lane.high, layout.g_shift),
                packed_h(lane.low, lane.high, layout.g_shift, layout.h_shift))


cdef inline bint has_count_lane(const Layout* layout, const Bud* bud) noexcept nogil:
    return layout.wide or bud.count > layout.count_mask


cdef inline int lanes_in(const Layout* layout, const Bud* bud) noexcept nogil:
    return layout.n_lanes - (not has_count_lane(layout, bud))


cdef inline int lanes_for(const Growth* growth, const Pair* pair) noexcept nogil:
    return lanes_in(&growth.layout, pair.derived if pair.derived else pair.built)


cdef inline bint counts_apart(const Growth* growth, int n_lanes) noexcept nogil:
    """Whether counts have cells of their own, having outgrown the packed lanes."""
    return not growth.layout.wide and n_lanes == growth.layout.n_lanes


cdef inline int64_t count_of(const Layout* layout, const Bud* bud, const int64_t* cell,
                             int64_t stride) noexcept nogil:
    if has_count_lane(layout, bud):
        return cell[(layout.n_lanes - 1) * stride]
    return cell[0] & layout.count_mask


cdef inline int64_t count_in_bin(const Growth* growth, const Bud* bud, const int64_t* cells,
                                 int64_t bin) noexcept nogil:
    """The rows in one bin, given the feature's cells of the bud's histogram."""
    cdef int64_t count = count_of(&growth.layout, bud, cells + bin, growth.lane_stride)
    if bin:
        count -= count_of(&growth.layout, bud, cells + bin - 1, growth.lane_stride)
    return count


cdef inline uint8_t* spent_features(const Growth* growth, const Bud* bud) noexcept nogil:
    """Kept after the histogram: features that can split neither the bud nor any below it."""
    return <uint8_t*>(bud.histogram + growth.layout.n_lanes * growth.lane_stride)


cdef inline int threads_for(const Growth* growth, double work) noexcept nogil:
    return growth.n_threads if work >= LEAST_PARALLEL_WORK else 1


cdef inline int64_t shard_start(const Growth* growth, int64_t shard) noexcept nogil:
    """On a cache line of the masks."""
    return min(round_up(growth.table.n_rows * shard // growth.n_shards, LINE_ROWS),
               growth.table.n_rows)


cdef inline int64_t shard_word(const Growth* growth, int64_t shard) noexcept nogil:
    return (shard_start(growth, shard) + 63) // 64


cdef inline bint is_labelled(const Growth* growth, const Bud* bud) noexcept nogil:
    """Exact search finds a bud's rows by their labels, or by its mask where labels miss cache."""
    return not bud.mask or growth.table.n_rows < MOST_CACHED_LABELS


cdef inline double promise(const Bud* bud) noexcept nogil:
    """What best-first growth ranks buds by."""
    return bud.split.gain - bud.chance


cdef inline Bud* larger_child(const Bud* bud) noexcept nogil:
    return bud.left if bud.left.count >= bud.right.count else bud.right


cdef inline Bud* smaller_child(const Bud* bud) noexcept nogil:
    return bud.right if bud.left.count >= bud.right.count else bud.left
