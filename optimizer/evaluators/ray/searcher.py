# TRANSITIONAL
from dataclasses import replace
from functools import partial
from typing import Any

from optimizer.evaluators.factory import open_mapper
from optimizer.validation import searches


def _conduct(ground: Any, symbols: Any, evaluator: Any, search: Any) -> Any:
    return searches.conduct(replace(ground, symbols=symbols), evaluator, search)


def open_cluster_searcher(ground: Any, acceleration: Any, address: str) -> Any:
    function = partial(_conduct, replace(ground, symbols={}))
    return open_mapper(function, ground.rules, ground.costs, ground.symbols, acceleration)
