# Nothing for Python: other kernels call what routing.pxd declares.
