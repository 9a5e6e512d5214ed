"""NDCG, and LambdaRank's pairwise derivatives of it."""

from libc.math cimport fabs
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastgbdt._core.elementary cimport LOG2_E, exp_, exp_in_range, log_
from fastgbdt._core.lanes cimport lane_sum
from fastgbdt._core.pool cimport parallel_for

import numpy as np

cdef enum:
    WIDTH = 8
    RUN = 128  # up to this many rows, counting ranks in vectors beats merging
    ROWS_PER_TASK = 512

cdef double CLOSE = 0.01  # a pair counts for more the closer its scores are, down to this gap
cdef double LOWEST_EXPONENT = -300  # a product of two such odds is still a normal number

cdef struct Block:  # WIDTH neighbouring ranks of one query; spare lanes have no weight
    double[WIDTH] score, odds, gain, discount, weight, residual, curvature

cdef struct Ranking:  # rows by falling key
    double* key
    int64_t* row

cdef struct Job:
    const int64_t* query_start
    const int64_t* task_start  # each task's first query
    const int64_t* worst_first  # each query's rows by rising relevance
    const double* gain
    const double* weight  # relative to the query's mean
    const double* query_weight
    const double* ideal_dcg  # per query: at `ndcg_at`, then at `depth`
    const double* discount
    const double* score
    double* residual  # NULL when only NDCG is wanted
    double* curvature
    double* ndcg
    int64_t ndcg_at, depth, longest
    double* keys  # per slot: two rankings, and a query's blocks
    int64_t* rows
    Block* blocks


cdef inline void sort_run(Ranking source, Ranking sorted, int64_t first,
                          int64_t end) noexcept nogil:
    cdef int64_t i, j, position
    cdef double key
    for i in range(first, end):
        key, position = source.key[i], first
        for j in range(first, end):
            position += (source.key[j] > key) | ((source.key[j] == key) & (j < i))
        sorted.key[position], sorted.row[position] = key, source.row[i]


cdef inline void merge(Ranking source, Ranking merged, int64_t first, int64_t middle,
                       int64_t end) noexcept nogil:
    cdef int64_t left = first, right = middle, position, taken, from_right
    for position in range(first, end):
        if left == middle or right == end:
            from_right = left == middle
        else:
            from_right = source.key[right] > source.key[left]
        taken = left + from_right * (right - left)
        merged.key[position], merged.row[position] = source.key[taken], source.row[taken]
        left += 1 - from_right
        right += from_right


cdef Ranking sort(Ranking source, Ranking spare, int64_t n) noexcept nogil:
    """A stable sort of keys that are not NaN. The result lies in one of the two arguments."""
    cdef int64_t part, first, run = RUN
    for part in range((n + RUN - 1) // RUN):
        sort_run(source, spare, part * RUN, min(n, (part + 1) * RUN))
    while run < n:
        source, spare = spare, source
        for part in range((n + 2 * run - 1) // (2 * run)):
            first = 2 * run * part
            merge(source, spare, first, min(n, first + run), min(n, first + 2 * run))
        run *= 2
    return spare


cdef double dcg(Job* job, Ranking ranking, int64_t n) noexcept nogil:
    """Rows that tie share their ranks' discounts, so their order does not matter."""
    cdef double gains, discounts, total = 0
    cdef int64_t first, end = 0
    while end < min(n, job.ndcg_at):
        first, gains, discounts = end, 0, 0
        while end < n and ranking.key[end] == ranking.key[first]:
            gains += job.gain[ranking.row[end]]
            discounts += job.discount[end] if end < job.ndcg_at else 0.
            end += 1
        total += gains * discounts / (end - first)
    return total


cdef void fill_blocks(Job* job, Ranking ranking, int64_t n, double ideal_dcg,
                      Block* blocks) noexcept nogil:
    cdef int64_t rank, lane, n_blocks = (n + WIDTH - 1) // WIDTH
    cdef double best = ranking.key[0], scale = 1 / ideal_dcg
    cdef Block* block
    memset(blocks, 0, n_blocks * sizeof(Block))
    for rank in range(n):
        block, lane = &blocks[rank // WIDTH], rank % WIDTH
        block.score[lane] = max(ranking.key[rank] - best, LOWEST_EXPONENT)
        block.gain[lane] = job.gain[ranking.row[rank]] * scale
        block.discount[lane] = job.discount[rank]
        block.weight[lane] = job.weight[ranking.row[rank]]
    for rank in range(n_blocks):
        block = &blocks[rank]
        for lane in range(WIDTH):
            block.odds[lane] = exp_in_range(block.score[lane])


cdef double add_pairs(Block* blocks, int64_t n, int64_t upper, double close) noexcept nogil:
    """Pair one rank with each below it, and return the total force. A row's derivatives leave
    out its own weight."""
    cdef Block* own = &blocks[upper // WIDTH]
    cdef int64_t index, lane = upper % WIDTH
    cdef double score = own.score[lane], odds = own.odds[lane], gain = own.gain[lane]
    cdef double discount = own.discount[lane], weight = own.weight[lane]
    cdef double gap, both, stake, pull, bend, other_odds, other_weight
    cdef double[WIDTH] pulls, bends, forces
    cdef Block* block
    for lane in range(WIDTH):
        pulls[lane], bends[lane], forces[lane] = 0, 0, 0
    for index in range((upper + 1) // WIDTH, (n + WIDTH - 1) // WIDTH):
        block = &blocks[index]
        for lane in range(WIDTH):
            other_odds, other_weight = block.odds[lane], block.weight[lane]
            gap, both = gain - block.gain[lane], odds + other_odds
            # What a swap would change in NDCG; zero for lanes that are not below `upper`.
            stake = gap * max(discount - block.discount[lane], 0.)
            stake /= (close + fabs(score - block.score[lane])) * both * both
            pull = stake * both * (other_odds if gap > 0 else odds)
            bend = fabs(stake) * odds * other_odds
            block.residual[lane] -= pull * weight
            block.curvature[lane] += bend * weight
            pulls[lane] += pull * other_weight
            bends[lane] += bend * other_weight
            forces[lane] += fabs(pull) * other_weight
    own.residual[upper % WIDTH] += lane_sum(pulls, WIDTH)
    own.curvature[upper % WIDTH] += lane_sum(bends, WIDTH)
    return 2 * weight * lane_sum(forces, WIDTH)


cdef void write_derivatives(Job* job, Ranking ranking, int64_t n, const Block* blocks,
                            double scale) noexcept nogil:
    """Rows of one score and relevance share their derivatives, as their order is arbitrary."""
    cdef double residual, curvature, share
    cdef int64_t rank, row, first, end = 0
    while end < n:
        first, residual, curvature = end, 0, 0
        while (end < n and ranking.key[end] == ranking.key[first]
               and job.gain[ranking.row[end]] == job.gain[ranking.row[first]]):
            residual += blocks[end // WIDTH].residual[end % WIDTH]
            curvature += blocks[end // WIDTH].curvature[end % WIDTH]
            end += 1
        share = scale / (end - first)
        for rank in range(first, end):
            row = ranking.row[rank]
            job.residual[row] = residual * share * job.weight[row]
            job.curvature[row] = curvature * share * job.weight[row]


cdef void derive(Job* job, int64_t query, Ranking ranking, int64_t n, Block* blocks) noexcept nogil:
    cdef double force = 0, ideal_dcg = job.ideal_dcg[2 * query + 1]
    cdef double close = 1 if ranking.key[0] == ranking.key[n - 1] else CLOSE
    cdef int64_t upper
    fill_blocks(job, ranking, n, ideal_dcg if ideal_dcg > 0 else 1, blocks)
    for upper in range(min(n - 1, job.depth)):
        force += add_pairs(blocks, n, upper, close)
    # The query's total force becomes log2(1 + force), so that no query drowns the others.
    cdef double damping = LOG2_E * (log_(1 + force) / force if force > 1e-8 else 1.)
    write_derivatives(job, ranking, n, blocks, damping * job.query_weight[query])


cdef void run_task(void* context, int64_t task, int slot) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t query, first, n, i, mine = 2 * slot * job.longest
    cdef Ranking source = Ranking(job.keys + mine, job.rows + mine)
    cdef Ranking spare = Ranking(source.key + job.longest, source.row + job.longest)
    cdef Ranking ranking
    cdef double score, ideal_dcg
    for query in range(job.task_start[task], job.task_start[task + 1]):
        first = job.query_start[query]
        n = job.query_start[query + 1] - first
        for i in range(n):
            source.row[i] = job.worst_first[first + i]
            score = job.score[source.row[i]]
            source.key[i] = score if score == score else 0.
        ranking = sort(source, spare, n)
        ideal_dcg = job.ideal_dcg[2 * query]
        job.ndcg[query] = dcg(job, ranking, n) / ideal_dcg if ideal_dcg > 0 else 1.
        if job.residual:
            derive(job, query, ranking, n, job.blocks + slot * job.longest // WIDTH)


cdef class Queries:
    """What does not change from round to round. Pairs need one row among the top `depth`."""

    cdef int64_t ndcg_at, depth, longest
    cdef const int64_t[::1] query_start, task_start
    cdef int64_t[::1] worst_first
    cdef double[::1] gain, discount
    cdef double[:, ::1] ideal_dcg
    cdef const double[::1] weight, query_weight
    cdef readonly object weights  # of the queries: the mean of their rows'

    def __init__(self, const double[::1] relevance, weight, query_start, ndcg_at, depth):
        cdef int64_t i, n = relevance.shape[0]
        sizes = np.diff(query_start)
        if query_start[0] != 0 or query_start[len(sizes)] != n or (sizes <= 0).any():
            raise ValueError("query_start must rise from 0 to the number of rows.")
        self.query_start, self.ndcg_at, self.depth = query_start, min(ndcg_at, n), min(depth, n)
        self.longest = (sizes.max(initial=0) // WIDTH + 1) * WIDTH
        self.task_start = np.unique(
            np.searchsorted(query_start, np.append(np.arange(0, n, ROWS_PER_TASK), n)))
        if weight is None or n == 0:
            self.weights, self.weight = np.ones(len(sizes)), np.ones(n)
        else:
            self.weights = np.add.reduceat(weight, query_start[:len(sizes)]) / sizes
            self.weight = weight / np.repeat(self.weights, sizes)
        self.query_weight = self.weights
        self.gain, self.discount = np.empty(n), np.empty(self.longest)
        for i in range(n):
            self.gain[i] = exp_(relevance[i] / LOG2_E) - 1
        for i in range(self.longest):
            self.discount[i] = 1 / (LOG2_E * log_(i + 2))
        self.find_ideal_rankings()

    cdef int find_ideal_rankings(self) except -1:
        cdef double[:, ::1] keys = np.empty((2, self.longest))
        cdef int64_t[:, ::1] rows = np.empty((2, self.longest), np.int64)
        cdef Ranking source = Ranking(&keys[0, 0], &rows[0, 0]), ranking
        cdef Ranking spare = Ranking(&keys[1, 0], &rows[1, 0])
        cdef int64_t query, first, n, i
        cdef double earned
        self.worst_first = np.empty(self.gain.shape[0], np.int64)
        self.ideal_dcg = np.zeros((self.query_weight.shape[0], 2))
        with nogil:
            for query in range(self.ideal_dcg.shape[0]):
                first = self.query_start[query]
                n = self.query_start[query + 1] - first
                for i in range(n):
                    source.key[i], source.row[i] = self.gain[first + i], first + i
                ranking = sort(source, spare, n)
                for i in range(n):
                    self.worst_first[first + n - 1 - i] = ranking.row[i]
                    earned = ranking.key[i] * self.discount[i]
                    self.ideal_dcg[query, 0] += earned if i < self.ndcg_at else 0.
                    self.ideal_dcg[query, 1] += earned if i < self.depth else 0.
        return 0

    def evaluate(self, const double[::1] score, double[::1] residual, double[::1] curvature,
                 int n_threads):
        """Each query's NDCG. Also fills the weighted derivatives, unless they are None."""
        cdef int64_t n = self.gain.shape[0], n_tasks = self.task_start.shape[0] - 1
        if score.shape[0] != n or residual is not None and (
                curvature is None or residual.shape[0] != n or curvature.shape[0] != n):
            raise ValueError("Targets, scores and derivatives differ in length.")
        result = np.empty(self.query_weight.shape[0])
        if n == 0:
            return result
        n_threads = min(n_threads, n_tasks)
        cdef double[::1] ndcg = result
        cdef double[::1] keys = np.empty(2 * n_threads * self.longest)
        cdef int64_t[::1] rows = np.empty(2 * n_threads * self.longest, np.int64)
        cdef double[::1] blocks = np.empty(n_threads * self.longest // WIDTH * sizeof(Block) // 8)
        cdef Job job
        job.query_start, job.task_start = &self.query_start[0], &self.task_start[0]
        job.worst_first, job.gain = &self.worst_first[0], &self.gain[0]
        job.weight, job.query_weight = &self.weight[0], &self.query_weight[0]
        job.ideal_dcg, job.discount = &self.ideal_dcg[0, 0], &self.discount[0]
        job.ndcg_at, job.depth, job.longest = self.ndcg_at, self.depth, self.longest
        job.keys, job.rows, job.blocks = &keys[0], &rows[0], <Block*>&blocks[0]
        job.score, job.ndcg, job.residual = &score[0], &ndcg[0], NULL
        if residual is not None:
            job.residual, job.curvature = &residual[0], &curvature[0]
        with nogil:
            parallel_for(run_task, &job, n_tasks, n_threads)
        return result
