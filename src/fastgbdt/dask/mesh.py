"""Peers that are Dask workers. They talk over Dask's comms, through the workers' own ports."""

import asyncio
import operator
import pickle
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import numpy as np
from distributed.comm import Comm, connect
from distributed.protocol.serialize import ToPickle
from numpy.typing import NDArray

from fastgbdt.errors import WorkerLostError
from fastgbdt.peers import Peers

T = TypeVar("T")
CHECK_SECONDS = 0.1  # between a waiting thread's checks that its work is still wanted
LEAST_STAGED_BYTES = 1 << 15  # smaller arrays go quicker inside the message


class Mesh(Peers):
    """Made and closed on the worker's event loop. One other thread calls `gather` and `sum`.

    `check` raises once the work should end. `name` is the same on all of the workers.
    """

    def __init__(self, worker: Any, name: str, addresses: list[str], check: Callable[[], None]):
        self.size, self.rank = len(addresses), addresses.index(worker.address)
        self._worker, self._addresses, self._check = worker, addresses, check
        self._loop = asyncio.get_running_loop()
        self._inboxes: list[SimpleQueue[Any]] = [SimpleQueue() for _ in addresses]
        self._outboxes: dict[int, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._senders: dict[int, asyncio.Task[None]] = {}
        self._buffers: dict[int, list[Any]] = defaultdict(lambda: [np.empty(0, np.uint8)] * 2)
        self._operation = f"{name}-sums"
        worker.handlers[self._operation] = self._listen

    def gather(self, item: T) -> list[T]:
        items = self._reduce({self.rank: item}, operator.or_, _freeze)
        return [items[rank] for rank in range(self.size)]

    def sum(self, item: Any) -> Any:
        return self._reduce(item, operator.add, _freeze)

    def sum_in_place(self, array: NDArray[Any]) -> None:
        array[:] = self._reduce(array, operator.iadd, self._stage)

    def close(self) -> None:
        del self._worker.handlers[self._operation]
        for sender in self._senders.values():
            sender.cancel()
        self._buffers.clear()

    def _reduce(self, item: Any, combine: Callable[..., Any], pack: Callable[..., Any]) -> Any:
        """Recursive doubling. `combine` commutes, so all workers end with the same bits."""
        self._check()
        rank, n_paired = self.rank, 1 << (self.size.bit_length() - 1)

        def send(to: int) -> None:
            self._loop.call_soon_threadsafe(self._post, to, pack(item, to))

        if rank >= n_paired:
            send(rank - n_paired)
            return self._receive(rank - n_paired)
        has_guest = rank + n_paired < self.size
        if has_guest:
            item = combine(item, self._receive(rank + n_paired))
        for bit in range(n_paired.bit_length() - 1):
            send(rank ^ 1 << bit)
            item = combine(item, self._receive(rank ^ 1 << bit))
        if has_guest:
            send(rank + n_paired)
        return item

    def _stage(self, array: NDArray[Any], rank: int) -> Any:
        """A copy that Dask sends as it is, in reused memory: fresh pages cost more than sending.

        Two buffers take turns, as a worker has read a message once it has answered the next.
        """
        if array.nbytes < LEAST_STAGED_BYTES:
            return _freeze(array, rank)
        buffers = self._buffers[rank]
        buffers.reverse()
        if len(buffers[0]) < array.nbytes:
            buffers[0] = np.empty(2 * array.nbytes, np.uint8)
        staged = buffers[0][: array.nbytes].view(array.dtype)
        staged[:] = array
        return ToPickle(staged)

    def _receive(self, rank: int) -> Any:
        message = wait_for(self._inboxes[rank], self._check)
        if message is None:
            raise WorkerLostError(f"The connection to the worker {self._addresses[rank]} broke.")
        if isinstance(message, ToPickle):  # workers in one process pass it on as it is
            return message.data
        return pickle.loads(message) if isinstance(message, bytes) else message

    def _post(self, rank: int, message: Any) -> None:
        self._outboxes[rank].put_nowait(message)
        if rank not in self._senders:
            self._senders[rank] = asyncio.create_task(self._speak(rank))

    async def _speak(self, rank: int) -> None:
        try:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            try:
                await comm.write({"op": self._operation, "rank": self.rank, "reply": False})
                while True:
                    await comm.write(await self._outboxes[rank].get())
            finally:
                await comm.close()
        except OSError:
            self._inboxes[rank].put(None)

    async def _listen(self, comm: Comm, rank: int) -> None:
        try:
            with suppress(OSError):
                while True:
                    self._inboxes[rank].put(await comm.read())
        finally:
            self._inboxes[rank].put(None)
            comm.abort()


def _freeze(item: Any, rank: int) -> bytes:
    return pickle.dumps(item, protocol=5)


def wait_for(queue: SimpleQueue[T], check: Callable[[], None]) -> T:
    while True:
        try:
            return queue.get(timeout=CHECK_SECONDS)
        except Empty:
            check()
