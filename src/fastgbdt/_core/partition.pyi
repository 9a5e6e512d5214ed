# Nothing for Python: other kernels call what partition.pxd declares.
