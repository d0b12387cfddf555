"""`evobt export`"""

from pathlib import Path
from typing import Annotated

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, parse_assignments, takes
from evobt.cli.options import flag
from evobt.views.terminal import facts, page, paragraph
from ohlcv.support.errors import InputError

To = Annotated[str | None, flag("--to", "freqtrade|pine", "The tool to write the strategy for.")]
Out = Annotated[str | None, flag("--out", "FILE", "A file, or a folder.", "the current folder")]
Strategy = Annotated[
    str | None, flag("--strategy", "NAME|FILE.py", "A strategy to export in place of a run's.")
]
Slots = Annotated[
    int | None, flag("--max-positions", "N", "Trade all symbols in one account, with N slots.")
]


@takes(last=[options.files, options.ticker, options.costs, options.instrument, options.reading])
def export(
    flags: Flags,
    run: options.OptionalRun = None,
    to: To = None,
    out: Out = None,
    member: options.Member = None,
    strategy: Strategy = None,
    params: options.Params = None,
    assignments: options.Assignments = None,
    max_positions: Slots = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's winner as a strategy for freqtrade or TradingView.

    In place of a run, give --strategy and --params, with --data or --timeframe.
    """
    from evobt.api.export import make_export
    from optimizer.storage.schema import read_run
    from optimizer.storage.tables import read_params, stored_member

    with working() as messages:
        if member is not None and not run:
            raise InputError("--member picks from a run's front. Name the run too.")
        record = stored_member(read_run(locate_run(run)), member) if run else None
        file = read_params(Path(params).expanduser()) if params else None
        record = record or (file.run() if file and not strategy else None)
        settings = flags.replay_settings(record) if record else flags.settings()
        made = make_export(
            to,
            flags.sources(settings),
            settings.costs,
            run=record,
            file=file,
            overrides=parse_assignments(assignments),
            out=out or ".",
        )
    if as_json:
        print_json(made.to_dict() | {"notices": messages.notices})
        return
    shown = {"Strategy": made.path, "Config": made.config_path, "Verdict": made.verdict}
    differences = [line for text in made.differences for line in paragraph(text, bullet="- ")]
    print_lines(
        page(
            facts({name: str(value) for name, value in shown.items() if value}),
            [*paragraph("Where it differs from evobt's backtest:"), *differences],
        )
    )
