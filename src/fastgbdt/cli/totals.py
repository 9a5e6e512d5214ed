"""Finds a spreadsheet's row of totals by its numbers, whatever its label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LAST_ROWS = 5  # that may be totals
LEAST_CELLS = 20  # nonzero ones, that the sums must cover


@np.errstate(all="ignore")  # a column may hold inf
def find_totals(columns: Sequence[Any]) -> tuple[int, int] | None:
    """A column and one of the last rows, where that row sums the data too well for chance."""
    start = max(0, len(columns[0]) - LAST_ROWS)
    sums, peaks, counts = np.zeros((3, len(columns)))
    tail = np.zeros((len(columns[0]) - start, len(columns)))
    for i, column in enumerate(columns):
        values = column.to_numpy(zero_copy_only=False)
        values = np.where(np.isnan(values), 0, values)
        head, tail[:, i] = values[:start], values[start:]
        sums[i], peaks[i], counts[i] = head.sum(), abs(head).max(initial=0), np.count_nonzero(head)
    # The data may end at any of these rows, since a row of averages can precede the totals.
    for end, following in enumerate(tail):
        for row in range(end, len(tail)):
            # Spreadsheets save numbers as rounded for display.
            is_sum = abs(tail[row] - sums) < 1e-3 * abs(sums)
            # Small, sparse or signed numbers meet their sum by chance, but do not dwarf the rest.
            is_sure = is_sum & (abs(sums) >= 3 * peaks)
            has_many_sums = 3 * is_sum.sum() >= np.count_nonzero(tail[row])
            if counts[is_sure].sum() >= LEAST_CELLS and has_many_sums:
                return int(is_sure.argmax()), start + row
        sums, peaks = sums + following, np.maximum(peaks, abs(following))
        counts += following != 0
    return None
