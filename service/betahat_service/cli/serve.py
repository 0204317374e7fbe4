"""`betahat serve`."""

import argparse
import gc
import os
import signal
import sys
from difflib import get_close_matches
from typing import TYPE_CHECKING

from betahat_service.client.arguments import URL_VARIABLE

if TYPE_CHECKING:
    from fastapi import FastAPI

_FLAGS = {
    "host": "the address to listen on (default: 127.0.0.1)",
    "port": "the port (default: 8000)",
    "data_dir": "the folder that keeps models and datasets (default: ./betahat-data)",
    "workers": "how many server processes (default: 1)",
}


def add_command(parser: argparse.ArgumentParser) -> None:
    for name, meaning in _FLAGS.items():
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, help=f"{meaning}; or set BETAHAT_{name.upper()}")
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    # uvicorn finishes the requests in flight, then raises the signal again for this handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    import uvicorn
    from pydantic import ValidationError
    from sqlalchemy.exc import DatabaseError

    from betahat_service.service import open_database
    from betahat_service.settings import PREFIX, VARIABLES, Settings

    for name in _FLAGS:  # through the environment, they reach every worker
        if (value := getattr(arguments, name)) is not None:
            os.environ[PREFIX + name.upper()] = value
    for name in sorted(os.environ.keys() - VARIABLES - {URL_VARIABLE}):
        if name.startswith(PREFIX):
            hint = "".join(
                f" Did you mean {x}?" for x in get_close_matches(name, VARIABLES, 1, 0.8)
            )
            print(f"betahat: {name} is not a setting, and is ignored.{hint}", file=sys.stderr)
    try:
        settings = Settings()
    except ValidationError as error:
        faults = (f"{PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        sys.exit(f"betahat: {' '.join(faults)}")
    try:
        open_database(settings).close()  # once, before the workers would race to create it
    except (OSError, DatabaseError) as error:
        cause = getattr(error, "orig", error)
        sys.exit(f"betahat: cannot use {settings.data_dir} as the data folder: {cause}")

    uvicorn.run(
        f"{__name__}:worker_app",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        limit_concurrency=settings.max_connections,
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
    )


def worker_app() -> "FastAPI":
    """What uvicorn calls in each server process."""
    from betahat_service.app import create_app
    from betahat_service.execution.orphans import end_with_parent

    end_with_parent()  # uvicorn's workers would keep the port after their supervisor is killed
    app = create_app()
    gc.freeze()  # a full collection of all that was imported would stall predictions
    return app
