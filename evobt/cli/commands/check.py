"""`evobt check`"""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer
from rich.text import Text

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, parse_assignments, takes
from evobt.views.terminal import facts, page, paragraph, printable

if TYPE_CHECKING:
    from optimizer.audit import Finding


@takes(
    options.trading,
    options.files,
    options.ticker,
    last=[options.costs, options.instrument, options.reading],
)
def check(flags: Flags, genes: options.Genes = None, as_json: options.Json = False) -> None:
    """Find faults in a strategy, before a search.

    It looks for look-ahead bias, idle parameters, conditions that decide nothing, unsound stops
    and targets, orders that never fill and a warm-up that eats the data. The exit status is 1 if it
    finds a fault, and 0 for mere remarks.
    """
    from evobt.api.check import check_inputs
    from evobt.api.inputs import resolve
    from evobt.views.format import format_count
    from evobt.views.run import instrument_facts
    from evobt.views.symbols import FEW_SYMBOLS, describe_data

    with working() as messages:
        settings = flags.settings()
        inputs = resolve(flags.sources(settings))
        found = check_inputs(inputs, parse_assignments(genes), settings.costs)
    faults, remarks = found.faults, found.remarks
    if as_json:
        print_json(found.to_dict() | {"notices": messages.notices})
    else:
        symbols = inputs.symbols
        data = ", ".join(
            f"{c.source} (simulated)" if c.simulated else c.source for c in symbols.values()
        )
        if len(symbols) > FEW_SYMBOLS or inputs.rules.max_positions:
            data = describe_data(symbols, inputs.sources.universe)
        verdict = format_count(len(faults), "fault") if faults else "No faults"
        verdict += f", and {format_count(len(remarks), 'remark')}." if remarks else "."
        head = facts({"Strategy": found.strategy, "Data": data} | instrument_facts(symbols))
        print_lines(page(head, *map(_describe, faults + remarks), paragraph(verdict, "bold")))
    if faults:
        raise typer.Exit(1)


def _describe(finding: Finding) -> list[Text]:
    label, style = ("Fault", "bold red") if finding.fault else ("Remark", "bold yellow")
    place = f": {finding.site}" if finding.site else ""
    first, *counts = finding.message.splitlines()
    return [
        Text.assemble((label, style), printable(place)),
        *([Text(f"    {printable(finding.code)}")] if finding.code else []),
        *paragraph(first),
        *(Text(printable(line)) for line in counts),
        *paragraph(finding.remedy),
    ]
