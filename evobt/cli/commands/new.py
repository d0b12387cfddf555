"""`evobt new`"""

from typing import Annotated

import typer
from rich.text import Text

from evobt.api.hints import command_line
from evobt.api.new import write_strategy
from evobt.cli import options
from evobt.cli.console import print_json, print_lines
from evobt.views.terminal import printable

_Name = Annotated[
    str, typer.Argument(metavar="NAME", help="A name such as my_dip, or a path that ends in .py.")
]


def new(name: _Name, as_json: options.Json = False) -> None:
    """Write a commented strategy file, NAME.py, that runs as it is. It never overwrites."""
    path, class_name = write_strategy(name)
    if as_json:
        print_json({"file": str(path), "class": class_name})
        return
    flags = "--strategy", str(path), "--data", "BARS.csv"
    steps = (command_line(step, *flags) for step in ("check", "optimize"))
    lines = [f"Wrote {path}, with the strategy {class_name}. Edit it, and then, on your bars:"]
    print_lines(Text(printable(line)) for line in [*lines, *(f"  {step}" for step in steps)])
