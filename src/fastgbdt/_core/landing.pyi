# Nothing for Python: other kernels call what landing.pxd declares.
