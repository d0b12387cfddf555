"""Running a search or a validation in the terminal: its progress, its files and its summary."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.text import Text

from backtest.metrics import format_metric
from evobt.api.hints import command_line
from evobt.api.validate import validate_solution
from evobt.cli.console import Messages, print_json, print_lines, working
from evobt.config.settings import Settings
from evobt.reports.run import leave_report, report_path
from evobt.views.csv import Exports
from evobt.views.format import format_seconds, format_step
from evobt.views.run import run_summary
from evobt.views.validation import validation_summary
from ohlcv.support.errors import InputError
from optimizer.run import Run, Split, solution_of
from optimizer.search import Progress, Search
from optimizer.storage.folder import PLAN
from optimizer.study import Solution
from optimizer.validation.validate import Validation, ValidationOptions, ValidationProgress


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
    report = leave_report(solution_of(run), run.folder)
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


def run_validation(
    solution: Solution,
    folder: Path | None,
    options: ValidationOptions,
    settings: Settings,
    messages: Messages,
    *,
    details: bool = False,
) -> tuple[Validation, list[Text]]:
    """The validation, and its summary."""
    began = 0.0  # of the current step

    def report(progress: ValidationProgress) -> None:
        nonlocal began
        text = format_step(progress.step)
        text += f"  {progress.done:,}/{progress.planned:,}" if progress.planned > 1 else "..."
        if not progress.done:
            began = progress.seconds
        elif left := progress.planned - progress.done:
            seconds = (progress.seconds - began) / progress.done * left
            text += f"  at most about {format_seconds(seconds)} left"
        show(text, not progress.done)

    with messages.progress() as show:
        validation, stored = validate_solution(
            solution,
            folder,
            options=options,
            acceleration=settings.acceleration,
            runs_dir=settings.runs_dir,
            notices=messages.notices,
            progress=report,
            report=True,
        )
    folder = folder if stored else None
    html = folder and report_path(folder, solution.member)
    html = html if html and html.is_file() else None
    return validation, validation_summary(validation, solution, folder, html, details=details)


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
