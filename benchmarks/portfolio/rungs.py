"""What three rungs cost: each strategy with them, over the same without."""

import statistics
import time
from dataclasses import replace

import pandas as pd

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.window import find_window
from benchmarks.tables import print_table
from benchmarks.workloads import BARS, EXAMPLES, draw_genes, trace_rules
from evobt import Add, Float, Int, Long, Reduce, Strategy, trade
from features.trade import for_side
from ohlcv.loader import open_candles
from strategy.base import trace
from strategy.rules import Rules


class Breakout(Strategy):
    """Its rungs are all that reads the trade, so without them it takes the quickest path."""

    window = Int(20, 400, default=55)
    stop_atr = Float(2.0, 8.0, default=3.0)

    def rules(self, bars):
        room = self.stop_atr * bars.atr(20)
        step = trade.at_signal(room) / 2
        return Long(
            enter=bars.close > bars.high.highest(self.window).ago(1),
            trail=room,
            size=0.25,
            add=[Add(stop=trade.first_price + k * step) for k in (1, 2)],
            reduce=Reduce(0.5, limit=trade.first_price + 3 * step),
        )


def _without_rungs(rules: Rules) -> Rules:
    """Levels that read the last fill then read the entry's."""
    sides = []
    for side in rules.sides:
        levels = {n: for_side(x, side.direction, scales=False) for n, x in side.managing.items()}
        sides.append(replace(side, rungs=(), **levels))
    return replace(rules, sides=tuple(sides))


def report(frame: pd.DataFrame, population: int, repetitions: int) -> None:
    candles, rows = open_candles(frame.iloc[-BARS:]), []
    each = {
        f"`{name}`": trace_rules(str(EXAMPLES / "positions" / f"{name}.py"), frame)
        for name in ("turtle", "safety_orders", "scale_out")
    }
    for name, rules in (each | {"A trailed breakout": trace(Breakout, candles.bar_length)}).items():
        window = find_window(candles, rules.warmup, None, None)
        engines = [open_engine(own, candles) for own in (_without_rungs(rules), rules)]
        turns = []
        for seed in range(repetitions + 1):
            genes, seconds = draw_genes(rules, population, seed), []
            for engine in engines:
                started = time.perf_counter()
                engine.score(genes, window, Costs())
                seconds.append(time.perf_counter() - started)
            turns.append(seconds)
        plain, scaled = map(statistics.median, zip(*turns[1:], strict=True))
        count, rate = len(rules.sides[0].rungs), population / scaled
        rows.append([name, str(count), f"{rate:,.0f}", f"{scaled / plain:.2f}"])
    print_table(
        f"Scaling in and out, on {len(candles):,} bars",
        ["Strategy", "Adds and partial exits", "Backtests a second", "Time over the same without"],
        rows,
    )
