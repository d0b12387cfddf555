"""Opens what the options ask for: the cluster, if one is named, and otherwise this machine."""

from contextlib import AbstractContextManager, closing

from backtest.costs import Costs
from backtest.hardware.devices import find_hardware
from optimizer.evaluators.failover import FailoverEvaluator, start_on_machine
from optimizer.options import Acceleration
from strategy.rules import Rules


def open_evaluator(
    rules: Rules, costs: Costs, acceleration: Acceleration
) -> AbstractContextManager[FailoverEvaluator]:
    """For one search, whose populations are shared out among the workers."""
    if acceleration.cluster:
        from optimizer.evaluators.ray.evaluator import open_cluster_evaluator

        return open_cluster_evaluator(rules, costs, acceleration)
    hardware = find_hardware(engine=acceleration.engine, device=acceleration.device)
    return closing(start_on_machine(rules, costs, acceleration, hardware))
