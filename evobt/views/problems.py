"""What is wrong with some bars, as the headings that `inspect` and the app show."""

from ohlcv.quality.problems import Problem

_TITLES = {
    "empty": "rows with no prices",
    "price": "prices that are missing, or at or below zero",
    "range": "impossible highs and lows",
    "rounding": "highs and lows that are off by rounding",
    "volume": "impossible volumes",
    "order": "bars out of order",
    "duplicate": "exact duplicates",
    "conflict": "conflicting duplicates",
    "adj_close": "Adj Close",
    "mixed": "prices that are adjusted beside prices that are not",
    "adj_volume": "splits in the volume",
    "quote": "a quote of the moment",
    "overlap": "bars that overlap",
    "halt": "bars on which nothing was traded",
    "gap": "gaps",
    "spike": "spikes",
    "split": "jumps like unadjusted splits",
}


def problem_title(problem: Problem) -> str:
    return f"{problem.severity.capitalize()}: {_TITLES[problem.kind]} ({len(problem):,})"
