# Nothing for Python: other kernels call what refine.pxd declares.
