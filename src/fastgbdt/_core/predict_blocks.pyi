# Called from Cython only: see predict_blocks.pxd.
