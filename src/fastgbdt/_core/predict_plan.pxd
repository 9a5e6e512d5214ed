# A run of trees, rewritten for evaluating a block of rows at once.
#
# Each distinct test in the trees is a question, numbered by column. Its answer is the mask of the
# rows that go right. A tree's leaves are numbered from left to right.

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t

from fastgbdt._core.grid cimport Grid
from fastgbdt._core.predict_data cimport Trees

cdef enum:
    MAX_QUESTIONS = 65_000  # in a plan: their numbers fit 16 bits, and their answers 4 MB
    MAX_TREE_NODES = 65_535
    SETS_PER_GROUP = 32

cdef struct Cut:  # a numeric question
    uint32_t rank  # of its threshold among the column's
    uint32_t missing_right  # all ones or zero

cdef struct SetGroup:  # questions about sets, a bit for each
    uint32_t* goes_right  # for missing, then each code, then all later codes
    uint32_t last

cdef struct Column:  # its questions are the cuts by rising threshold, then the sets
    int64_t feature
    int64_t first_question
    int64_t n_cuts
    int64_t n_thresholds
    int64_t rank_of_zero
    int64_t n_groups
    Cut* cuts
    double* thresholds  # distinct, and padded with infinity for the search
    float* float_thresholds  # rounded down, so that a float compares as with the threshold itself
    SetGroup* groups
    Grid grid

cdef struct Split:  # it parts the leaves [first, end) at `middle`
    uint16_t question
    uint16_t first
    uint16_t middle
    uint16_t end

cdef struct PlannedTree:
    int64_t index  # in the forest
    int64_t first_output
    int64_t n_leaves
    Split* splits  # parents before children
    int32_t* leaf_nodes
    double* leaf_values  # a vector leaf is padded to whole vectors

cdef struct Layout:
    Column* columns
    PlannedTree* trees  # by output, then in the forest's order
    int64_t n_columns
    int64_t n_trees
    int64_t n_questions
    int64_t n_splits
    int64_t most_leaves
    int64_t most_thresholds
    int64_t padded_width


cdef class Arena:
    cdef void** latest  # each piece begins with the address of the one before
    cdef void* take(self, int64_t count, int64_t size) except NULL
    cdef void* zeros(self, int64_t count, int64_t size) except NULL


cdef class Plan:
    cdef Layout layout
    cdef Arena memory
    cdef Arena tree_memory  # shared by a forest's plans


cdef list make_plans(const Trees* trees)
