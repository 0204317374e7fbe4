"""Rounds of concurrent writes, `kill -9`, a restart and an audit, all on one data folder.

The seed fixes the choices. Where a kill lands still depends on the scheduler.
"""

import json
import random
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from tests.crash.kill_rounds_audit import audit
from tests.crash.kill_rounds_writer import Ledger, Writer
from tests.server import BETAHAT, Server, has_ended, wait_until

_WRITERS = 6
# Workers and victim, in turn. Two workers are slow to start, so they get a third of the rounds.
_PLANS = list(zip([1, 2, 1] * 2, ["whole tree", "parent"] * 3, strict=True))
_SECOND_KILL_EVERY = 7  # rounds; it has no factor in common with the number of plans


@dataclass
class Tally:
    kills: Counter = field(default_factory=Counter)
    acknowledged: Counter = field(default_factory=Counter)
    unanswered: Counter = field(default_factory=Counter)
    checked: Counter = field(default_factory=Counter)


def kill_rounds(data_dir, rounds, seed, on_round=lambda number: None):
    """Raises AssertionError at the first broken promise."""
    chance, ledger, tally = random.Random(seed), Ledger(), Tally()
    writers = [Writer(ledger, f"alias-{n}", chance.random()) for n in range(_WRITERS)]
    with Server(data_dir, workers=_PLANS[0][0], job_lease=1, job_attempts=1000) as server:
        for number in range(1, rounds + 1):
            workers, victim = _PLANS[(number - 1) % len(_PLANS)]
            _write_and_kill(server, writers, victim, chance)
            tally.kills[f"{victim}, with workers={workers}"] += 1
            tally.checked["files left in scratch, and removed"] += len(server.files("scratch"))

            server.environment["BETAHAT_WORKERS"] = str(_PLANS[number % len(_PLANS)][0])
            if number % _SECOND_KILL_EVERY == 0:
                server.start()
                time.sleep(chance.uniform(0, 1.5))
                _kill(server, victim, chance)
                tally.kills["again, during the recovery"] += 1
            server.start()
            tally.checked.update(audit(server, ledger, writers))
            on_round(number)

    check = subprocess.run([BETAHAT, "check", "--data-dir", data_dir], capture_output=True)
    assert check.returncode == 0, check
    tally.checked["files without a row, and swept"] = _swept_files(server)
    for writer in writers:
        tally.acknowledged += writer.acknowledged
        tally.unanswered += writer.unanswered
    return tally


def _write_and_kill(server, writers, victim, chance):
    def answers():
        return sum(sum(list(writer.acknowledged.values())) for writer in writers)

    # By a count and not by the clock, so that a slow machine tests as much as a fast one.
    enough, killing = answers() + chance.randint(30, 120), threading.Event()
    with ThreadPoolExecutor(len(writers)) as pool:
        writing = [pool.submit(each.write_until_killed, server.url, killing) for each in writers]
        try:
            wait_until(lambda: answers() >= enough or any(each.done() for each in writing), 120)
            time.sleep(chance.uniform(0, 0.05))
        finally:
            _kill(server, victim, chance, killing.set)
        for each in writing:
            each.result()


def _kill(server, victim, chance, announce=lambda: None):
    parent, descendants = psutil.Process(server.process.pid), server.descendants()
    targets = [parent, *descendants] if victim == "whole tree" else [parent]
    random.Random(chance.random()).shuffle(targets)  # one draw, however many there are
    announce()
    for process in targets:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.process.wait()
    wait_until(lambda: all(map(has_ended, descendants)))


def _swept_files(server):
    lines = [line for line in server.log.read_text().splitlines() if "Removed files" in line]
    return sum(len(json.loads(line)["files"]) for line in lines)
