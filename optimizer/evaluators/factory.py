"""Opens what the options ask for: the cluster, if one is named, and otherwise this machine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from contextvars import ContextVar

from backtest.costs import Costs
from optimizer.evaluators.failover import FailoverEvaluator
from optimizer.evaluators.machine import start_here
from optimizer.options import Acceleration
from strategy.rules import Rules

_KEPT: ContextVar[tuple[ExitStack, dict[object, FailoverEvaluator]] | None]
_KEPT = ContextVar("kept evaluators", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """Inside, an evaluator that has tried a GPU stays open, and serves the next such search too."""
    with ExitStack() as stack:
        stack.callback(_KEPT.reset, _KEPT.set((stack, {})))
        yield


@contextmanager
def open_evaluator(
    rules: Rules, costs: Costs, acceleration: Acceleration
) -> Iterator[FailoverEvaluator]:
    """For searches whose populations are shared out among the workers."""
    command, key = _KEPT.get(), (rules.digest, costs, acceleration)
    if command and key in command[1]:
        yield command[1][key]
        return
    with ExitStack() as stack:
        evaluator = stack.enter_context(_open(rules, costs, acceleration))
        yield evaluator
        if command and evaluator.has_compared and not acceleration.cluster:
            command[0].enter_context(stack.pop_all())
            command[1][key] = evaluator


def _open(
    rules: Rules, costs: Costs, acceleration: Acceleration
) -> AbstractContextManager[FailoverEvaluator]:
    if acceleration.cluster:
        from optimizer.evaluators.ray.evaluator import open_cluster_evaluator

        return open_cluster_evaluator(rules, costs, acceleration)
    return closing(start_here(rules, costs, acceleration))
