"""The same study with fills that give nothing away, so that what is left of a profit is skill."""

from dataclasses import replace

from optimizer.study import Study
from strategy.rules import Rules


def cautious(study: Study) -> Study:
    """Orders that are reached inside a bar fill at its close, and market orders at the next open.

    A stop that fills at a price which the market jumped over would look like skill. So would buying
    a close that was printed at the bid, which nobody could have done after seeing it.
    """
    costs = replace(study.costs, close_fills=True)
    return replace(study, rules=at_next_open(study.rules), costs=costs)


def at_next_open(rules: Rules) -> Rules:
    if not rules.sides[0].fills_at_close:
        return rules
    return replace(rules, sides=tuple(replace(side, fills_at_close=False) for side in rules.sides))
