"""`evobt check`"""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer
from rich.text import Text

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, printable, working

if TYPE_CHECKING:
    from optimizer.audit import Finding


@options.with_groups
def check(
    context: typer.Context,
    strategy: options.Strategy = None,
    data: options.DataFiles = None,
    others: options.Others = None,
    ticker: options.Ticker = None,
    exchange: options.Exchange = None,
    timeframe: options.Timeframe = None,
    genes: options.Genes = None,
    start: options.Start = None,
    end: options.End = None,
    reading_flags: options.Reading = None,
    as_json: options.Json = False,
) -> None:
    """Find faults in a strategy, before a search.

    It looks for look-ahead, idle genes, conditions that decide nothing, unsound levels, orders
    that never fill and a warm-up that eats the data. The exit status is 1 if it finds a fault, and
    0 for mere remarks.
    """
    from evobt.cli.inputs import check_window, inputs_from_flags
    from evobt.cli.params import parse_assignments
    from evobt.views.format import facts, format_count, page, paragraph
    from optimizer.audit import audit_symbols
    from optimizer.overrides import override_genes

    with working() as messages:
        settings, inputs = inputs_from_flags(context)
        symbols = list(inputs.symbols.values())
        check_window(settings, *symbols)
        rules = override_genes(inputs.rules, parse_assignments(genes or ()))
        found = audit_symbols(rules, inputs.symbols, start=settings.start, end=settings.end)
    faults, remarks = [f for f in found if f.fault], [f for f in found if not f.fault]
    if as_json:
        each = {name: {"data": candles.source} for name, candles in inputs.symbols.items()}
        print_json(
            {
                "strategy": inputs.rules.name,
                "data": symbols[0].source,
                **({"symbols": each} if len(each) > 1 else {}),
                "simulated": any(candles.simulated for candles in symbols),
                "ok": not faults,
                "faults": [finding.to_dict() for finding in faults],
                "remarks": [finding.to_dict() for finding in remarks],
                "notices": messages.notices,
            }
        )
    else:
        source = ", ".join(each.source + " (simulated)" * each.simulated for each in symbols)
        verdict = format_count(len(faults), "fault") if faults else "No faults"
        verdict += f", and {format_count(len(remarks), 'remark')}." if remarks else "."
        head = facts({"Strategy": inputs.rules.name, "Data": source})
        print_lines(page(head, *map(_describe, found), paragraph(verdict, "bold")))
    if faults:
        raise typer.Exit(1)


def _describe(finding: Finding) -> list[Text]:
    from evobt.views.format import paragraph

    label, style = ("Fault", "bold red") if finding.fault else ("Remark", "bold yellow")
    place = f": {finding.site.file}, line {finding.site.line}" if finding.site else ""
    first, *counts = finding.message.splitlines()
    return [
        Text.assemble((label, style), printable(place)),
        *([Text(f"    {printable(finding.code)}")] if finding.code else []),
        *paragraph(first),
        *(Text(printable(line)) for line in counts),
        *paragraph(finding.remedy),
    ]
