from libc.stdint cimport int32_t, int64_t

from fastgbdt._core.memory cimport Buffer
from fastgbdt._core.workspace cimport Workspace

cdef struct Crop:  # a finished tree; starts zeroed, and its buffers are reused
    int64_t n_nodes, n_words
    Buffer nodes   # Node
    Buffer words   # uint32
    Buffer sums    # double (nodes, outputs, 2): a leaf's G and H, for its value

# Prune the grown tree, write it to `crop`, and write each row's leaf.
cdef int harvest(Workspace* space, Crop* crop, int32_t* leaf_of_row) except -1 nogil
