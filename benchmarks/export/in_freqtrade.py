"""Run by freqtrade's own Python, with a file of jobs. It prints each strategy's trades and columns.

freqtrade is given each exported config as it is, with the bars and the first candle to trade. It
reaches no exchange.
"""

import json
import logging
import runpy
import sys
import traceback
from pathlib import Path

import pandas as pd
from freqtrade.configuration import Configuration, validate_config_consistency
from freqtrade.data.converter import trim_dataframes
from freqtrade.data.history import get_datahandler, get_timerange
from freqtrade.enums import CandleType, RunMode
from freqtrade.exchange import Exchange
from freqtrade.freqtradebot import FreqtradeBot
from freqtrade.optimize.backtesting import Backtesting
from freqtrade.persistence import Trade, enable_database_use

_OFFLINE = runpy.run_path(str(Path(__file__).parents[1] / "offline_freqtrade.py"))
go_offline, add_market = _OFFLINE["go_offline"], _OFFLINE["add_market"]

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
        add_market(pair)


def _configure(job, mode, **arguments):
    folder = Path(job["folder"])
    (folder / "data").mkdir(exist_ok=True)
    arguments |= {"config": [job["config"]], "user_data_dir": folder, "datadir": folder / "data"}
    return Configuration(arguments | {"strategy_path": str(folder)}, mode).get_config()


def _dry_run(job):
    """The bot itself, on candles that are moved to end now. It is given a price, and then another.

    This gives the trade's stop and its reason for leaving, after each.
    """
    enable_database_use()
    config = _configure(job, RunMode.DRY_RUN, db_url=f"sqlite:///{job['folder']}/trades.sqlite")
    config["exchange"]["enable_ws"] = False
    ((pair, period, rows),) = job["bars"]
    bars, length = pd.DataFrame(rows, columns=_COLUMNS), pd.Timedelta(period)
    bars["date"] = pd.date_range(
        end=pd.Timestamp.now("UTC").floor(length) - length,
        periods=len(bars),
        freq=length,
        unit="ms",
    )
    # The clock is anywhere in the candle, and not at its open.
    config |= {"ignore_buying_expired_candle_after": 0}
    add_market(pair)
    seen = []
    for price in job["prices"]:
        bot = FreqtradeBot(config)  # anew, as after a restart
        book = {"bids": [[price, 1e9]], "asks": [[price, 1e9]]}
        bot.exchange.fetch_l2_order_book = lambda *_, book=book, **__: book
        bot.exchange.refresh_latest_ohlcv = lambda *_, **__: {}
        bot.exchange._klines[pair, period, config["candle_type_def"]] = bars
        for _ in range(3):
            bot.process()
        trades = Trade.get_trades_proxy()
        seen.append([(trade.stop_loss, trade.exit_reason) for trade in trades])
    return {"seen": seen}


def _backtest(job):
    config = _configure(job, RunMode.HYPEROPT, timerange=f"{job['start']}-")
    _store(job, config)
    test = Backtesting(config, _EXCHANGES.get(config["trading_mode"]))
    _EXCHANGES[config["trading_mode"]] = test.exchange
    test._set_strategy(test.strategylist[0])
    # As a bot would, which asks for more than a backtest does.
    validate_config_consistency(config | {"runmode": RunMode.DRY_RUN})
    bars, span = test.load_bt_data()
    analyzed = test.strategy.advise_all_indicators(bars)
    start, end = get_timerange(trim_dataframes(analyzed, span, test.required_startup))
    series = {
        pair: {name: _column(frame[frame["date"] >= start], name) for name in job["series"]}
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


def _column(frame, name):
    """One that comes from other candles has their suffix."""
    merged = (each for each in frame if each.startswith(f"{name}_"))
    return frame[name if name in frame else next(merged)].astype(float).tolist()


def main(file):
    go_offline()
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
            result = _dry_run(job) if "prices" in job else _backtest(job)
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
