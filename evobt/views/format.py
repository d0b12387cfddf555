"""Counts, durations and parameters as text, for any medium."""

from backtest.tables import format_value
from features.genes.domain import Domain, Param
from ohlcv.timeframes import SECOND, format_span


def format_param(gene: Domain, value: Param) -> str:
    """A duration is also given as time."""
    if gene.bar_length is None:
        return format_value(value)
    return f"{format_count(int(value), 'bar')} ({format_span(int(value) * gene.bar_length)})"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_placement(engine: str, device: str, workers: int) -> str:
    return f"{engine} on {device}, {format_count(workers, 'worker')}"


def format_seconds(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 10 else format_span(round(seconds) * SECOND)


def format_step(step: str) -> str:
    """A validation's. Programs know the permutation test's by its released name."""
    return "Permutation test" if step == "luck test" else step.capitalize()
