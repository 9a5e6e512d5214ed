"""Messages between the workers of a job, over Dask's comms and through the workers' own ports."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pickle import PickleBuffer
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from distributed.comm import Comm, connect
from distributed.protocol.serialize import ToPickle

from fastgbdt.errors import WorkerLostError

T = TypeVar("T")
CHECK_SECONDS = 0.1  # between a waiting thread's checks that its work is still wanted
LEAST_FRAMED_BYTES = 1 << 16  # fewer go quicker as a copy inside Dask's own message


class Links:
    """Made and closed on the worker's event loop. One other thread sends and receives.

    `check` raises once the work should end. `name` is the same on all of the workers.
    """

    def __init__(self, worker: Any, name: str, addresses: list[str], check: Callable[[], None]):
        self.size, self.rank = len(addresses), addresses.index(worker.address)
        self.check = check
        self._worker, self._addresses = worker, addresses
        self._loop = asyncio.get_running_loop()
        self._inboxes: list[SimpleQueue[Any]] = [SimpleQueue() for _ in addresses]
        self._outboxes: dict[int, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._senders: dict[int, asyncio.Task[None]] = {}
        self._operation = f"{name}-sums"
        worker.handlers[self._operation] = self._listen

    def send(self, rank: int, data: memoryview) -> None:
        """Returns at once, so leave `data` as it is until the other worker has used it."""
        message = bytes(data) if len(data) < LEAST_FRAMED_BYTES else ToPickle(PickleBuffer(data))
        self._loop.call_soon_threadsafe(self._post, rank, message)

    def receive(self, rank: int) -> memoryview:
        message = wait_for(self._inboxes[rank], self.check)
        if message is None:
            raise WorkerLostError(f"The connection to the worker {self._addresses[rank]} broke.")
        # Workers in one process pass the wrapper on as it is.
        return memoryview(message.data if isinstance(message, ToPickle) else message)

    def close(self) -> None:
        del self._worker.handlers[self._operation]
        for sender in self._senders.values():
            sender.cancel()

    def _post(self, rank: int, message: Any) -> None:
        self._outboxes[rank].put_nowait(message)
        if rank not in self._senders:
            self._senders[rank] = asyncio.create_task(self._speak(rank))

    async def _speak(self, rank: int) -> None:
        try:
            comm = await connect(self._addresses[rank], **self._worker.connection_args)
            comm.allow_offload = False  # bytes need no thread to serialise them
            try:
                await comm.write({"op": self._operation, "rank": self.rank, "reply": False})
                while True:
                    await comm.write(await self._outboxes[rank].get())
            finally:
                await comm.close()
        except OSError:
            self._inboxes[rank].put(None)

    async def _listen(self, comm: Comm, rank: int) -> None:
        comm.allow_offload = False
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
