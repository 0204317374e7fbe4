"""`betahat worker`, which runs jobs and answers no requests."""

import signal
import sys
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from betahat_service.cli.settings import add_flags, read_settings, start_log, using_storage

if TYPE_CHECKING:
    from betahat_service.settings import Settings


def add_command(parser: ArgumentParser) -> None:
    add_flags(parser, "data_dir")
    parser.set_defaults(run=_run)


def _run(arguments: Namespace) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is a job to hand back
    import asyncio

    settings = read_settings(arguments)
    start_log(settings)
    # No process is kept for requests. And 0, which is meant for the servers, would leave it idle.
    slots = settings.job_slots or settings.fit_processes
    with using_storage(settings):
        asyncio.run(_work(settings.model_copy(update={"job_slots": slots})))


async def _work(settings: "Settings") -> None:
    import asyncio

    from betahat_service.operations.upkeep import upkeep
    from betahat_service.service import running
    from betahat_service.telemetry.logs import log

    stopped = asyncio.Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, stopped.set)
    async with running(settings) as service, upkeep(service):
        log.info("Waiting for jobs", slots=settings.jobs_at_once)
        await stopped.wait()
