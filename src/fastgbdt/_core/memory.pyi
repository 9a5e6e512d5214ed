# Nothing for Python: other kernels call what memory.pxd declares.
