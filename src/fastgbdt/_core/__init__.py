"""Cython kernels. Each is imported from the folder built for this CPU's instruction set."""

import os

from fastgbdt._core.cpu import instruction_sets

INSTRUCTION_SET = os.environ.get("FASTGBDT_INSTRUCTION_SET") or instruction_sets()[-1]
if INSTRUCTION_SET not in instruction_sets():
    raise ImportError(
        f"FASTGBDT_INSTRUCTION_SET is {INSTRUCTION_SET!r}, but this CPU runs {instruction_sets()}."
    )
__path__.append(os.path.join(__path__[0], INSTRUCTION_SET))
