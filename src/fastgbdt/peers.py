"""The seam where a fit meets the other machines that hold rows of the same table."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


class Peers:
    """The machines in a fit, as one of them sees it. This base class is a machine on its own.

    Every machine runs the same training code on its own rows, and makes the same calls here in
    the same order.
    """

    size = 1
    rank = 0  # this machine's place in what `gather` returns

    def reduce(self, item: T, combine: Callable[[T, T], T]) -> T:
        """Every machine's `item`, combined. `combine` must commute, so that all get the same."""
        return item

    def gather(self, item: T) -> list[T]:
        """Every machine's `item`, in the same order on all of them."""
        items = self.reduce({self.rank: item}, operator.or_)
        return [items[rank] for rank in range(self.size)]

    def sum(self, item: Any) -> Any:
        """The sum over machines of a number or an array."""
        return self.reduce(item, operator.add)

    def sum_integers(self, numbers: NDArray[np.int64]) -> None:
        """In place, for the grower's 1-D arrays, which are large and come many times a tree."""
        numbers[:] = self.sum(numbers)


ALONE = Peers()
