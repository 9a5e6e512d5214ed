# Nothing for Python: other kernels call what growth.pxd declares.
