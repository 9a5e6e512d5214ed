"""Peers that are Dask workers. They talk over Dask's comms, through the workers' own ports."""

import asyncio
import operator
import pickle
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed.comm import Comm, connect

from fastgbdt.errors import WorkerLostError
from fastgbdt.peers import Peers

T = TypeVar("T")
CHECK_SECONDS = 0.1  # between a waiting thread's checks that its work is still wanted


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
        self._operation = f"{name}-sums"
        worker.handlers[self._operation] = self._listen

    def gather(self, item: T) -> list[T]:
        items = self._reduce({self.rank: item}, operator.or_)
        return [items[rank] for rank in range(self.size)]

    def sum(self, item: Any) -> Any:
        return self._reduce(item, operator.add)

    def close(self) -> None:
        del self._worker.handlers[self._operation]
        for sender in self._senders.values():
            sender.cancel()

    def _reduce(self, item: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Recursive doubling. `combine` commutes, so all workers end with the same bits."""
        self._check()
        rank, n_paired = self.rank, 1 << (self.size.bit_length() - 1)
        if rank >= n_paired:
            self._send(rank - n_paired, item)
            return self._receive(rank - n_paired)
        has_guest = rank + n_paired < self.size
        if has_guest:
            item = combine(item, self._receive(rank + n_paired))
        for bit in range(n_paired.bit_length() - 1):
            self._send(rank ^ 1 << bit, item)
            item = combine(item, self._receive(rank ^ 1 << bit))
        if has_guest:
            self._send(rank + n_paired, item)
        return item

    def _send(self, rank: int, item: Any) -> None:
        self._loop.call_soon_threadsafe(self._post, rank, pickle.dumps(item, protocol=5))

    def _receive(self, rank: int) -> Any:
        message = wait_for(self._inboxes[rank], self._check)
        if message is None:
            raise WorkerLostError(f"The connection to the worker {self._addresses[rank]} broke.")
        return pickle.loads(message)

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


def wait_for(queue: SimpleQueue[T], check: Callable[[], None]) -> T:
    while True:
        try:
            return queue.get(timeout=CHECK_SECONDS)
        except Empty:
            check()
