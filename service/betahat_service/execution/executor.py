"""Admits a bounded number of tasks, and runs each in a worker process as one comes free."""

import asyncio
import multiprocessing
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from betahat_service.errors import BusyError
from betahat_service.execution.scratch import scratch_folder
from betahat_service.execution.worker import Bounds, TimeLimit, Worker

T = TypeVar("T")


class Executor:
    """Waiting tasks hold only files, so memory is bounded by the number of processes."""

    def __init__(
        self,
        scratch: Path,
        *,
        processes: int,
        queue_size: int,
        bounds: Bounds,
        time_limit: TimeLimit,
        preload: Sequence[str],
    ) -> None:
        multiprocessing.set_forkserver_preload([__name__, *preload])
        self._held = ExitStack()
        self._scratch = self._held.enter_context(scratch_folder(scratch))
        self._places = processes + queue_size
        self._time_limit = time_limit
        self.admitted = 0
        self._threads = ThreadPoolExecutor(processes, "worker")
        self._idle: asyncio.LifoQueue[Worker] = asyncio.LifoQueue()
        self._workers = [Worker(bounds) for _ in range(processes)]
        for worker in self._workers:  # in the background: predictions need not wait for them
            self._drive(worker, worker.start)

    async def close(self) -> None:
        """Lets running work end first."""
        await asyncio.to_thread(self._threads.shutdown)
        for worker in self._workers:
            worker.stop()
        self._held.close()

    @asynccontextmanager
    async def admit(self) -> AsyncIterator[Path]:
        """A place in the queue, with a folder."""
        async with self.folder() as folder:
            with self.place():
                yield folder

    @contextmanager
    def place(self) -> Iterator[None]:
        if self.admitted >= self._places:
            raise BusyError(
                f"{self.admitted} fits or large requests are already running or waiting "
                "(BETAHAT_QUEUE_SIZE). Try again shortly."
            )
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    @asynccontextmanager
    async def folder(self) -> AsyncIterator[Path]:
        """For a task's files. It goes when the task does."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder)

    async def run(
        self,
        work: Callable[[], T],
        report: Callable[[float], None] = lambda _: None,
        time_limit: TimeLimit | None = None,
    ) -> T:
        """Call this once admitted, or from a job's slot. Cancelling the call stops the work.

        The work and its result are pickled, which holds up the server: pass bulk as files.
        `report` hears of progress, on another thread.
        """
        worker = await self._idle.get()
        cancelled = threading.Event()
        limit = time_limit or self._time_limit
        call = self._drive(worker, lambda: worker.call(work, report, cancelled, limit))
        try:
            result: T = await asyncio.shield(call)
        except asyncio.CancelledError:
            cancelled.set()
            await asyncio.gather(call, return_exceptions=True)  # it may still be writing files
            raise
        return result

    def _drive(self, worker: Worker, blocking: Callable[[], Any]) -> "asyncio.Future[Any]":
        future = asyncio.get_running_loop().run_in_executor(self._threads, blocking)
        future.add_done_callback(lambda _: self._idle.put_nowait(worker))
        return future
