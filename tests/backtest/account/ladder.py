"""One strategy with every kind of rung, which its genes switch on, so that few graphs are compiled.

A bar's volume is its signal. Levels are points from the signal's close, in the trade's favour.
"""

from dataclasses import replace
from functools import cache

from evobt import Float, Int
from ohlcv.timeframes import DAY
from strategy.base import trace
from tests.backtest.portfolio.drawing import strategy_of
from tests.reference.rungs import Rung
from tests.reference.trading import Side

FILLER, QUIET, EXIT, BUY, SELL = range(5)
FAR = 10_000.0
KINDS = ("stop_add", "limit_add", "market_add", "limit_reduce", "market_reduce")
GENES = {
    "units": Float(0.0, FAR, default=10.0),
    "stop": Float(-FAR, FAR, default=-FAR),
    "target": Float(-FAR, FAR, default=FAR),
    "keep": Float(0.0, 1.0, default=0.0),  # a net profit, in place of the target
    "net_exit": Float(-1.0, FAR, default=FAR),  # leave with a net profit above this
    "day_loss": Float(0.0, FAR, default=FAR),  # enter only with a smaller one
    "max_bars": Int(1, 1000, default=1000),
    "cooldown": Int(0, 9, default=0),
    **{f"{kind}{k}": Float(0.0, 100.0, default=0.0) for kind in KINDS for k in range(2)},
    **{f"{kind}{k}_at": Float(-FAR, FAR, default=0.0) for kind in KINDS for k in range(2)},
}


def params_of(**settings):
    """A kind of rung takes one or two pairs: an amount, and a level or else the bars held."""
    params = {name: gene.default for name, gene in GENES.items()}
    for name, value in settings.items():
        if name not in KINDS:
            params[name] = value
            continue
        for k, (amount, at) in enumerate(value if isinstance(value, list) else [value]):
            params |= {f"{name}{k}": amount, f"{name}{k}_at": at}
    return params


@cache
def ladder(fill="open", *, portfolio=False, sized=False, bar_length=DAY):
    """The sides for the reference, and the rules. If `sized`, `units` is the share of equity."""
    sides = [_side(direction, fill, "size" if sized else "units") for direction in (1, -1)]
    rules = trace(strategy_of(sides, portfolio=portfolio, genes=GENES), bar_length)
    return sides, replace(rules, has_instruments=True)


def _side(d, fill, sizing):
    def level(points):
        return "add", ("at_signal", "close"), ("mul", d, points)

    rungs = []
    for name in KINDS:
        kind, action = name.split("_")
        for gene in (f"{name}0", f"{name}1"):
            at = f"{gene}_at"
            part = {"when": ("ge", "trade.bars", at)} if kind == "market" else {kind: level(at)}
            rungs.append(Rung(action, gene, **part))
    allowed = ("gt", "account.day_return America/New_York", ("neg", "day_loss"))
    is_net = ("gt", "keep", 0)
    return Side(
        d,
        enter=("and", ("eq", "volume", BUY if d > 0 else SELL), allowed),
        exit=("or", ("eq", "volume", EXIT), ("gt", "trade.net_profit", "net_exit")),
        moving_stop=level("stop"),
        moving_target=("where", is_net, ("net_target", "keep"), level("target")),
        max_bars="max_bars",
        cooldown="cooldown",
        rungs=tuple(rungs),
        fill=fill,
        **{sizing: "units"},
    )
