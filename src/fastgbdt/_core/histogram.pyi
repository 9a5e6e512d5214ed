# Nothing for Python: other kernels call what histogram.pxd declares.
