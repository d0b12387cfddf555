"""The workloads' signals as a peer's user would make them: with TA-Lib, cached by window."""

from collections.abc import Callable

from benchmarks.signals import builtin, examples
from benchmarks.signals.parts import Maker, Signals
from benchmarks.workloads import Workload

__all__ = ["MAKERS", "Signals", "open_maker"]

MAKERS: dict[str, Callable[..., Maker]] = {
    maker.__name__: maker
    for maker in (
        builtin.seller_exhaustion,
        builtin.ema_cross,
        builtin.rsi_reversion,
        builtin.breakout,
        examples.bollinger_squeeze,
        examples.channel_breakout,
        examples.macd_trend,
        examples.opening_range,
        examples.oversold_bounce,
        examples.roi_trail,
        examples.supertrend,
    )
}


def open_maker(workload: Workload) -> Maker:
    """A maker with nothing cached yet."""
    return MAKERS[workload.name](workload.bars, **workload.others)
