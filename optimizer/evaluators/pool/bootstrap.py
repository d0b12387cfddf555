"""A worker's first steps.

This file is run by its path, and imports none of our packages until it knows where they are: the
folder of the user's script or notebook may hold a `strategy.py` or an `optimizer.py` of its own.
"""

import gc
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

PACKAGES = ("ohlcv", "features", "strategy", "backtest", "optimizer")


def bootstrap(connection: Connection, parent_pipe: Connection, path: list[str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    gc.set_threshold(100_000)  # importing makes many objects, and little garbage
    threading.Thread(target=_die_with_parent, args=(parent_pipe,), daemon=True).start()
    try:
        sys.path[:] = [str(Path(__file__).parents[3]), *path]
        for name in PACKAGES:
            import_module(name)
        del sys.path[0]
        from optimizer.evaluators.pool.worker import serve
    except Exception:
        connection.recv_bytes()
        connection.send(traceback.format_exc())
        return
    with suppress(EOFError, OSError):  # the parent has gone
        serve(connection)


def _die_with_parent(parent_pipe: Connection) -> None:
    """Nothing is ever sent down this pipe. It closes when the parent ends, however it ends."""
    parent = os.getppid()
    try:
        # A fork of the parent would hold it open.
        while not parent_pipe.poll(1) and os.getppid() == parent:
            pass
    finally:
        os._exit(0)


if __name__ == "__worker__":
    bootstrap(*globals()["arguments"])
