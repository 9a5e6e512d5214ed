"""Path-dependent TreeSHAP by Gauss-Legendre quadrature.

Let each feature be known with probability t. A row's path to a leaf then has, for each feature on
it, the factor `cover * (1 - t) + follows * t`, where `follows` is 1 if the row takes all of the
path's steps on that feature. The feature's Shapley value is the integral over t, summed over
leaves, of the leaf's value, times the product of the factors, times the feature's slope
`(follows - cover) / factor`. An interaction takes two slopes.

One walk gives all of them. Products are built on the way down. On the way up, each edge credits
its feature with the total below it, times the change that it made to the slope. Every factor lies
in [0, 1], so depth costs no precision.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uintptr_t
from libc.string cimport memcpy, memset

from fastgbdt._core.machine cimport round_up
from fastgbdt._core.memory cimport carve
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.shap_paths cimport Edge, Paths
from fastgbdt._core.tree cimport Node, goes_left

import numpy as np

cdef extern from "shap_lanes.h" nogil:
    ctypedef double Lanes
    ctypedef int64_t Mask
    enum:
        LANES
        BLOCK_ROWS
        BLOCK_VECTORS
    Lanes broadcast(double)
    Mask mask_of(bint)
    Mask at_most(Lanes, Lanes)
    Mask above(Lanes, Lanes)
    Lanes only(Mask, Lanes)
    Lanes choose(Mask, Lanes, Lanes)

cdef enum:
    FEWEST_BLOCK_ROWS = 8  # fewer are quicker one at a time
    ALIGNMENT = 128

# What a vector's lanes hold: the rows of a block, or the quadrature points of a single row.
ctypedef char AcrossRows
ctypedef short AcrossPoints
ctypedef fused Layout:
    AcrossRows
    AcrossPoints

cdef struct Point:
    Lanes t
    Lanes rest  # 1 - t
    Lanes stray_slope  # of a row that does not follow

cdef struct Term:  # an edge of the path, at one point
    Lanes inverse  # of the factor of a row that follows
    Lanes slope  # of such a row
    Lanes[BLOCK_VECTORS] product
    Lanes[BLOCK_VECTORS] total  # of value * product, over the leaves below
    Lanes[BLOCK_VECTORS] credit  # this edge's and its sibling's, kept for interactions

cdef struct Step:  # an edge of the path
    Mask[BLOCK_VECTORS] left
    Mask[BLOCK_VECTORS] follows
    const Edge* edge
    Term* terms
    bint superseded  # by a deeper step on the same feature

cdef struct Walk:  # one thread's scratch memory
    Lanes* x  # (columns, rows of the block)
    Point* points
    Step* steps  # by depth; the first stands for the root
    Lanes* sums  # `sum_vectors` for each key, in the order met
    int64_t* keys  # a column, or a pair of columns
    int32_t* place_of_key  # counted from 1
    int64_t n_keys, n_columns
    int n_points, sum_vectors

cdef struct Job:
    const Edge* edges
    const int64_t* edge_start
    const int64_t* tree_start
    const double* values
    const uint32_t* set_words
    const int64_t* features
    const int32_t* tree_points
    const double* rules
    const double* x
    double* out
    char* scratch
    int32_t* places
    int64_t n_rows, n_columns, n_features, n_outputs, trees_per_round, leaf_width
    int64_t n_parts, first_round, end_round, scratch_size, n_places, max_keys
    int max_depth, max_points, max_point_vectors, sum_vectors
    bint pairs


cdef inline int row_vectors(Layout layout) noexcept nogil:
    if Layout is AcrossRows:
        return BLOCK_VECTORS
    else:
        return 1


cdef inline int sum_index(Layout layout, int point, int vector) noexcept nogil:
    """Lanes are only added up at the end, so that the vector width cannot change the rounding."""
    if Layout is AcrossRows:
        return vector
    else:
        return point


cdef inline Lanes* sums_of(Walk* walk, int64_t key) noexcept nogil:
    if not walk.place_of_key[key]:
        memset(walk.sums + walk.n_keys * walk.sum_vectors, 0, walk.sum_vectors * sizeof(Lanes))
        walk.keys[walk.n_keys] = key
        walk.n_keys += 1
        walk.place_of_key[key] = <int32_t>walk.n_keys
    return walk.sums + <int64_t>(walk.place_of_key[key] - 1) * walk.sum_vectors


cdef inline void route(Layout layout, const Walk* walk, const Edge* edge,
                       const uint32_t* set_words, Mask* left) noexcept nogil:
    cdef const Node* split = edge.split
    cdef const Lanes* x = walk.x + <int64_t>edge.column * BLOCK_VECTORS
    cdef Lanes threshold = broadcast(split.threshold)
    cdef int i
    if Layout is AcrossPoints:
        left[0] = mask_of(goes_left(split, set_words, (<const double*>walk.x)[edge.column]))
    elif split.set_size:
        if not edge.right:  # otherwise its sibling has left the answer here
            for i in range(BLOCK_ROWS):
                (<int64_t*>left)[i] = -<int64_t>goes_left(split, set_words, (<const double*>x)[i])
    elif split.missing_left:
        for i in range(BLOCK_VECTORS):
            left[i] = ~above(x[i], threshold)
    else:
        for i in range(BLOCK_VECTORS):
            left[i] = at_most(x[i], threshold)


cdef inline void descend(Layout layout, Walk* walk, const Edge* edge, double value,
                         int n_points) noexcept nogil:
    cdef const Point* points = walk.points
    cdef Step* step = &walk.steps[edge.depth]
    cdef Step* earlier = &walk.steps[edge.earlier]
    cdef const Term* parent = (step - 1).terms
    cdef const Term* before = earlier.terms
    cdef Term* terms = step.terms
    cdef Mask[BLOCK_VECTORS] follows, followed
    cdef Mask flip = mask_of(edge.right)
    cdef Lanes cover = broadcast(edge.cover), share = broadcast(edge.share)
    cdef Lanes one = broadcast(1.0), leaf_value = broadcast(value)
    cdef Lanes unknown, factor, inverse, if_follows, if_strays, product
    cdef int q, i
    step.edge, step.superseded, earlier.superseded = edge, False, True
    for i in range(row_vectors(layout)):
        followed[i] = earlier.follows[i]
        follows[i] = followed[i] & (step.left[i] ^ flip)
        step.follows[i] = follows[i]
    for q in range(n_points):
        unknown = cover * points[q].rest
        factor = unknown + points[q].t
        if_follows = factor * before[q].inverse
        if_strays = unknown * before[q].inverse
        inverse = one / factor
        terms[q].inverse = inverse
        terms[q].slope = (one - cover) * inverse
        for i in range(row_vectors(layout)):
            product = parent[q].product[i] * choose(
                followed[i], choose(follows[i], if_follows, if_strays), share
            )
            terms[q].product[i] = product
            terms[q].total[i] = product * leaf_value


cdef inline void ascend(Layout layout, Walk* walk, Step* step, int n_points,
                        bint pairs) noexcept nogil:
    cdef const Point* points = walk.points
    cdef Step* earlier = &walk.steps[step.edge.earlier]
    cdef Term* parent = (step - 1).terms
    cdef Term* terms = step.terms
    cdef const Term* before = earlier.terms
    cdef Lanes* sums = sums_of(walk, step.edge.column * (walk.n_columns + 1 if pairs else 1))
    cdef Mask[BLOCK_VECTORS] follows, followed
    cdef Mask has_sibling = mask_of(step.edge.right)
    cdef Lanes if_follows, if_strays, total, credit
    cdef int q, i
    for i in range(row_vectors(layout)):
        follows[i] = step.follows[i]
        followed[i] = earlier.follows[i]
    for q in range(n_points):
        if_follows = terms[q].slope - before[q].slope
        if_strays = points[q].stray_slope - before[q].slope
        for i in range(row_vectors(layout)):
            total = terms[q].total[i]
            parent[q].total[i] += total
            credit = total * only(followed[i], choose(follows[i], if_follows, if_strays))
            sums[sum_index(layout, q, i)] += credit
            if pairs:
                terms[q].credit[i] = only(has_sibling, terms[q].credit[i]) + credit
    if pairs and step.edge.right:
        add_pairs(layout, walk, step)
    earlier.superseded = False


cdef void add_pairs(Layout layout, Walk* walk, const Step* step) noexcept nogil:
    """Credit a split's feature jointly with each other feature above it."""
    cdef const Term* terms = step.terms
    cdef const Step* other
    cdef Mask[BLOCK_VECTORS] follows
    cdef Lanes* sums
    cdef Lanes slope, stray_slope
    cdef int64_t low, high
    cdef int depth, q, i
    for depth in range(1, step.edge.depth):
        other = &walk.steps[depth]
        if other.superseded:
            continue
        low = min(step.edge.column, other.edge.column)
        high = max(step.edge.column, other.edge.column)
        sums = sums_of(walk, low * walk.n_columns + high)
        for i in range(row_vectors(layout)):
            follows[i] = other.follows[i]
        for q in range(walk.n_points):
            slope = other.terms[q].slope
            stray_slope = walk.points[q].stray_slope
            for i in range(row_vectors(layout)):
                sums[sum_index(layout, q, i)] += (
                    terms[q].credit[i] * choose(follows[i], slope, stray_slope)
                )


cdef void start_tree(Layout layout, const Job* job, Walk* walk, int n_points) noexcept nogil:
    """Load the quadrature rule. Its weights are the root's products."""
    cdef const double* t = job.rules + <int64_t>n_points * 2 * job.max_points
    cdef const double* weights = t + job.max_points
    cdef Term* root = walk.steps[0].terms
    cdef Point* point
    cdef Lanes weight
    cdef int q, i
    walk.n_points = n_points if Layout is AcrossRows else (n_points + LANES - 1) // LANES
    for q in range(walk.n_points):
        point = &walk.points[q]
        if Layout is AcrossRows:
            point.t = broadcast(t[q])
            weight = broadcast(weights[q])
        else:
            memcpy(&point.t, t + q * LANES, sizeof(Lanes))
            memcpy(&weight, weights + q * LANES, sizeof(Lanes))
        point.rest = broadcast(1.0) - point.t
        point.stray_slope = broadcast(-1.0) / point.rest
        root[q].inverse = broadcast(1.0)
        root[q].slope = broadcast(0.0)
        for i in range(row_vectors(layout)):
            root[q].product[i] = weight
            root[q].total[i] = broadcast(0.0)


cdef inline void walk_edges(Layout layout, const Job* job, Walk* walk, int64_t tree,
                            const double* values, int n_points, bint pairs) noexcept nogil:
    cdef int64_t index, width = job.leaf_width
    cdef const Edge* edge
    cdef int depth
    for index in range(job.edge_start[tree], job.edge_start[tree + 1]):
        edge = &job.edges[index]
        route(layout, walk, edge, job.set_words, walk.steps[edge.depth].left)
        descend(layout, walk, edge, values[edge.child * width], n_points)
        for depth in range(edge.depth, edge.depth - edge.n_closed, -1):
            ascend(layout, walk, &walk.steps[depth], n_points, pairs)


cdef void walk_tree(Layout layout, const Job* job, Walk* walk, int64_t tree,
                    int64_t value_column) noexcept nogil:
    """The constant arguments let the compiler drop loops and branches."""
    cdef const double* values = job.values + job.tree_start[tree] * job.leaf_width + value_column
    start_tree(layout, job, walk, job.tree_points[tree])
    if job.pairs:
        walk_edges(layout, job, walk, tree, values, walk.n_points, True)
    elif Layout is AcrossPoints and walk.n_points == 1:
        walk_edges(layout, job, walk, tree, values, 1, False)
    else:
        walk_edges(layout, job, walk, tree, values, walk.n_points, False)


cdef void flush(Layout layout, const Job* job, Walk* walk, int64_t first_row, int64_t n_rows,
                int64_t output) noexcept nogil:
    """Add the sums to the result. A pair's is halved, and taken out of its two main effects."""
    cdef int64_t n = job.n_features, stride = job.n_outputs, place, row, i, j
    cdef int64_t row_size = n * stride * (n if job.pairs else 1)
    cdef double* sums
    cdef double* out
    for place in range(walk.n_keys):
        sums = <double*>(walk.sums + place * walk.sum_vectors)
        if Layout is AcrossPoints:
            for i in range(1, job.max_points):
                sums[0] += sums[i]
        walk.place_of_key[walk.keys[place]] = 0
        i = job.features[walk.keys[place] // job.n_columns]
        j = job.features[walk.keys[place] % job.n_columns]
        for row in range(n_rows):
            out = job.out + (first_row + row) * row_size + output
            if not job.pairs:
                out[j * stride] += sums[row]
            elif i == j:
                out[(i * n + i) * stride] += sums[row]
            else:
                out[(i * n + j) * stride] += 0.5 * sums[row]
                out[(j * n + i) * stride] += 0.5 * sums[row]
                out[(i * n + i) * stride] -= 0.5 * sums[row]
                out[(j * n + j) * stride] -= 0.5 * sums[row]


cdef int64_t place_walk(const Job* job, Walk* walk, char* memory, Term** terms) noexcept nogil:
    """Lay out a thread's scratch memory, and return its size."""
    cdef int64_t used = 0, n_steps = job.max_depth + 1
    walk.x = <Lanes*>carve(memory, &used, job.n_columns * BLOCK_ROWS * sizeof(double))
    walk.points = <Point*>carve(memory, &used, job.max_point_vectors * sizeof(Point))
    walk.steps = <Step*>carve(memory, &used, n_steps * sizeof(Step))
    terms[0] = <Term*>carve(memory, &used, n_steps * job.max_point_vectors * sizeof(Term))
    walk.sums = <Lanes*>carve(memory, &used, job.max_keys * job.sum_vectors * sizeof(Lanes))
    walk.keys = <int64_t*>carve(memory, &used, job.max_keys * sizeof(int64_t))
    return used


cdef void explain_rows(Layout layout, const Job* job, int64_t task, int slot) noexcept nogil:
    cdef int64_t block_rows = BLOCK_ROWS if Layout is AcrossRows else 1
    cdef int64_t part = task % job.n_parts, output = task // job.n_parts % job.n_outputs
    cdef int64_t first_row = task // (job.n_parts * job.n_outputs) * block_rows
    cdef int64_t n_rounds = job.end_round - job.first_round
    cdef int64_t i, tree, row, n_rows = min(block_rows, job.n_rows - first_row)
    cdef Walk walk
    cdef Term* terms
    place_walk(job, &walk, job.scratch + slot * job.scratch_size, &terms)
    walk.place_of_key, walk.n_keys = job.places + slot * job.n_places, 0
    walk.n_columns, walk.sum_vectors = job.n_columns, job.sum_vectors
    for i in range(job.max_depth + 1):
        walk.steps[i].terms = terms + i * job.max_point_vectors
    for i in range(BLOCK_VECTORS):
        walk.steps[0].follows[i] = mask_of(True)
    for i in range(job.n_columns):
        for row in range(block_rows):
            (<double*>walk.x)[i * block_rows + row] = (
                job.x[i * job.n_rows + first_row + row] if row < n_rows else 0.0
            )
    for i in range(n_rounds * part // job.n_parts, n_rounds * (part + 1) // job.n_parts):
        tree = (job.first_round + i) * job.trees_per_round + output // job.leaf_width
        walk_tree(layout, job, &walk, tree, output % job.leaf_width)
    flush(layout, job, &walk, part * job.n_rows + first_row, n_rows, output)


cdef void block_task(void* job, int64_t task, int slot) noexcept nogil:
    explain_rows(<AcrossRows>0, <Job*>job, task, slot)


cdef void row_task(void* job, int64_t task, int slot) noexcept nogil:
    explain_rows(<AcrossPoints>0, <Job*>job, task, slot)


def add_shap(Paths paths, const int32_t[::1] tree_points, const double[:, :, ::1] rules,
             const int64_t[::1] round_cuts, const double[:, ::1] x, double[:, :, :, :, ::1] out,
             bint pairs, int n_threads):
    """Add to `out`, which is (parts, rows, features if `pairs` else 1, features, outputs).

    `x` is (`paths.features`, rows), and not empty. `rules[n]` holds the n-point rule's points and
    weights, padded to a multiple of 8. The rounds between two `round_cuts` are dealt out to the
    parts, which can then run at once.
    """
    cdef const int64_t[::1] features = paths.features
    cdef bint blocks = x.shape[1] >= FEWEST_BLOCK_ROWS
    cdef Job job
    job.edges, job.edge_start = paths.edges, &paths.edge_start[0]
    job.tree_start, job.values = &paths.tree_start[0], &paths.values[0, 0]
    job.set_words = &paths.set_words[0] if paths.set_words.shape[0] else NULL
    job.features, job.tree_points, job.rules = &features[0], &tree_points[0], &rules[0, 0, 0]
    job.x, job.n_columns, job.n_rows = &x[0, 0], x.shape[0], x.shape[1]
    job.out, job.n_features, job.n_outputs = &out[0, 0, 0, 0, 0], out.shape[3], out.shape[4]
    job.n_parts = out.shape[0]
    job.trees_per_round, job.leaf_width = paths.trees_per_round, paths.values.shape[1]
    job.max_depth, job.max_points, job.pairs = paths.max_depth, rules.shape[2], pairs
    job.max_point_vectors = rules.shape[0] - 1 if blocks else job.max_points // LANES
    job.sum_vectors = BLOCK_VECTORS if blocks else job.max_point_vectors
    job.n_places = job.n_columns * (job.n_columns if pairs else 1)
    job.max_keys = min(job.n_places, paths.nodes.shape[0] * job.max_depth)

    cdef int64_t cut, n_tasks = job.n_parts * job.n_outputs * (
        (job.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS if blocks else job.n_rows
    )
    cdef Walk walk
    cdef Term* terms
    n_threads = min(n_threads, n_tasks)
    job.scratch_size = round_up(place_walk(&job, &walk, NULL, &terms), ALIGNMENT)
    cdef unsigned char[::1] scratch = np.empty(n_threads * job.scratch_size + ALIGNMENT, np.uint8)
    cdef int32_t[::1] places = np.zeros(n_threads * job.n_places, np.int32)
    job.scratch, job.places = <char*>round_up(<uintptr_t>&scratch[0], ALIGNMENT), &places[0]
    with nogil:
        for cut in range(round_cuts.shape[0] - 1):
            job.first_round, job.end_round = round_cuts[cut], round_cuts[cut + 1]
            parallel_for(block_task if blocks else row_task, &job, n_tasks, n_threads)
