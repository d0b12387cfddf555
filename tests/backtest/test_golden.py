"""Every engine reproduces the golden backtests."""

import pytest

from backtest.costs import Costs
from ohlcv.timeframes import format_instant
from strategy.base import trace
from strategy.builtin import BUILT_IN
from tests.backtest.support import backtest, every_engine, read_golden

# Named here, so that a file that goes missing fails instead of shrinking the suite.
_COUNTS = {
    "ADAUSDT-15m-2025-08-01": 3,
    "BTCUSDT-15m-2023-03-01": 2,
    "SPX-1d-2003-01-01": 1,
    "SPY-1h-2019-01-01": 2,
}
GOLDEN = [
    "seller_exhaustion-ADAUSDT-15m-2024-12-01-1",
    *(
        f"{strategy}-{data}-{number + 1}"
        for strategy in ("seller_exhaustion", "ema_cross", "rsi_reversion", "breakout")
        for data, count in _COUNTS.items()
        if strategy != "seller_exhaustion" or "15m" in data
        for number in range(count)
    ),
]


def test_every_golden_file_is_checked(shared):
    assert sorted(GOLDEN) == sorted(path.stem for path in (shared / "golden").glob("*.json"))


@pytest.mark.parametrize("name", GOLDEN)
@every_engine
def test_golden_backtest_is_reproduced(shared, engine, name):
    golden, candles = read_golden(shared, name)
    result = backtest(
        engine,
        trace(BUILT_IN[golden["strategy"]], candles.bar_length),
        candles,
        golden["params"],
        start=golden["from"],
        end=golden["to"],
        costs=Costs(golden["fee_bp"], golden["slippage_bp"]),
    )

    assert [
        (t.side, format_instant(t.entry_time.value), format_instant(t.exit_time.value), t.reason)
        for t in result.trades.itertuples()
    ] == [(t["side"], t["entry_time"], t["exit_time"], t["reason"]) for t in golden["trades"]]
    for price in ("entry_price", "exit_price"):
        expected = [trade[price] for trade in golden["trades"]]
        assert result.trades[price].tolist() == pytest.approx(expected, rel=1e-8, abs=0)
    metrics = {metric: result.metrics[metric] for metric in golden["metrics"]}
    assert metrics == pytest.approx(golden["metrics"], rel=1e-8, abs=0)
