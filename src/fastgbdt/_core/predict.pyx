"""Sends rows through a forest."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from fastgbdt._core.tree cimport LEAF, Node, goes_left

import numpy as np


cdef class Predictor:
    cdef object forest

    def __init__(self, forest):
        self.forest = forest

    def add_scores(self, matrix, scores, n_threads):
        forest = self.forest
        width = forest.leaf_width
        for tree, leaves in enumerate(self.leaves(matrix, n_threads).T):
            first = tree % forest.trees_per_round
            scores[:, first:first + width] += forest.values[forest.tree_start[tree] + leaves]

    def leaves(self, matrix, n_threads):
        forest = self.forest
        if matrix.shape[1] != forest.n_features:
            raise ValueError("The matrix does not have the forest's columns.")
        if not isinstance(matrix, np.ndarray):
            dense = np.zeros(matrix.shape)
            rows = np.repeat(np.arange(len(dense)), np.diff(matrix.row_start))
            dense[rows, matrix.columns] = matrix.values
            matrix = dense
        result = np.empty((len(matrix), forest.n_trees), np.int32)
        cdef int32_t[:, ::1] found = result
        cdef const double[:, :] x = np.asarray(matrix, np.float64)
        cdef const int64_t[::1] starts = forest.tree_start
        cdef const unsigned char[::1] nodes = forest.nodes.view(np.uint8)
        cdef const uint32_t[::1] words = forest.set_words
        cdef const Node* root
        cdef const Node* node
        cdef int64_t row, tree
        for tree in range(found.shape[1]):
            root = <const Node*>&nodes[0] + starts[tree]
            for row in range(found.shape[0]):
                node = root
                while node.feature != LEAF:
                    node = root + node.left + 1 - goes_left(node, &words[0], x[row, node.feature])
                found[row, tree] = node - root
        return result
