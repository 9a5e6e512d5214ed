"""Peers that are Dask workers: a sum over all of them, from exchanges between pairs."""

import pickle
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.bit_planes import add_packed, most_bytes, pack
from fastgbdt.dask.links import Links
from fastgbdt.peers import Peers

T = TypeVar("T")


class Total(Protocol):
    """What a worker has combined so far, and how that travels."""

    def write(self, rank: int) -> memoryview: ...
    def add(self, message: memoryview) -> None: ...
    def replace(self, message: memoryview) -> None: ...


class Pickled:
    def __init__(self, item: Any, combine: Callable[[Any, Any], Any]):
        self.item, self._combine = item, combine

    def write(self, rank: int) -> memoryview:
        return memoryview(pickle.dumps(self.item, protocol=5))

    def add(self, message: memoryview) -> None:
        self.item = self._combine(self.item, pickle.loads(message))

    def replace(self, message: memoryview) -> None:
        self.item = pickle.loads(message)


class Packed:
    """Integers, packed into reused memory: fresh pages cost more than sending.

    Two buffers take turns, as a worker has used a message once it has answered the next.
    """

    def __init__(self, numbers: NDArray[np.int64], buffers: dict[int, list[memoryview]]):
        self._numbers, self._buffers = numbers, buffers

    def write(self, rank: int) -> memoryview:
        buffers, room = self._buffers[rank], most_bytes(len(self._numbers))
        buffers.reverse()
        if len(buffers[0]) < room:
            buffers[0] = np.empty(2 * room, np.uint8).data
        return buffers[0][: pack(self._numbers, buffers[0])]

    def add(self, message: memoryview) -> None:
        add_packed(self._numbers, message)

    def replace(self, message: memoryview) -> None:
        self._numbers[:] = 0
        self.add(message)


class Mesh(Peers):
    def __init__(self, links: Links):
        self.size, self.rank, self._links = links.size, links.rank, links
        self._buffers: dict[int, list[memoryview]] = defaultdict(
            lambda: [memoryview(bytearray())] * 2
        )

    def reduce(self, item: T, combine: Callable[[T, T], T]) -> T:
        self._exchange(total := Pickled(item, combine))
        return total.item

    def sum_integers(self, numbers: NDArray[np.int64]) -> None:
        self._exchange(Packed(numbers, self._buffers))

    def close(self) -> None:
        self._links.close()
        self._buffers.clear()

    def _exchange(self, total: Total) -> None:
        """Recursive doubling. Each worker past a power of two is the guest of one below it."""
        links, rank, n_paired = self._links, self.rank, 1 << (self.size.bit_length() - 1)
        links.check()

        def send(to: int) -> None:
            links.send(to, total.write(to))

        if rank >= n_paired:
            send(rank - n_paired)
            total.replace(links.receive(rank - n_paired))
            return
        has_guest = rank + n_paired < self.size
        if has_guest:
            total.add(links.receive(rank + n_paired))
        for bit in range(n_paired.bit_length() - 1):
            send(rank ^ 1 << bit)
            total.add(links.receive(rank ^ 1 << bit))
        if has_guest:
            send(rank + n_paired)
