"""Runs a plan over the rows, a block for each task."""

from libc.stdint cimport int64_t, uint16_t, uint32_t

from fastgbdt._core.arrays cimport address
from fastgbdt._core.pool cimport parallel_for
from fastgbdt._core.predict_answers cimport TILE_COLUMNS, TILE_STRIDE, Block, answer_questions
from fastgbdt._core.predict_data cimport Rows, finish_task, start_task
from fastgbdt._core.predict_leaves cimport TREES_AT_ONCE, Tally, add_leaf_values, write_leaves
from fastgbdt._core.predict_masks cimport BLOCK_ROWS, Mask
from fastgbdt._core.predict_plan cimport SETS_PER_GROUP, Arena

import numpy as np

cdef struct Worker:
    const Job* job
    Block block
    Tally tally
    char[64] padding  # keeps threads off each other's cache lines


cdef void run_block(void* context, int64_t index, int slot) noexcept nogil:
    cdef Worker* worker = <Worker*>context + slot
    cdef const Job* job = worker.job
    cdef int64_t first_row = index * BLOCK_ROWS
    worker.block.first_row = worker.tally.first_row = first_row
    worker.block.n_rows = worker.tally.n_rows = min(job.output.n_rows - first_row, BLOCK_ROWS)
    answer_questions(&worker.block, &job.rows)
    start_task(job, first_row, worker.block.n_rows)
    if job.leaf_size:
        write_leaves(job, worker.block.layout, &worker.tally)
    else:
        add_leaf_values(job, worker.block.layout, &worker.tally)
    finish_task(job, first_row, worker.block.n_rows)


cdef int equip(Worker* worker, const Job* job, const Layout* layout, Arena memory) except -1:
    cdef Block* block = &worker.block
    cdef Tally* tally = &worker.tally
    worker.job, block.layout = job, layout
    block.answers = <Mask*>memory.take(layout.n_questions + SETS_PER_GROUP, sizeof(Mask))
    block.bins = <Mask*>memory.zeros(layout.most_thresholds + 2, sizeof(Mask))
    block.tile = memory.take(TILE_COLUMNS * TILE_STRIDE, sizeof(double))
    tally.answers = block.answers
    tally.reached = <Mask*>memory.take(layout.most_leaves + 8, sizeof(Mask))
    tally.leaves = <uint32_t*>memory.take(TREES_AT_ONCE * BLOCK_ROWS, sizeof(uint32_t))
    tally.sums = <double*>memory.zeros(BLOCK_ROWS * layout.padded_width, sizeof(double))
    return 0


cdef object equip_for_sparse(Worker* workers, int n_workers, Arena memory):
    """Returns an array that the workers point into."""
    cdef const Rows* rows = &workers.job.rows
    cdef const Layout* layout = workers.block.layout
    cdef int64_t i, end, most_entries = 0
    cdef Block* block
    buckets = np.zeros(rows.values.n_columns, np.uint16)  # pages never written cost nothing
    cdef uint16_t* bucket_of = <uint16_t*>address(buckets)
    for i in range(layout.n_columns):
        bucket_of[layout.columns[i].feature] = i + 1
    for i in range(0, rows.values.n_rows, BLOCK_ROWS):
        end = min(i + BLOCK_ROWS, rows.values.n_rows)
        most_entries = max(most_entries, rows.row_start[end] - rows.row_start[i])
    for i in range(n_workers):
        block = &workers[i].block
        block.bucket_of = bucket_of
        block.bucket_end = <int64_t*>memory.take(layout.n_columns + 1, sizeof(int64_t))
        block.entry_values = <double*>memory.take(most_entries, sizeof(double))
        block.entry_rows = <uint16_t*>memory.take(most_entries, sizeof(uint16_t))
    return buckets


cdef int run_plan(const Job* job, const Layout* layout, int n_threads) except -1:
    cdef int64_t n_blocks = (job.output.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS
    cdef int slot, n_workers = min(n_threads, n_blocks)
    cdef Arena memory = Arena()
    cdef Worker* workers = <Worker*>memory.take(n_workers, sizeof(Worker))
    for slot in range(n_workers):
        equip(workers + slot, job, layout, memory)
    _held = equip_for_sparse(workers, n_workers, memory) if job.rows.row_start != NULL else None
    with nogil:
        parallel_for(run_block, workers, n_blocks, n_workers)
    return 0
