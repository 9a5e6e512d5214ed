# Nothing for Python: other kernels call what harvest.pxd declares.
