# Nothing for Python: other kernels call what workspace.pxd declares.
