"""The command line: a module for each command, which `app` lists.

A command's module imports the library inside its function, so that `--help` loads none of it.
"""

import atexit
import gc
import sys
from collections.abc import Sequence

INTERRUPTED = 130

_MANY_MODULES = 50  # imported between two collections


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
    loaded = 0

    def spare_libraries(phase: str, _: object) -> None:
        nonlocal loaded
        if phase == "start":
            if len(sys.modules) > loaded + _MANY_MODULES:
                # Together these make every object old, and only a full collection looks at those.
                gc.freeze()
                gc.unfreeze()
            loaded = len(sys.modules)

    gc.set_threshold(100_000)
    gc.callbacks.append(spare_libraries)
    atexit.register(gc.freeze)
