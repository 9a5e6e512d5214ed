# Nothing for Python: other kernels call what crew.pxd declares.
