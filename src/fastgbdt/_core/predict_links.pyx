"""From (rows, outputs) float64 raw scores to predictions or class labels."""

from libc.math cimport fabs
from libc.string cimport memmove

from fastgbdt._core.arrays cimport (
    NPY_DOUBLE, NPY_INTP, NPY_QUICKSORT, PyArray_NDIM, PyArray_Sort, PyArrayObject,
    address, import_array, new_array, npy_intp, strided
)
from fastgbdt._core.elementary cimport exp_
from fastgbdt._core.predict_data cimport cell

import numpy as np

import_array()

cdef enum:
    CHUNK_ROWS = 128  # few enough to stay in cache between passes

cdef dict FORMULAS = dict(
    identity=IDENTITY, sort=IDENTITY, exp=EXP, sigmoid=SIGMOID, double_sigmoid=DOUBLE_SIGMOID,
    softmax=SOFTMAX, likeliest=LIKELIEST,
)


cdef inline double score(const Strided* scores, int64_t row, int64_t output) noexcept nogil:
    return (<const double*>cell(scores, row, output))[0]


cdef inline void copy_rows(const Strided* scores, double* out) noexcept nogil:
    cdef int64_t row, k, width = scores.n_columns, size = sizeof(double)
    if scores.column_stride == size and scores.row_stride == width * size:
        memmove(out, scores.data, scores.n_rows * scores.row_stride)
        return
    for k in range(width):
        for row in range(scores.n_rows):
            out[row * width + k] = score(scores, row, k)


cdef void exp_in_place(double* x, int64_t n) noexcept nogil:
    cdef int64_t i
    for i in range(n):
        x[i] = exp_(x[i])


cdef void sigmoid(const Strided* scores, double scale, double* out) noexcept nogil:
    """Both classes' probabilities. The smaller keeps its precision however small it is."""
    cdef double[CHUNK_ROWS] copied  # a loop whose output overlaps its input would not vectorise
    cdef int64_t row
    cdef double x, odds, larger, smaller
    copy_rows(scores, copied)
    for row in range(scores.n_rows):
        x = scale * copied[row]
        odds = exp_(-fabs(x))
        larger = 1 / (1 + odds)
        smaller = odds * larger
        out[2 * row] = smaller if x > 0 else larger
        out[2 * row + 1] = larger if x > 0 else smaller


cdef void softmax(const Strided* scores, double* out) noexcept nogil:
    cdef int64_t row, k, width = scores.n_columns
    cdef double highest, total
    for row in range(scores.n_rows):
        highest = score(scores, row, 0)
        for k in range(1, width):
            highest = max(highest, score(scores, row, k))
        for k in range(width):
            out[row * width + k] = score(scores, row, k) - highest
    exp_in_place(out, scores.n_rows * width)
    for row in range(scores.n_rows):
        total = 0
        for k in range(width):
            total += out[row * width + k]
        for k in range(width):
            out[row * width + k] /= total


cdef void likeliest(Strided scores, npy_intp* out) noexcept nogil:
    """Each row's likeliest class, the first among equals. A single output is the second's score."""
    cdef int64_t row, k, best
    cdef double x, highest
    if scores.n_columns == 1:
        for row in range(scores.n_rows):
            out[row] = score(&scores, row, 0) > 0
        return
    for row in range(scores.n_rows):
        best, highest = 0, score(&scores, row, 0)
        for k in range(1, scores.n_columns):
            x = score(&scores, row, k)
            best += (k - best) * (x > highest)
            highest = max(highest, x)
        out[row] = best


cdef void link_rows(Formula formula, const Strided* scores, int64_t first, int64_t n_rows,
                    char* result) noexcept nogil:
    cdef Strided chunk = scores[0]
    cdef int64_t end = first + n_rows, width = scores.n_columns
    cdef double* out = <double*>result
    while first < end:
        chunk.data, chunk.n_rows = cell(scores, first, 0), min(end - first, <int64_t>CHUNK_ROWS)
        if formula == SIGMOID or formula == DOUBLE_SIGMOID:
            sigmoid(&chunk, 1 if formula == SIGMOID else 2, out + 2 * first)
        elif formula == SOFTMAX:
            softmax(&chunk, out + first * width)
        elif formula == LIKELIEST:
            likeliest(chunk, <npy_intp*>result + first)
        else:
            copy_rows(&chunk, out + first * width)
            if formula == EXP:
                exp_in_place(out + first * width, chunk.n_rows * width)
        first += chunk.n_rows


cdef class Link:
    """A model's link, or "likeliest", which picks from `classes`.

    With `flat`, a result of one column has one dimension.
    """

    def __cinit__(self, name, *, bint flat=False, classes=()):
        if name not in FORMULAS:
            raise ValueError(f"There is no link named {name!r}.")
        self.formula, self.sorts = FORMULAS[name], name == "sort"
        self.flat, self.classes = flat, np.asarray(classes)

    def apply(self, raw):
        """`raw` may have any strides."""
        cdef Strided scores = strided(raw)
        if raw.dtype != np.float64 or scores.n_columns == 0:
            raise ValueError("Raw scores must be float64, with at least one output.")
        result = self.new_result(scores.n_rows, self.width(scores.n_columns))
        cdef char* out = address(result)
        with nogil:
            link_rows(self.formula, &scores, 0, scores.n_rows, out)
        return self.conclude(result)

    cdef int64_t width(self, int64_t n_outputs) except -1:
        """The columns of the result."""
        if self.formula == SIGMOID or self.formula == DOUBLE_SIGMOID:
            if n_outputs != 1:
                raise ValueError(f"A sigmoid takes one output, not {n_outputs}.")
            return 2
        return 1 if self.formula == LIKELIEST else n_outputs

    cdef object new_result(self, int64_t n_rows, int64_t width):
        if self.formula == LIKELIEST:
            return new_array(n_rows, 1, NPY_INTP, True)
        return new_array(n_rows, width, NPY_DOUBLE, self.flat)

    cdef object conclude(self, result):
        """The steps after `link_rows` that NumPy does."""
        if self.formula == LIKELIEST:
            return self.classes[result]
        if self.sorts and PyArray_NDIM(<PyArrayObject*>result) == 2:
            PyArray_Sort(<PyArrayObject*>result, 1, NPY_QUICKSORT)
        return result
