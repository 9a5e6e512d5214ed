# Nothing for Python: other kernels call what sorting.pxd declares.
