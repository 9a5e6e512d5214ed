"""A worker's part in a job that several run in step, and what the client may ask of it."""

import asyncio
import traceback
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from distributed import get_worker, secede
from distributed.core import Status
from distributed.protocol.pickle import dumps

from fastgbdt.dask.links import Links, wait_for
from fastgbdt.dask.mesh import Mesh
from fastgbdt.errors import WorkerLostError

POLL_SECONDS = 0.25  # the longest that the client's request for news is held
STOP_SECONDS = 10  # how long a stopped job may take to reach its next sum


class Member:
    """Lives on the worker's event loop, while a task's thread runs the job."""

    def __init__(self, worker: Any, name: str, addresses: list[str]):
        self.peers = Mesh(Links(worker, name, addresses, self._check))
        self.n_threads: int = worker.state.nthreads
        self.result: Any = None  # the job sets it, even if it is cut short
        self._worker, self._name, self._loop = worker, name, asyncio.get_running_loop()
        self._task: Any = None
        self._news: list[Any] = []
        self._answers: SimpleQueue[Any] = SimpleQueue()
        self._is_dismissed = self._has_succeeded = False
        self._wants_client, self._has_ended = asyncio.Event(), asyncio.Event()
        worker.extensions[name] = self
        worker.handlers[f"{name}-news"] = self._give_news
        worker.handlers[f"{name}-dismiss"] = self._dismiss

    def tell(self, item: Any) -> None:
        """Leave something for the client's next visit."""
        self._news.append(item)

    def ask(self, item: Any) -> Any:
        """Tell the client now, and wait for its answer."""
        self.tell(item)
        self._loop.call_soon_threadsafe(self._wants_client.set)
        return wait_for(self._answers, self._check)

    def run(self, job: Callable[..., None], *arguments: Any) -> None:
        self._task = self._worker.state.tasks[self._worker.get_current_task()]
        try:
            job(self, *arguments)
            self._has_succeeded = True
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # which would keep the job's tables alive
            if not (self._must_stop() and isinstance(error, WorkerLostError)):
                raise
        finally:
            self._loop.call_soon_threadsafe(self._end)

    def _is_abandoned(self) -> bool:
        """Dask cancels the task of a client that has gone."""
        is_closing = self._worker.status in (Status.closing, Status.closed, Status.failed)
        return is_closing or self._task.state == "cancelled"

    def _must_stop(self) -> bool:
        return self._is_dismissed or self._is_abandoned()

    def _check(self) -> None:
        if self._must_stop():
            raise WorkerLostError(f"The worker {self._worker.address} was told to stop.")

    def _end(self) -> None:
        self._has_ended.set()
        self._wants_client.set()
        if self._is_abandoned():
            self._leave()

    def _leave(self) -> None:
        self._is_dismissed = True
        if self._worker.extensions.pop(self._name, None):
            del self._worker.handlers[f"{self._name}-news"]
            del self._worker.handlers[f"{self._name}-dismiss"]
            self.peers.close()

    async def _give_news(self, answer: Any) -> bytes:
        if answer is not None:
            self._answers.put(answer)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._wants_client.wait(), POLL_SECONDS)
        self._wants_client.clear()
        has_succeeded = self._has_succeeded  # read first, so that no news can come after it
        return dumps(([self._news.pop(0) for _ in range(len(self._news))], has_succeeded))

    async def _dismiss(self, report: bool) -> bytes:
        self._is_dismissed = True
        if self._task is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_ended.wait(), STOP_SECONDS)
        self._leave()
        result, self.result = self.result, None
        return dumps(result if report else None)


def enrol(name: str, addresses: list[str], dask_worker: Any) -> None:
    Member(dask_worker, name, addresses)


def take_part(name: str, job: Callable[..., None], *arguments: Any) -> None:
    """The task. It gives up its slot, or two jobs could each hold a worker that the other needs."""
    member = get_worker().extensions.get(name)
    if member is None:
        raise WorkerLostError("A worker was restarted.")
    secede()
    member.run(job, *arguments)
