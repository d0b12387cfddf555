"""Run by freqtrade's own Python, with a folder of feather files, the slots and the fee.

It answers each line of genes with their numbers of trades. As in freqtrade's hyperopt, the bars are
loaded once, and only the backtest itself is repeated. It reaches no exchange.
"""

import json
import runpy
import sys
from pathlib import Path

import talib
from freqtrade.data.converter import trim_dataframes
from freqtrade.data.history import get_timerange
from freqtrade.enums import RunMode
from freqtrade.optimize.backtesting import Backtesting
from freqtrade.strategy import IStrategy

_OFFLINE = runpy.run_path(str(Path(__file__).parents[1] / "offline_freqtrade.py"))
go_offline, add_market = _OFFLINE["go_offline"], _OFFLINE["add_market"]


class Crossover(IStrategy):
    timeframe, startup_candle_count, stoploss, minimal_roi = "1h", 600, -0.99, {}
    windows = (20, 200)

    def populate_indicators(self, dataframe, metadata):
        return dataframe

    def populate_entry_trend(self, dataframe, metadata):
        fast, slow = (talib.SMA(dataframe["close"], window) for window in self.windows)
        crosses = (fast > slow) & (fast <= slow).shift(1, fill_value=False)
        return dataframe.assign(enter_long=crosses.astype(int), falls=(fast < slow).astype(int))

    def populate_exit_trend(self, dataframe, metadata):
        return dataframe.assign(exit_long=dataframe["falls"])


def main(folder, slots, fee):
    pairs = sorted(path.name.split("_")[0] + "/USDT" for path in folder.glob("*.feather"))
    pricing = {"price_side": "same", "use_order_book": False}
    config = {
        "strategy": "Crossover",
        "strategy_path": str(Path(__file__).parent),
        "user_data_dir": folder,
        "datadir": folder,
        "exchange": {"name": "binance", "pair_whitelist": pairs},
        "pairlists": [{"method": "StaticPairList"}],
        **{"stake_currency": "USDT", "stake_amount": "unlimited", "dry_run_wallet": 10_000},
        **{"max_open_trades": slots, "fee": fee, "dry_run": True, "timeframe": "1h"},
        **{"entry_pricing": pricing, "exit_pricing": pricing, "runmode": RunMode.HYPEROPT},
        **{"trading_mode": "spot", "margin_mode": "", "dataformat_ohlcv": "feather"},
    }
    go_offline()
    for pair in pairs:
        add_market(pair)
    test = Backtesting(config)
    test._set_strategy(test.strategylist[0])
    bars, span = test.load_bt_data()
    start, end = get_timerange(trim_dataframes(bars, span, test.required_startup))
    for line in sys.stdin:
        counts = []
        for test.strategy.windows in json.loads(line):
            counts.append(len(test.backtest(dict(bars), start, end)["results"]))
        print(json.dumps(counts), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
