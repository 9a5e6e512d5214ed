from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Bud, Growth
from fastgbdt._core.heap cimport Heap
from fastgbdt._core.memory cimport Buffer

cdef struct Hand:  # what one thread expands buds with; the first's serves when all work together
    Growth* growth
    int slot
    int64_t n_buds, n_buds_allocated, n_histograms, n_spare
    int64_t most_histograms  # in use; children of a bud without one are both summed from rows
    Buffer buds        # Bud*: the first `n_buds` are this tree's
    Buffer histograms  # int64*: every one that it allocated
    Buffer spare       # int64*: those not in use, whoever allocated them
    Buffer step
    char[64] padding   # other threads read what follows
    int64_t lock
    int64_t top        # the bits of the first waiting bud's priority; 0 for none
    Heap waiting
    char[64] more_padding

cdef struct Workspace:  # starts zeroed
    Growth growth
    Hand* hands        # one for each thread
    Bud* root
    Heap frontier      # the leaves of the tree so far that have a split
    int64_t histogram_lanes
    Buffer fixed, gradients, partials, scratch

# These may run on any thread, so none raises: a failure sets `growth.out_of_memory`.
cdef void open_workspace(Workspace* space) noexcept nogil
cdef void close_workspace(Workspace* space) noexcept nogil
cdef void fit_to_layout(Workspace* space) noexcept nogil
cdef Bud* new_bud(Hand* hand) noexcept nogil
cdef int64_t* take_histogram(Hand* hand) noexcept nogil
cdef void release_histogram(Hand* hand, Bud* bud) noexcept nogil


cdef inline void* checked(Growth* growth, void* memory) noexcept nogil:
    if not memory:
        growth.out_of_memory = True
    return memory
