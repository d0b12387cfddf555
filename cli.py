"""The `evobt` command, for use in a checkout."""

from evobt.commands import main

if __name__ == "__main__":
    raise SystemExit(main())
