from fastgbdt._core.workspace cimport Workspace

# Grow a tree on `growth.inputs`. May set `growth.out_of_memory`.
cdef int grow(Workspace* space) except -1 nogil
