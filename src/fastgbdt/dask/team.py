"""The client's side of a job that several workers run in step."""

import asyncio
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker, get_client, get_worker, worker_client

from fastgbdt.dask.member import POLL_SECONDS, enrol, take_part
from fastgbdt.errors import ParameterError, WorkerLostError


@contextmanager
def current_client() -> Iterator[Client]:
    try:
        get_worker()
    except ValueError:
        connection = None
    else:  # a task that waits for others must not keep its slot from them
        connection = worker_client()
    if connection:
        with connection as client:
            yield client
        return
    try:
        client = get_client()
    except ValueError:
        raise ParameterError(
            "There is no Dask cluster to work on. Create a distributed.Client first."
        ) from None
    if client.asynchronous:
        raise ParameterError(
            "fit and score wait for the workers. Use a Client that is not asynchronous."
        )
    yield client


class Team:
    """Runs `job(member, share)` on each worker that has a share.

    `result` is what a surviving worker's job left, however `run` ended.
    """

    def __init__(self, client: Client, shares: Mapping[str, Any]):
        self._client, self._shares, self._addresses = client, shares, list(shares)
        self._name = f"fastgbdt-{uuid4().hex}"
        self._tasks: list[Future] = []
        self.result: Any = None

    def run(self, job: Callable[..., None], hear: Callable[[Any], Any] = lambda _: None) -> None:
        """`hear` gets all that the first worker tells or asks, and returns the answer, if any."""
        try:
            self._start(job)
            has_succeeded = self._follow(hear)
        finally:
            errors = [task.exception() for task in self._tasks if task.status == "error"]
            gone = self._dismiss()
        if has_succeeded and self.result is not None:
            return
        for error in errors:
            if not isinstance(error, WorkerLostError | KilledWorker):
                raise error
        if self._client.status != "running":
            raise WorkerLostError("The Dask client was closed, or lost its scheduler.")
        if gone:
            raise WorkerLostError(
                f"The Dask worker {gone[0]} has died or left the cluster. Its log may say why; "
                "it has usually run out of memory, or been retired as the cluster scaled down."
            )
        raise WorkerLostError(str(errors[0]) if errors else "Dask cancelled a worker's task.")

    def _start(self, job: Callable[..., None]) -> None:
        client, name, addresses = self._client, self._name, self._addresses
        if len(self._each(addresses, self._enrol)) == len(addresses):
            self._tasks = [
                client.submit(take_part, name, job, share, key=f"{name}-{rank}", workers=[address])
                for rank, (address, share) in enumerate(self._shares.items())
            ]

    def _follow(self, hear: Callable[[Any], Any]) -> bool:
        """Whether the first worker's job came to its end."""
        answer = None
        while self._is_whole():
            replies = self._each(self._addresses[:1], partial(self._ask, "news", answer=answer))
            if not replies:
                break
            news, has_succeeded = replies[self._addresses[0]]
            answer = None
            for item in news:
                answer = hear(item)
            if has_succeeded:
                return True
        return False

    def _is_whole(self) -> bool:
        has_failed = any(task.status in ("error", "cancelled") for task in self._tasks)
        return bool(self._tasks) and not has_failed and self._survivors() == self._addresses

    def _dismiss(self) -> list[str]:
        """Stop every worker and take the result. Returns those that did not answer."""
        try:
            replies: dict[str, Any] = {}
            remaining = self._survivors()
            while remaining and not replies:  # one at a time, until one has handed over its result
                replies = self._each([remaining.pop(0)], partial(self._ask, "dismiss", report=True))
            self.result = next(iter(replies.values()), None)
            replies |= self._each(remaining, partial(self._ask, "dismiss", report=False))
        finally:
            for task in self._tasks:
                task.release()
        return [address for address in self._addresses if address not in replies]

    def _survivors(self) -> list[str]:
        known = self._client.nthreads() if self._client.status == "running" else ()
        return [address for address in self._addresses if address in known]

    def _each(self, workers: list[str], request: Callable[[str], Any]) -> dict[str, Any]:
        """The reply to `request` of each worker that gives one."""
        if not workers or self._client.status != "running":
            return {}
        return self._client.sync(self._replies, workers, request)

    async def _replies(self, workers: list[str], request: Callable[[str], Any]) -> dict[str, Any]:
        calls = {address: asyncio.create_task(request(address)) for address in workers}
        # Dask would go on trying to connect to a dead worker for half a minute.
        while (await asyncio.wait(calls.values(), timeout=2 * POLL_SECONDS))[1]:
            for address in calls.keys() - await self._client.nthreads():
                calls[address].cancel()
        replies = {}
        for address, call in calls.items():
            with suppress(OSError, asyncio.CancelledError):
                replies[address] = call.result()
        return replies

    async def _enrol(self, address: str) -> None:
        await self._client.run(enrol, self._name, self._addresses, workers=[address])

    async def _ask(self, what: str, address: str, **message: Any) -> Any:
        """By way of the scheduler, like `Client.run`, which would log every call."""
        message["op"] = f"{self._name}-{what}"
        broadcast = self._client.scheduler.broadcast
        reply = (await broadcast(msg=message, workers=[address], on_error="ignore")).get(address)
        if reply is None:
            raise ConnectionError(address)
        return pickle.loads(reply)
