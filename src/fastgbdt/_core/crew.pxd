from libc.stdint cimport int64_t

from fastgbdt._core.workspace cimport Workspace

# Whether the frontier has enough buds, of like enough sizes, to keep every thread busy on its own.
cdef bint suits_crew(const Workspace* space, int64_t splits_left) noexcept nogil
# Expand up to `most_buds` of the frontier's buds and their descendants, best first.
cdef int run_crew(Workspace* space, int64_t most_buds) except -1 nogil
