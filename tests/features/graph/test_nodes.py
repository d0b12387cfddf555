"""Equal expressions are one node, and unequal ones are not."""

import itertools
import operator
import pickle
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from features.bars import Bars
from features.genes.types import Int
from features.graph import node as graph
from features.graph.node import Op, walk
from features.graph.numpy_ops import scalar_values
from features.series import as_series, maximum, minimum, where

bars = Bars()
close, high = bars.close, bars.high
fast, slow = Int(2, 9)._expression("fast"), Int(2, 9)._expression("slow")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (close.sma(fast), Bars().close.sma(fast)),
        (close.sma(20), close.sma(20.0)),
        (close.sma(2.5), close.sma(np.int64(3))),
        (close.sma(3.49), close.sma(3)),
        (np.float64(2) * close, 2 * close),
        (close.ago(0), close),
        (close > high, high < close),
        (~(close > high), close <= high),
        (~~((close > 1) & (high > 2)), (close > 1) & (high > 2)),
        (~((close > 1) & (high > 2)), (close <= 1) | (high <= 2)),
        (close.zscore(fast), (close - close.sma(fast)) / close.std(fast)),
        (high.ago(slow).highest(fast), high.highest(fast).ago(slow)),
        (high.ago(slow).lowest(fast), high.lowest(fast).ago(slow)),
        (close + np.nan, close + float("nan")),
    ],
)
def test_equal_expressions_are_one_node(one, other):
    assert len({one._node, other._node}) == 1


def test_unequal_expressions_stay_apart():
    windows = ("ago", "sma", "ema", "std", "zscore", "rsi", "highest", "lowest")
    binary = (operator.sub, operator.truediv, operator.floordiv, operator.lt, operator.le)
    expressions = [
        *(
            getattr(x, name)(n)
            for x in (close, high)
            for name in windows
            for n in (5, 6, fast, slow)
        ),
        *(function(*pair) for function in binary for pair in ((close, high), (high, close))),
        *(function(close, high) for function in (operator.add, operator.mul, minimum, maximum)),
        close.sma(5).ema(6),
        close.ema(6).sma(5),
        (close - high) - 1,
        close - (high - 1),
        close * 0.1,
        close * np.nextafter(0.1, 1),
        close,
        Int(2, 9)._expression("close"),
    ]
    for one, other in itertools.combinations(expressions, 2):
        assert one._node != other._node


def test_shared_work_is_walked_once_and_after_its_arguments():
    nodes = walk([(close.sma(fast) > 1)._node, close.zscore(fast)._node])
    assert [node.op for node in nodes].count(Op.MEAN) == 1
    assert all(arg in nodes[:place] for place, node in enumerate(nodes) for arg in node.args)


def test_a_node_knows_its_genes_and_whether_it_varies():
    assert (close.sma(slow) * fast)._node.genes == ("fast", "slow")
    assert close.sma(5)._node.varies
    assert not (fast * 2 > slow)._node.varies


def test_nodes_and_series_are_frozen():
    with pytest.raises(FrozenInstanceError):
        close._node.op = Op.GENE
    with pytest.raises(FrozenInstanceError):
        close._node = graph.ONE


def test_a_deep_graph_is_walked_negated_and_pickled():
    condition = close > 0
    for level in range(1, 2000):
        condition = condition & (close > level)
    node = (~condition).ago(1)._node
    assert pickle.loads(pickle.dumps(node)) == node


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (2 * fast + 1, 15),
        (10 - fast, 3),
        (fast / slow, 3.5),
        (-fast // slow, -4),
        (20 // fast, 2),
        (abs(slow - fast), 5),
        (slow**3, 8),
        ((fast + slow) ** 0.5, 3),
        (sum([fast, slow]), 9),
        (minimum(fast, 3), 3),
        (where(fast == 7, 1, 0), 1),
        (where(fast != 7, 1, 0), 0),
        (fast / (slow - 2), np.nan),
        ((-fast) ** 0.5, np.nan),
        (maximum(fast, np.nan), np.nan),
    ],
)
def test_arithmetic_on_genes(expression, value):
    node = expression._node
    np.testing.assert_equal(scalar_values([node], {"fast": 7, "slow": 2})[node], value)


def test_logic_has_three_values():
    def truth(condition):
        node = where(condition, 1, 0)._node
        return {"1.0": "T", "0.0": "F", "nan": "?"}[str(scalar_values([node], {})[node])]

    values = [as_series(x) > 0 for x in (1, np.nan, -1)]
    pairs = list(itertools.product(values, repeat=2))
    assert "".join(truth(~a) for a in values) == "F?T"
    assert "".join(truth(a & b) for a, b in pairs) == "T?F??FFFF"
    assert "".join(truth(a | b) for a, b in pairs) == "TTTT??T?F"
