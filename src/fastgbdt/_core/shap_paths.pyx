"""Lays out a forest's edges depth first, with all that TreeSHAP needs that no row changes."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc

from fastgbdt._core.tree cimport LEAF, Node

import numpy as np


cdef struct Visit:  # a node on the path from the root
    int64_t edge
    double reach  # share of the tree's training weight
    int32_t node
    int32_t n_features  # distinct ones above it
    int32_t children_seen


cdef class Paths:
    """`features` are those split on, and `path_features` each tree's most on any one path."""

    def __cinit__(self, forest, features):
        self.nodes = np.ascontiguousarray(forest.nodes)
        self.tree_start = np.ascontiguousarray(forest.tree_start)
        self.values = np.ascontiguousarray(forest.values)
        self.set_words = np.ascontiguousarray(forest.set_words)
        self.trees_per_round = forest.trees_per_round
        self.features = features
        self.path_features = np.zeros(forest.n_trees, np.int32)
        self.expected_value = np.array(forest.base_score, np.float64)
        self.edge_start = np.zeros(forest.n_trees + 1, np.int64)
        self.edges = <Edge*>malloc((self.nodes.shape[0] + 1) * sizeof(Edge))
        cdef int64_t largest_tree = np.diff(forest.tree_start).max(initial=1)
        cdef Visit* path = <Visit*>malloc(largest_tree * sizeof(Visit))
        try:
            if self.edges == NULL or path == NULL:
                raise MemoryError
            lay_out_forest(self, forest.n_features, path)
        finally:
            free(path)

    def __dealloc__(self):
        free(self.edges)


cdef int lay_out_forest(Paths paths, int64_t n_features, Visit* path) except -1:
    columns = np.zeros(n_features, np.int32)
    columns[paths.features] = np.arange(len(paths.features))
    cdef int32_t[::1] column_of = columns, latest = np.zeros(n_features, np.int32)
    cdef int32_t[::1] path_features = paths.path_features
    cdef double[::1] expected = paths.expected_value
    cdef int64_t tree
    with nogil:
        for tree in range(path_features.shape[0]):
            path_features[tree] = lay_out_tree(
                paths, tree, path, &column_of[0], &latest[0],
                &expected[tree % paths.trees_per_round],
            )
    return 0


cdef int lay_out_tree(Paths paths, int64_t tree, Visit* path, const int32_t* column_of,
                      int32_t* latest, double* expected) noexcept nogil:
    """`latest` holds, by feature, the depth of the path's last step on it."""
    cdef int64_t k, root = paths.tree_start[tree], n_edges = paths.edge_start[tree]
    cdef int depth = 0, most_features = 0
    cdef const Node* node
    cdef Visit* visit
    cdef Edge* edge
    path[0] = Visit(edge=-1, reach=1.0, node=0, n_features=0, children_seen=0)
    while depth >= 0:
        visit = &path[depth]
        node = &paths.nodes[root + visit.node]
        if node.feature == LEAF:
            most_features = max(most_features, visit.n_features)
            paths.max_depth = max(paths.max_depth, depth)
            for k in range(paths.values.shape[1]):
                expected[k] += visit.reach * paths.values[root + visit.node, k]
        if node.feature == LEAF or visit.children_seen == 2:
            if depth:
                edge = &paths.edges[visit.edge]
                latest[edge.split.feature] = edge.earlier
                paths.edges[n_edges - 1].n_closed += 1
            depth -= 1
            continue
        depth += 1
        edge = &paths.edges[n_edges]
        edge.split, edge.right, edge.n_closed = node, visit.children_seen, 0
        edge.child, edge.depth = node.left + edge.right, depth
        edge.column, edge.earlier = column_of[node.feature], latest[node.feature]
        edge.cover = edge.share = weight_share(&paths.nodes[root + node.left], edge.right)
        if edge.earlier:
            edge.cover *= paths.edges[path[edge.earlier].edge].cover
        latest[node.feature] = depth
        visit.children_seen += 1
        path[depth] = Visit(edge=n_edges, reach=visit.reach * edge.share, node=edge.child,
                            n_features=visit.n_features + (edge.earlier == 0), children_seen=0)
        n_edges += 1
    paths.edge_start[tree + 1] = n_edges
    return most_features
