"""A search's progress on standard error: one live line, or a plain line now and then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live
from rich.text import Text

from backtest.metrics import format_metric
from evobt.commands.layout import format_seconds
from evobt.commands.terminal import Messages
from optimizer.progress import Progress

_QUIET_SECONDS = 5.0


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
