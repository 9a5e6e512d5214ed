# Nothing for Python: other kernels call what search.pxd declares.
