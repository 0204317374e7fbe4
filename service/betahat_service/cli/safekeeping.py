"""`betahat backup` and `betahat check`, which work on the data folder and need no server."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from betahat_service.cli.settings import add_flags, read_settings, using_folder

if TYPE_CHECKING:
    from betahat_service.storage.backups import Findings


def add_backup(parser: ArgumentParser) -> None:
    parser.add_argument("target", type=Path, help="a new or empty folder for the copy")
    add_flags(parser, "data_dir")
    parser.set_defaults(run=_backup)


def add_check(parser: ArgumentParser) -> None:
    add_flags(parser, "data_dir")
    parser.set_defaults(run=_check)


def _backup(arguments: Namespace) -> int:
    import sqlite3

    from betahat_service.execution.scratch import scratch_folder
    from betahat_service.storage.backups import back_up, existing_database
    from betahat_service.storage.blobs import Blobs

    root, target = read_settings(arguments).data_dir, arguments.target
    if target.resolve().is_relative_to(root.resolve()):
        sys.exit(f"betahat: {target} lies in the data folder. Name a folder outside it.")
    with (
        using_folder(root),
        existing_database(root) as database,
        scratch_folder(root / "scratch") as scratch,
    ):
        try:
            target.mkdir(parents=True, exist_ok=True)
            if any(entry.name != "lost+found" for entry in target.iterdir()):
                sys.exit(f"betahat: {target} is not empty. Name a new folder for each backup.")
            findings = back_up(database, Blobs(root), scratch, target)
        except (OSError, sqlite3.Error) as error:
            sys.exit(f"betahat: the backup to {target} failed, and cannot be used: {error}")
    return _report(f"Copied to {target} and checked", findings)


def _check(arguments: Namespace) -> int:
    from betahat_service.storage.backups import check, existing_database
    from betahat_service.storage.blobs import Blobs

    root = read_settings(arguments).data_dir
    with using_folder(root), existing_database(root) as database:
        findings = check(database, Blobs(root))
    return _report("Checked", findings)


def _report(done: str, findings: "Findings") -> int:
    def count(number: int, noun: str) -> str:
        return f"{number:,} {noun}{'s' * (number != 1)}"

    for fault in findings.faults:
        print(fault)
    files, faults = count(findings.n_files, "file"), count(len(findings.faults), "fault")
    print(f"{done}: the catalog and {files}, with {faults}.")
    return 1 if findings.faults else 0
