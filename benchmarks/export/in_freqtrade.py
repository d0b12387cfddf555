"""Run by freqtrade's own Python, with a file of jobs. It prints each strategy's trades and columns.

freqtrade is given each exported config as it is, with the bars and the first candle to trade. Its
list of markets is made up here, and sockets are disabled, so it reaches no exchange.
"""

import json
import logging
import socket
import sys
import traceback
from pathlib import Path

import pandas as pd
from freqtrade.configuration import Configuration, validate_config_consistency
from freqtrade.data.converter import trim_dataframes
from freqtrade.data.history import get_datahandler, get_timerange
from freqtrade.enums import CandleType, RunMode
from freqtrade.exchange import Exchange
from freqtrade.optimize.backtesting import Backtesting

_EXCHANGES = {}
_COLUMNS = ["date", "open", "high", "low", "close", "volume"]


class _Complaints(logging.Handler):
    """freqtrade logs what a callback raises, and goes on without it."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []

    def emit(self, record):
        if record.name.startswith("freqtrade.strategy"):
            self.messages.append(self.format(record))


def _market(pair):
    base, quote = pair.partition(":")[0].split("/")
    ranges = {name: {"min": None, "max": None} for name in ("amount", "price", "cost", "leverage")}
    swap = ":" in pair
    return {
        **{"symbol": pair, "base": base, "quote": quote, "type": "swap" if swap else "spot"},
        **{"active": True, "spot": not swap, "swap": swap, "linear": swap, "contractSize": 1},
        **{"precision": {"amount": 1e-8, "price": 1e-8}, "limits": ranges, "taker": 0, "maker": 0},
    }


def _store(job, config):
    handler, futures = get_datahandler(config["datadir"]), config["trading_mode"] == "futures"
    for pair, period, rows in job["bars"]:
        bars = pd.DataFrame(rows, columns=_COLUMNS)
        bars["date"] = pd.to_datetime(bars["date"], unit="ms", utc=True)
        handler.ohlcv_store(pair, period, bars, config["candle_type_def"])
        if futures and period == config["timeframe"]:
            hourly = bars.set_index("date").resample("1h").ffill().dropna().reset_index()
            handler.ohlcv_store(pair, "1h", hourly, CandleType.MARK)
            handler.ohlcv_store(
                pair, "1h", hourly[["date"]].assign(funding_rate=0.0), CandleType.FUNDING_RATE
            )
        Exchange.markets[pair] = _market(pair)


def _run(job):
    folder = Path(job["folder"])
    (folder / "data").mkdir()
    arguments = {"config": [job["config"]], "user_data_dir": folder, "datadir": folder / "data"}
    arguments |= {"strategy_path": str(folder), "timerange": f"{job['start']}-"}
    config = Configuration(arguments, RunMode.HYPEROPT).get_config()
    _store(job, config)
    test = Backtesting(config, _EXCHANGES.get(config["trading_mode"]))
    _EXCHANGES[config["trading_mode"]] = test.exchange
    test._set_strategy(test.strategylist[0])
    # As a bot in dry run would, which asks for more than a backtest does.
    validate_config_consistency(config | {"runmode": RunMode.DRY_RUN})
    bars, span = test.load_bt_data()
    analyzed = test.strategy.advise_all_indicators(bars)
    start, end = get_timerange(trim_dataframes(analyzed, span, test.required_startup))
    series = {
        pair: {
            name: frame.loc[frame["date"] >= start, name].astype(float).tolist()
            for name in job["series"]
        }
        for pair, frame in analyzed.items()
    }
    trades = test.backtest(analyzed, start, end)["results"]
    return {
        "series": series,
        "trades": [
            {
                "symbol": trade.pair,
                "long": not trade.is_short,
                "entry": next(o["order_filled_timestamp"] for o in trade.orders),
                "exit": None if trade.exit_reason == "force_exit" else trade.close_timestamp,
                "profit": trade.profit_abs,
                "entry_name": trade.enter_tag,
                "exit_name": trade.exit_reason,
            }
            for trade in trades.itertuples()
        ],
    }


def _refuse(*_, **__):
    raise OSError("This test reaches no network.")


def main(file):
    socket.socket.connect = socket.getaddrinfo = _refuse
    Exchange.markets = {}
    Exchange.reload_markets = Exchange.validate_config = lambda *_, **__: None
    original = Exchange.__init__

    def with_tiers(self, *args, **named):
        original(self, *args, **named | {"load_leverage_tiers": False})
        self._leverage_tiers = _Tiers()

    Exchange.__init__ = with_tiers
    logging.disable(logging.INFO)
    results = []
    for job in json.loads(file.read_text()):
        complaints = _Complaints()
        logging.getLogger("freqtrade.strategy").addHandler(complaints)
        try:
            result = _run(job)
        except Exception:
            result = {"error": traceback.format_exc()}
        results.append({"error": complaints.messages[0]} if complaints.messages else result)
    print(json.dumps(results, default=lambda value: value.item()))


class _Tiers(dict):
    """One tier of leverage for any pair."""

    def __contains__(self, pair):
        return True

    def __getitem__(self, pair):
        tier = {"minNotional": 0, "maxNotional": 1e12, "maxLeverage": 50}
        return [tier | {"maintenanceMarginRate": 0.004, "maintAmt": 0}]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
