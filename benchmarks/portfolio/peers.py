"""One account in evobt, in vectorbt with shared cash, and in freqtrade.

All trade a crossover of two averages on signals alone, which is what all three can do.
"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from backtest.costs import Costs
from backtest.engines.base import open_engine
from backtest.hardware.devices import usable_cores
from backtest.metrics import derive_metrics
from backtest.window import find_window
from benchmarks.contenders import forget_indicators
from benchmarks.tables import format_rate, print_table
from benchmarks.workloads import draw_genes
from evobt import Int, Long, Portfolio, Strategy
from ohlcv.loader import open_candles
from ohlcv.panel import join
from strategy.base import trace

SLOTS, COSTS = 3, Costs(slippage_bp=0)
SAMPLES = {"vectorbt": 64, "freqtrade": 1}  # individuals for each core in a call
Frames = Mapping[str, pd.DataFrame]
Scorer = Callable[[np.ndarray], np.ndarray]  # from genes to each individual's number of trades
_frames: dict[str, pd.DataFrame] = {}


class Crossover(Strategy):
    fast = Int(5, 100, default=20)
    slow = Int(110, 600, default=200)

    def rules(self, bars):
        fast, slow = bars.close.sma(self.fast), bars.close.sma(self.slow)
        long = Long(enter=fast.crosses_above(slow), exit=fast < slow)
        return Portfolio(long, max_positions=SLOTS)


def _keep(frames: Frames) -> None:
    _frames.update(frames)


def _vectorbt(genes: np.ndarray) -> np.ndarray:
    """It has no slots, so each entry takes a third of the first capital while there is cash."""
    import talib
    import vectorbt as vbt

    closes, opens = (np.array([own[n] for own in _frames.values()]) for n in ("close", "open"))
    mean = cache(lambda window: np.array([talib.SMA(own, window) for own in closes]))
    above = np.concatenate([mean(int(fast)) > mean(int(slow)) for fast, slow in genes])
    entries, exits = np.zeros((2, *above.shape), bool)
    entries[:, 2:], exits[:, 1:] = above[:, 1:-1] & ~above[:, :-2], ~above[:, :-1]
    portfolio = vbt.Portfolio.from_signals(
        np.tile(closes, (len(genes), 1)).T,
        entries.T,
        exits.T,
        price=np.tile(opens, (len(genes), 1)).T,
        size=100 / SLOTS,
        size_type="value",
        fees=COSTS.taker_fee,
        cash_sharing=True,
        call_seq="auto",
        group_by=np.arange(len(genes)).repeat(len(closes)),
        freq="1h",
    )
    returns = portfolio.returns().vbt.returns(freq="1h")
    returns.sharpe_ratio(), returns.max_drawdown()
    return np.asarray(portfolio.orders.count()) / 2


@contextmanager
def _open_vectorbt(frames: Frames) -> Iterator[Scorer]:
    cores = usable_cores()
    with ProcessPoolExecutor(cores, get_context("spawn"), _keep, (frames,)) as pool:
        yield lambda genes: np.concatenate(list(pool.map(_vectorbt, np.split(genes, cores))))


@contextmanager
def _open_freqtrade(frames: Frames, python: str) -> Iterator[Scorer]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for name, frame in frames.items():
            frame.rename_axis("date").reset_index().to_feather(
                Path(folder, f"{name}_USDT-1h.feather")
            )
        command = [python, Path(__file__).with_name("in_freqtrade.py"), folder]
        command += [str(SLOTS), str(COSTS.taker_fee)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        workers = [
            stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(usable_cores())
        ]

        def score(genes: np.ndarray) -> np.ndarray:
            for worker, part in zip(workers, np.split(genes, len(workers)), strict=True):
                print(json.dumps(part.astype(int).tolist()), file=worker.stdin)
            return np.concatenate([json.loads(worker.stdout.readline()) for worker in workers])

        yield score


def report(frames: Frames, freqtrade: str | None, population: int, repetitions: int) -> None:
    common = pd.concat(frames, axis=1, join="inner").index  # vectorbt needs one clock
    frames = {name: frame.loc[common] for name, frame in frames.items()}
    panel = join({name: open_candles(frame) for name, frame in frames.items()})
    rules = trace(Crossover, panel.bar_length)
    panel = panel.warming_up(rules.warmup)
    window = find_window(panel, rules.warmup, None, None)

    def in_evobt(genes: np.ndarray) -> np.ndarray:
        forget_indicators()
        tallies = open_engine(rules, panel).score(genes, window, COSTS)
        derive_metrics(tallies, panel, window, COSTS)
        return tallies["trades"]

    with ExitStack() as stack:
        scorers: dict[str, Scorer] = {
            "evobt": in_evobt,
            "vectorbt": stack.enter_context(_open_vectorbt(frames)),
        }
        if freqtrade:
            scorers["freqtrade"] = stack.enter_context(_open_freqtrade(frames, freqtrade))
        sizes = {"evobt": population} | {n: usable_cores() * k for n, k in SAMPLES.items()}
        seconds, trades = ({name: [] for name in scorers} for _ in range(2))
        for seed in range(repetitions + 1):
            genes = draw_genes(rules, max(sizes.values()), seed)
            for name, score in scorers.items():
                started = time.perf_counter()
                counts = score(genes[: sizes[name]])
                seconds[name].append(time.perf_counter() - started)
                trades[name].extend(counts[: min(sizes.values())])

    rates = {name: sizes[name] / statistics.median(seconds[name][1:]) for name in scorers}
    print_table(
        f"{len(frames)} symbols of {len(common):,} bars in one account",
        ["Backtester", "A second", "evobt's lead", "Mean trades"],
        [
            [
                name,
                format_rate(rate),
                f"{rates['evobt'] / rate:,.0f}",
                f"{np.mean(trades[name]):.0f}",
            ]
            for name, rate in rates.items()
        ],
        note="Each has all cores and fresh candidates, and keeps no indicator between calls. The "
        "trades are of the same few.",
    )
