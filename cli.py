"""The `evobt` command, for use in a checkout."""

from evobt.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
