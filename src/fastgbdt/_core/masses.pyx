"""The totals of a round's derivatives, from which the grower sets its scales."""

from fastgbdt._core.arrays cimport NPY_DOUBLE, doubles, import_array, length, new_array
from fastgbdt._core.growing cimport LEAST_PARALLEL_WORK, Mass
from fastgbdt._core.machine cimport lane_sum
from fastgbdt._core.pool cimport parallel_for

import_array()

cdef struct Job:
    const double* residual
    const double* hessian  # NULL for ones
    int64_t hessian_stride, n_outputs, n_rows
    Mass* masses           # (chunks, outputs)


cdef void mass_task(void* context, int64_t chunk, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t k, start = chunk * CHUNK, n = min(<int64_t>CHUNK, job.n_rows - start)
    cdef const double* g
    cdef Mass* mass
    for k in range(job.n_outputs):
        mass, g = &job.masses[chunk * job.n_outputs + k], job.residual + k * job.n_rows + start
        mass[0] = Mass(lane_sum(g, n, 0), lane_sum(g, n, 1), n)
        if job.hessian:
            mass.h = lane_sum(job.hessian + k * job.hessian_stride + start, n, 0)


def weigh(residual, curvature, weight, masses, int n_threads):
    """Fill `masses` (outputs, 3) with the sums of residuals, of their sizes and of curvatures."""
    cdef int64_t n_outputs = length(residual), n_rows = length(residual, 1)
    cdef int64_t n_chunks = (n_rows + CHUNK - 1) // CHUNK
    partials = new_array(n_chunks, 3 * n_outputs, NPY_DOUBLE)
    cdef Job job = Job(
        doubles(residual), doubles(weight if curvature is None else curvature),
        0 if curvature is None else n_rows, n_outputs, n_rows, <Mass*>doubles(partials),
    )
    if 4 * n_rows * n_outputs < LEAST_PARALLEL_WORK:
        n_threads = 1
    with nogil:
        parallel_for(mass_task, &job, n_chunks, n_threads)
    add_chunks(<double*>job.masses, n_chunks, 3 * n_outputs, doubles(masses))
