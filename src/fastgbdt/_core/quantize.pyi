# Nothing for Python: other kernels call what quantize.pxd declares.
