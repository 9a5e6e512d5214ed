"""The kernels that prepare what machines send each other, against plain NumPy."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgbdt._core.bit_planes import add_packed, most_bytes, pack
from fastgbdt._core.summary import merge


def packed(numbers):
    out = np.empty(most_bytes(len(numbers)), np.uint8).data
    return out[: pack(numbers, out)]


def any_bits(rng, n):
    return rng.integers(-(2**63), 2**63, n)


@pytest.mark.parametrize("n", [0, 1, 5, 255, 256, 257, 3000])
def test_packed_numbers_add_up_exactly(n):
    rng = np.random.default_rng(n)
    masks = [0, -1, 1, -(2**63), *(any_bits(rng, 20) & any_bits(rng, 20))]
    for mask in masks:
        for numbers in (any_bits(rng, n) & mask, any_bits(rng, n) >> mask % 64, np.full(n, mask)):
            total = any_bits(rng, n)
            expected = total + numbers
            unaligned = memoryview(b"-" + packed(numbers))[1:]
            add_packed(total, unaligned)
            assert_array_equal(total, expected)


def test_a_number_takes_about_the_bits_that_its_fields_use():
    rng = np.random.default_rng(0)
    signed, positive = rng.integers(-512, 512, 4096), rng.integers(0, 256, 4096)
    bits = 8 * len(packed((signed << 38) + (positive << 12))) / 4096
    assert 10 + 8 <= bits < 10 + 8 + 2


def test_a_message_of_the_wrong_size_is_refused():
    numbers = np.arange(600)
    message = packed(numbers)
    for total, wrong in [(numbers, message[:-1]), (numbers[:256], message), (numbers, message[:0])]:
        with pytest.raises(ValueError, match="not as many"):
            add_packed(total.copy(), wrong)
    with pytest.raises(ValueError, match="too little room"):
        pack(numbers, np.empty(most_bytes(600) - 1, np.uint8).data)


def random_summary(rng, n_columns):
    """With unused room after each column, and -1 for some sizes."""
    room = 12
    values = np.sort([rng.choice(30, room, replace=False) - 15.5 for _ in range(n_columns)])
    sizes, counts = rng.integers(-1, room + 1, n_columns), rng.integers(1, 2**40, values.size)
    return room * np.arange(n_columns), sizes, values.ravel(), counts


def column_of(summary, j):
    start, sizes, values, counts = summary
    used = slice(start[j], start[j] + max(sizes[j], 0))
    return list(zip(values[used], counts[used], strict=True))


def test_merged_summaries_count_the_values_of_both():
    rng = np.random.default_rng(0)
    parts = [random_summary(rng, 200) for _ in range(3)]
    merged = merge(merge(parts[0], parts[1]), parts[2])
    assert len(merged[2]) <= merged[1].sum() + 1
    for j in range(200):
        expected = sum((Counter(dict(column_of(part, j))) for part in parts), Counter())
        assert column_of(merged, j) == sorted(expected.items())
