"""Grows one tree, depth-wise or best-first, under either split method.

Several nodes are expanded at once, by all threads in a step or by a crew (crew.pyx). Best-first
growth may so expand a node that it never keeps; the tree is the same as if it had not.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from fastgbdt._core.crew cimport run_crew, suits_crew
from fastgbdt._core.expansion cimport (
    MOST_BATCH, children_can_split, expand, expansion_work, plant, sprout,
)
from fastgbdt._core.growing cimport Bud, Growth, promise
from fastgbdt._core.heap cimport entries, pop, push
from fastgbdt._core.machine cimport prefetch

cdef enum:
    STEP_WORK = 200_000  # cells a thread should have in a step, to dwarf the hand-over


cdef void add_to_frontier(Workspace* space, Bud* bud) noexcept nogil:
    """Without a limit on leaves, any order gives the same tree: deepest first saves memory."""
    cdef double priority = promise(bud)
    if not space.growth.rules.max_leaves:
        priority = INFINITY if bud.left else bud.depth
    if bud.split.gain and not push(&space.frontier, priority, bud):
        space.growth.out_of_memory = True


cdef void add_to_batch(Bud** batch, int place, Bud* bud) noexcept nogil:
    """From left to right, so that a bud tends to go to the thread that has its parent in cache."""
    while place and batch[place - 1].position > bud.position:
        batch[place] = batch[place - 1]
        place -= 1
    batch[place] = bud


cdef int step_together(Workspace* space, int64_t most_buds, bint is_last) except -1 nogil:
    """Give children to the first bud of the frontier and, if it is little work, the next few."""
    cdef Growth* growth = &space.growth
    cdef Bud* taken[MOST_BATCH]
    cdef Bud* batch[MOST_BATCH]
    cdef Bud* bud
    cdef int i, n_taken = 0, n_batched = 0
    cdef double work = 0, enough = STEP_WORK * growth.n_threads * (growth.n_threads > 1)
    if growth.peers:  # a step costs a round trip, and all machines must take the same buds
        enough = INFINITY
    most_buds = min(most_buds, <int64_t>MOST_BATCH, space.hands.most_histograms // 2)
    while space.frontier.size and n_taken < most_buds and work <= enough:
        bud = taken[n_taken] = pop(&space.frontier)
        n_taken += 1
        if bud.left:
            continue
        if not sprout(space.hands, bud):
            return 0
        if not is_last and children_can_split(growth, bud):
            add_to_batch(batch, n_batched, bud)
            n_batched, work = n_batched + 1, work + expansion_work(growth, bud)
    if n_batched:
        expand(space.hands, batch, n_batched)
    for i in range(n_taken):
        add_to_frontier(space, taken[i])
    return 0


cdef void fetch_buds(const Workspace* space) noexcept nogil:
    """From the other threads' caches all at once, before they are visited one by one."""
    cdef int64_t slot, i
    cdef const Bud* bud
    for slot in range(1, space.growth.n_hands):
        for i in range(space.hands[slot].n_buds):
            bud = (<Bud**>space.hands[slot].buds.data)[i]
            prefetch(bud)
            prefetch(&bud.chance)
            prefetch(&bud.split)
            prefetch(bud + 1)


cdef int grow(Workspace* space) except -1 nogil:
    cdef int64_t splits_left = (space.growth.rules.max_leaves or 1LL << 40) - 1
    cdef bint crew_has_run = False  # since the last step; it may stop at a bud that needs one
    cdef Bud* bud
    space.frontier.size = 0
    plant(space)
    if not space.growth.out_of_memory:
        add_to_frontier(space, space.root)
    while space.frontier.size and splits_left and not space.growth.out_of_memory:
        bud = entries(&space.frontier)[0].bud
        if bud.left:
            pop(&space.frontier)
            bud.kept, splits_left = True, splits_left - 1
            add_to_frontier(space, bud.left)
            add_to_frontier(space, bud.right)
        elif not children_can_split(&space.growth, bud):
            sprout(space.hands, bud)
        elif not crew_has_run and suits_crew(space, splits_left):
            crew_has_run = True
            run_crew(space, splits_left - 1)
            fetch_buds(space)
        else:
            # The best third of the splits still to make are seldom overtaken by later ones.
            step_together(space, 1 + splits_left // 3, splits_left == 1)
            crew_has_run = False
    return 0
