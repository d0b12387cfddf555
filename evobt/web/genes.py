"""A gene as the page shows it."""

from typing import Any

from features.genes.domain import Domain
from ohlcv.timeframes import format_duration


def describe_gene(gene: Domain) -> dict[str, Any]:
    """Values are text, as --set takes them, so that the page rounds none."""
    unit = "whole number" if gene.whole else "number"
    if gene.bar_length:
        unit = f"bars of {format_duration(gene.bar_length)}"
    low, high, default = (str(gene.decode(each)) for each in (gene.low, gene.high, gene.default))
    return {
        "name": gene.name,
        "unit": "choice" if gene.options else unit,
        "timed": bool(gene.bar_length),
        "options": [str(option) for option in gene.options],
        "low": low,
        "high": high,
        "default": default,
        "range": f"pinned at {low}" if gene.size == 1 else gene.describe(),
    }
