"""The `evobt` command, as `python -m evobt`."""

from evobt.commands import main

if __name__ == "__main__":
    raise SystemExit(main())
