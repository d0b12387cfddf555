"""One backtest in full: its metrics, its trades and its equity."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from backtest.capping import describe_capping
from backtest.costs import Costs
from backtest.course import gene_values
from backtest.engines.base import Engine, open_engine, open_seated
from backtest.engines.numpy_series import Host
from backtest.hardware.allocation import plan_seats
from backtest.hardware.devices import GB, DeviceError, WorkerSpec, find_hardware
from backtest.hardware.fallback import Fallback, describe_fallback, fall_back, is_device_failure
from backtest.ledger import Ledger
from backtest.metrics import as_mapping, derive_metrics
from backtest.window import Moment, Window, find_window
from features.genes.domain import Param
from features.graph.node import TRUE
from ohlcv.candles import Candles, Floats
from ohlcv.support.notices import notify
from ohlcv.timeframes import format_instant
from strategy.rules import Rules, Side

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_GPU_MEMORY = GB // 2  # one individual needs far less than a worker's batches


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """A backtest. `start` and `end` are the times of its window's first and last bar.

    That of several symbols has each one's own in `symbols`. Its metrics are theirs combined, and
    its trades and equity are theirs one below the other. It is no portfolio.
    """

    params: Mapping[str, Param]
    start: str
    end: str
    metrics: Mapping[str, float | None]
    trades: pd.DataFrame = field(repr=False)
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
    _wipeout: str | None = field(default=None, repr=False)  # see `Ledger.first_wipeout`
    _capping: tuple[str, ...] = field(default=(), repr=False)  # see `describe_capping`

    def figures(self) -> dict[str, Any]:
        """The window and its metrics, ready for JSON. Several symbols' trades are also `pooled`."""
        figures = {"from": self.start, "to": self.end, "metrics": dict(self.metrics)}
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
            "params": dict(self.params),
            **self.figures(),
            "trades": [
                {name: _plain(value) for name, value in trade.items()}
                for trade in self.trades.to_dict("records")
            ],
            **({"combine": self.combine, "symbols": each} if each else {}),
            "notices": list(self.notices),
        }

    def plot(self) -> Figure:
        """The equity, the drawdown and the trades. Of several symbols, each one's equity."""
        from backtest.plots.notebook import plot_result

        return plot_result(self)

    def _repr_html_(self) -> str:
        from backtest.plots.notebook import result_html

        each = (replace(one, notices=self.notices) for one in self.symbols.values())
        return "".join(map(result_html, each)) or result_html(self)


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
    window = find_window(candles, rules.pinned(individual).warmup, start, end)
    # Unpinned, so that every individual shares the strategy's compiled code.
    admitting = _admitting(rules, individual)

    def replay(seat: WorkerSpec | None) -> Result:
        if seat is None:
            opened = open_engine(admitting, candles, engine="numba", device="cpu")
        else:
            opened = open_seated(admitting, candles, seat)
        return run_backtest(opened, rules, candles, individual, window, costs)

    seat, left = _choose_seat(engine, device, fallback)
    try:
        return replace(replay(seat), fallback=left)
    except Exception as error:
        if seat is None or seat.device == "cpu" or not is_device_failure(error):
            raise
        left = fall_back(seat.device, error, allowed=fallback)
    return replace(replay(None), fallback=left)


def run_backtest(
    engine: Engine, rules: Rules, candles: Candles, individual: Floats, window: Window, costs: Costs
) -> Result:
    """Replay one individual on an engine that was opened for these rules and candles."""
    tally, trades = engine.replay(individual, window, costs)
    ledger = Ledger(trades, candles, window, costs)
    wipeout = ledger.first_wipeout()
    capping = describe_capping(rules, Host(candles), gene_values(rules, individual), trades)
    start, end = window.bounds(candles)
    return Result(
        params=rules.decode(individual),
        start=start,
        end=end,
        metrics=as_mapping(derive_metrics(tally, candles, window, costs)[0]),
        trades=ledger.table(),
        equity=ledger.equity(),
        strategy=rules.name,
        source=candles.source,
        simulated=candles.simulated,
        costs=costs,
        engine=engine.name,
        device=engine.device,
        _wipeout=None if wipeout is None else format_instant(candles.times[wipeout]),
        _capping=tuple(f"{text} {remedy}" for _, text, remedy in capping),
    )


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


def notify_of_capping(result: Result) -> None:
    """Say so if many trades were smaller than the strategy asked."""
    for one in result.symbols.values() or [result]:
        for text in one._capping:
            notify(f"In {one.source} from {one.start} to {one.end}, {text}")


def buy_and_hold(candles: Candles, window: Window, costs: Costs) -> Result:
    """One long trade over the whole window, under the same rules. It pays no holding rate."""
    rules = Rules("buy and hold", (), (Side(1, TRUE),))
    engine = open_engine(rules, candles, engine="numba", device="cpu")
    outright = replace(costs, long_rate_pct=0.0, short_rate_pct=0.0)
    return run_backtest(engine, rules, candles, rules.defaults, window, outright)


def _choose_seat(
    engine: str, device: str, fallback: bool
) -> tuple[WorkerSpec | None, Fallback | None]:
    """Where one backtest runs. None is numba: the authority, and the quickest for so little."""
    if engine in ("auto", "numba") and device in ("auto", "cpu"):
        return None, None
    hardware = find_hardware(engine=engine, device=device)
    try:
        (seat,) = plan_seats(
            hardware, engine=engine, device=device, workers=1, worker_memory=_GPU_MEMORY
        ).seats
    except DeviceError as error:
        return None, fall_back(device, error, allowed=fallback)
    if hardware.cause and seat.device == "cpu":
        return seat, fall_back(device, DeviceError(hardware.cause), allowed=fallback, engine=engine)
    if seat.precision != "float64":
        notify(
            f"This backtest runs on the CPU, not on {seat.device}, which has only "
            f"{seat.precision}. A backtest's figures are always float64."
        )
        return None, None
    if engine == "auto" and fallback:
        notify(
            f"This backtest runs on the CPU, not on {device}: for one set of parameters, engine "
            f"auto is numba. To use {device}, choose the torch engine (--engine torch)."
        )
        return None, None
    return seat, None


def _admitting(rules: Rules, individual: Floats) -> Rules:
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


def _plain(value: object) -> object:
    if isinstance(value, pd.Timestamp):
        return format_instant(value.as_unit("ns").value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
