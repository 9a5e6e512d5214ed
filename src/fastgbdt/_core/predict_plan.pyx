"""Builds the plans that predict_plan.pxd describes."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, nextafterf
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from fastgbdt._core.grid cimport CELLS_PER_THRESHOLD, PADDED, fit_grid
from fastgbdt._core.hashing cimport mix
from fastgbdt._core.machine cimport trailing_zeros
from fastgbdt._core.predict_masks cimport DOUBLES
from fastgbdt._core.sorting cimport Item, key_of, sort_items, value_of
from fastgbdt._core.tree cimport LEAF, Node

cdef struct Question:  # sorts by `column`, then by `order`
    uint64_t order  # the threshold's key, or the set's size and place
    uint32_t column  # twice the feature, plus one for a set
    uint16_t missing_right
    uint16_t number  # in order of first use

cdef struct Visit:  # a node met on the way through a tree, level by level
    int32_t node
    int32_t left  # its left child's visit, or 0 at a leaf
    int32_t first_leaf
    int32_t n_leaves


cdef class Arena:
    """Memory that lives as long as this object. Each piece starts on a cache line."""

    def __dealloc__(self):
        cdef void** piece
        while self.latest != NULL:
            piece, self.latest = self.latest, <void**>self.latest[0]
            PyMem_Free(piece)

    cdef void* take(self, int64_t count, int64_t size) except NULL:
        cdef void** piece = <void**>PyMem_Malloc(count * size + 64)
        if piece == NULL:
            raise MemoryError(f"Prediction could not get {count * size} bytes.")
        piece[0], self.latest = self.latest, piece
        return <void*>((<uintptr_t>piece // 64 + 1) * 64)

    cdef void* zeros(self, int64_t count, int64_t size) except NULL:
        return memset(self.take(count, size), 0, count * size)


cdef class Plan:
    def __cinit__(self):
        self.memory = Arena()


cdef inline Question question_at(const Node* node, const uint32_t* set_words) noexcept:
    cdef Question question
    question.column = 2U * node.feature + (node.set_size != 0)
    question.missing_right = not node.missing_left
    if node.set_size == 1:  # few levels make few sets, so equal ones are worth finding
        question.order = 1ULL << 32 | set_words[node.set_start]
    elif node.set_size:
        question.order = <uint64_t>node.set_size << 32 | <uint32_t>node.set_start
    else:
        question.order = key_of(node.threshold)
    return question


cdef void sort_questions(const Question* questions, Item* items, int64_t n) noexcept:
    """Each item's payload becomes a question's number. `items` has room for 2 * n."""
    cdef int64_t i, first = 0
    for i in range(n):
        items[i] = Item(questions[i].column, i)
    sort_items(items, items + n, n)
    for i in range(n):
        items[i].key = questions[items[i].payload].order
        if i == n - 1 or items[i + 1].key != questions[items[i].payload].column:
            sort_items(items + first, items + n, i + 1 - first)
            first = i + 1


@cython.final
cdef class Planner:
    """Takes trees until a plan's questions run out, then lays the questions out by column."""

    cdef const Trees* trees
    cdef Arena scratch
    cdef Plan plan
    cdef Layout* layout
    cdef Question* questions
    cdef Item* items
    cdef uint16_t* slots  # a hash table of question numbers, plus one
    cdef uint64_t slot_mask
    cdef Visit* visits
    cdef PlannedTree next_tree  # its pointers run through memory that all plans share
    cdef Arena tree_memory
    cdef int64_t padded_width

    cdef int prepare(self, const Trees* trees) except -1:
        cdef int64_t n_nodes = trees.start[trees.n_trees] - trees.start[0]
        cdef int64_t n_leaves = (n_nodes + trees.n_trees) // 2
        cdef int64_t n_questions = min(n_leaves, <int64_t>MAX_QUESTIONS)
        self.trees, self.scratch, self.tree_memory = trees, Arena(), Arena()
        self.padded_width = (trees.leaf_width + DOUBLES - 1) // DOUBLES * DOUBLES
        if trees.leaf_width == 1:
            self.padded_width = 1
        self.slot_mask = 63
        while self.slot_mask < <uint64_t>(4 * n_questions):
            self.slot_mask += self.slot_mask + 1
        self.slots = <uint16_t*>self.scratch.take(self.slot_mask + 1, sizeof(uint16_t))
        self.questions = <Question*>self.scratch.take(2 * n_questions, sizeof(Question))
        self.items = <Item*>self.scratch.take(2 * n_questions, sizeof(Item))
        self.visits = <Visit*>self.scratch.take(min(n_nodes, MAX_TREE_NODES), sizeof(Visit))
        self.next_tree.splits = <Split*>self.tree_memory.take(n_leaves, sizeof(Split))
        self.next_tree.leaf_nodes = <int32_t*>self.tree_memory.take(n_leaves, sizeof(int32_t))
        self.next_tree.leaf_values = <double*>self.tree_memory.take(n_leaves, 8 * self.padded_width)
        return 0

    cdef Plan plan_from(self, int64_t first):
        """`first` counts trees by output, then by round."""
        cdef const Trees* trees = self.trees
        cdef int64_t place, tree, most_added, n_rounds = trees.n_trees // trees.per_round
        self.plan = Plan()
        self.plan.tree_memory = self.tree_memory
        self.layout = &self.plan.layout
        self.layout.padded_width = self.padded_width
        self.layout.trees = <PlannedTree*>self.take(trees.n_trees - first, sizeof(PlannedTree))
        memset(self.slots, 0, (self.slot_mask + 1) * sizeof(uint16_t))
        for place in range(first, trees.n_trees):
            tree = place % n_rounds * trees.per_round + place // n_rounds
            most_added = (trees.start[tree + 1] - trees.start[tree]) // 2
            if self.layout.n_questions + most_added > MAX_QUESTIONS:
                break
            self.add_tree(tree)
        self.add_columns(self.sorted_questions())
        return self.plan

    cdef void* take(self, int64_t count, int64_t size) except NULL:
        return self.plan.memory.take(count, size)

    cdef inline uint16_t number_of(self, const Node* node) noexcept:
        cdef Question question = question_at(node, self.trees.set_words)
        cdef const Question* known
        cdef uint64_t slot = mix(question.order, 2ULL * question.column + question.missing_right)
        while self.slots[slot & self.slot_mask]:
            known = &self.questions[self.slots[slot & self.slot_mask] - 1]
            if (known.order == question.order and known.column == question.column
                    and known.missing_right == question.missing_right):
                return known.number
            slot += 1
        question.number = self.layout.n_questions
        self.questions[question.number] = question
        self.layout.n_questions += 1
        self.slots[slot & self.slot_mask] = self.layout.n_questions
        return question.number

    cdef int64_t visit_nodes(self, const Node* root, int64_t n_nodes) except -1:
        """List the nodes that the root leads to, each with the number of leaves under it."""
        cdef Visit* visits = self.visits
        cdef int64_t i = 0, n = 1
        visits[0].node = visits[0].first_leaf = 0
        while i < n:
            visits[i].left, visits[i].n_leaves = 0, 1
            if root[visits[i].node].feature != LEAF:
                if n + 2 > n_nodes:
                    raise ValueError("A node of the forest has more than one parent.")
                visits[i].left = n
                visits[n].node = root[visits[i].node].left
                visits[n + 1].node = visits[n].node + 1
                n += 2
            i += 1
        for i in range(n - 1, -1, -1):
            if visits[i].left:
                visits[i].n_leaves = (
                    visits[visits[i].left].n_leaves + visits[visits[i].left + 1].n_leaves
                )
        return n

    cdef int add_tree(self, int64_t index) except -1:
        cdef const Trees* trees = self.trees
        cdef const Node* root = trees.nodes + trees.start[index]
        cdef PlannedTree* tree = &self.next_tree
        cdef Split* split = tree.splits
        cdef Visit* visit
        cdef const double* values
        cdef int64_t i, k, width = trees.leaf_width
        for i in range(self.visit_nodes(root, trees.start[index + 1] - trees.start[index])):
            visit = &self.visits[i]
            if visit.left:
                split.question = self.number_of(root + visit.node)
                split.first, split.end = visit.first_leaf, visit.first_leaf + visit.n_leaves
                split.middle = split.first + self.visits[visit.left].n_leaves
                self.visits[visit.left].first_leaf = split.first
                self.visits[visit.left + 1].first_leaf = split.middle
                split += 1
                continue
            tree.leaf_nodes[visit.first_leaf] = visit.node
            values = trees.values + (trees.start[index] + visit.node) * width
            for k in range(self.padded_width):
                tree.leaf_values[visit.first_leaf * self.padded_width + k] = (
                    values[k] if k < width else 0.0
                )
        tree.index, tree.first_output = index, index % trees.per_round
        tree.n_leaves = self.visits[0].n_leaves
        self.layout.trees[self.layout.n_trees] = tree[0]
        self.layout.n_trees += 1
        self.layout.n_splits += tree.n_leaves - 1
        self.layout.most_leaves = max(self.layout.most_leaves, tree.n_leaves)
        tree.splits = split
        tree.leaf_nodes += tree.n_leaves
        tree.leaf_values += tree.n_leaves * self.padded_width
        return 0

    cdef Question* sorted_questions(self) noexcept:
        """Sort the questions, and give the splits their new numbers."""
        cdef int64_t i, n = self.layout.n_questions
        cdef Question* questions = self.questions + n
        cdef uint16_t* new_number = self.slots
        cdef Split* splits = self.layout.trees[0].splits
        sort_questions(self.questions, self.items, n)
        for i in range(n):
            questions[i] = self.questions[self.items[i].payload]
            new_number[questions[i].number] = i
        for i in range(self.layout.n_splits):
            splits[i].question = new_number[splits[i].question]
        return questions

    cdef int add_columns(self, const Question* questions) except -1:
        cdef Layout* layout = self.layout
        cdef int64_t end, first = 0, n = layout.n_questions
        cdef Column* column = NULL
        cdef Cut* cuts = <Cut*>self.take(n, sizeof(Cut))
        cdef double* thresholds = <double*>self.take(PADDED * n, sizeof(double))
        cdef float* float_thresholds = <float*>self.take(PADDED * n, sizeof(float))
        cdef uint16_t* cells = <uint16_t*>self.take((CELLS_PER_THRESHOLD + 1) * n, sizeof(uint16_t))
        cdef int64_t n_used = 0
        layout.columns = <Column*>self.take(min(n, self.trees.n_features), sizeof(Column))
        while first < n:
            end = first + 1
            while end < n and questions[end].column == questions[first].column:
                end += 1
            if column == NULL or column.feature != questions[first].column // 2:
                column = &layout.columns[layout.n_columns]
                layout.n_columns += 1
                memset(column, 0, sizeof(Column))
                column.feature, column.first_question = questions[first].column // 2, first
            if questions[first].column % 2:
                self.add_sets(column, questions + first, end - first)
            else:
                column.n_cuts, column.cuts = end - first, cuts + first
                column.thresholds = thresholds + n_used
                column.float_thresholds = float_thresholds + n_used
                n_used += fill_cuts(column, questions + first, cells)
                cells += column.grid.n_cells + 1
                layout.most_thresholds = max(layout.most_thresholds, column.n_thresholds)
            first = end
        return 0

    cdef int add_sets(self, Column* column, const Question* questions, int64_t n) except -1:
        cdef int64_t i, first, size
        cdef SetGroup* group
        column.n_groups = (n + SETS_PER_GROUP - 1) // SETS_PER_GROUP
        column.groups = <SetGroup*>self.take(column.n_groups, sizeof(SetGroup))
        for i in range(column.n_groups):
            group, first = &column.groups[i], i * SETS_PER_GROUP
            size = min(n - first, <int64_t>SETS_PER_GROUP)
            group.last = 32 * (questions[first + size - 1].order >> 32) + 1  # the last is widest
            group.goes_right = <uint32_t*>self.take(group.last + 1, sizeof(uint32_t))
            fill_group(group, questions + first, size, self.trees.set_words)
        return 0


cdef int64_t fill_cuts(Column* column, const Question* questions, uint16_t* cells) noexcept:
    """Returns the number of thresholds written, padding included: at most PADDED for each cut."""
    cdef int64_t i, n = 0
    cdef double threshold
    cdef float rounded
    for i in range(column.n_cuts):
        n += i == 0 or questions[i].order != questions[i - 1].order
        column.thresholds[n - 1] = value_of(questions[i].order)
        column.cuts[i] = Cut(n - 1, -<uint32_t>questions[i].missing_right)
    column.n_thresholds = n
    fit_grid(&column.grid, column.thresholds, n, cells)
    cdef int64_t n_padded = n + 2 * column.grid.first_step
    for i in range(n_padded):
        threshold = column.thresholds[i] if i < n else INFINITY
        rounded = <float>threshold
        column.thresholds[i] = threshold
        column.rank_of_zero += threshold < 0
        column.float_thresholds[i] = (
            nextafterf(rounded, -INFINITY) if rounded > threshold else rounded
        )
    return n_padded


cdef void fill_group(SetGroup* group, const Question* questions, int64_t n,
                     const uint32_t* set_words) noexcept:
    cdef int64_t i, word, n_words
    cdef uint32_t left, place
    memset(group.goes_right, 0xFF, (group.last + 1) * sizeof(uint32_t))
    for i in range(n):
        n_words, place = questions[i].order >> 32, <uint32_t>questions[i].order
        group.goes_right[0] ^= <uint32_t>(not questions[i].missing_right) << i
        for word in range(n_words):
            left = place if n_words == 1 else set_words[place + word]
            while left:
                group.goes_right[1 + 32 * word + trailing_zeros(left)] ^= 1U << i
                left &= left - 1


cdef list make_plans(const Trees* trees):
    """Plans that together hold every tree. None of the trees may exceed MAX_TREE_NODES."""
    cdef Planner planner = Planner()
    cdef int64_t n_planned = 0
    plans = []
    planner.prepare(trees)
    while n_planned < trees.n_trees:
        plans.append(planner.plan_from(n_planned))
        n_planned += planner.layout.n_trees
    return plans
