"""A stored run knows its rules by their digest, so these are the release's, and never change."""

import sys
from pathlib import Path

import pytest

from evobt import Int, Long, Short, Strategy, trade
from features.indicators import arrays
from ohlcv.timeframes import MINUTE
from strategy.base import trace
from strategy.builtin import BUILT_IN
from strategy.loader import load_strategy

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
DIGESTS = {
    "seller_exhaustion": "dfa2b2f0a23f734e21191abf9164cab9",
    "ema_cross": "529e0245cec3e8270723b5f021d8a167",
    "rsi_reversion": "536375bf98e955863ffa41f9e4c6fc64",
    "breakout": "960cf77d96dc0c4851a754b47ba80db0",
    "bollinger_squeeze": "9f9f521b41265b7c16428c1668bdda91",
    "channel_breakout": "29213d1d4b8c55b4af6b71c9483b3f76",
    "kama": "56d6c2edeeb6ae4667e9f048ac671f87",
    "macd_trend": "3244ef563f1292d365377c5901efbf6a",
    "opening_range": "fb620cd745a7fd082d0dc12cc15c940b",
    "oversold_bounce": "f8c2dbb2ad51a75d78036dcb6f546608",
    "roi_trail": "912d3ef911a280777ad37955b6706815",
    "supertrend": "5c0905c0b41ae3cfa28ed98e9de9160f",
}
CONSTRAINTS = {
    "channel_breakout": ["467675e21028a07c6db9ec011d8dea6b"],
    "macd_trend": ["ef32c90d832ef154f8ee28465f6e1825"],
    "roi_trail": ["a94c7a62dcd863f7a1a5777d7fb705a9"],
}


class Everything(Strategy):
    """Every function that the host computes, both kinds of other bars, and every part of a side."""

    n = Int(5, 9, default=7)

    def rules(self, bars):
        close, n = bars.close, self.n
        rising = close > close.ago(1)
        series = [
            *(close.sum(n), close.slope(n), close.wma(n), close.correlation(bars.open, n)),
            *(close.value_when(rising), rising.bars_since(), bars.cci(n), bars.obv, bars.sar()),
            *(bars.supertrend(n, 2).line, bars.session_vwap("Asia/Tokyo", "09:00")),
            *(bars.weekday(), bars.hour("America/New_York"), bars.other("btc").close.sma(n)),
            bars.resample("4h").close,
            bars.resample("1d", tz="Europe/Berlin", offset="1h").close,
        ]
        enter = sum(series) > 0
        levels = {"stop": close - 1, "target": close + 1, "trail": close / 9, "max_bars": n}
        moving = {"moving_stop": trade.best - 2, "moving_target": trade.entry_price + trade.bars}
        return (
            Long(
                enter=enter, exit=bars.session_ends("16:00"), **levels, **moving, enter_stop=close
            ),
            Short(enter=~enter, exit=trade.profit > 0, enter_limit=close, cooldown=n, size=0.5),
        )


EVERYTHING = "8970ab293a4f1a3d89def5bfa8a89eba"


@pytest.mark.parametrize("name", [*BUILT_IN, *sorted(file.stem for file in EXAMPLES.glob("*.py"))])
def test_each_shipped_strategy_keeps_its_digest(name):
    if name == "kama" and sys.version_info[:2] != (3, 11):
        pytest.skip("an @indicator is known by its bytecode, which each Python writes its own way")
    loaded = load_strategy(name if name in BUILT_IN else EXAMPLES / f"{name}.py")
    rules = trace(loaded.strategy, 15 * MINUTE)
    assert rules.digest == DIGESTS[name]
    assert [each.node.digest.hex() for each in rules.constraints] == CONSTRAINTS.get(name, [])


def test_every_kind_of_table_and_every_part_of_a_side_keeps_its_digest():
    assert trace(Everything, 15 * MINUTE).digest == EVERYTHING


def test_a_function_may_be_moved_and_renamed(monkeypatch):
    monkeypatch.setattr(arrays.slope, "__module__", "features.elsewhere")
    monkeypatch.setattr(arrays.slope, "__qualname__", "gradient")
    assert trace(Everything, 15 * MINUTE).digest == EVERYTHING
