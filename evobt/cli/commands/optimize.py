"""`evobt optimize`"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from evobt.cli import options
from evobt.cli.console import working
from evobt.cli.flags import Flags, locate_run, parse_assignments, takes
from evobt.cli.options import flag

if TYPE_CHECKING:
    from evobt.api.inputs import Inputs
    from optimizer.search import Search

WarmStart = Annotated[
    list[str] | None,
    flag("--warm-start", "RUN|FILE", "Start from a run's winner, or a best.json. It repeats."),
]
Require = Annotated[
    list[str] | None,
    flag("--require", "LIMIT", 'A limit on a winner, such as "max_drawdown<0.2". It repeats.'),
]
Out = Annotated[
    str | None, flag("--out", "DIR", "The run's folder, new or empty.", "a new one under runs")
]


@takes(
    options.files,
    options.ticker,
    options.trading,
    options.costs,
    options.search,
    last=[options.instrument, *options.HARDWARE, options.reading],
)
def optimize(
    flags: Flags,
    require: Require = None,
    combine: options.Combine = None,
    genes: options.Genes = None,
    warm_start: WarmStart = None,
    out: Out = None,
    validate: options.Validate = False,
    trades: options.Trades = None,
    fills: options.Fills = None,
    equity: options.Equity = None,
    as_json: options.Json = False,
) -> None:
    """Search a strategy's parameters, and test the winner out-of-sample.

    The search never sees the last part of the bars, the hold-out, and only the winner's figures
    there count. The run is stored in a folder, which `backtest --run` replays and `validate`
    judges.
    """
    from evobt.api.inputs import resolve
    from evobt.api.optimize import start_search

    search_and_print(flags, resolve, start_search, {})


def search_and_print(
    flags: Flags,
    resolve: Callable[..., "Inputs"],
    start_search: Callable[..., "Search"],
    defaults: Mapping[str, int],
    reads: Sequence[str] = (),
) -> None:
    """For a command with the flags of `optimize`. It may read more files, or change defaults."""
    from evobt.api.inputs import files_read
    from evobt.cli.running import print_run, run_to_the_end, showing_search, write_files
    from evobt.views.csv import Exports
    from evobt.views.format import format_placement
    from optimizer.evaluators.factory import one_command
    from optimizer.search import Progress
    from optimizer.storage.folder import check_folder, fresh_folder

    given, out = flags.params, flags.params["out"]
    flags.with_resource(one_command())
    with working() as messages:
        ranges, settings = parse_assignments(given["genes"]), flags.settings()
        unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
        inputs = resolve(flags.sources(settings))
        inputs.check_window()
        with settings.explaining(*([] if out else ["runs_dir"])):
            folder = check_folder(out or fresh_folder(settings.runs_dir, inputs.strategy.name))
        keep = files_read(inputs.strategy, inputs.symbols, inputs.universe_spec)
        keep += filter(None, [inputs.sources.instruments.file])
        keep += [Path(name).expanduser() for name in reads]
        named = {name: given[name] for name in ("trades", "fills", "equity")}
        exports = Exports.checked(**named, keep=keep, out=out)

        with showing_search(messages) as show:

            def watch(progress: Progress) -> None:
                if progress.generation == 0:
                    messages.say(f"Seed {progress.seed}. To repeat: --seed {progress.seed}")
                elif progress.generation == 1:  # by when `auto` has chosen
                    where = format_placement(progress.engine, progress.device, progress.workers)
                    messages.say(f"Engine {where}.")
                show(progress)

            search = start_search(
                inputs,
                options=settings.search(
                    require=given["require"], combine=given["combine"], **unset
                ),
                costs=settings.costs,
                acceleration=settings.acceleration,
                genes=ranges,
                warm_start=[locate_run(each) for each in given["warm_start"] or ()] or None,
                seed=settings.seed,
                out=folder,
                runs_dir=settings.runs_dir,
                progress=watch,
            )
            run = run_to_the_end(search, messages)
        files = write_files(run, exports)
    document = run.to_dict() | {"notices": messages.notices}
    shown = {name: given[name] for name in ("validate", "as_json")}
    print_run(run, document, files, settings, messages.notices, **shown)
