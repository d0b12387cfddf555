"""A population scored as a portfolio, over the same on each of its symbols apart."""

import statistics
import time
from collections.abc import Mapping, Sequence

import pandas as pd

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.window import find_window
from benchmarks.tables import print_table
from benchmarks.workloads import Source, Workload, draw_genes, trace_rules
from features.graph.node import const
from ohlcv.loader import open_candles
from ohlcv.panel import join

STRATEGIES = ("seller_exhaustion", "ema_cross", "rsi_reversion", "breakout")
STRATEGIES += ("channel_breakout", "roi_trail", "supertrend")


def report(
    frames: Mapping[str, pd.DataFrame], strategies: Sequence[str], population: int, repetitions: int
) -> None:
    symbols = {name: open_candles(frame) for name, frame in frames.items()}
    slots, rows = sorted({1, len(symbols) // 2 or 1, len(symbols)}), []
    for name in strategies:
        rules = trace_rules(Workload(name, Source(None)).strategy, next(iter(frames.values())))
        panel = join(symbols).warming_up(rules.warmup)
        ways = [[(rules, each) for each in symbols.values()]]
        ways += [[(rules.in_portfolio(const(count)), panel)] for count in slots]
        opened = [
            [
                (open_engine(own, bars), find_window(bars, own.warmup, None, None))
                for own, bars in way
            ]
            for way in ways
        ]

        def seconds(way: list, seed: int, rules=rules) -> float:
            genes, started = draw_genes(rules, population, seed), time.perf_counter()
            for engine, window in way:
                engine.score(genes, window, Costs())
            return time.perf_counter() - started

        _, *turns = ([seconds(way, seed) for way in opened] for seed in range(repetitions + 1))
        apart = statistics.median(turn[0] for turn in turns)
        ratios = (statistics.median(t[i] / t[0] for t in turns) for i in range(1, len(ways)))
        rows.append([f"`{name}`", f"{population / apart:,.0f}", *(f"{r:.2f}" for r in ratios)])
    print_table(
        f"{len(symbols)} symbols in one account, over the same apart",
        ["Strategy", "Apart, a second", *(f"{count} slot{'s' * (count > 1)}" for count in slots)],
        rows,
        note=f"{population:,} fresh candidates a call. As in a search, indicators stay cached.",
    )
