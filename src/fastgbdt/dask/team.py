"""The client's side of a job that several workers run in step."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from distributed import Client, Future, get_client, get_worker, worker_client

from fastgbdt.dask.member import STOP_SECONDS, enrol, take_part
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
            has_ended = self._follow(hear)
        finally:
            errors = self._dismiss()
        # One worker's error stops the others, whose complaints about that say nothing.
        for error in errors:
            if not isinstance(error, WorkerLostError):
                raise error
        if errors or not has_ended or self.result is None:
            gone = set(self._addresses) - set(self._survivors())
            cause = f"The Dask worker {min(gone)} has gone." if gone else errors and errors[0]
            raise WorkerLostError(
                f"{cause or 'A Dask worker stopped answering.'} Its log may say why; "
                "running out of memory is the usual cause."
            )

    def _start(self, job: Callable[..., None]) -> None:
        client, name = self._client, self._name
        with suppress(OSError):  # a worker that has died is noticed with the first news
            client.run(enrol, name, self._addresses, workers=self._survivors())
        self._tasks = [
            client.submit(take_part, name, job, share, key=f"{name}-{rank}", workers=[address])
            for rank, (address, share) in enumerate(self._shares.items())
        ]

    def _follow(self, hear: Callable[[Any], Any]) -> bool:
        """Whether the first worker's job came to an end, good or bad."""
        answer = None
        while self._is_whole():
            replies = self._ask("news", self._addresses[:1], answer=answer)
            if not replies:
                break
            news, has_ended = replies[0]
            answer = None
            for item in news:
                answer = hear(item)
            if has_ended:
                return True
        return False

    def _is_whole(self) -> bool:
        has_failed = any(task.status in ("error", "cancelled") for task in self._tasks)
        return not has_failed and self._survivors() == self._addresses

    def _dismiss(self) -> list[BaseException]:
        errors = [task.exception() for task in self._tasks if task.status == "error"]
        try:
            if survivors := self._survivors():
                for error, result in self._ask(
                    "dismiss", survivors, reporter=survivors[0], callback_timeout=STOP_SECONDS + 5
                ):
                    errors += [error] if error else []
                    self.result = self.result if result is None else result
        finally:
            for task in self._tasks:
                task.release()
        return errors

    def _survivors(self) -> list[str]:
        known = self._client.nthreads()
        return [address for address in self._addresses if address in known]

    def _ask(
        self, what: str, workers: list[str], callback_timeout: float | None = None, **message: Any
    ) -> list[Any]:
        """The replies of those that answer. By way of the scheduler, as `Client.run` goes."""
        client = self._client
        replies = client.sync(
            client.scheduler.broadcast,
            msg={"op": f"{self._name}-{what}", **message},
            workers=workers,
            on_error="ignore",
            callback_timeout=callback_timeout,
        )
        return [pickle.loads(reply) for reply in replies.values() if reply]
