"""The command line: a module for each command, which `app` lists.

A command's module imports the library inside its function, so that `--help` loads none of it.
"""

import sys
from collections.abc import Sequence

from evobt.cli.process import run_as_process

INTERRUPTED = 130


def main(args: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit status."""
    try:
        if args is None:  # and so the process is ours
            return run_as_process(lambda: main(sys.argv[1:]))
        from evobt.cli.app import run  # in here, since Ctrl-C can come during an import

        status = run(args)
    except KeyboardInterrupt:
        status = INTERRUPTED
    if status == INTERRUPTED:
        print("Interrupted.", file=sys.stderr)
    return status
