"""`Strategy`, and the one run of its rules that turns it into a graph."""

import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from features.bars import Bars
from features.errors import Site, calling_site, first_site, unknown_name, user_error
from features.genes.constraints import Constraint
from features.genes.types import Gene
from features.graph.expression import Expression
from features.graph.node import DAY_RETURN, Node, Op, state_read, walk
from features.graph.tables import everywhere
from features.graph.tracing import TOO_MANY_NODES, tracing
from features.other_names import FOR_IMPORTS, FOR_SERIES, FOR_SIDES
from features.series import Condition, Series
from ohlcv.support import limits
from ohlcv.support.errors import EvobtError, by_each_name, suggest
from strategy import leftovers
from strategy.constraints import read_constraints
from strategy.grammar import Grammar, Origin
from strategy.rules import Rules
from strategy.sides import Portfolio, Position


class Strategy:
    """Subclass this: declare genes in the class body, and write `rules`."""

    _site: ClassVar[Site | None] = None  # of the class statement
    _grammar: ClassVar[Grammar | None] = None  # if it is a discovery's template

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._site = calling_site()

    def rules(self, bars: Bars) -> Position | tuple[Position, ...] | Portfolio:
        """A `Long`, a `Short`, both, or a `Portfolio` of them. It runs once, and builds a graph."""
        raise user_error(
            f"{type(self).__name__} has no rules. Give it a method `def rules(self, bars):` that "
            "returns a Long, a Short or one of each.",
            self._site,
        )

    def constraints(self) -> Condition | tuple[Condition, ...]:
        """Conditions between genes that a search keeps to, such as `self.fast < self.slow`."""
        return ()

    if not TYPE_CHECKING:  # a type checker should still see misspelt names

        def __getattribute__(self, name):
            leftovers.note_read(name)
            return object.__getattribute__(self, name)

        def __getattr__(self, name):
            if name.startswith("__"):
                raise AttributeError(name)
            if hasattr(type(self), name):  # a property that failed: let its own error out
                return object.__getattribute__(self, name)
            raise unknown_name("parameter", name, declared_genes(type(self)))


def declared_genes(strategy: type[Strategy]) -> dict[str, Gene[Expression]]:
    """The genes in the order of their declaration. A subclass may replace one, or fix it."""
    attributes: dict[str, object] = {}
    for ancestor in reversed(strategy.__mro__):
        attributes.update(vars(ancestor))
    return {name: value for name, value in attributes.items() if isinstance(value, Gene)}


def origin_of(strategy: type) -> Origin | None:
    """What this very class, and not a base of it, says of the discovery that wrote it."""
    return next((value for value in vars(strategy).values() if isinstance(value, Origin)), None)


def trace(strategy: type[Strategy], bar_length: int) -> Rules:
    """Run the strategy's rules, for bars of this length."""
    with leftovers.reading() as read:
        rules = _trace(strategy, bar_length)
    shorts = any(side.direction < 0 for side in rules.sides)
    for name in leftovers.left_over(strategy, read, bar_length, shorts=shorts):
        leftovers.notify_of(name, _declaration(strategy, name), bar_length)
    return rules


def _trace(strategy: type[Strategy], bar_length: int) -> Rules:
    genes = declared_genes(strategy)
    if len(genes) > limits.GENES:
        raise user_error(
            f"This strategy has {len(genes):,} parameters, and the limit is {limits.GENES}. Give "
            "some of them plain values.",
            strategy._site,
        )
    with blaming_user(strategy._site):
        instance = strategy.__new__(strategy)
        vars(instance).update({name: gene._expression(name) for name, gene in genes.items()})
        strategy.__init__(instance)
    domains = tuple(gene._known_domain(name, bar_length) for name, gene in genes.items())
    whole = frozenset(domain.name for domain in domains if domain.whole)
    timed = frozenset(domain.name for domain in domains if domain.bar_length)
    with blaming_user(_rules_site(strategy)), tracing(whole, bar_length, timed) as noted:
        returned = instance.rules(Bars())
    portfolio = returned if isinstance(returned, Portfolio) else None
    positions = _positions(strategy, portfolio._sides if portfolio else returned)
    for position in positions:
        if position._error_if_alone and not portfolio:
            raise position._error_if_alone
    windows = {use for position in positions for use in position._windows}
    windows |= portfolio._max_positions._windows if portfolio else set()
    rules = Rules(
        strategy.__name__,
        domains,
        tuple(position._side for position in positions),
        tuple(sorted(windows, key=lambda use: (use.site or Site("", 0), use.length.digest))),
        fractions=tuple(noted.fractions),
        sites={**noted.sites, **_gene_sites(strategy, tuple(genes))},  # type: ignore[arg-type]
        constraints=() if "constraints" in genes else _constraints(strategy, instance),
        grammar=strategy._grammar,
        origins=tuple(filter(None, map(origin_of, strategy.__mro__))),
    )
    if portfolio:
        rules = rules.in_portfolio(portfolio._max_positions._node)
    if message := _limit_exceeded(rules.roots) or _disagreement(rules):
        raise user_error(message, _rules_site(strategy))
    _check_defaults(rules, genes)
    rules.check_fractions()
    # A duration that is too short for these bars is no fault of the strategy, and a backtest may
    # use a longer one, so those windows wait until the values in use are known.
    rules.check_windows(use for use in rules.windows if timed.isdisjoint(use.length.genes))
    for node in _genes_elsewhere(rules.roots) if timed else ():
        if node.name in timed:
            raise user_error(
                f"{node.name} is a Duration, which counts the traded bars, but it is used on other "
                "bars. Make it an Int, which there counts those bars.",
                rules.sites.get(node),
            )
    return rules


@lru_cache(32)
def _limit_exceeded(roots: tuple[Node, ...]) -> str | None:
    if any(node.reads_previous for node, _ in everywhere(roots)):
        return (
            "A recursion's previous value is used outside its function. Return what you need from "
            "that function, as one more of its values."
        )
    # Tracing counts the nodes that the rules hold, but not those that a negation or a shift adds.
    if len({node for node, _ in everywhere(roots)}) > limits.NODES:
        return TOO_MANY_NODES
    inner = list(roots)
    for _ in range(limits.NESTING + 1):
        inner = [each for node in walk(inner) for each in getattr(node.value, "inputs", ())]
        if not inner:
            return None
    return (
        "The rules nest an @indicator, or a series with a memory or on other bars, deeper than "
        f"the limit of {limits.NESTING}. Move the loop inside one @indicator."
    )


@lru_cache(32)
def _genes_elsewhere(roots: tuple[Node, ...]) -> tuple[Node, ...]:
    """The genes that are used on other bars than the traded ones."""
    return tuple(node for node, timeline in everywhere(roots) if timeline and node.op is Op.GENE)


def _disagreement(rules: Rules) -> str | None:
    if len({side.fills_at_close for side in rules.sides}) > 1:
        return 'One side has fill="close" and the other has not. Give it to both, or to neither.'
    if sum(node.name.startswith(DAY_RETURN) for node in state_read(rules.roots)) > 1:
        return (
            "account.day_return is asked for in several zones, and an account has one day. Use one."
        )
    return None


def _constraints(strategy: type[Strategy], instance: Strategy) -> tuple[Constraint, ...]:
    method = strategy.constraints
    misspelt = getattr(strategy, "constraint", None)
    inherited = method is Strategy.constraints
    if _takes_only_self(misspelt) if inherited else not _takes_only_self(method):
        raise user_error(
            "Declare constraints as a method of that name: `def constraints(self):`.",
            _site_of(misspelt or method) or strategy._site,
        )
    site = _site_of(method) or strategy._site
    with blaming_user(site), tracing(frozenset(), None):  # which stops a runaway loop
        returned = instance.constraints()
    return read_constraints(method, returned, site)


def _takes_only_self(method: object) -> bool:
    return inspect.isfunction(method) and len(inspect.signature(method).parameters) == 1


def _check_defaults(rules: Rules, genes: dict[str, Gene[Expression]]) -> None:
    if not rules.constraints:
        return
    # Long bars can round two durations to one count, which is no fault of the strategy.
    unrounded = np.array([gene._known_domain(name, 1).default for name, gene in genes.items()])
    for constraint in rules.constraints:
        alone = replace(rules, constraints=(constraint,))
        if (breach := alone.explain_breach(rules.defaults)) and not alone.allows(unrounded):
            raise user_error(
                f"The defaults must keep to the constraints, but {breach}. Give the parameters "
                "defaults that do, as in Int(5, 50, default=10).",
                constraint.site,
            )


@lru_cache(32)  # an edited file gives a new class
def _gene_sites(strategy: type[Strategy], names: tuple[str, ...]) -> Mapping[Node, Site]:
    sites = ((name, _declaration(strategy, name)) for name in names)
    return {Node(Op.GENE, value=name): site for name, site in sites if site}


def _declaration(strategy: type[Strategy], name: str) -> Site | None:
    """The line that declares an attribute or a method, or else its class's."""
    owner = next(each for each in strategy.__mro__ if name in vars(each))
    if not (site := getattr(owner, "_site", None)):
        return None
    lines = enumerate(linecache.getlines(site.file)[site.line :], site.line + 1)
    found = (
        number
        for number, text in lines
        if name in text and re.match(rf"\s+({name}\s*[:=]|def {name}\b)", text)
    )
    return Site(site.file, next(found, site.line))


@contextmanager
def blaming_user(otherwise: Site | None) -> Iterator[None]:
    """Turn whatever a user's code raises into one message that names its line, or `otherwise`."""
    try:
        yield
    except EvobtError:
        raise
    except SyntaxError as error:
        site = Site(error.filename, error.lineno) if error.filename and error.lineno else otherwise
        raise user_error(f"{type(error).__name__}: {error.msg}.", site) from error
    except (Exception, SystemExit) as error:
        site = first_site(reversed(list(traceback.walk_tb(error.__traceback__))))
        raise user_error(_explain(error), site or otherwise) from error


def _explain(error: BaseException) -> str:
    """Python's own words, unless they are about our classes or there is a likely remedy."""
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        return 'The file ends the program. Move that under `if __name__ == "__main__":`.'
    if "Position.__init__()" in message:
        if keyword := re.search(r"unexpected keyword argument '(\w+)'", message):
            known = list(inspect.signature(Position).parameters)
            return f"Long and Short have no {keyword[1]!r}. {suggest(keyword[1], known, FOR_SIDES)}"
        return (
            "Long and Short need enter, and take the rest by name: Long(enter=a, exit=b, stop=c)."
        )
    if found := _NOT_IN_EVOBT.search(message):
        name = found[1] or found[2]
        return f"evobt has no {name!r}. {_instead_of_importing(name)}"
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, message):
            return f"{message}. {remedy}"
    return message


def _instead_of_importing(name: str) -> str:
    methods = {
        each: f"It is a method: use {owner}.{each}."
        for kind, owner in ((Bars, "bars"), (Series, "bars.close"))
        for each in dir(kind)
        if not each.startswith("_")
    }
    meanings = FOR_SERIES | by_each_name(methods) | FOR_IMPORTS
    return suggest(name, sys.modules["evobt"].__all__, meanings)


_NOT_IN_EVOBT = re.compile(
    r"cannot import name '(\w+)' from 'evobt'|module 'evobt' has no attribute '(\w+)'"
)
_REMEDIES = {
    r"Reduce\.__init__\(\).*'stop'": (
        "A stop sells everything. To sell a part on a loss, write "
        "Reduce(0.5, when=trade.profit < -0.02)."
    ),
    r"(Add|Reduce)\.__init__\(\)": (
        "Write Add(multiple, when=, stop=, limit=) or Reduce(share, when=, limit=)."
    ),
    r"recursive\(\) (takes|missing|got)": (
        "Give the function, and by name its first previous value: recursive(step, start=0)."
    ),
    r"Portfolio\.__init__\(\)": (
        "Give the sides, and the number by name: Portfolio(Long(...), max_positions=3)."
    ),
    r"(Int|Float|Duration)\.__init__\(\)": (
        "Give the two bounds, and the default by name: Int(5, 50, default=20)."
    ),
    r"Choice\.__init__\(\)": "Give a list, and the default by name: Choice([10, 20], default=20).",
    r"Bool\.__init__\(\)": "Give only the default, by name: Bool(default=False).",
    r"rules\(\) (takes|missing)": "Declare it as `def rules(self, bars):`.",
    r"^TypeError: .*'method'": "An indicator has to be called with its window, as in sma(20).",
    r"does not support ufuncs": (
        "NumPy cannot compute with a series. Use arithmetic, abs(x), x ** 0.5, minimum(a, b), "
        "maximum(a, b) or where(condition, a, b)."
    ),
    r"unhashable type: 'Series'": (
        "A parameter cannot be the key of a dict. For roi, give pairs: [(0, 0.04), (self.wait, "
        "0.01)]."
    ),
    r"name '(Strategy|Long|Short|Portfolio|Int|Float|Bool|Choice|Duration|where|minimum|maximum"
    r"|trade|account|last_trade|Add|Reduce|recursive|exp|log|sqrt)' is": ("Import it from evobt."),
}


def _rules_site(strategy: type[Strategy]) -> Site | None:
    return _site_of(strategy.rules) or strategy._site


def _site_of(method: object) -> Site | None:
    code = getattr(inspect.unwrap(method), "__code__", None) if callable(method) else None
    return Site(code.co_filename, code.co_firstlineno) if code else None


def _positions(strategy: type[Strategy], returned: object) -> list[Position]:
    listed = list(returned) if isinstance(returned, tuple | list) else [returned]
    positions = [item for item in listed if isinstance(item, Position)]
    if listed and len({position._direction for position in positions}) == len(listed):
        return sorted(positions, key=lambda position: -position._direction)
    got = ", ".join("None" if item is None else type(item).__name__ for item in listed)
    raise user_error(
        f"rules must return a Long, a Short or one of each, but it returned {got or 'nothing'}. "
        "End it with `return Long(enter=...)`, and join several entries on one side with |.",
        _rules_site(strategy),
    )
