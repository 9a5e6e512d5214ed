# Nothing for Python: other kernels call what scan.pxd declares.
