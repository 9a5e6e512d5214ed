from libc.stdint cimport int64_t

from fastgbdt._core.growing cimport Growth
from fastgbdt._core.memory cimport Buffer

# Sets the layout, scales and `growth.gradients` (lent, or in `memory`), and the root's sums.
cdef int quantize(Growth* growth, Buffer* memory, Buffer* partials,
                  int64_t* root_sums) except -1 nogil
