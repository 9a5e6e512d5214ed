"""Each thread expands buds of its own, and takes another's when it runs out. None waits for a step.

The crew only works ahead: which buds it reaches, and in what order, never changes the tree.
"""

from fastgbdt._core.expansion cimport children_can_split, expand, expansion_work, sprout
from fastgbdt._core.growing cimport Bud, Growth, larger_child, promise, smaller_child
from fastgbdt._core.heap cimport entries, pop, pop_last, push
from fastgbdt._core.machine cimport bits_double, double_bits
from fastgbdt._core.pool cimport (
    atomic_add, atomic_read, atomic_swap_if, atomic_write, parallel_for, spin,
)
from fastgbdt._core.workspace cimport Hand

cdef enum:  # in cells
    LEAST_WORK = 60_000          # for each thread, to repay starting
    WORK_WORTH_SHARING = 300_000  # a lone bud with more is left for all threads together
    MOST_WORK = 200_000_000      # for one thread, so that Ctrl-C need not wait
    MOST_CELLS = 20_000          # a thread, in a histogram; wider tables divide well by columns

cdef enum:
    LEAST_HISTOGRAMS = 4  # for each thread, within half of the budget

cdef struct Crew:
    Workspace* space
    int64_t most_buds
    char[64] padding
    int64_t n_open     # buds that wait or are being expanded
    int64_t buds_left  # 0 or less ends the run
    char[64] more_padding


cdef inline void lock(Hand* hand) noexcept nogil:
    cdef int64_t spins = 0
    while not atomic_swap_if(&hand.lock, 0, 1):
        spin(&spins)


cdef inline void unlock(Hand* hand) noexcept nogil:
    cdef double top = max(entries(&hand.waiting)[0].priority, 1e-300) if hand.waiting.size else 0
    atomic_write(&hand.top, double_bits(top))
    atomic_write(&hand.lock, 0)


cdef inline bint is_open(const Growth* growth, const Bud* bud) noexcept nogil:
    """Under a limit on leaves, a last split uses up a leaf, though it needs no work."""
    return bud.split.gain > 0 and not bud.left and (growth.rules.max_leaves
                                                    or children_can_split(growth, bud))


cdef void offer(Growth* growth, Hand* hand, Bud* bud) noexcept nogil:
    """Without a limit on leaves, the deepest and then the largest stays in its thread's cache."""
    cdef double priority = bud.depth + 1 - 1.0 / bud.count
    if growth.rules.max_leaves:
        priority = promise(bud)
    if not push(&hand.waiting, priority, bud):
        growth.out_of_memory = True


cdef Bud* take(Crew* crew, Hand* own) noexcept nogil:
    """The fewer splits are left, the more the best bud counts over the nearest."""
    cdef Hand* chosen = own
    cdef Hand* other
    cdef bint best_first = own.growth.rules.max_leaves > 0
    cdef double top, best = bits_double(atomic_read(&own.top))
    cdef int i, n_hands = own.growth.n_hands
    cdef Bud* bud = NULL
    if best_first:
        best *= 1 + <double>atomic_read(&crew.buds_left) / crew.most_buds
    for i in range(1, n_hands if best_first or not best else 1):
        other = &crew.space.hands[(own.slot + i) % n_hands]
        top = bits_double(atomic_read(&other.top))
        if top > best:
            chosen, best = other, top
    if best:
        lock(chosen)
        if chosen.waiting.size:
            bud = pop(&chosen.waiting) if best_first or chosen == own else pop_last(&chosen.waiting)
        unlock(chosen)
    return bud


cdef bint grow_from(Crew* crew, Hand* hand, Bud* bud) noexcept nogil:
    """Returns whether a child takes the bud's place among the open ones."""
    if not sprout(hand, bud) or not children_can_split(hand.growth, bud):
        return False
    expand(hand, &bud, 1)
    cdef bint opens_larger = is_open(hand.growth, larger_child(bud))
    cdef bint opens_smaller = is_open(hand.growth, smaller_child(bud))
    if opens_larger and opens_smaller:  # counted first, or a quick taker could bring it to zero
        atomic_add(&crew.n_open, 1)
    lock(hand)
    if opens_larger:
        offer(hand.growth, hand, larger_child(bud))
    if opens_smaller:
        offer(hand.growth, hand, smaller_child(bud))
    unlock(hand)
    return opens_larger or opens_smaller


cdef void work_task(void* context, int64_t index, int slot) noexcept nogil:
    cdef Crew* crew = <Crew*>context
    cdef Hand* hand = &crew.space.hands[slot]
    cdef Growth alone = crew.space.growth
    cdef int64_t spins = 0, most_histograms = hand.most_histograms
    cdef double work, total = 0
    cdef Bud* bud
    hand.most_histograms = most_histograms // (2 * alone.n_hands)
    hand.growth, alone.n_threads, alone.scratch = &alone, 1, alone.scratch + slot
    while atomic_read(&crew.n_open) and atomic_read(&crew.buds_left) > 0:
        bud = take(crew, hand)
        if not bud:
            spin(&spins)
            continue
        work = expansion_work(&alone, bud) * children_can_split(&alone, bud)
        total += work
        if (total > MOST_WORK or (work > WORK_WORTH_SHARING and atomic_read(&crew.n_open) == 1)
                or atomic_add(&crew.buds_left, -1) <= 0):
            break
        if not grow_from(crew, hand, bud):
            atomic_add(&crew.n_open, -1)
        if alone.out_of_memory:
            crew.space.growth.out_of_memory = True
            break
    atomic_write(&crew.buds_left, 0)
    hand.growth, hand.most_histograms = &crew.space.growth, most_histograms


cdef bint suits_crew(const Workspace* space, int64_t splits_left) noexcept nogil:
    cdef const Growth* growth = &space.growth
    cdef int64_t i, n_open = 0, n_rows = 0, most_rows = 0, n_threads = growth.n_threads
    cdef const Bud* bud
    cdef double work = 0
    if (n_threads == 1 or growth.peers or splits_left < 3 * n_threads
            or growth.table.n_cells > MOST_CELLS * n_threads
            or space.hands.most_histograms < 2 * LEAST_HISTOGRAMS * n_threads):
        return False
    for i in range(min(space.frontier.size, 8 * n_threads)):
        bud = entries(&space.frontier)[i].bud
        if not bud.left and children_can_split(growth, bud):
            n_open, n_rows, most_rows = n_open + 1, n_rows + bud.count, max(most_rows, bud.count)
            work += expansion_work(growth, bud) * min(growth.rules.max_depth - bud.depth - 1, 8)
    return (n_open >= n_threads and most_rows * n_threads <= 2 * n_rows
            and work >= LEAST_WORK * n_threads)


cdef int run_crew(Workspace* space, int64_t most_buds) except -1 nogil:
    cdef Growth* growth = &space.growth
    cdef Crew crew
    cdef Bud* bud
    cdef int64_t i, slot
    crew.space, crew.most_buds, crew.buds_left, crew.n_open = space, most_buds, most_buds, 0
    for slot in range(growth.n_hands):
        space.hands[slot].waiting.size = 0
    for i in range(space.frontier.size):
        bud = entries(&space.frontier)[i].bud
        if is_open(growth, bud):  # to the thread that a step would have given it
            slot = (2 * bud.position + bud.count) * growth.n_threads // (2 * growth.n_sampled)
            offer(growth, &space.hands[slot], bud)
            crew.n_open += 1
    for slot in range(growth.n_hands):
        unlock(&space.hands[slot])
    return 0 if growth.out_of_memory else parallel_for(work_task, &crew, growth.n_threads,
                                                       growth.n_threads)
