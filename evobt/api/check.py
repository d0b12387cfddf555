"""`check`: the faults in a strategy that can be found before a search."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from backtest.costs import Costs
from backtest.window import Moment
from evobt.api.inputs import Data, Inputs, Sources, Symbols, make_costs, resolve
from ohlcv.instrument_tables import InstrumentSpec, read_instruments
from ohlcv.loader import DataSpec
from ohlcv.panel import traded_symbols
from ohlcv.support.notices import collecting
from optimizer.audit import Finding, audit_symbols
from optimizer.overrides import override_genes
from strategy.builtin import DEFAULT
from strategy.loader import StrategySpec, stop_if_loading


@dataclass(frozen=True, kw_only=True)
class Check:
    strategy: str
    sources: Mapping[str, str]  # by symbol
    simulated: bool
    faults: tuple[Finding, ...]
    remarks: tuple[Finding, ...]  # worth knowing, but they may well be meant
    notices: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.faults

    def to_dict(self) -> dict[str, Any]:
        """What `evobt check --json` prints."""
        symbols = {name: {"data": source} for name, source in self.sources.items()}
        return {
            "strategy": self.strategy,
            "data": next(iter(self.sources.values())),
            **({"symbols": symbols} if len(symbols) > 1 else {}),
            "simulated": self.simulated,
            "ok": self.ok,
            "faults": [finding.to_dict() for finding in self.faults],
            "remarks": [finding.to_dict() for finding in self.remarks],
            "notices": list(self.notices),
        }


def check(
    strategy: StrategySpec = DEFAULT,
    data: Symbols = None,
    *,
    universe: DataSpec | None = None,
    others: Mapping[str, Data] | None = None,
    max_positions: int | None = None,
    instruments: InstrumentSpec | None = None,
    genes: Mapping[str, object] | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    fee_bp: float = Costs.fee_bp,
    slippage_bp: float = Costs.slippage_bp,
    maker_fee_bp: float | None = None,
    taker_fee_bp: float | None = None,
    long_rate_pct: float = Costs.long_rate_pct,
    short_rate_pct: float = Costs.short_rate_pct,
    capital: float = Costs.capital,
) -> Check:
    """Look for look-ahead, idle genes, unsound levels and other faults. None of them raises."""
    stop_if_loading("check")
    costs = make_costs(
        fee_bp=fee_bp,
        slippage_bp=slippage_bp,
        maker_fee_bp=maker_fee_bp,
        taker_fee_bp=taker_fee_bp,
        long_rate_pct=long_rate_pct,
        short_rate_pct=short_rate_pct,
        capital=capital,
    )
    sources = Sources(
        strategy=strategy,
        data=data,
        universe=universe,
        others=others,
        max_positions=max_positions,
        instruments=read_instruments(instruments),
        start=start,
        end=end,
    )
    return check_inputs(resolve(sources), genes, costs)


def check_inputs(inputs: Inputs, genes: Mapping[str, object] | None, costs: Costs) -> Check:
    inputs.check_window()
    sources, symbols = inputs.sources, inputs.symbols
    with collecting() as notices:
        rules = inputs.rules if genes is None else override_genes(inputs.rules, genes)
        found = audit_symbols(rules, symbols, start=sources.start, end=sources.end, costs=costs)
    traded = traded_symbols(symbols)
    return Check(
        strategy=rules.name,
        sources={name: candles.source for name, candles in traded.items()},
        simulated=any(candles.simulated for candles in traded.values()),
        faults=tuple(finding for finding in found if finding.fault),
        remarks=tuple(finding for finding in found if not finding.fault),
        notices=tuple(dict.fromkeys([*inputs.notices, *notices])),
    )
