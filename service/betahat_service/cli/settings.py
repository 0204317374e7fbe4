"""Settings as a command reads them: from its flags and the environment, with plain refusals."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from betahat_service.client.arguments import CLIENT_VARIABLES

if TYPE_CHECKING:
    from betahat_service.settings import Settings

_FLAGS = {
    "host": "the address to listen on (default: 127.0.0.1)",
    "port": "the port (default: 8000)",
    "data_dir": "the folder that keeps models and datasets (default: ./betahat-data)",
    "workers": "how many server processes (default: 1)",
}


def add_flags(parser: ArgumentParser, *names: str) -> None:
    for name in names:
        flag = "--" + name.replace("_", "-")
        parser.add_argument(flag, help=f"{_FLAGS[name]}; or set BETAHAT_{name.upper()}")


def read_settings(arguments: Namespace) -> "Settings":
    from pydantic import ValidationError

    from betahat_service.settings import PREFIX, Settings

    for name in _FLAGS:  # through the environment, they reach every worker
        if (value := getattr(arguments, name, None)) is not None:
            os.environ[PREFIX + name.upper()] = value
    try:
        return Settings()
    except ValidationError as error:  # its own text would show the values, keys among them
        faults = [
            f"{PREFIX}{str(e['loc'][0]).upper()}: {e['msg'].removeprefix('Value error, ')}."
            for e in error.errors()
        ]
        sys.exit(f"betahat: {' '.join([*faults, *unknown_variables()])}")


def unknown_variables() -> Iterator[str]:
    """A sentence on each."""
    from betahat_service.settings import PREFIX, VARIABLES

    for name in sorted(os.environ.keys() - VARIABLES - CLIENT_VARIABLES):
        if name.startswith(PREFIX):
            hints = [f" Did you mean {x}?" for x in get_close_matches(name, VARIABLES, 1, 0.8)]
            yield "".join([f"{name} is not a setting, and is ignored.", *hints])


@contextmanager
def using_folder(data_dir: Path) -> Iterator[None]:
    from sqlalchemy.exc import DatabaseError

    from betahat_service.errors import ServiceError
    from betahat_service.storage.database import UnusableFolderError

    try:
        yield
    except (OSError, DatabaseError, ServiceError, UnusableFolderError) as error:
        cause = getattr(error, "orig", error)
        sys.exit(f"betahat: cannot use {data_dir} as the data folder: {cause}")
