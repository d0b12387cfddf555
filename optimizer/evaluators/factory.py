"""Opens what the options ask for: the cluster, if one is named, and otherwise this machine."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TypeVar

from backtest.costs import Costs
from backtest.hardware.devices import find_hardware
from ohlcv.candles import Candles
from optimizer.evaluators.failover import FailoverEvaluator, start_on_machine
from optimizer.options import Acceleration
from strategy.rules import Rules

Item = TypeVar("Item")
T = TypeVar("T")


def open_evaluator(
    rules: Rules, costs: Costs, acceleration: Acceleration
) -> AbstractContextManager[FailoverEvaluator]:
    """For one search, whose populations are shared out among the workers."""
    if acceleration.cluster:
        from optimizer.evaluators.ray.evaluator import open_cluster_evaluator

        return open_cluster_evaluator(rules, costs, acceleration)
    hardware = find_hardware(engine=acceleration.engine, device=acceleration.device)
    return closing(start_on_machine(rules, costs, acceleration, hardware))


@contextmanager
def open_mapper(
    function: Callable[[Mapping[str, Candles], FailoverEvaluator, Item], T],
    rules: Rules,
    costs: Costs,
    symbols: Mapping[str, Candles],
    acceleration: Acceleration,
) -> Iterator[Callable[[Iterable[Item]], Generator[T, None, None]]]:
    """For many searches: maps items to `function(symbols, evaluator, item)`, in order.

    They run side by side on a cluster, and here one after another, on workers that start once.
    Closing the generator stops the work. `function` goes to the nodes, and should hold no bars.
    """
    if acceleration.cluster:
        from optimizer.evaluators.ray.evaluator import open_cluster_mapper

        with open_cluster_mapper(function, rules, costs, symbols, acceleration) as mapper:
            yield mapper
    else:
        with open_evaluator(rules, costs, acceleration) as evaluator:
            yield lambda items: (function(symbols, evaluator, item) for item in items)
