from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud, Growth

cdef struct Run:  # cumulative sums to cut after
    const int64_t* cells
    int64_t stride     # between lanes
    int64_t n
    int sign
    # To send missing values left: the feature's last two cells in the bud's histogram.
    const int64_t* missing

# Fill in the bud's outputs and baseline from its sums and bounds.
cdef void prepare_scoring(const Growth* growth, Bud* bud) noexcept nogil
# The best score of any allowed cut, or at most 0.
cdef double best_score(const Growth* growth, const Bud* bud, const Run* run,
                       double* scratch) noexcept nogil
# The first cut with the best score, whose left sums become the bud's.
cdef int64_t take_best(const Growth* growth, Bud* bud, const Run* run,
                       double* scores) noexcept nogil
# The same, after noise is added to the root of each gain.
cdef int64_t take_noisy_best(const Growth* growth, Bud* bud, const Run* run,
                             double* scores, float* noisy) noexcept nogil
# For each cell, a score that no cut among its rows can beat. Needs the wide layout.
cdef void limit_scores(const Growth* growth, const Bud* bud, const Run* run,
                       double* limits) noexcept nogil
# The gain of the bud's left sums, in float64; 0 if it is no more than rounding.
cdef double split_gain(const Growth* growth, const Bud* bud) noexcept nogil
