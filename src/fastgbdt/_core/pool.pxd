from libc.stdint cimport int64_t

cdef extern from "atomics.h" nogil:
    int64_t atomic_read(int64_t*)
    void atomic_write(int64_t*, int64_t)
    int64_t atomic_add(int64_t*, int64_t)  # returns the old value
    bint atomic_swap_if(int64_t*, int64_t, int64_t)

cdef enum:
    MAX_SLOTS = 256

# `slot` is below `n_threads` and no two running tasks share one: use it to pick scratch memory.
ctypedef void (*Task)(void* context, int64_t index, int slot) noexcept nogil

# Runs task(context, 0 .. n_tasks - 1), the caller included. Between tasks it raises on Ctrl-C,
# so keep each well under a second. Called from inside a task, it is a plain loop and never raises.
cdef int parallel_for(Task task, void* context, int64_t n_tasks, int n_threads) except -1 nogil
# Wait a moment, now and then offering the core to a neighbour. True when it did.
cdef bint spin(int64_t* spins) noexcept nogil
