"""The grower as the boosting loop calls it: a round's gradients in, its trees out."""

from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from fastgbdt._core.arrays cimport (
    NPY_INT64, NPY_UINT8, NPY_UINT32, NPY_VOID, address, doubles, import_array, new_array, packed,
)
from fastgbdt._core.growing cimport SUM_BITS, Growth, Inputs, Rules
from fastgbdt._core.growth cimport grow
from fastgbdt._core.harvest cimport Crop, harvest
from fastgbdt._core.hashing cimport mix
from fastgbdt._core.masses cimport Mass
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.table cimport Column, Feature, Group, Slice, Table, cost_of_row
from fastgbdt._core.tree cimport Node
from fastgbdt._core.workspace cimport Workspace, close_workspace, open_workspace

import numpy as np

import_array()
cdef object empty = np.empty

# A tree of more work than this is spread over threads, so that Ctrl-C need not wait for it.
cdef double MOST_WORK_ON_ONE_THREAD = 2e8

cdef struct Round:
    Workspace* spaces
    Crop* crops
    Inputs inputs
    uint64_t seed
    int first_tree
    int32_t* leaf_of_row


cdef int grow_tree(Round* round, int64_t k, Workspace* space) except -1 nogil:
    cdef Inputs* inputs = &space.growth.inputs
    cdef int64_t n_rows = space.growth.table.n_rows
    inputs[0], space.growth.seed = round.inputs, mix(round.seed, round.first_tree + k)
    inputs.masses += k
    inputs.residual += k * n_rows
    inputs.split_hessian += k * inputs.split_stride
    inputs.leaf_hessian += k * inputs.leaf_stride
    if not space.growth.out_of_memory:
        grow(space)
    if not space.growth.out_of_memory:
        harvest(space, &round.crops[k], round.leaf_of_row + k * n_rows)
    return 0


cdef void tree_task(void* context, int64_t k, int slot) noexcept nogil:
    grow_tree(<Round*>context, k, &(<Round*>context).spaces[slot])


cdef class Grower:
    """Grows `n_trees` trees a call, each for `n_outputs` of the residuals' rows.

    It reads the arrays of `derivatives` anew each time, so fill them in place.
    """

    cdef Table table
    cdef Rules rules
    cdef Round round
    cdef int n_spaces, n_trees, n_outputs
    cdef object kept_alive, node_dtype
    cdef readonly object leaf_of_row

    def __init__(self, dataset, rules, derivatives, weight, bint newton, int n_trees, peers,
                 int n_threads, node_dtype):
        cdef int64_t n_rows = dataset.n_rows
        residual, curvature = derivatives.residual, derivatives.curvature
        masses = derivatives.masses
        self.node_dtype = node_dtype
        self.n_trees, self.n_outputs = n_trees, len(residual) // n_trees
        # A lone tree's leaves are written over its rounded gradients, which need twice the room.
        self.leaf_of_row = np.empty((max(n_trees, 2), n_rows), np.int32)[:n_trees]
        self.kept_alive = dataset, rules, residual, curvature, masses, weight, peers
        self.table = Table(
            n_rows, len(dataset.edges), len(dataset.features), len(dataset.groups),
            <Column*>address(dataset.columns), <Feature*>address(dataset.features),
            <Group*>address(dataset.groups), <double*>address(dataset.edges),
            <Slice*>packed(dataset.slices, NPY_VOID),
        )
        self.rules = Rules(
            rules.max_depth, rules.max_leaves, rules.min_rows, rules.min_gain, rules.ccp_alpha,
            rules.l1, rules.l2, rules.features_a_split, <uint64_t*>address(rules.interactions),
            rules.interactions.shape[1], dataset.features["sign"].any(), rules.threshold_noise,
            rules.histogram_bytes, rules.threshold_noise or dataset.features["categorical"].any(),
        )
        leaf_hessian = weight if curvature is None else curvature
        cdef int64_t stride = 0 if curvature is None else n_rows
        self.round.inputs = Inputs(
            <Mass*>doubles(masses), doubles(residual), doubles(leaf_hessian if newton else weight),
            doubles(leaf_hessian), doubles(weight), NULL, stride * newton, stride,
        )
        self.round.leaf_of_row = <int32_t*>address(self.leaf_of_row)
        self.open_spaces(peers, n_threads, weight)

    cdef open_spaces(self, peers, int n_threads, weight):
        cdef int i, n_spaces = min(n_threads, self.n_trees)
        if peers.size > 1 or not self.suits_whole_trees(n_threads):
            n_spaces = 1
        self.round.spaces = <Workspace*>calloc(n_spaces, sizeof(Workspace))
        self.round.crops = <Crop*>calloc(self.n_trees, sizeof(Crop))
        if not self.round.spaces or not self.round.crops:
            raise MemoryError
        self.n_spaces = n_spaces
        own_weight = self.table.n_rows if weight is None else weight.sum()
        n_rows, total_weight = peers.sum(np.array([self.table.n_rows, own_weight], float))
        unit = total_weight / (1 << SUM_BITS)
        n_light_rows = peers.sum(0 if weight is None else int(np.count_nonzero(weight < unit)))
        cdef Growth* growth
        for i in range(n_spaces):
            growth = &self.round.spaces[i].growth
            growth.table, growth.rules = &self.table, &self.rules
            growth.peers = <PyObject*>peers if peers.size > 1 else NULL
            growth.n_threads = n_threads if n_spaces == 1 else 1
            growth.n_rows_everywhere, growth.total_weight = int(n_rows), total_weight
            growth.n_light_rows = n_light_rows
            growth.lent_lane = <int64_t*>self.round.leaf_of_row if self.n_trees == 1 else NULL
            growth.layout.n_outputs = self.n_outputs
            open_workspace(&self.round.spaces[i])

    cdef bint suits_whole_trees(self, int n_threads):
        """Whether to give each thread trees of its own, which spares every hand-over."""
        cdef double row_cost = 6 + cost_of_row(&self.table)
        cdef double n_leaves = self.table.n_rows / <double>self.rules.min_rows
        cdef int n_turns = (self.n_trees + n_threads - 1) // n_threads
        n_leaves = min(n_leaves, 2.0 ** min(self.rules.max_depth, 40),
                       self.rules.max_leaves or n_leaves)
        cdef double work = 4 * row_cost * self.table.n_rows + 3 * n_leaves * self.table.n_cells
        if self.table.slices:
            work *= 4
        cdef double busy = self.n_trees / <double>(n_turns * n_threads)
        return work < MOST_WORK_ON_ONE_THREAD and (busy > 0.85 or work < 1e6 * n_threads * busy)

    def __dealloc__(self):
        cdef int i
        for i in range(self.n_spaces):
            close_workspace(&self.round.spaces[i])
        for i in range(self.n_trees if self.round.crops else 0):
            free(self.round.crops[i].nodes.data)
            free(self.round.crops[i].words.data)
            free(self.round.crops[i].sums.data)
        free(self.round.spaces)
        free(self.round.crops)

    def grow(self, in_sample, uint64_t seed, int first_tree):
        """The trees' starts, nodes, set words and leaf sums (nodes, outputs, 2).

        Also writes `leaf_of_row`: each row's node, or its complement outside the sample.
        `first_tree` is the first one's place in its round.
        """
        cdef int k
        self.round.inputs.in_sample = <uint8_t*>packed(in_sample, NPY_UINT8)
        self.round.seed, self.round.first_tree = seed, first_tree
        with nogil:
            if self.n_spaces > 1:
                parallel_for(tree_task, &self.round, self.n_trees, self.n_spaces)
            else:
                for k in range(self.n_trees):
                    grow_tree(&self.round, k, self.round.spaces)
        for k in range(self.n_spaces):
            if self.round.spaces[k].growth.out_of_memory:
                raise MemoryError("There is not enough memory to grow a tree.")
        return self.gather_crops()

    cdef tuple gather_crops(self):
        cdef int64_t i, k, n_words = 0, sums_size = 16 * self.n_outputs
        cdef Crop* crop
        tree_start = new_array(self.n_trees + 1, 1, NPY_INT64, flat=True)
        cdef int64_t* starts = <int64_t*>address(tree_start)
        starts[0] = 0
        for k in range(self.n_trees):
            starts[k + 1] = starts[k] + self.round.crops[k].n_nodes
            n_words += self.round.crops[k].n_words
        all_nodes = empty(starts[self.n_trees], self.node_dtype)
        words = new_array(n_words, 1, NPY_UINT32, flat=True)
        sums = empty((starts[self.n_trees], self.n_outputs, 2))
        cdef Node* nodes = <Node*>address(all_nodes)
        n_words = 0
        for k in range(self.n_trees):
            crop = &self.round.crops[k]
            memcpy(nodes + starts[k], crop.nodes.data, crop.n_nodes * sizeof(Node))
            memcpy(address(sums) + starts[k] * sums_size, crop.sums.data, crop.n_nodes * sums_size)
            if crop.n_words:
                memcpy(address(words) + 4 * n_words, crop.words.data, 4 * crop.n_words)
                for i in range(starts[k], starts[k + 1]):
                    nodes[i].set_start += n_words * (nodes[i].set_size > 0)
                n_words += crop.n_words
        return tree_start, all_nodes, words, sums
