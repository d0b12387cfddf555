"""Each backtester as one call that scores a population from raw bars, on all cores."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context

import pandas as pd

import evobt
from backtest.engines.numba.tables import forget_tables
from backtest.hardware.devices import usable_cores
from benchmarks import peers
from benchmarks.workloads import Workload

Contender = Callable[[Workload, pd.DataFrame], object]

NUMBA, TORCH = "evobt `numba`", "evobt `torch`"
BACKTESTING, VECTORBT = "backtesting.py", "vectorbt"
RIVALS = (VECTORBT, "RaptorBT, threads", "RaptorBT, processes")


def forget_indicators() -> None:
    """The peers keep none between calls, though their allocators keep the pages."""
    forget_tables(keep_memory=True)


def numba_engine(workload: Workload, population: pd.DataFrame) -> object:
    forget_indicators()
    return _evaluate(workload, population, "numba")


def torch_engine(workload: Workload, population: pd.DataFrame) -> object:
    return _evaluate(workload, population, "torch")


def _evaluate(workload: Workload, population: pd.DataFrame, engine: str) -> object:
    options = {"others": workload.others, "engine": engine, "device": "cpu", "fallback": False}
    return evobt.evaluate(workload.strategy, workload.bars, population, **options)


@contextmanager
def open_contenders() -> Iterator[dict[str, Contender]]:
    with ExitStack() as stack:
        # A pool for each core, so that a first call is sure to warm every process.
        pools = [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for _ in range(usable_cores())
        ]

        def spread(peer: Contender) -> Contender:
            """With a process on each core, which its signals and its metrics then use too."""

            def run(workload: Workload, population: pd.DataFrame) -> object:
                shares = [
                    pool.submit(peer, workload, population.iloc[core :: len(pools)])
                    for core, pool in enumerate(pools[: len(population)])
                ]
                return [share.result() for share in shares]

            return run

        rivals = spread(peers.vectorbt), peers.raptorbt, spread(peers.raptorbt)
        yield {
            BACKTESTING: spread(peers.backtesting_py),
            **dict(zip(RIVALS, rivals, strict=True)),
            TORCH: torch_engine,
            NUMBA: numba_engine,
        }
