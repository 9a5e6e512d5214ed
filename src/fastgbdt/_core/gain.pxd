# The one gain formula. A split's score is the sum over outputs of `factor * term`, and its gain
# is the score less the node's baseline.

from cython cimport floating


cdef inline floating leaf_value(floating g, floating h, floating l1, floating low,
                                floating high) noexcept nogil:
    """`h` includes the L2 penalty, here and below."""
    return min(max((g - min(max(g, -l1), l1)) / h, low), high)


cdef inline floating leaf_term(floating g, floating h, floating l1,
                               floating value) noexcept nogil:
    """Twice the fall in loss from giving a leaf this value: G^2 / H if nothing bounds it."""
    return (g + g - h * value) * value - (l1 + l1) * max(value, -value)


cdef inline floating plain_term(floating g_left, floating h_left, floating g_right,
                                floating h_right) noexcept nogil:
    """(G_L^2 / H_L + G_R^2 / H_R - G^2 / H) * H, written so that nothing large cancels."""
    cdef floating gap = g_left * h_right - g_right * h_left
    return gap / (h_left * h_right) * gap


cdef inline floating bounded_term(floating g_left, floating h_left, floating g_right,
                                  floating h_right, floating l1, floating low, floating high,
                                  floating sign, floating refused) noexcept nogil:
    """Both leaves' terms; `refused` if their values fall where `sign` says they must rise."""
    cdef floating left = leaf_value(g_left, h_left, l1, low, high)
    cdef floating right = leaf_value(g_right, h_right, l1, low, high)
    cdef floating term = (leaf_term(g_left, h_left, l1, left)
                          + leaf_term(g_right, h_right, l1, right))
    return refused if sign * (left - right) > 0 else term
