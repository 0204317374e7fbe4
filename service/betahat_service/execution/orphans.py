"""Keeps a child process from outliving a parent that was killed."""

import multiprocessing
import os
import threading


def end_with_parent() -> None:
    """Does nothing in a process that `multiprocessing` did not start."""
    if (parent := multiprocessing.parent_process()) is None:
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
