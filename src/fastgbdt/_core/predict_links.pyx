"""From (rows, outputs) float64 raw scores of any strides to predictions."""

from libc.math cimport fabs
from libc.stdint cimport int64_t

from fastgbdt._core.elementary cimport exp_
from fastgbdt._core.predict_data cimport Strided, address, cell, strided

import numpy as np

cdef enum:
    CHUNK_ROWS = 128  # few enough to stay in cache between passes

cdef object empty = np.empty, float64 = np.dtype(np.float64), int64 = np.dtype(np.int64)


cdef Strided read(raw) except *:
    cdef Strided scores = strided(raw)
    if raw.dtype != float64 or scores.n_columns == 0:
        raise ValueError("Raw scores must be float64, with at least one output.")
    return scores


cdef inline double score(const Strided* scores, int64_t row, int64_t output) noexcept nogil:
    return (<const double*>cell(scores, row, output))[0]


cdef void exp_in_place(double* x, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        x[i] = exp_(x[i])


def exponential(raw):
    cdef Strided scores = read(raw)
    cdef int64_t row, k, width = scores.n_columns
    result = empty((scores.n_rows, width))
    cdef double* out = <double*>address(result)
    with nogil:
        for k in range(width):
            for row in range(scores.n_rows):
                out[row * width + k] = score(&scores, row, k)
        exp_in_place(out, scores.n_rows * width)
    return result


def sigmoid(raw, double scale):
    """Both classes' probabilities. The smaller keeps its precision however small it is."""
    cdef Strided scores = read(raw)
    cdef int64_t row
    cdef double x, odds, larger, smaller
    if scores.n_columns != 1:
        raise ValueError(f"A sigmoid takes one output, not {scores.n_columns}.")
    result = empty((scores.n_rows, 2))
    cdef double* out = <double*>address(result)
    with nogil:
        for row in range(scores.n_rows):
            x = scale * score(&scores, row, 0)
            odds = exp_(-fabs(x))
            larger = 1 / (1 + odds)
            smaller = odds * larger
            out[2 * row] = smaller if x > 0 else larger
            out[2 * row + 1] = larger if x > 0 else smaller
    return result


cdef void softmax_rows(const Strided* scores, int64_t first, int64_t n_rows,
                       double* out) noexcept nogil:
    cdef int64_t i, k, width = scores.n_columns
    cdef double highest, total
    for i in range(n_rows):
        highest = score(scores, first + i, 0)
        for k in range(1, width):
            highest = max(highest, score(scores, first + i, k))
        for k in range(width):
            out[i * width + k] = score(scores, first + i, k) - highest
    exp_in_place(out, n_rows * width)
    for i in range(n_rows):
        total = 0
        for k in range(width):
            total += out[i * width + k]
        for k in range(width):
            out[i * width + k] /= total


def softmax(raw):
    cdef Strided scores = read(raw)
    cdef int64_t chunk, first
    result = empty((scores.n_rows, scores.n_columns))
    cdef double* out = <double*>address(result)
    with nogil:
        for chunk in range((scores.n_rows + CHUNK_ROWS - 1) // CHUNK_ROWS):
            first = chunk * CHUNK_ROWS
            softmax_rows(&scores, first, min(scores.n_rows - first, <int64_t>CHUNK_ROWS),
                         out + first * scores.n_columns)
    return result


def likeliest(raw):
    """Each row's likeliest class, the first among equals. A single output is the second's score."""
    cdef Strided scores = read(raw)
    cdef int64_t row, k, best
    cdef double x, highest
    result = empty(scores.n_rows, int64)
    cdef int64_t* out = <int64_t*>address(result)
    with nogil:
        for row in range(scores.n_rows):
            highest = score(&scores, row, 0)
            best = (scores.n_columns == 1) & (highest > 0)
            for k in range(1, scores.n_columns):
                x = score(&scores, row, k)
                best += (k - best) * (x > highest)
                highest = max(highest, x)
            out[row] = best
    return result
