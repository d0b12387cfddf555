"""A discovered rule in words, and as a strategy's file whose defaults make the same trades."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from backtest.signal_funnel import SignalBars
from features.genes.domain import Domain, Param
from features.graph.node import walk
from features.graph.tables import Picked
from ohlcv.candles import Floats
from ohlcv.support.errors import InputError
from ohlcv.timeframes import format_duration
from optimizer.discovered import Discovered
from optimizer.discovery.excerpt import WIDTH, Excerpt
from optimizer.discovery.genome import Genomes, Rule
from optimizer.discovery.template import ATR_WINDOW, exit_name
from optimizer.holdout import Part
from strategy.base import declared_genes
from strategy.grammar import Grammar, Measure, Origin, Test
from strategy.loader import Loaded
from strategy.rules import Rules

_PUBLIC = "Bars Bool Choice Duration Float Int Long Origin Short Strategy only_when"
_LEVELS_AROUND = 2  # how many of the library's a gene's range takes in, to either side


class Context(NamedTuple):
    grammar: Grammar
    code: Callable[[tuple[str, ...]], Excerpt]  # the user's, that defines these names
    holds: Callable[[Test], bool]  # whether a test ever does, on the training bars
    origin: Origin
    taken: frozenset[str]  # the names that an improved strategy has
    params: Mapping[str, Param]  # its parameters, as the discovery had them
    changed: tuple[Domain, ...]  # its genes that were given other values, with those as defaults


def context_of(template: Loaded, rules: Rules, parts: Sequence[Part], origin: Origin) -> Context:
    """Only the parts' training bars are read."""
    assert rules.grammar
    assert template.source
    rows = next(n.value.rows for n in walk(rules.roots) if isinstance(n.value, Picked))
    places = {measure.label: place for place, measure in enumerate(rules.grammar.measures, 1)}
    symbols = [SignalBars(part.seen, part.train) for part in parts]

    def holds(test: Test) -> bool:
        row, beyond = rows[places[test.measure.label]], np.greater if test.above else np.less
        return all(beyond(b.host.series(row, {})[b.places], test.place).any() for b in symbols)

    original, length = template.strategy.__mro__[1], parts[0].candles.bar_length
    declared = [gene._domain(name, length) for name, gene in declared_genes(original).items()]
    now = rules.values_of(rules.defaults)
    params = {gene.name: gene.decode(now[gene.name]) for gene in declared}
    changed = tuple(replace(g, default=now[g.name]) for g in declared if g.default != now[g.name])
    code = cache(partial(Excerpt.of, template.source.text, modules=template.source.modules))
    return Context(rules.grammar, code, holds, origin, frozenset(dir(original)), params, changed)


def describe(rule: Rule, original: str | None) -> str:
    short = rule.side == "short"
    entry = " and ".join(str(test.mirrored if short else test) for test in rule.entry)
    side = "Short" if short else "Long"
    mirror = ", and short on the mirror image" if rule.side == "mirrored" else ""
    if original:
        return f"{original}, {side.lower()} only when {entry}{mirror}" if entry else original
    exits = [f"when {rule.exit.mirrored if short else rule.exit}"] if rule.exit else []
    for name, value in rule.exits.items():
        timed = f"after {value:g} bar{'s' * (value > 1)}"
        exits.append(timed if name == "max_bars" else f"on a {name} of {value:g} ATR")
    leaving = f"; exit {' or '.join(exits)}" if exits else ""
    return f"{side} {f'when {entry}' if entry else 'always'}{mirror}{leaving}"


def describe_candidate(rules: Rules, individual: Floats) -> str | None:
    """None unless the rules are a discovery's, and a search could have tried these genes."""
    rule = Genomes(rules).rule(individual) if rules.grammar else None
    return describe(rule, rules.grammar.original) if rule and rules.grammar else None


def describe_params(rules: Rules, params: Mapping[str, object]) -> str | None:
    return describe_candidate(rules, rules.encode(params)) if rules.grammar else None


def write(rule: Rule | None, context: Context) -> Discovered:
    """It has no metrics and no file yet."""
    if rule is None:
        raise InputError(
            "These values are no rule of the discovery. Set them in its strategy's file."
        )
    original = context.grammar.original
    blocks = [test.measure.block for test in (*rule.entry, rule.exit) if test]
    own = (block.name for block in blocks if block.family == "own")
    code = context.code((*filter(None, [original]), *own))
    writer = _Writer(rule, context, code.names)
    body = writer.filtered() if original else writer.sides()
    name = writer.unique(
        f"Improved{original[0].upper()}{original[1:]}" if original else "Discovered"
    )
    returns = {"long": " -> Long", "short": " -> Short"}.get(rule.side, " -> tuple[Long, Short]")
    origin = [f"{key}={_literal(value)}" for key, value in asdict(context.origin).items() if value]
    parts = [
        _docstring(f"{describe(rule, original)}."),
        "\n".join([*map(_redeclared, context.changed), *writer.genes]),
        "# These bars chose the rules, so they cannot test them. `validate` reads this.\n"
        + _call(f"{writer.unique('origin')} = Origin", origin),
        f"def rules(self, bars: Bars){'' if original else returns}:\n{_indented(body)}",
    ]
    text = f"class {name}({original or 'Strategy'}):\n" + _indented(
        "\n\n".join(filter(None, parts))
    )
    docstring = "Found by `evobt discover`. The defaults are the values that it found."
    text = code.file(docstring, text, [("evobt", each) for each in _PUBLIC.split()])
    words, params = describe(rule, original), {**context.params, **writer.params}
    return Discovered(
        rule=words, params=params, code=text, metrics={}, file=None, _modules=code.modules
    )


class _Writer:
    """Gathers the genes, and the lines of `rules`."""

    def __init__(self, rule: Rule, context: Context, defined: set[str]) -> None:
        self._rule, self._context = rule, context
        self._taken = {*context.taken, *defined, "bars", "self", "atr", *_PUBLIC.split()}
        self._sides = {"long": (1,), "short": (-1,), "mirrored": (1, -1)}[rule.side]
        self.genes: list[str] = []
        self.params: dict[str, Param] = {}
        self._lines: list[str] = []
        self._short = ""  # the name for a window whose gene would make a line too long
        self._entry = [self._condition(test) for test in rule.entry]

    def unique(self, name: str) -> str:
        names = (name, f"{name}_now", *(f"{name}_{number}" for number in range(2, 1000)))
        skipped = "" if name in {b.name for b in self._context.grammar.blocks} else f"{name}_now"
        self._taken.add(found := next(n for n in names if n not in self._taken and n != skipped))
        return found

    def filtered(self) -> str:
        arguments = ["super().rules(bars)"]
        if not self._entry:
            return f"return {arguments[0]}"
        for side in self._sides:
            arguments.append(self._joined("long" if side > 0 else "short", side))
        return "\n".join([*self._lines, _call("return only_when", arguments)])

    def sides(self) -> str:
        rule = self._rule
        leaves = self._condition(rule.exit) if rule.exit else {}
        genes = {name: self._exit_gene(name, value) for name, value in rule.exits.items()}
        if genes.keys() - {"max_bars"}:
            self._lines.append(f"atr = bars.atr({ATR_WINDOW})")
        calls = []
        for side in self._sides:
            against, along = "-+" if side > 0 else "+-"
            forms = {"max_bars": "{}", "trail": "{} * atr"}
            forms["stop"] = f"bars.close {against} {{}} * atr"
            forms["target"] = f"bars.close {along} {{}} * atr"
            arguments = [self._joined("enter", side), *([f"exit={leaves[side]}"] if leaves else [])]
            arguments += [f"{name}={forms[name].format(gene)}" for name, gene in genes.items()]
            kind = "Long" if side > 0 else "Short"
            lead = f"{kind.lower()} = " if len(self._sides) > 1 else "return "
            calls.append(_call(lead + kind, arguments))
        return "\n".join([*self._lines, *calls, *(["return long, short"] if calls[1:] else [])])

    def _joined(self, keyword: str, side: int) -> str:
        names = [each[side] for each in self._entry] or ["True"]
        line = f"{keyword}={' & '.join(names)}"
        return line if len(line) < WIDTH - 12 else line.replace(" & ", "\n& ")

    def _condition(self, test: Test) -> dict[int, str]:
        """Write a test, and return its name on each side."""
        tests = {side: test if side > 0 else test.mirrored for side in self._sides}
        own, *others = distinct = list(dict.fromkeys(tests.values()))
        block, window = own.measure.block, self._window(own)
        names = {}
        if block.opposite:
            for each in distinct:
                name, code = (block.name, block.code) if each.above else block.opposite
                names[each] = self._assign(name, code, window)
        else:
            series, level = self._assign(block.name, block.code, window), self._level(own)
            levels = {own: level} | {each: _reflected(level, each) for each in others}
            for each, bound in levels.items():
                name, sign = ("high", ">") if each.above else ("low", "<")
                names[each] = self._assign(f"{name}_{block.name}", f"{series} {sign} {bound}")
        return {side: names[each] for side, each in tests.items()}

    def _assign(self, name: str, code: str, window: str = "") -> str:
        name = self.unique(name)
        if len(f"{name} = {code.format(window)}") > WIDTH - 8 and window.startswith("self."):
            short = self._short = self._short or self.unique("n")
            if f"{short} = {window}" not in self._lines:  # as it is for the second side
                self._lines.append(f"{short} = {window}")
            window = short
        fits = len(line := f"{name} = {code.format(window)}") <= WIDTH - 8
        self._lines.append(line if fits else f"{name} = (\n    {code.format(window)}\n)")
        return name

    def _window(self, test: Test) -> str:
        """A gene from the library's window before this one to that after it."""
        block, value, _ = test.measure
        if not isinstance(value, int):
            return value
        place = block.values.index(value)
        windows = [
            each
            for at, each in enumerate(block.values)
            if abs(at - place) < 2
            and (block.levels or self._holds(test._replace(measure=Measure(block, each, (0,)))))
        ]
        name = block.opposite[0] if block.opposite and not test.above else block.name
        return self._gene(f"{name}_window", value, [int(each) for each in windows])

    def _level(self, test: Test) -> str:
        near = (p for p in test.measure.places if abs(p - test.place) <= _LEVELS_AROUND)
        tests = (test._replace(place=place) for place in near)
        levels = [each.level for each in tests if self._holds(each)]
        if all(isinstance(each, int) for each in levels) and max(levels, default=0) < 10:
            levels = list(map(float, levels))  # whole steps would be too coarse
        return self._gene(f"{test.measure.block.name}_level", test.level, levels)

    def _holds(self, test: Test) -> bool:
        """A range must not reach where its condition is never true, on either side."""
        both = (test, test.mirrored) if len(self._sides) > 1 else (test,)
        return all(map(self._context.holds, both))

    def _exit_gene(self, name: str, value: float) -> str:
        if name == "max_bars":
            return self._gene(name, value, [max(1, int(value) // 2), 2 * int(value)])
        return self._gene(exit_name(name), value, [value / 2, 1.5 * value])

    def _gene(self, name: str, value: float, around: list[float]) -> str:
        numbers = [min([value, *around]), max([value, *around]), value]
        if numbers[0] == numbers[1]:
            return repr(value)
        whole = all(isinstance(each, int) for each in (value, *around))
        low, high, default = numbers if whole else map(float, numbers)
        name, kind = self.unique(name), "Int" if whole else "Float"
        self.genes.append(f"{name} = {kind}({low!r}, {high!r}, default={default!r})")
        self.params[name] = default
        return f"self.{name}"


def _reflected(level: str, mirrored: Test) -> str:
    levels = mirrored.measure.levels
    if not level.startswith("self."):
        return repr(mirrored.level)
    return f"{total!r} - {level}" if (total := levels[0] + levels[-1]) else f"-{level}"


def _redeclared(gene: Domain) -> str:
    if gene.options == (False, True) and isinstance(gene.options[0], bool):
        return f"{gene.name} = Bool(default={gene.decode(gene.default)})"
    bounds = min(gene.low, gene.default), max(gene.high, gene.default), gene.default
    values: list[object] = [gene.decode(each) for each in bounds]
    kind = "Duration" if gene.bar_length else "Int" if gene.whole else "Float"
    if gene.bar_length:
        values = [format_duration(int(each) * gene.bar_length) for each in bounds]
    low, high, default = map(_literal, values)
    if gene.options:
        return (
            f"{gene.name} = Choice([{', '.join(map(_literal, gene.options))}], default={default})"
        )
    return f"{gene.name} = {kind}({low}, {high}, default={default})"


def _literal(value: object) -> str:
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text


def _call(opening: str, arguments: list[str]) -> str:
    """The last comma has a formatter leave it so, whatever its line length."""
    return f"{opening}(\n" + _indented("".join(f"{each},\n" for each in arguments)) + ")"


def _docstring(text: str) -> str:
    if len(text) <= WIDTH - 10:
        return f'"""{text}"""'
    return textwrap.fill(f'"""{text}', WIDTH - 7, break_on_hyphens=False) + '\n"""'


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")
