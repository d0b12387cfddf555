"""The command line: a module for each command, which `app` lists.

A command's module imports the library inside its function, so that `--help` loads none of it.
"""

import atexit
import gc
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(args: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit status."""
    if args is None:
        _tune_gc()
    try:
        from evobt.cli.app import run  # in here, since Ctrl-C can come during an import

        status = run(sys.argv[1:] if args is None else args)
    except KeyboardInterrupt:
        status = INTERRUPTED
    if status == INTERRUPTED:
        print("Interrupted.", file=sys.stderr)
    return status


def _tune_gc() -> None:
    """The libraries' objects live as long as the process, so they hold little garbage to find."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
