"""The name by which evaluators know a series."""

from ohlcv.candles import Candles


def series_key(candles: Candles) -> str:
    """The fingerprint leaves out the bars' lengths, on which the clock and the metrics depend."""
    others = (candles.others[name] for name in sorted(candles.others))
    return "/".join([candles.fingerprint, *(str(each.bar_length) for each in (candles, *others))])
