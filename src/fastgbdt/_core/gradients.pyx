"""Each built-in loss and its derivatives, in one pass over the rows."""

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from fastgbdt._core.arrays cimport doubles, import_array, length
from fastgbdt._core.elementary cimport clip_, exp_, exp_in_range, log_, log_in_range
from fastgbdt._core.lanes cimport LANES, TILE, lane_sum, multiply
from fastgbdt._core.masses cimport CHUNK, Mass, add_chunks, weigh_chunk
from fastgbdt._core.pool cimport parallel_for

import numpy as np

import_array()

cdef enum:
    MIN_THREADED_CELLS = 4 * CHUNK

cdef extern from *:
    """
    #define EXPONENT_LIMIT 300.0  /* e^300 can be squared, or multiplied by any accepted target */
    #define CURVATURE_FLOOR 1e-16  /* p(1 - p) rounds to zero soon after */
    """
    const double EXPONENT_LIMIT, CURVATURE_FLOOR

MAX_EXPONENT = EXPONENT_LIMIT

cdef struct Tile:
    int64_t n
    const double* y
    const double* weight  # NULL when all are 1
    const double* score
    double* residual
    double* curvature
    # Softmax's normalisers, if they are kept: a row's highest score, and that class's probability.
    double* top
    double* share
    double parameter

# Fills the tile's unweighted derivatives and returns its weighted loss.
ctypedef double (*Formula)(Tile tile) noexcept nogil

cdef struct Job:
    Formula formula
    Tile table  # the first output's rows
    int64_t n_outputs
    int64_t y_stride  # 0 when all outputs share one target
    const double* parameters
    double* chunk_loss
    Mass* chunk_masses  # NULL if they are not wanted


cdef inline double capped_exp(double x) noexcept nogil:
    return exp_in_range(clip_(x, -EXPONENT_LIMIT, EXPONENT_LIMIT))


cdef inline double weighted_sum(double* values, Tile tile) noexcept nogil:
    if tile.weight:
        multiply(values, tile.weight, tile.n)
    return lane_sum(values, tile.n)


cdef inline double weighted_log_sum(double* values, Tile tile) noexcept nogil:
    """For values from 1 to the number of classes. Without weights, a lane shares one logarithm."""
    cdef double[LANES] products
    cdef int64_t group, i
    if tile.weight:
        for i in range(tile.n):
            values[i] = log_in_range(values[i], 0)
        return weighted_sum(values, tile)
    for i in range(tile.n, TILE):
        values[i] = 1
    for i in range(LANES):
        products[i] = 1
    for group in range(TILE // LANES):
        multiply(products, values + group * LANES, LANES)
    for i in range(LANES):
        values[i] = log_in_range(products[i], 0)
    return lane_sum(values, LANES)


cdef double squared_error(Tile tile) noexcept nogil:
    cdef double[TILE] loss
    cdef double error
    cdef int64_t i
    for i in range(tile.n):
        error = tile.y[i] - tile.score[i]
        tile.residual[i] = error
        loss[i] = error * error
    return 0.5 * weighted_sum(loss, tile)


cdef inline double two_slopes(Tile tile, double below, double above) noexcept nogil:
    cdef double[TILE] loss
    cdef double error, slope
    cdef int64_t i
    for i in range(tile.n):
        error = tile.y[i] - tile.score[i]
        slope = (above if error > 0 else 0.) + (below if error < 0 else 0.)
        tile.residual[i] = slope
        loss[i] = slope * error
    return weighted_sum(loss, tile)


cdef double absolute_error(Tile tile) noexcept nogil:
    return two_slopes(tile, -1, 1)


cdef double quantile(Tile tile) noexcept nogil:
    return two_slopes(tile, tile.parameter - 1, tile.parameter)


cdef double huber(Tile tile) noexcept nogil:
    cdef double[TILE] loss
    cdef double error, clipped, delta = tile.parameter
    cdef int64_t i
    for i in range(tile.n):
        error = tile.y[i] - tile.score[i]
        clipped = clip_(error, -delta, delta)
        tile.residual[i] = clipped
        loss[i] = clipped * (error - 0.5 * clipped)
    return weighted_sum(loss, tile)


# The next three leave out the terms of half the deviance that depend on the target alone.

cdef double poisson(Tile tile) noexcept nogil:
    cdef double[TILE] loss
    cdef double mean, y, score
    cdef int64_t i
    for i in range(tile.n):
        y, score = tile.y[i], tile.score[i]
        mean = capped_exp(score)
        tile.residual[i] = y - mean
        tile.curvature[i] = mean
        loss[i] = mean - y * score
    return weighted_sum(loss, tile)


cdef double gamma(Tile tile) noexcept nogil:
    cdef double[TILE] loss
    cdef double ratio, score
    cdef int64_t i
    for i in range(tile.n):
        score = tile.score[i]
        ratio = tile.y[i] * capped_exp(-score)
        tile.residual[i] = ratio - 1
        tile.curvature[i] = ratio
        loss[i] = ratio + score
    return weighted_sum(loss, tile)


cdef double tweedie(Tile tile) noexcept nogil:
    cdef double[TILE] loss
    cdef double falling, rising, score
    cdef double fall = tile.parameter - 1, rise = 2 - tile.parameter
    cdef double per_fall = 1 / fall, per_rise = 1 / rise
    cdef int64_t i
    for i in range(tile.n):
        score = clip_(tile.score[i], -EXPONENT_LIMIT, EXPONENT_LIMIT)
        falling = tile.y[i] * exp_in_range(-fall * score)
        rising = exp_in_range(rise * score)
        tile.residual[i] = falling - rising
        tile.curvature[i] = fall * falling + rise * rising
        loss[i] = falling * per_fall + rising * per_rise
    return weighted_sum(loss, tile)


cdef double binary_log_loss(Tile tile) noexcept nogil:
    cdef double[TILE] shortfall, normaliser
    cdef double sign, margin, odds, likelier, rarer
    cdef int64_t i
    for i in range(tile.n):
        sign = 2 * tile.y[i] - 1
        margin = sign * tile.score[i]
        odds = exp_in_range(-min(fabs(margin), EXPONENT_LIMIT))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        tile.residual[i] = sign * (likelier if margin < 0 else rarer)
        tile.curvature[i] = max(likelier * rarer, CURVATURE_FLOOR)
        shortfall[i] = max(-margin, 0.)
        normaliser[i] = 1 + odds
    return weighted_sum(shortfall, tile) + weighted_log_sum(normaliser, tile)


cdef double exponential(Tile tile) noexcept nogil:
    """The parameter is taken off every margin."""
    cdef double[TILE] loss
    cdef double sign, value
    cdef int64_t i
    for i in range(tile.n):
        sign = 2 * tile.y[i] - 1
        value = capped_exp(tile.parameter - sign * tile.score[i])
        tile.residual[i] = sign * value
        tile.curvature[i] = value
        loss[i] = value
    return weighted_sum(loss, tile)


cdef inline double odds_of(double gap) noexcept nogil:
    return exp_in_range(-min(gap, EXPONENT_LIMIT))


cdef inline void odds_to_derivatives(Tile tile, double label, const double* share) noexcept nogil:
    """The residuals come in as one class's odds against the likeliest."""
    cdef double p
    cdef int64_t i
    for i in range(tile.n):
        p = tile.residual[i] * share[i]
        tile.residual[i] = (1. if tile.y[i] == label else 0.) - p
        tile.curvature[i] = max(p * (1 - p), CURVATURE_FLOOR)


cdef double softmax_class(Tile tile) noexcept nogil:
    """Just the derivatives of the class in the parameter, from the normalisers."""
    cdef int64_t i
    for i in range(tile.n):
        tile.residual[i] = odds_of(tile.top[i] - tile.score[i])
    odds_to_derivatives(tile, tile.parameter, tile.share)
    return 0


cdef inline Tile tile_at(Job* job, int64_t output, int64_t row, double* spare) noexcept nogil:
    """Derivatives that nobody asked for go to `spare`, which holds two tiles."""
    cdef Tile tile = job.table
    cdef int64_t cell = output * tile.n + row
    tile.n = min(tile.n - row, <int64_t>TILE)
    tile.y += output * job.y_stride + row
    tile.weight = tile.weight + row if tile.weight else NULL
    tile.score += cell
    tile.residual = tile.residual + cell if tile.residual else spare
    tile.curvature = tile.curvature + cell if tile.curvature else spare + TILE
    if tile.top:
        tile.top, tile.share = tile.top + row, tile.share + row
    tile.parameter = job.parameters[output]
    return tile


cdef inline void weigh_derivatives(Job* job, Tile tile) noexcept nogil:
    if tile.weight and job.table.residual:
        multiply(tile.residual, tile.weight, tile.n)
    if tile.weight and job.table.curvature:
        multiply(tile.curvature, tile.weight, tile.n)


cdef double separate_outputs(Job* job, int64_t row) noexcept nogil:
    cdef double[2 * TILE] spare
    cdef double loss = 0
    cdef int64_t output
    cdef Tile tile
    for output in range(job.n_outputs):
        tile = tile_at(job, output, row, spare)
        loss += job.formula(tile)
        weigh_derivatives(job, tile)
    return loss / job.n_outputs


cdef double softmax_log_loss(Job* job, int64_t row) noexcept nogil:
    cdef double[2 * TILE] spare
    cdef double[TILE] top, shortfall, normaliser, share
    cdef double gap, odds, label
    cdef int64_t k, i
    cdef Tile tile = tile_at(job, 0, row, spare)
    for i in range(tile.n):
        top[i], shortfall[i], normaliser[i] = tile.score[i], 0, 0
    for k in range(1, job.n_outputs):
        tile = tile_at(job, k, row, spare)
        for i in range(tile.n):
            top[i] = max(top[i], tile.score[i])
    for k in range(job.n_outputs):
        tile, label = tile_at(job, k, row, spare), k
        for i in range(tile.n):
            gap = top[i] - tile.score[i]
            shortfall[i] += gap if tile.y[i] == label else 0.
            odds = odds_of(gap)
            tile.residual[i] = odds
            normaliser[i] += odds
    for i in range(tile.n):
        share[i] = 1 / normaliser[i]
    if tile.top:
        for i in range(tile.n):
            tile.top[i], tile.share[i] = top[i], share[i]
    for k in range(job.n_outputs if job.table.residual else 0):
        tile = tile_at(job, k, row, spare)
        odds_to_derivatives(tile, k, share)
        weigh_derivatives(job, tile)
    return weighted_sum(shortfall, tile) + weighted_log_sum(normaliser, tile)


cdef void run_chunk(void* context, int64_t chunk, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t row = chunk * CHUNK
    cdef double loss = 0
    while row < min((chunk + 1) * CHUNK, job.table.n):
        loss += separate_outputs(job, row) if job.formula else softmax_log_loss(job, row)
        row += TILE
    job.chunk_loss[chunk] = loss
    if job.chunk_masses:
        weigh_chunk(job.table.residual, job.table.curvature, job.table.weight, job.n_outputs,
                    job.table.n, chunk, job.chunk_masses)


cdef inline bint has_shape(array, int64_t n_outputs, int64_t n) except -1:
    return array is None or (length(array) == n_outputs and length(array, 1) == n)


cdef class Kernel:
    """A call fills the weighted derivatives and masses that are not None, and returns the loss."""

    cdef Formula formula  # NULL for softmax, whose outputs depend on each other

    def __call__(self, y, weight, scores, parameters, residual, curvature, int n_threads,
                 masses=None, normalisers=None):
        cdef int64_t n_outputs = length(scores), n = length(scores, 1)
        if not (has_shape(y, 1 if length(y) == 1 else n_outputs, n) and has_shape(normalisers, 2, n)
                and has_shape(residual, n_outputs, n) and has_shape(curvature, n_outputs, n)
                and has_shape(masses, n_outputs if residual is not None else -1, 3)
                and length(parameters) == n_outputs and (weight is None or length(weight) == n)):
            raise ValueError("Targets, scores and derivatives differ in shape.")
        if self.formula == softmax_class and normalisers is None:
            raise ValueError("One class's derivatives need the normalisers.")
        cdef int64_t n_chunks = (n + CHUNK - 1) // CHUNK, n_sums = 3 * n_outputs
        cdef Job job
        job.formula, job.n_outputs, job.parameters = self.formula, n_outputs, doubles(parameters)
        job.y_stride = n if length(y) > 1 else 0
        job.table = Tile(n, doubles(y), doubles(weight), doubles(scores), doubles(residual),
                         doubles(curvature), doubles(normalisers), NULL, 0)
        job.table.share = job.table.top + n if job.table.top else NULL
        job.chunk_loss = <double*>malloc(n_chunks * (1 + n_sums) * sizeof(double) + 1)
        if job.chunk_loss == NULL:
            raise MemoryError
        job.chunk_masses = NULL if masses is None else <Mass*>(job.chunk_loss + n_chunks)
        try:
            with nogil:
                parallel_for(run_chunk, &job, n_chunks,
                             n_threads if n * n_outputs >= MIN_THREADED_CELLS else 1)
            if job.chunk_masses:
                add_chunks(<double*>job.chunk_masses, n_chunks, n_sums, doubles(masses))
            return lane_sum(job.chunk_loss, n_chunks)
        finally:
            free(job.chunk_loss)


cdef Kernel kernel_of(Formula formula):
    cdef Kernel kernel = Kernel()
    kernel.formula = formula
    return kernel


KERNELS = {
    "squared_error": kernel_of(squared_error),
    "absolute_error": kernel_of(absolute_error),
    "quantile": kernel_of(quantile),
    "huber": kernel_of(huber),
    "poisson": kernel_of(poisson),
    "gamma": kernel_of(gamma),
    "tweedie": kernel_of(tweedie),
    "binary_log_loss": kernel_of(binary_log_loss),
    "exponential": kernel_of(exponential),
    "softmax_class": kernel_of(softmax_class),
    "softmax_log_loss": kernel_of(NULL),
}


# NumPy's exp and log round differently from one CPU to the next, so whatever reaches a model
# goes through these two.

def exp(values):
    result = np.array(values, np.float64, order="C")
    cdef double[::1] flat = result.reshape(-1)
    cdef int64_t i
    with nogil:
        for i in range(flat.shape[0]):
            flat[i] = exp_(flat[i])
    return result


def log(values):
    result = np.array(values, np.float64, order="C")
    cdef double[::1] flat = result.reshape(-1)
    cdef int64_t i
    with nogil:
        for i in range(flat.shape[0]):
            flat[i] = log_(flat[i])
    return result
