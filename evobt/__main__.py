"""The `evobt` command, as `python -m evobt`."""

from evobt.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
