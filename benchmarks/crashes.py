"""Kills a server under concurrent writes, again and again, and audits it after each restart.

    .venv/bin/python -m benchmarks.crashes [--rounds 100] [--seed 0]

Exits with 1 at the first broken promise, and then keeps the data folder and the server's log.
"""

import argparse
import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp

from tests.crash.kill_rounds import kill_rounds


def announce(number: int) -> None:
    print(f"Round {number} passed.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder = Path(mkdtemp(prefix="betahat-crashes-"))
    try:
        tally = kill_rounds(folder / "data", arguments.rounds, arguments.seed, announce)
    except Exception as error:
        error.add_note(f"The data folder and the server's log are in {folder}.")
        raise
    shutil.rmtree(folder)
    for title, counts in vars(tally).items():
        print(f"{title.capitalize()}:")
        for what, count in sorted(counts.items()):
            print(f"{count:>8,}  {what}")
    print("Nothing acknowledged was lost, nothing half-written showed, and `betahat check` passes.")


if __name__ == "__main__":
    main()
