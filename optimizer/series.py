"""The name by which evaluators know a series."""

from ohlcv.candles import Candles


def series_key(candles: Candles) -> str:
    """The fingerprint leaves out when bars end, on which the clock and the metrics depend."""
    symbols = (candles, *(candles.others[name] for name in sorted(candles.others)))
    return "/".join([candles.fingerprint, *(f"{s.bar_length}:{s.next_open}" for s in symbols)])
