"""The largest inputs and models that fastgbdt takes. docs/input.md states them."""

from fastgbdt.errors import DataError

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**24
MAX_LEVELS = 2**24  # of one category; every code is then exact in float32
MAX_CLASSES = 10_000
MAX_OUTPUTS = 2**16
MAX_DEPTH = 1024  # splits between a root and a leaf


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise DataError(f"There are {count:,} {what}, and fastgbdt takes at most {limit:,}.")
