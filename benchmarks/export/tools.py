"""Export many strategies, and run them all in one process of freqtrade or of PineTS."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

import evobt
from backtest.costs import Costs
from evobt.api.inputs import Sources, resolve
from evobt.exporters.legs import Legs
from evobt.exporters.pine_code import SPELLINGS, timeframe
from evobt.exporters.subject import Subject
from features.graph.tables import Longer, everywhere
from ohlcv.instrument_tables import read_instruments
from ohlcv.panel import traded_symbols
from ohlcv.support.notices import withholding
from ohlcv.timeframes import format_duration

HERE = Path(__file__).parent
PEERS = HERE.parents[1] / ".peers"
TOOLS = ("freqtrade", "pine")
_MERGED = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def is_installed():
    return all((PEERS / name / "installed").exists() for name in ("freqtrade", "pinets"))


@dataclass(eq=False)
class Case:
    """A strategy on some bars. Symbols are named as at an exchange, such as ETHUSDT."""

    name: str
    strategy: object
    data: dict
    params: dict = field(default_factory=dict)
    others: dict = field(default_factory=dict)  # for each name, a symbol and its bars
    options: dict = field(default_factory=dict)  # of both `export` and `backtest`
    prices: tuple = ()  # with these, freqtrade runs its bot after the last bar, and no backtest

    @property
    def arguments(self):
        others = {name: bars for name, (_, bars) in self.others.items()}
        return {"data": self.data, "params": self.params, "others": others or None, **self.options}

    @cached_property
    def inputs(self):
        sources = Sources(
            strategy=self.strategy,
            data=self.data,
            others=self.arguments["others"],
            max_positions=self.options.get("max_positions"),
            instruments=read_instruments(self.options.get("instruments")),
        )
        with withholding():
            return resolve(sources)

    @property
    def index(self):
        return next(iter(self.data.values())).index

    @property
    def bar_length(self):
        return next(iter(traded_symbols(self.inputs.symbols).values())).bar_length

    @cached_property
    def warmup(self):
        """The file's own, or longer while evobt's averages of longer bars are still settling."""
        inputs, rules = self.inputs, self.inputs.rules
        individual = rules.encode(self.params)
        subject = Subject(inputs.strategy, rules, individual, Costs(), self.bar_length)
        needed = Legs(subject, SPELLINGS).warmup
        scaled = (
            n * (s.longer.length // self.bar_length if s and s.longer else 1)
            for s, n in needed.items()
        )
        return max(rules.pinned(individual).warmup, *scaled)

    def first(self, made):
        """The first bar whose signal counts."""
        return max(self.warmup, made.warmup)

    def markets(self):
        """Every symbol's bars at each length that the rules read."""
        tables = (node.value for node, _ in everywhere(self.inputs.rules.roots))
        hops = (getattr(table, "hop", None) for table in tables)
        lengths = {hop.length for hop in hops if isinstance(hop, Longer)}
        for symbol, bars in {**dict(self.others.values()), **self.data}.items():
            yield symbol, self.bar_length, bars
            for length in lengths:
                yield symbol, length, bars.resample(pd.Timedelta(length)).agg(_MERGED).dropna()


def probes(made):
    """The series of an exported file that have a counterpart in the rules."""
    parts = ("entry", "exit", "stop", "target", "trail", "price")
    names = [f"{side}_{part}" for side in ("long", "short") for part in parts]
    names += dict.fromkeys(re.findall(r"\bprobe_\d+\b", made.code))
    form = 'dataframe["{}"] = ' if made.to == "freqtrade" else " {} = "
    return [name for name in names if form.format(name) in made.code]


def run_all(tool, cases):
    """For each case, its export and what the tool made of it. Both are None if it is refused."""
    with tempfile.TemporaryDirectory() as scratch:
        exports, jobs = [], []
        for number, case in enumerate(cases):
            (folder := Path(scratch, str(number))).mkdir()
            try:
                made = evobt.export(to=tool, strategy=case.strategy, out=folder, **case.arguments)
            except evobt.StrategyError:
                made = None
            exports.append(made)
            jobs += [_JOBS[tool](case, made)] if made else []
        (file := Path(scratch, "jobs.json")).write_text(json.dumps(jobs))
        command = ["node", HERE / "in_pinets.mjs", PEERS / "pinets", file]
        if tool == "freqtrade":
            command = [PEERS / "freqtrade/bin/python", "-I", HERE / "in_freqtrade.py", file]
        done = subprocess.run(command, capture_output=True, text=True, cwd=scratch, check=False)
    if done.returncode:
        raise RuntimeError(f"{tool} failed:\n{done.stderr}")
    results = iter(json.loads(done.stdout.splitlines()[-1]))
    return [(made, made and next(results)) for made in exports]


def _rows(bars, *, ends=None):
    times = bars.index.as_unit("ms").asi8
    stamps = [times] if ends is None else [times, times + ends // 10**6]
    return np.column_stack([*stamps, bars[list(_MERGED)].fillna(0)]).tolist()


def _pine_job(case, made):
    ((ticker, bars),) = case.data.items()
    code = made.code.replace(
        f'input.int({made.warmup}, "Bars', f'input.int({case.first(made)}, "Bars'
    )
    for name, (symbol, _) in case.others.items():  # a DataFrame does not tell its symbol
        code = code.replace(f'input.symbol("{name.upper()}"', f'input.symbol("{symbol}"')
    for name in probes(made):
        number = " ? 1 : 0" if name.endswith(("entry", "exit")) else ""
        code += f'plot({name}{number}, "probe {name}")\n'
    prices = bars[["open", "high", "low", "close"]].to_numpy()
    digits = next((n for n in range(8) if np.abs(prices - prices.round(n)).max() < 1e-11), 8)
    terms = case.options.get("instruments", {}).get("*", {})
    symbol = {"mintick": terms.get("tick", 10.0**-digits), "pointvalue": terms.get("multiplier", 1)}
    return {
        **{"code": code, "ticker": ticker, "period": timeframe(case.bar_length)},
        "bars": {f"{s} {timeframe(n)}": _rows(own, ends=n) for s, n, own in case.markets()},
        **{"symbol": symbol | {"mincontract": 1e-8}, "series": probes(made)},
    }


def _freqtrade_job(case, made):
    settled = ":USDT" if '"futures"' in made.config else ""
    return {
        **({"prices": case.prices} if case.prices else {}),
        **{"folder": str(made.path.parent), "config": str(made.config_path)},
        **{"start": int(case.index[case.first(made)].timestamp()), "series": probes(made)},
        "bars": [
            (
                f"{symbol.removesuffix('USDT')}/USDT{settled}",
                format_duration(n).replace("min", "m"),
                _rows(own),
            )
            for symbol, n, own in case.markets()
        ],
    }


_JOBS = {"pine": _pine_job, "freqtrade": _freqtrade_job}
