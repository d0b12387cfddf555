"""Progress on standard error: one live line, or a plain line now and then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.live import Live
from rich.text import Text

from backtest.metrics import format_metric
from evobt.api.hints import command_line
from evobt.cli.console import Messages
from evobt.views.format import format_seconds
from optimizer.progress import Progress
from optimizer.storage.folder import PLAN

if TYPE_CHECKING:
    from optimizer.run import Run
    from optimizer.search import Search
    from optimizer.validation.options import ValidationProgress

_QUIET_SECONDS = 5.0


def run_to_the_end(search: "Search", messages: Messages) -> "Run":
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
                    f"Best so far, on the training bars after {progress.evaluations:,} backtests: "
                    f"{progress.objective} {score}, with {genes}"
                )
            messages.say(f"To go on: {command_line('resume', str(search.folder))}")
        raise


@contextmanager
def showing_progress(messages: Messages) -> Iterator[Callable[[Progress], None]]:
    console = messages.console
    if console.is_interactive:
        with Live(Text("Preparing..."), console=console, transient=True) as live:
            yield lambda progress: live.update(Text(describe(progress)))
        return
    due = 0.0

    def log(progress: Progress) -> None:
        nonlocal due
        last = progress.generation == progress.generations
        if progress.generation and (last or progress.seconds >= due):
            messages.say(describe(progress))
            due = progress.seconds + _QUIET_SECONDS

    yield log


@contextmanager
def showing_validation(messages: Messages) -> Iterator[Callable[["ValidationProgress"], None]]:
    console, began, due = messages.console, 0.0, 0.0

    def line(progress: "ValidationProgress") -> str:
        nonlocal began
        text = progress.step.capitalize()
        text += f"  {progress.done:,}/{progress.planned:,}" if progress.planned > 1 else "..."
        if not progress.done:
            began = progress.seconds
        elif left := progress.planned - progress.done:
            seconds = (progress.seconds - began) / progress.done * left
            text += f"  at most about {format_seconds(seconds)} left"
        return text

    if console.is_interactive:
        with Live(Text("Preparing..."), console=console, transient=True) as live:
            yield lambda progress: live.update(Text(line(progress)))
        return

    def log(progress: "ValidationProgress") -> None:
        nonlocal due
        if not progress.done or progress.seconds >= due:
            messages.say(line(progress))
            due = progress.seconds + _QUIET_SECONDS

    yield log


def describe(progress: Progress) -> str:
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
