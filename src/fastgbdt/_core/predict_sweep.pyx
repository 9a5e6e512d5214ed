"""Sends one row through 64 small trees to an instruction, by trying every split of each.

A row's values become bytes: their ranks among the thresholds. Each tree holds the first leaf that
the row can still reach, which moves to `middle` at a split that starts there and sends it right.
"""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastgbdt._core.grid cimport rank_values
from fastgbdt._core.predict_data cimport cell, finish_task, start_task, value_at
from fastgbdt._core.predict_plan cimport Column, Layout, PlannedTree, Split

cdef enum:
    RANKS_A_KEY = 254  # a column with more thresholds has several keys
    MISSING = 255
    MISSING_LEFT = 128


cdef void read_keys(const Layout* layout, const Job* job, int64_t row,
                    uint8_t* keys) noexcept nogil:
    cdef const Column* column
    cdef int64_t c, above
    cdef uint32_t rank
    cdef double x
    for c in range(layout.n_columns):
        column = &layout.columns[c]
        x = value_at(&job.rows, row, column.feature)
        rank_values(column.grid, column.thresholds, &x, 1, &rank)
        above = 0
        while above < column.n_thresholds:
            keys[0] = min(max(rank - above, 0), <int64_t>RANKS_A_KEY) if x == x else MISSING
            keys, above = keys + 1, above + RANKS_A_KEY


cdef inline void climb(const Rung* rungs, int64_t n, const uint8_t* keys,
                       uint8_t* out) noexcept nogil:
    """Where missing goes left, keys and limits are one higher, which wraps MISSING round to 0."""
    cdef uint8_t[ABREAST] found, leaves
    cdef uint8_t key, middle
    cdef int64_t i, t
    for t in range(ABREAST):
        leaves[t] = 0
    for i in range(n):
        look_up_bytes(keys, rungs[i].key, found)
        look_up_bytes(keys, &rungs[i].key[64], &found[64])
        for t in range(ABREAST):
            key, middle = found[t] + (rungs[i].key[t] >= MISSING_LEFT), rungs[i].middle[t]
            if (key > rungs[i].limit[t]) & (leaves[t] == rungs[i].first[t]):
                leaves[t] = middle
    for t in range(ABREAST):
        out[t] = leaves[t]


cdef inline void add_leaves(const Seat* seats, int64_t n, const uint8_t* leaves, int64_t width,
                            int64_t lane, double* score) noexcept nogil:
    cdef double total = score[0]
    cdef int64_t i
    for i in range(n):
        total += seats[i].leaf_values[leaves[seats[i].place] * width + lane]
    score[0] = total


cdef class Sweeper:
    cdef bint prepare(self, Plan plan) except -1:
        """For a plan without sets. False if it has too many keys."""
        cdef const Layout* layout = &plan.layout
        self.plan, self.memory = plan, Arena()
        cdef uint8_t* keys = <uint8_t*>self.memory.take(2, layout.n_questions + 1)
        cdef uint8_t* limits = keys + layout.n_questions
        cdef const Column* column
        cdef int64_t c, i, t, n_keys = 0
        cdef bint left
        for c in range(layout.n_columns):
            column = &layout.columns[c]
            for i in range(column.n_cuts):
                t, left = column.first_question + i, not column.cuts[i].missing_right
                keys[t] = n_keys + column.cuts[i].rank // RANKS_A_KEY + left * MISSING_LEFT
                limits[t] = column.cuts[i].rank % RANKS_A_KEY + left
            n_keys += (column.n_thresholds + RANKS_A_KEY - 1) // RANKS_A_KEY
        if n_keys > MOST_KEYS:
            return False
        self.seat_trees()
        cdef Rung* rung
        cdef Split split
        for t in range(layout.n_trees):
            rung, c = self.rungs, self.seats[t].place % ABREAST
            for i in range(self.seats[t].place // ABREAST):
                rung += self.n_rungs[i]
            for i in range(layout.trees[t].n_leaves - 1):
                split = layout.trees[t].splits[i]
                rung[i].key[c], rung[i].limit[c] = keys[split.question], limits[split.question]
                rung[i].first[c], rung[i].middle[c] = split.first, split.middle
        return True

    cdef int seat_trees(self) except -1:
        """A split that stays zeroed moves no row."""
        cdef const PlannedTree* trees = self.plan.layout.trees
        cdef int64_t t, size, place = 0, n_trees = self.plan.layout.n_trees
        cdef int32_t[MOST_LEAVES + 1] places
        self.seats = <Seat*>self.memory.take(n_trees, sizeof(Seat))
        self.n_rungs = <int64_t*>self.memory.zeros(n_trees // ABREAST + 1, sizeof(int64_t))
        memset(places, 0, sizeof(places))
        for t in range(n_trees):
            places[trees[t].n_leaves] += 1
        for size in range(MOST_LEAVES, 0, -1):
            places[size], place = place, place + places[size]
        for t in range(n_trees):
            size, place = trees[t].n_leaves, places[trees[t].n_leaves]
            self.seats[t], places[size] = Seat(trees[t].leaf_values, place), place + 1
            if place % ABREAST == 0:
                self.n_rungs[place // ABREAST] = size - 1
                self.total_rungs += size - 1
        self.rungs = <Rung*>self.memory.zeros(self.total_rungs + 1, sizeof(Rung))
        return 0

    cdef void run(self, const Job* job) noexcept nogil:
        cdef const Layout* layout = &self.plan.layout
        cdef const Rung* rungs
        cdef uint8_t[MOST_KEYS] keys
        cdef uint8_t[MOST_TREES] leaves
        cdef int64_t row, i, k, lane, n_rounds = layout.n_trees // job.trees.per_round
        start_task(job, 0, job.output.n_rows)
        for row in range(job.output.n_rows):
            read_keys(layout, job, row, keys)
            rungs = self.rungs
            for i in range((layout.n_trees + ABREAST - 1) // ABREAST):
                climb(rungs, self.n_rungs[i], keys, &leaves[i * ABREAST])
                rungs += self.n_rungs[i]
            for k in range(job.output.n_columns):
                lane = k if job.trees.leaf_width > 1 else 0
                add_leaves(self.seats + (k - lane) * n_rounds, n_rounds, leaves,
                           layout.padded_width, lane, <double*>cell(&job.output, row, k))
        finish_task(job, 0, job.output.n_rows)
