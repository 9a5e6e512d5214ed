from libc.stdint cimport int32_t, int64_t, uint32_t

from fastgbdt._core.tree cimport Node


# The step from a split to one of its children.
cdef struct Edge:
    double share      # of the split's training weight that takes this step
    double cover      # the product of `share` over the path's steps on this feature, this one too
    const Node* split
    int32_t child     # from the tree's root
    int32_t column    # the split's feature, as a position in `Paths.features`
    int32_t depth     # of the child
    int32_t earlier   # depth of the path's previous step on this feature, or 0
    int32_t right
    int32_t n_closed  # how many of the path's subtrees end with this child; 0 unless it is a leaf


cdef inline double weight_share(const Node* children, int side) noexcept nogil:
    cdef double total = children[0].weight + children[1].weight
    return children[side].weight / total if total > 0 else 0.5


cdef class Paths:
    cdef readonly object features, path_features, expected_value
    cdef readonly int max_depth
    cdef const Node[::1] nodes
    cdef const int64_t[::1] tree_start
    cdef const double[:, ::1] values
    cdef const uint32_t[::1] set_words
    cdef Edge* edges
    cdef int64_t[::1] edge_start
    cdef int trees_per_round
