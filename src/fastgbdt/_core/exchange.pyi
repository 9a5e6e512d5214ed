# Nothing for Python: other kernels call what exchange.pxd declares.
