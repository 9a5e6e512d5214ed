# Nothing for Python: other kernels call what categories.pxd declares.
