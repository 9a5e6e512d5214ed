"""Masses for the losses whose own pass over the rows does not find them."""

from fastgbdt._core.arrays cimport NPY_DOUBLE, doubles, import_array, length, new_array

import_array()


def weigh(residual, curvature, weight, masses):
    """Fill `masses` (outputs, 3) with the sums of residuals, of their sizes and of curvatures."""
    cdef int64_t chunk, n_outputs = length(residual), n_rows = length(residual, 1)
    cdef int64_t n_chunks = (n_rows + CHUNK - 1) // CHUNK
    partials = new_array(n_chunks, 3 * n_outputs, NPY_DOUBLE)
    for chunk in range(n_chunks):
        weigh_chunk(doubles(residual), doubles(curvature), doubles(weight), n_outputs, n_rows,
                    chunk, <Mass*>doubles(partials))
    add_chunks(doubles(partials), n_chunks, 3 * n_outputs, doubles(masses))
