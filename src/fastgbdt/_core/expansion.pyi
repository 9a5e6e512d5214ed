# Nothing for Python: other kernels call what expansion.pxd declares.
