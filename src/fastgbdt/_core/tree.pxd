# A tree node, as the grower writes it and as every reader of a forest sees it.

from libc.stdint cimport int32_t, int64_t, uint32_t

cdef enum:
    LEAF = -1

cdef struct Node:
    double threshold      # a numeric split sends x <= threshold left; at +inf, every present value
    double gain
    double weight         # of the training rows that reached the node
    int64_t count
    int32_t feature       # or LEAF
    int32_t left          # from the tree's root, and after this node; the right child is left + 1
    int32_t set_start     # a set split's bitset of the codes that go left, in `set_words`
    int32_t set_size      # in words; 0 for a numeric split. Codes past the end go right
    int32_t missing_left
    int32_t ordering      # which ranking of the levels `threshold` cut to give the set, or 0


cdef inline bint set_contains(const uint32_t* words, int64_t n_words, int64_t code) noexcept nogil:
    return 0 <= code < 32 * n_words and (words[code >> 5] >> (code & 31)) & 1


cdef inline bint goes_left(const Node* node, const uint32_t* set_words, double x) noexcept nogil:
    if x != x:
        return node.missing_left
    if node.set_size:
        return set_contains(set_words + node.set_start, node.set_size, <int64_t>x)
    return x <= node.threshold
