"""A small thread pool. The caller works too, and never waits for a helper that has not started."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_detach(pthread_t)
    int pthread_atfork(void*, void*, void (*)() noexcept nogil)
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_signal(pthread_cond_t*)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "atomics.h" nogil:
    void cpu_relax()
    int CLOCK_MONOTONIC_COARSE
    int inside_task
    int64_t last_signal_check

cdef enum:
    MAX_TEAMS = 8  # callers beyond this many at once work alone
    SPINS_PER_YIELD = 64
    IDLE_NS = 300_000  # outlasts the Python between two kernel calls
    SIGNAL_CHECK_NS = 50_000_000
    # A team's gate holds the job's number, whether it may be joined, and the helpers inside.
    HELPERS_INSIDE = 0xFFFF
    OPEN = 0x10000
    NEXT_JOB = 0x20000

MAX_THREADS = MAX_SLOTS

cdef struct Share:  # a slot's own run of tasks, so that its data stays in its cache between jobs
    int64_t next
    int64_t end
    char[112] padding

cdef struct Helper:
    Team* team
    int slot
    int64_t asleep
    pthread_cond_t wake

cdef struct Team:
    int64_t gate
    Task task
    void* context
    int64_t n_slots
    char[96] padding
    Share[MAX_SLOTS] shares
    Helper[MAX_SLOTS] helpers
    int n_helpers
    pthread_mutex_t mutex

cdef Team* teams[MAX_TEAMS]
cdef int64_t team_taken[MAX_TEAMS]


cdef void forget_teams() noexcept nogil:
    """A forked child has none of the threads."""
    cdef int i
    for i in range(MAX_TEAMS):
        teams[i] = NULL
        team_taken[i] = 0


pthread_atfork(NULL, NULL, forget_teams)


cdef inline int64_t now(int clock) noexcept nogil:
    cdef timespec time
    clock_gettime(clock, &time)
    return <int64_t>time.tv_sec * 1_000_000_000 + time.tv_nsec


cdef bint spin(int64_t* spins) noexcept nogil:
    spins[0] += 1
    cpu_relax()
    if spins[0] % SPINS_PER_YIELD:
        return False
    sched_yield()
    return True


cdef inline int64_t claim(Team* team, int slot, int* emptied) noexcept nogil:
    """The next task of this slot's share, then of the others'; -1 when none is left."""
    cdef Share* share
    cdef int64_t index
    while emptied[0] < team.n_slots:
        share = &team.shares[(slot + emptied[0]) % team.n_slots]
        index = atomic_add(&share.next, 1)
        if index < share.end:
            return index
        emptied[0] += 1
    return -1


cdef int64_t join_next_job(Helper* helper, int64_t last_job) noexcept nogil:
    cdef Team* team = helper.team
    cdef int64_t gate, spins = 0, idle_since = now(CLOCK_MONOTONIC)
    while True:
        gate = atomic_read(&team.gate)
        if gate & OPEN and gate // NEXT_JOB != last_job and helper.slot < team.n_slots:
            if atomic_swap_if(&team.gate, gate, gate + 1):
                return gate // NEXT_JOB
        elif spin(&spins) and now(CLOCK_MONOTONIC) - idle_since > IDLE_NS:
            pthread_mutex_lock(&team.mutex)
            atomic_write(&helper.asleep, 1)
            if atomic_read(&team.gate) == gate:
                pthread_cond_wait(&helper.wake, &team.mutex)
            atomic_write(&helper.asleep, 0)
            pthread_mutex_unlock(&team.mutex)
            idle_since = now(CLOCK_MONOTONIC)


cdef void* help_forever(void* argument) noexcept nogil:
    global inside_task
    cdef Helper* helper = <Helper*>argument
    cdef Team* team = helper.team
    cdef int64_t index, job = -1
    cdef int emptied
    inside_task = True
    while True:
        job = join_next_job(helper, job)
        emptied = 0
        index = claim(team, helper.slot, &emptied)
        while index >= 0:
            team.task(team.context, index, helper.slot)
            index = claim(team, helper.slot, &emptied)
        atomic_add(&team.gate, -1)


cdef int take_team(int n_threads) noexcept nogil:
    """A free team, with as many of the wanted helpers as the system grants; -1 if none."""
    cdef int i
    cdef pthread_t thread
    cdef Helper* helper
    for i in range(MAX_TEAMS):
        if atomic_swap_if(&team_taken[i], 0, 1):
            break
    else:
        return -1
    if teams[i] == NULL:
        teams[i] = <Team*>calloc(1, sizeof(Team))
        if teams[i] == NULL:
            atomic_write(&team_taken[i], 0)
            return -1
        pthread_mutex_init(&teams[i].mutex, NULL)
    while teams[i].n_helpers < n_threads - 1:
        helper = &teams[i].helpers[teams[i].n_helpers]
        helper.team = teams[i]
        helper.slot = teams[i].n_helpers + 1
        pthread_cond_init(&helper.wake, NULL)
        if pthread_create(&thread, NULL, help_forever, helper):
            break
        pthread_detach(thread)
        teams[i].n_helpers += 1
    return i


cdef void open_job(Team* team, Task task, void* context, int64_t n_tasks,
                   int n_slots) noexcept nogil:
    cdef int slot
    team.task, team.context, team.n_slots = task, context, n_slots
    for slot in range(n_slots):
        team.shares[slot].next = n_tasks * slot // n_slots
        team.shares[slot].end = n_tasks * (slot + 1) // n_slots
    atomic_add(&team.gate, NEXT_JOB + OPEN)
    for slot in range(n_slots - 1):
        if atomic_read(&team.helpers[slot].asleep):
            pthread_mutex_lock(&team.mutex)
            pthread_cond_signal(&team.helpers[slot].wake)
            pthread_mutex_unlock(&team.mutex)


cdef void close_job(Team* team) noexcept nogil:
    cdef int64_t spins = 0
    atomic_add(&team.gate, -OPEN)
    while atomic_read(&team.gate) & HELPERS_INSIDE:
        spin(&spins)


cdef inline bint run_as_caller(Task task, void* context, int64_t index) noexcept nogil:
    """Run one task. True when it is time to look for Ctrl-C."""
    global inside_task
    inside_task = True
    task(context, index, 0)
    inside_task = False
    return now(CLOCK_MONOTONIC_COARSE) - last_signal_check > SIGNAL_CHECK_NS


cdef int check_signals() except -1 with gil:
    global last_signal_check
    last_signal_check = now(CLOCK_MONOTONIC_COARSE)
    return PyErr_CheckSignals()


cdef int lead(Team* team) except -1 nogil:
    cdef int slot, emptied = 0
    cdef int64_t index = claim(team, 0, &emptied)
    while index >= 0:
        if run_as_caller(team.task, team.context, index):
            with gil:
                try:
                    check_signals()
                except BaseException:
                    for slot in range(team.n_slots):
                        atomic_write(&team.shares[slot].next, team.shares[slot].end)
                    raise
        index = claim(team, 0, &emptied)
    return 0


cdef int parallel_for(Task task, void* context, int64_t n_tasks, int n_threads) except -1 nogil:
    cdef int64_t index
    if inside_task:
        for index in range(n_tasks):
            task(context, index, 0)
        return 0
    cdef int n_slots = <int>min(n_threads, n_tasks, <int>MAX_SLOTS)
    cdef int taken = take_team(n_slots) if n_slots > 1 else -1
    if taken < 0:
        for index in range(n_tasks):
            if run_as_caller(task, context, index):
                check_signals()
        return 0
    cdef Team* team = teams[taken]
    open_job(team, task, context, n_tasks, min(n_slots, team.n_helpers + 1))
    try:
        lead(team)
    finally:
        close_job(team)
        atomic_write(&team_taken[taken], 0)
    return 0
