"""Admits a bounded number of tasks, and runs each in a worker process as one comes free."""

import asyncio
import multiprocessing
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from betahat_service.errors import BusyError
from betahat_service.execution.scratch import scratch_folder
from betahat_service.execution.worker import Bounds, Worker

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
        preload: Sequence[str],
    ) -> None:
        multiprocessing.set_forkserver_preload([__name__, *preload])
        self._held = ExitStack()
        self._scratch = self._held.enter_context(scratch_folder(scratch))
        self._places = processes + queue_size
        self._admitted = 0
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
        """A place in the queue, with a folder for the task's files that goes when the task does."""
        if self._admitted >= self._places:
            raise BusyError(
                f"{self._admitted} fits or large requests are already running or waiting "
                "(BETAHAT_QUEUE_SIZE). Try again shortly."
            )
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        self._admitted += 1
        try:
            yield folder
        finally:
            self._admitted -= 1
            await asyncio.to_thread(shutil.rmtree, folder)

    async def run(
        self, work: Callable[[], T], report: Callable[[float], None] = lambda _: None
    ) -> T:
        """Call this once admitted. Cancelling the call stops the work.

        The work and its result are pickled, which holds up the server: pass bulk as files.
        `report` hears of progress, on another thread.
        """
        worker = await self._idle.get()
        cancelled = threading.Event()
        call = self._drive(worker, lambda: worker.call(work, report, cancelled))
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
