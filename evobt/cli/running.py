"""Running a search in the terminal: its progress, its files and its summary."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.text import Text

from backtest.metrics import format_metric
from evobt.api.hints import command_line
from evobt.api.inputs import Inputs, files_read
from evobt.cli.console import Messages, print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, parse_assignments
from evobt.config.settings import Settings
from evobt.reports.run import leave_report_of
from evobt.views.csv import Exports
from evobt.views.format import format_placement, format_seconds
from evobt.views.run import run_summary
from ohlcv.support.errors import InputError
from optimizer.evaluators.factory import one_command
from optimizer.run import Run, Split, solution_of
from optimizer.search import Progress, Search
from optimizer.storage.folder import PLAN, check_folder, fresh_folder


def search_and_print(
    flags: Flags,
    resolve: Callable[..., Inputs],
    start_search: Callable[..., Search],
    defaults: Mapping[str, int],
    reads: Sequence[str] = (),
) -> None:
    """For a command with the flags of `optimize`. It may read more files, or change defaults."""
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


@contextmanager
def showing_search(messages: Messages) -> Iterator[Callable[[Progress], None]]:
    with messages.progress() as show:

        def report(progress: Progress) -> None:
            if progress.generation or messages.console.is_interactive:
                show(_describe(progress), progress.generation == progress.generations)

        yield report


def run_to_the_end(search: Search, messages: Messages) -> Run:
    """Whatever breaks it off, say how far it got and how to go on."""
    try:
        with search:
            return search.run()
    except BaseException:
        if search.folder and (search.folder / PLAN).exists():
            progress, params = search.progress, search.leader
            if params is not None and progress.best is not None:
                score = format_metric(progress.objective, progress.best)
                genes = ", ".join(f"{name}={value}" for name, value in params.items())
                messages.say(
                    f"Best so far, on the in-sample bars after {progress.evaluations:,} backtests: "
                    f"{progress.objective} {score}, with {genes}"
                )
            messages.say(f"To go on: {command_line('resume', str(search.folder))}")
        raise


def write_files(run: Run, exports: Exports) -> dict[str, Path]:
    """The run's report and the CSV files that were asked for, by kind."""
    report = leave_report_of(run)
    try:
        exports.write(Split(run.train, run.holdout))
    except InputError as error:
        raise InputError(f"{error} The run itself is stored in {run.folder}.") from None
    return {**({"report": report} if report else {}), **exports.paths}


def print_run(
    run: Run,
    document: dict[str, Any],
    files: dict[str, Path],
    settings: Settings,
    notices: list[str],
    *,
    validate: bool,
    as_json: bool,
) -> None:
    """Print a finished run or its JSON `document`, and with `validate` go on to its verdict."""
    if not as_json:
        print_lines(run_summary(run, files, validating=validate))
    if validate:
        from evobt.cli.validating import run_validation
        from optimizer.validation.validate import ValidationOptions

        with working() as messages:
            messages.notices += notices  # which have been shown
            try:
                validation, page = run_validation(
                    solution_of(run), run.folder, ValidationOptions(), settings, messages
                )
            except BaseException:
                again = command_line("validate", str(run.folder))
                messages.say(f"The run itself is stored. To validate it: {again}")
                raise
        document["validation"] = validation.to_dict()
        if not as_json:
            print_lines([Text(), *page])
    if as_json:
        print_json(document)


def _describe(progress: Progress) -> str:
    if not progress.generation:
        return "Scoring the first generation. A new strategy is compiled first."
    best = "none yet" if progress.best is None else format_metric(progress.objective, progress.best)
    parts = [
        f"Generation {progress.generation:,}/{progress.generations:,}",
        f"best {progress.objective} {best}",
    ]
    if progress.rate is not None:
        parts.append(f"{progress.rate:,.0f} backtests/s")
    if progress.seconds_left is not None:
        parts.append(f"{format_seconds(progress.seconds_left)} left")
    return "  ".join(parts)
