# Nothing for Python: other kernels call what evaluate.pxd declares.
