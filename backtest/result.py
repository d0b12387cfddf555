"""One backtest in full: its metrics, its trades and its equity."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from backtest.costs import Costs
from backtest.engines.base import Replayed, replay_individual
from backtest.hardware.fallback import Fallback, describe_fallback
from backtest.metrics import as_mapping, derive_metrics
from backtest.names import name_trades
from backtest.portfolio import contribution_table, split_equally
from backtest.readings import Readings
from backtest.records import Records
from backtest.remarks import remarks_on
from backtest.trades import fill_table, first_wipeout, trade_table
from backtest.window import Moment, Window, find_window, own_windows
from features.genes.domain import Param
from features.graph.node import TRUE
from ohlcv.candles import Candles, Floats, Integers, utc_index
from ohlcv.instrument_tables import ALL, Tables, tables_of
from ohlcv.panel import Panel, each_symbol
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_instant
from strategy.rules import Rules, Side

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from backtest.analysis import Analysis, BenchmarkSpec

AT_THE_CLOSE = (
    'fill="close" flatters these figures. Orders fill at a close that the rules have already read, '
    "which no trader can do, and a close at the bid looks like a dip that nobody could buy. "
    "Compare with fills at the next open, as validate does."
)
_HOLDING = Rules("buy and hold", (), (Side(1, TRUE),))


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A backtest. `start` and `end` are the times of its window's first and last bar.

    That of several symbols that were traded apart has each one's own in `symbols`. Its metrics are
    theirs combined, and its tables are theirs one below the other. That of a portfolio is the
    account's, and has `max_positions`, `positions` and `contributions`.
    """

    params: Mapping[str, Param]
    start: str
    end: str
    metrics: Mapping[str, float | None]
    trades: pd.DataFrame = field(repr=False)
    fills: pd.DataFrame = field(repr=False)
    equity: pd.Series[float] = field(repr=False)
    strategy: str
    source: str  # the data, as the user named it
    simulated: bool
    costs: Costs
    engine: str
    device: str
    fallback: Fallback | None = None
    notices: tuple[str, ...] = ()
    symbols: Mapping[str, Result] = field(default_factory=dict, repr=False)  # if there are several
    combine: str | None = field(default=None, repr=False)  # how their metrics were combined
    max_positions: int | None = field(default=None, repr=False)
    positions: pd.Series[int] | None = field(default=None, repr=False)  # open after each close
    contributions: pd.DataFrame | None = field(default=None, repr=False)  # a row for each symbol
    instruments: Tables = field(default_factory=dict, repr=False)  # as `instruments=` takes them
    _held: Records | None = field(default=None, repr=False)  # see `held_bars`
    _filled: Integers | None = field(default=None, repr=False)  # see `fills_by_trade`
    _at_close: bool = field(default=False, repr=False)  # whether market orders fill there
    _candles: Candles | None = field(default=None, repr=False)  # see `bars_of`
    _rules: Rules | None = field(default=None, repr=False)  # see `rules_of`
    _wipeout: str | None = field(default=None, repr=False)  # see `first_wipeout`
    _remarks: Mapping[str, str] = field(default_factory=dict, repr=False)  # see `remarks_on`

    def figures(self) -> dict[str, Any]:
        """The window and its metrics, ready for JSON. Several symbols' trades are also `pooled`."""
        figures: dict[str, Any] = {
            "from": self.start,
            "to": self.end,
            "metrics": dict(self.metrics),
        }
        if self.contributions is not None and self.positions is not None:
            rows = self.contributions.to_dict("index").items()
            figures["portfolio"] = {
                "max_positions": self.max_positions,
                "mean_positions": float(self.positions.mean()),
                "no_slot": int(self.contributions["no_slot"].sum()),
                "no_money": int(self.contributions["no_money"].sum()),
                "symbols": {name: _plain_row(row) for name, row in rows},
            }
        return figures | ({"pooled": _pooled(self.trades)} if self.symbols else {})

    def to_dict(self) -> dict[str, Any]:
        """What `backtest --json` prints."""
        each = {name: {"data": one.source, **one.figures()} for name, one in self.symbols.items()}
        return {
            "strategy": self.strategy,
            "data": self.source,
            "simulated": self.simulated,
            "engine": self.engine,
            "device": self.device,
            "fallback": describe_fallback(self.fallback),
            **self.costs.to_dict(),
            **({"instruments": dict(self.instruments)} if self.instruments else {}),
            "params": dict(self.params),
            **self.figures(),
            "trades": list(map(_plain_row, self.trades.to_dict("records"))),
            "fills": list(map(_plain_row, self.fills.to_dict("records"))),
            **({"combine": self.combine, "symbols": each} if each else {}),
            "notices": list(self.notices),
        }

    def analyze(self, *, benchmark: BenchmarkSpec = None) -> Analysis:
        """The standard report. `benchmark` is bars or a symbol's name, in buy-and-hold's place."""
        from backtest.analysis import analyze

        return analyze([self], benchmark, said=self.notices)

    def plot(self, *, symbol: str | None = None) -> Figure:
        """The equity, the drawdown and the trades. Of several symbols, each one's equity.

        Of a portfolio, the account's equity, drawdown, positions, contributions and months. With
        `symbol`, that symbol's candles, fills and indicators.
        """
        from backtest.plots.notebook import plot_result

        return plot_result(self, symbol)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_rules": None}  # which may hold a function that cannot be pickled

    def _repr_html_(self) -> str:
        from backtest.plots.notebook import result_html

        return result_html(self)


def backtest_individual(
    rules: Rules,
    candles: Candles,
    individual: Floats,
    *,
    start: Moment | None,
    end: Moment | None,
    costs: Costs,
    engine: str = "numba",
    device: str = "cpu",
    fallback: bool = True,
) -> Result:
    """Backtest one individual, after its own warm-up. Every reported figure comes from here."""
    warmup = rules.pinned(individual).warmup
    candles = candles.warming_up(warmup)
    window = find_window(candles, warmup, start, end)
    # Unpinned, so that every individual shares the strategy's compiled code.
    arguments = admit(rules, individual), candles, individual, window, costs
    replayed = replay_individual(*arguments, engine=engine, device=device, fallback=fallback)
    return make_result(replayed, rules, candles, individual, window, costs)


def make_result(
    replayed: Replayed,
    rules: Rules,
    candles: Candles,
    individual: Floats,
    window: Window,
    costs: Costs,
) -> Result:
    replay, (start, end) = replayed.replay, window.bounds(candles)
    wipeout, genes = first_wipeout(replay.trades, candles), rules.values_of(individual)
    times = utc_index(candles.times[window.first : window.last + 1].copy())
    account: dict[str, Any] = {}
    if isinstance(candles, Panel):
        account = {
            "max_positions": rules.slots(genes) if rules.max_positions else len(candles.members),
            "positions": pd.Series(replay.positions, index=times, name="positions"),
            "contributions": contribution_table(replay, candles, costs.capital),
        }
    readings = Readings(rules, candles, genes, replay, window, costs)
    fills, filled = fill_table(replay, candles, costs.capital)
    return Result(
        params=rules.decode(individual),
        start=start,
        end=end,
        metrics=as_mapping(derive_metrics(replay.tally, candles, window, costs)[0]),
        trades=trade_table(replay.trades, candles, costs.capital, name_trades(readings)),
        fills=fills,
        equity=pd.Series(costs.capital * replay.equity, index=times, name="equity"),
        strategy=rules.name,
        source=candles.source,
        simulated=candles.simulated,
        costs=costs,
        engine=replayed.engine,
        device=replayed.device,
        fallback=replayed.fallback,
        instruments=tables_of({ALL: candles}),
        _held=replay.held,
        _filled=filled,
        _candles=candles,
        _rules=rules,
        _at_close=rules.sides[0].fills_at_close,
        _wipeout=None if wipeout is None else format_instant(wipeout),
        _remarks=remarks_on(readings),
        **account,
    )


def held_bars(result: Result) -> Records:
    """A HELD_BAR for each bar of each trade. Its `bar` is one of that trade's symbol."""
    if result._held is None:
        raise TypeError("The result of several symbols has no bars of its own")
    return result._held


def fills_by_trade(result: Result) -> pd.DataFrame:
    """Its fills, with each one's position in `trades` as the column `trade`."""
    if result.symbols:
        raise TypeError("The result of several symbols has no trades of its own")
    return result.fills.assign(trade=result._filled)


def bars_of(result: Result) -> Candles:
    """The bars that it traded. A portfolio's have its warm-up."""
    if result.symbols or result._candles is None:
        raise TypeError("The result of several symbols has no bars of its own")
    return result._candles


def rules_of(result: Result) -> tuple[Rules, Floats]:
    """Its rules and parameters, for a chart's indicators. A result that was pickled has none."""
    if result._rules is None:
        return _HOLDING, _HOLDING.defaults
    return result._rules, result._rules.encode(result.params)


def held_beside(result: Result) -> Result | None:
    """Buy-and-hold, unless the bars share their memory with a DataFrame that has changed."""
    candles = bars_of(result)
    held = buy_and_hold(candles, find_window(candles, 0, result.start, result.end), result.costs)
    now, then = held.metrics["buy_and_hold"], result.metrics["buy_and_hold"]
    if math.isclose(now or 0, then or 0, rel_tol=1e-9, abs_tol=1e-9):
        return held
    notify("The bars have been changed in place since this backtest, so buy-and-hold is left out.")
    return None


def was_wiped_out(result: Result) -> bool:
    """Whether a price inside a bar left no equity, and yet trading went on."""
    return any(one._wipeout for one in result.symbols.values() or [result])


def notify_of_wipeout(result: Result) -> None:
    """Say so if these figures rest on a trade that no broker would have left open."""
    for one in result.symbols.values() or [result]:
        if one._wipeout:
            notify(
                f"Do not trust these figures. Inside the bar of {one._wipeout} in {one.source}, "
                "a trade's worst price would have wiped out the equity. The backtest goes on, "
                "as no close did, but a broker would have liquidated the position. Use a "
                "smaller size or a nearer stop."
            )


def notify_of_trades(*windows: Result) -> None:
    """Say so if trades filled at the close, or if the account shaped them.

    Each subject is told of the first window that has it.
    """
    if windows[0]._at_close:
        notify(AT_THE_CLOSE)
    texts: dict[tuple[str, str], str] = {}
    for window in windows:
        for name, one in window.symbols.items() or [("", window)]:
            lead = f"In {one.source} from {one.start} to {one.end}, "
            for subject, text in one._remarks.items():
                texts.setdefault((name, subject), lead + text)
    for text in texts.values():
        notify(text)


def buy_and_hold(candles: Candles, window: Window, costs: Costs) -> Result:
    """One long trade over the whole window, under the same rules. It is in fractional units, and
    pays no holding rate and no instrument's costs.

    A portfolio's has one for each symbol, with an equal share of the capital.
    """
    rules = _HOLDING
    outright = replace(costs, long_rate_pct=0.0, short_rate_pct=0.0)
    candles = _without_instruments(candles)
    arguments = rules, candles, rules.defaults, window, outright
    if not isinstance(candles, Panel):
        return make_result(replay_individual(*arguments), *arguments)
    replays = {
        name: replay_individual(rules, candles.members[name], rules.defaults, own, outright).replay
        for name, own in own_windows(candles, window).items()
        if own.first <= own.last
    }
    replayed = Replayed(split_equally(replays, candles, window), "numba", "cpu", None)
    return replace(make_result(replayed, *arguments), _remarks={})


def _without_instruments(candles: Candles) -> Candles:
    if not any(each.instrument for each in each_symbol(candles)):
        return candles
    if not isinstance(candles, Panel):
        return replace(candles, instrument=None)
    members = {name: _without_instruments(each) for name, each in candles.members.items()}
    return replace(candles, members=members)


def admit(rules: Rules, individual: Floats) -> Rules:
    """The rules with each range stretched to hold the individual, for an engine may trust them."""
    genes = []
    for gene, value in zip(rules.genes, individual.tolist(), strict=True):
        if not gene.low <= value <= gene.high:
            notify(
                f"{gene.name} is {gene.decode(value)}, outside its range of {gene.describe()}. "
                "A search would not try it."
            )
        genes.append(replace(gene, low=min(gene.low, value), high=max(gene.high, value)))
    return replace(rules, genes=tuple(genes))


def _pooled(trades: pd.DataFrame) -> dict[str, float | None]:
    """The metrics that are made of trades alone, with all these trades taken as one list."""
    profit, count = trades["profit"], len(trades)
    won, lost = float(profit[profit > 0].sum()), -float(profit[profit < 0].sum())
    return {
        "win_rate": int((profit > 0).sum()) / count if count else None,
        "profit_factor": won / lost if lost else None,
        "mean_trade": float(trades["return"].mean()) if count else None,
    }


def _plain_row(row: Mapping[Any, object]) -> dict[str, object]:
    return {name: _plain(value) for name, value in row.items()}


def _plain(value: object) -> object:
    if isinstance(value, pd.Timestamp):
        return format_instant(value.as_unit("ns").value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
