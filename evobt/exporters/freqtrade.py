"""A strategy for freqtrade, and its config. `templates/freqtrade.py.j2` has the callbacks."""

import json
import keyword
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from evobt.exporters.code import WIDTH, Code, helpers, is_shared, render
from evobt.exporters.functions import Copies
from evobt.exporters.header import MARK, header, shared_differences
from evobt.exporters.idioms import REMEMBER, prices
from evobt.exporters.legs import Leg, Legs
from evobt.exporters.markets import find_coin, find_pair
from evobt.exporters.names import Names, identifier
from evobt.exporters.python_code import (
    HELPERS,
    SPELLINGS,
    ColumnBlock,
    Module,
    NumberBlock,
    reserved,
    statement,
)
from evobt.exporters.subject import Subject, Written
from evobt.exporters.terms import CONDITIONS, NAN, Source, column, term
from features.genes.domain import Domain
from features.graph.node import ONE, Node, const, walk
from ohlcv.candles import COLUMNS
from ohlcv.support.errors import InputError
from ohlcv.support.notices import name_some, notify
from ohlcv.timeframes import MONTH, SECOND, format_duration, parse_timeframe

_TIMEFRAMES = "1s, 1m, 3m, 5m, 15m, 30m, 1h, 2h, 4h, 6h, 8h, 12h, 1d, 1w"
_PERIODS = {parse_timeframe(name): name for name in _TIMEFRAMES.split(", ")} | {MONTH: "1M"}
_MANY = 0.02  # of the trades
_MOST_STARTUP = {"spot": 4999, "futures": 2494}  # five of Binance's pages, which freqtrade allows
_FIGURES = {
    **{name: name for name in ("entry_price", "first_price", "last_price", "adds", "reductions")},
    **{"bars": 'plan["bars"]', "best": 'plan["best"]', "profit": "profit"},
    **{f"@{name}": f"self.{name}" for name in ("taker_fee", "maker_fee", "slippage")},
}
_PARTS = ("entry", "exit", "price", "stop", "target", "trail", "size", "units", "leverage")
_SIGNALS = "date enter_long enter_short exit_long exit_short enter_tag exit_tag buy sell"
_LOCALS = (
    "plan trade candle signal rungs filled profit best entry_price first_price last_price adds"
)
_LOCALS += " reductions level"
# Of `IStrategy` and of the template, without the names that only their prefix makes freqtrade's.
_MEMBERS = """INTERFACE_VERSION can_short config disable_dataframe_checks dp exit_profit_offset
    exit_profit_only freqai freqai_info informative_pairs is_pair_locked leverage lock_pair
    market_direction max_entry_position_adjustment max_open_trades minimal_roi order_filled
    order_time_in_force order_types plot_annotations plot_config position_adjustment_enable
    process_only_new_candles protections should_exit stake_amount stake_currency
    startup_candle_count stoploss timeframe trailing_only_offset_is_reached trailing_stop
    trailing_stop_positive trailing_stop_positive_offset unfilledtimeout unlock_pair unlock_reason
    use_custom_roi use_custom_stoploss use_exit_signal version wallets analyze buy_params
    sell_params protection_params enumerate_parameters gather_informative_pairs candle_length
    taker_fee maker_fee slippage last_candle plan_of begin_long begin_short follow_long follow_short
    fill_prices may_enter has_slot claims across tables equity position_value rung_limit"""
_PREFIXES = r"(adjust|advise|analyze|bot|custom|feature|ft|get|ignore|load|min_roi|populate|set)_"
_PREFIXES += r"|confirm_trade_|check_\w+_timeout"
# For each name that a file may use, its import, or the module that it comes from.
_IMPORTS = (
    {"math": "import math", **dict.fromkeys(("UTC", "datetime", "timedelta"), "datetime")},
    {
        **{"np": "import numpy as np", "ta": "import talib as ta", "TICK_SIZE": "ccxt"},
        **{"timeframe_to_prev_date": "freqtrade.exchange", "Trade": "freqtrade.persistence"},
        **dict.fromkeys(("CategoricalParameter", "IntParameter"), "freqtrade.strategy"),
        **dict.fromkeys(("IStrategy", "RealParameter", "informative"), "freqtrade.strategy"),
        **{"stoploss_from_absolute": "freqtrade.strategy", "DataFrame": "pandas"},
        **{"Series": "pandas", "qtpylib": "technical"},
    },
)
# A trade that left for one of these reasons held its slot for that candle.
INSIDE = ("stop_loss", "trailing_stop_loss", "stoploss_on_exchange", "liquidation", "roi")
GAPS = ("past_stop", "past_target")


def write_freqtrade(subject: Subject) -> Written:
    legs = Legs(subject, SPELLINGS)
    _check(legs)
    writer = _Writer(legs)
    differences = tuple(_differences(legs, writer))
    usage = (
        "Put this file in user_data/strategies, and give freqtrade the config that was written "
        "beside it, which is set to dry run."
    )
    top = header(legs, "#", usage, differences)
    code = render("freqtrade.py.j2", w=writer, legs=legs, header=top, inside=(*INSIDE, *GAPS))
    config = json.dumps(writer.config(), indent=2) + "\n"
    return Written(writer.name, code, writer.startup, differences, config)


def _check(legs: Legs) -> None:
    subject = legs.subject
    for length in (subject.bar_length, *(each.bar_length for each in subject.others.values())):
        if length not in _PERIODS or subject.bar_length == MONTH:
            raise InputError(_no_timeframe(length))
    if subject.rules.sides[0].fills_at_close:
        raise legs.refuse(
            "freqtrade places an order once the candle has closed, so it cannot fill at that "
            "close. "
            'Remove fill="close" and search again, or export to Pine.',
            pattern=r"\bfill\s*=",
        )
    for leg in legs:
        if leg.order == "stop":
            raise legs.refuse(
                "freqtrade has no stop orders to enter. Enter at the market once the close is "
                "beyond the level and search again, or export to Pine.",
                pattern=r"\benter_stop\b",
            )
        if any(step.kind == "stop" for step in leg.steps):
            raise legs.refuse(
                "freqtrade has no stop orders to add. Add at the market with when= and search "
                "again, or export to Pine.",
                pattern=r"\bAdd\(",
            )
    for node in legs.nodes:
        if message := _unsupported(node, subject):
            pattern = {"on": r"resample\(|other\(", "trade": r"\b(account|last_trade)\."}
            raise legs.refuse(message, node, pattern.get(node.op, ""))


def _no_timeframe(length: int) -> str:
    return f"freqtrade cannot use candles of {format_duration(length)}. Use one of {_TIMEFRAMES}."


def _unsupported(node: Node, subject: Subject) -> str | None:
    if node.op == "column" and node.name not in COLUMNS and node.name[0] not in "#@":
        return f"An exchange's candles have no column {node.name!r}. Compute it in the rules."
    if node.op == "trade" and "." in node.name:
        return (
            f"freqtrade settles its signals before it trades, so they cannot read {node.name}. "
            "Use one of its protections instead, or export to Pine."
        )
    elsewhere = (
        [each.op for each in walk(node.args)]
        if node.op == "on" or node.op.startswith("cross_")
        else []
    )
    if "on" in elsewhere or (node.op == "on" and {"cross_rank", "cross_mean"} & set(elsewhere)):
        return (
            "freqtrade merges other candles only into the traded pair's own, so they cannot be "
            "resampled twice, or compared across pairs. Use the traded bars here."
        )
    if not isinstance(source := node.value, Source):
        return None
    length = _length(source, subject)
    if length not in _PERIODS:
        return _no_timeframe(length)
    if length < subject.bar_length:
        return "freqtrade cannot merge shorter candles into longer ones. Resample the other symbol."
    if source.longer and (source.longer.offset or source.longer.zone not in (None, "UTC")):
        return "An exchange's candles start by the clock in UTC. Leave out the tz and the offset."
    return None


def _length(source: Source, subject: Subject) -> int:
    return source.longer.length if source.longer else subject.others[source.symbol or ""].bar_length


def _differences(legs: Legs, writer: "_Writer") -> Iterator[str]:
    subject = legs.subject
    if any(leg.may_reenter for leg in legs):
        yield (
            "Entering again: freqtrade cannot close a trade and open one on the same side in one "
            "candle. Where evobt does, it enters a candle later, if the signal still holds."
            + _count_reentries(subject)
        )
    if any(leg.has_stop and leg.has_target for leg in legs):
        yield (
            "Inside a candle: if it reaches both the target and a stop that has moved, freqtrade's "
            "backtest takes the target, and evobt the stop."
        )
    if any(leg.has_stop or leg.has_target for leg in legs):
        yield (
            "Stops and targets: the bot watches the price and then sends an order, so they fill "
            "later and worse than resting orders, and not at all while it is off."
        )
    if any(leg.order == "limit" for leg in legs):
        yield (
            "Limit entries: freqtrade keeps one order for a pair, so it places none if both sides "
            "want to enter. On a candle that closes up, its backtest lets a long's target fill "
            "in the entry's candle, and likewise for a short."
        )
    if any(leg.steps for leg in legs):
        yield (
            "Adds and partial exits: freqtrade works one at a time, the nearest first, and none "
            "in the entry's candle. Its backtest fills at most one in a candle."
        )
    if subject.rules.max_positions:
        yield (
            "Portfolio: slots go by priority, but the money goes to the pairs in the order of the "
            "whitelist. A pair starts to trade after its own warm-up."
        )
    elif len(subject.symbols) > 1:
        yield "Symbols: they share one wallet equally, where evobt gave each its own capital."
    if writer.futures:
        yield (
            "Futures: shorts and leverage need perpetual futures, whose prices differ from spot, "
            "and which pay funding. The margin is isolated, so a position can be liquidated."
        )
    yield "Last resort: freqtrade needs a stoploss, which is set to 99% of the stake."
    if subject.instrument:
        yield (
            "Instrument: the exchange's lots, ticks and fees apply, and not evobt's terms "
            f"({subject.describe_terms()})."
        )
    if any(own and own.margin for own in subject.instruments.values()):
        yield (
            "Margin: the bot borrows up to max_leverage, and without that not at all. Where the "
            "instrument's margin limited or allowed a position in evobt, its size differs."
        )
    if legs.operations & {*REMEMBER, "obv", "running_total"}:
        yield (
            "History: a running bot sees only its startup candles and a few hundred more, so a "
            "series with a memory forgets what came before them."
        )
    if (needed := max(legs.warmup.values())) > writer.startup:
        yield (
            f"Too few candles: the averages need {needed:,} to settle, and freqtrade loads at most "
            f"{writer.startup:,} from Binance. Near a threshold, signals may differ."
        )
    yield "Gaps: freqtrade fills missing candles with flat ones, which the indicators then count."
    yield from shared_differences(legs, "freqtrade", writer.startup)


def _count_reentries(subject: Subject) -> str:
    """A sentence on how often the strategy does so, since that ranges from never to always."""
    again = total = 0
    with suppress(InputError):  # the bars may be too few to trade
        for table in subject.replay() if subject.replay else ():
            before = table.groupby("symbol").shift() if "symbol" in table else table.shift()
            same = (table["entry_time"] == before["exit_time"]) & (table["side"] == before["side"])
            again, total = again + int(same.sum()), total + len(table)
    if again > _MANY * total:
        notify(
            f"{again:,} of the {total:,} trades begin at the open at which the last one ended, on "
            "the same side. freqtrade cannot do that, so it will trade differently. Give the side "
            "cooldown=1 and search again, and both will agree."
        )
    return f" On evobt's bars, {again:,} of {total:,} trades begin so." if total else ""


class _Writer:
    """What the template asks for."""

    def __init__(self, legs: Legs) -> None:
        self.legs, self.subject = legs, (subject := legs.subject)
        self.timeframe, self.seconds = _PERIODS[subject.bar_length], subject.bar_length // SECOND
        self.levered = any(map(self._borrows, legs))
        self.futures = self.levered or any(leg.direction < 0 for leg in legs)
        self.mode = "futures" if self.futures else "spot"
        self.startup = min(max(legs.warmup.values()), _MOST_STARTUP[self.mode])
        self.portfolio = subject.rules.max_positions is not None
        self._pairs = {name: find_pair(name) for name in subject.symbols}
        self.quote = next((pair[1] for pair in self._pairs.values() if pair), "USDT")
        coins = {name: find_coin(name) for name, pair in self._pairs.items() if not pair}
        self._guessed = {name: (coin, self.quote) for name, coin in coins.items() if coin}
        self._pairs |= self._guessed
        calls = {
            node.name: legs.terms.calls[node.name] for node in legs.nodes if node.op == "function"
        }
        taken = reserved().union(*_IMPORTS, ["LEFT_INSIDE"])
        self.copies = Copies(calls.values(), taken)
        taken |= self.copies.names
        words = identifier(subject.rules.name, "Strategy").split("_")
        self.name = Names(taken).new("".join(w[:1].upper() + w[1:] for w in words))
        members = Names({*_MEMBERS.split(), *keyword.kwlist, *_IMPORTS[0], *_IMPORTS[1]})
        self.parameters = {
            gene.name: members.new(_unprefixed(gene.name), "value") for gene in legs.genes
        }
        leaves = _FIGURES | {gene: f"self.{name}.value" for gene, name in self.parameters.items()}
        sources = legs.sources
        suffixes = Names(())
        self._module = module = Module(
            legs.hints,
            leaves,
            calls,
            {source: suffixes.new(f"x_{self._suffix(source)}")[2:] for source in sources},
            subject.bar_length >= parse_timeframe("1d"),
            members,
        )
        own = [*COLUMNS, *_SIGNALS.split()]
        for source in sources:
            hints = self._hints_on(source)
            roots = [node.args[0] for node in sources[source]]
            module.informative[source] = ColumnBlock(
                replace(module, hints=hints), Names(own), roots
            )
        own += [f"{side}_{part}" for side in ("long", "short") for part in (*_PARTS, "priority")]
        self.main = ColumnBlock(module, Names(own), legs.roots)
        self.main.pin(
            {leg.ref(part).name: node for leg in legs for part, node in leg.series.items()}
        )
        self.informative, self.across = module.informative, module.across
        self.suffixes = module.suffixes

    def text(self, node: Node | float) -> Code:
        return self.main.code(node if isinstance(node, Node) else const(float(f"{node:.12g}")))

    def wants(self, leg: Leg) -> list[str]:
        return statement(f'dataframe["enter_{leg.name}"] = ', self.text(leg.wants))

    def column(self, node: Node) -> str:
        """The name of the column that holds a term."""
        series = node if node.varies else term("spread", node, column("close"))
        return self.main.variable(series).text.split('"')[1]

    def in_trade(self, *nodes: Node | None) -> tuple[list[str], list[Code]]:
        """Some terms' code on a candle, after the lines that must come first."""

        def outer(node: Node) -> Code | None:
            if node.op == "at_signal":
                return Code(f'plan["{self.frozen(node)}"]')
            return Code(f'candle["{self.column(node)}"]') if is_shared(node, self.main) else None

        names = Names(reserved() | set(_LOCALS.split()))
        block = NumberBlock(self._module, names, filter(None, nodes), outer)
        codes = [block.code(node or NAN) for node in nodes]
        return block.lines, codes

    def frozen(self, node: Node) -> str:
        return f"{self.column(node.args[0])}_at_signal"

    @property
    def by_column(self) -> list[str]:
        """The sides whose exit is a plain signal. freqtrade has one column of tags for both."""
        both = len(self.legs.sides) > 1
        return [
            leg.name
            for leg in self.legs
            if not any(each.node.reads_trade or (each.name and both) for each in leg.exits)
        ]

    statement = staticmethod(statement)

    def imports(self, code: str) -> str:
        kinds = {f"{_kind(gene)}Parameter" for gene in self.legs.genes}
        code = " ".join([code, "IStrategy", *kinds, "timedelta" if "candle_length" in code else ""])
        words = set(re.findall(r"(?<![\w.\"])\w+", code))
        blocks = []
        for group in _IMPORTS:
            lines = [line for name, line in group.items() if name in words and " " in line]
            for module in dict.fromkeys(m for n, m in group.items() if n in words and " " not in m):
                names = ", ".join(n for n, m in group.items() if m == module and n in words)
                start = f"from {module} import "
                fits = len(start + names) <= WIDTH
                lines.append(
                    start + (names if fits else f"(\n    {names},\n)".replace(", ", ",\n    "))
                )
            blocks.append(lines)
        blocks.append([line for line in self.copies.imports if not any(line in b for b in blocks)])
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def reason(self, name: str | None) -> str:
        return f"{name} signal" if name in (*INSIDE, *GAPS) else name or "exit_signal"

    def parameter(self, gene: Domain) -> list[str]:
        value = self.legs.params[gene.name]
        if gene.options:
            bounds = repr(list(gene.options))
        else:
            low, high = min(gene.decode(gene.low), value), max(gene.decode(gene.high), value)
            bounds = f"{low!r}, {high!r}"
        start = f"{self.parameters[gene.name]} = {_kind(gene)}Parameter("
        arguments = f'{bounds}, default={value!r}, space="buy", optimize=False'
        return (
            [f"{start}{arguments})"]
            if len(start + arguments) < 96
            else [start, f"    {arguments}", ")"]
        )

    def plots(self) -> tuple[list[str], list[str]]:
        """The columns to draw on the candles, and those to draw below."""
        levels, own = prices(self.legs.roots), {n for leg in self.legs for n in leg.series.values()}
        drawn = {
            name: node in levels
            for node, name in self.main.named.items()
            if node.op not in CONDITIONS and node not in own and self.main.code(node).text != name
        }
        return [name for name in drawn if drawn[name]], [name for name in drawn if not drawn[name]]

    def decorator(self, source: Source) -> str:
        period, suffix = _PERIODS[_length(source, self.subject)], self.suffixes[source]
        asset = f'"{self._other_pair(source.symbol)}", ' if source.symbol else ""
        return f'@informative("{period}", {asset}fmt="{{column}}_{suffix}")'

    def helpers(self, code: str) -> list[str]:
        return helpers(HELPERS, code)

    def _whitelist(self) -> list[str]:
        pairs = {n: self._pair(*p) for n, p in self._pairs.items() if p and p[1] == self.quote}
        if self._guessed:
            taken = name_some([pairs[name] for name in self._guessed])
            notify(
                f"Where a name gives only the coin, it is taken to trade against {self.quote}: "
                f"{taken}. Check the config's pair_whitelist."
            )
        if (unknown := [name for name in self._pairs if name not in pairs]) or not pairs:
            lack = f"lacks {name_some(unknown)}" if pairs else "is empty"
            notify(
                f"The config's pair_whitelist {lack}, for want of a name such as BTC{self.quote}. "
                "List the pairs in a second config, since the next export rewrites this one."
            )
        return sorted(set(pairs.values()))

    def config(self) -> dict[str, object]:
        subject, pairs = self.subject, self._whitelist()
        slots = subject.rules.slots(subject.values) if self.portfolio else max(len(self._pairs), 1)
        pricing = {"price_side": "other", "use_order_book": True, "order_book_top": 1}
        limits = any(leg.order == "limit" or any(s.price for s in leg.steps) for leg in self.legs)
        return {
            "$comment": f"{MARK} Keep your exchange's keys in a second config.",
            "bot_name": self.name,
            "strategy": self.name,
            "timeframe": self.timeframe,
            "dry_run": True,
            "dry_run_wallet": subject.costs.capital * (1 if self.portfolio else slots),
            "initial_state": "running",
            "trading_mode": self.mode,
            "margin_mode": "isolated" if self.futures else "",
            "max_open_trades": slots,
            "stake_currency": self.quote,
            "stake_amount": "unlimited",
            "tradable_balance_ratio": round(1 / (1 + subject.cost), 6),
            "fee": round(subject.cost, 12),
            **({"custom_price_max_distance_ratio": 1} if limits else {}),
            "entry_pricing": pricing,
            "exit_pricing": pricing,
            "exchange": {"name": subject.exchange or "binance", "pair_whitelist": pairs},
            "pairlists": [{"method": "StaticPairList"}],
        }

    def _borrows(self, leg: Leg) -> bool:
        leverage = leg.series.get("leverage", ONE)
        return leverage.varies or self.legs.value(leverage) > 1

    def _pair(self, base: str, quote: str) -> str:
        return f"{base}/{quote}:{quote}" if self.futures else f"{base}/{quote}"

    def _other_pair(self, name: str) -> str:
        if not (pair := find_pair(self.subject.others[name].name)):
            pair = identifier(name).upper(), self.quote
            notify(
                f"The second symbol {name} is taken to be {'/'.join(pair)}. Check its @informative."
            )
        return self._pair(*pair)

    def _suffix(self, source: Source) -> str:
        period = _PERIODS[source.longer.length] if source.longer else None
        return "_".join(filter(None, [source.symbol and identifier(source.symbol), period]))

    def _hints_on(self, source: Source) -> dict[Node, str]:
        suffix, hints = f"_{self._module.suffixes[source]}", self.legs.hints
        named = (node for node in self.legs.sources[source] if node in hints)
        return {node.args[0]: hints[node].removesuffix(suffix) for node in named}


def _kind(gene: Domain) -> str:
    return "Categorical" if gene.options else "Int" if gene.whole else "Real"


def _unprefixed(name: str) -> str:
    """freqtrade may give any name with one of its prefixes a meaning."""
    return f"my_{name}" if re.match(_PREFIXES, name) else name
