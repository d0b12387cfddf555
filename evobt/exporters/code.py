"""Terms as lines of code. What the user named, or what is read twice, gets a variable."""

import json
import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from evobt.exporters.names import Names, one_line
from evobt.exporters.terms import BAR_BY_BAR, CONDITIONS, Loop, inside
from features.graph.node import Node, reads_open_trade, walk

if TYPE_CHECKING:
    from jinja2 import Environment

# How tightly code binds, from a conditional expression to a name or a call.
CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, SIGN, ATOM = range(8)
_LEVELS = {"select": CHOICE, "where": CHOICE, "or": OR, "and": AND, "add": SUM, "sub": SUM}
_LEVELS |= dict.fromkeys(("lt", "le", "eq", "ne"), COMPARISON)
_LEVELS |= {"mul": PRODUCT, "div": PRODUCT, "neg": SIGN, "not": SIGN}
_LABELS = {"mean": "sma", "wilder": "rma", "weighted_mean": "wma", "total": "sum", "ago": "before"}
_LABELS |= {"was": "before"}
_LABELS |= {"parabolic_sar": "sar", "session_mean": "vwap", "channel_index": "cci", "on": "value"}
_LABELS |= {"plain_supertrend": "supertrend", "since_midnight": "minute_of_day"}
_LONGEST = 64  # of an expression that is part of another
_TEMPLATES = Path(__file__).with_name("templates")
WIDTH = 100


@dataclass(frozen=True)
class Code:
    """An expression. As in `{0:5}`, it is put in parentheses if it binds less tightly than that."""

    text: str
    level: int = ATOM

    def __format__(self, spec: str) -> str:
        needed = int(spec or 0)
        mixed = {needed, self.level} == {OR, AND}  # which is right without, but hard to read
        return f"({self.text})" if self.level < needed or mixed else self.text

    def __str__(self) -> str:
        return self.text


def number(value: float, missing: str, infinite: str) -> Code:
    if math.isnan(value):
        return Code(missing)
    size = abs(value)
    text = infinite if size == math.inf else repr(size)
    return Code(f"-{text}".removesuffix(".0"), SIGN) if value < 0 else Code(text.removesuffix(".0"))


def quoted(text: str) -> str:
    """A string, in Python and in Pine."""
    return json.dumps(one_line(text), ensure_ascii=False)


def spell(spelling: str, node: Node, args: list[Code], **more: object) -> Code:
    """A spelling that is a call, or ends in one, is an atom. Else its operation gives the level."""
    op = node.op.rstrip("?")
    if op in ("lt", "le") and _reads_better_turned(*node.args):
        spelling, args = spelling.replace("<", ">"), args[::-1]
    level = ATOM if spelling.endswith((")", "]")) else _LEVELS.get(op, ATOM)
    return Code(spelling.format(*args, **more), level)


def _reads_better_turned(low: Node, high: Node) -> bool:
    """The graph keeps only `<`. People put the plainer series first, and a threshold last."""
    return high.varies and (not low.varies or (not high.args and bool(low.args)))


def label(node: Node) -> str:
    op = node.op.rstrip("?")
    if op == "complete":
        return label(node.args[0])
    if op in CONDITIONS and not op.startswith(("cross", "was")):
        return "condition"
    return "value" if op in BAR_BY_BAR else _LABELS.get(op, op)


class Block:
    """A run of assignments. A subclass says how its language writes each thing."""

    def __init__(
        self,
        names: Names,
        hints: Mapping[Node, str],
        roots: Iterable[Node],
        outer: Callable[[Node], Code | None] = lambda _: None,
    ) -> None:
        """`outer` has the code of what is computed elsewhere."""
        self.names, self.lines = names, list[str]()
        self.named: dict[Node, str] = {}
        self.hints, self._outer = hints, outer
        self._known: dict[Node, Code] = {}
        self._wanted: dict[Node, str] = {}
        roots = list(roots)
        readers = (node for node in walk(roots, inside) if inside(node))
        self._reads = Counter([*roots, *(arg for node in readers for arg in self.operands(node))])

    def operands(self, node: Node) -> tuple[Node, ...]:
        return node.args if inside(node) else ()

    def express(self, node: Node, args: list[Code]) -> Code:
        raise NotImplementedError

    def assign(self, name: str, node: Node, code: Code) -> Code:
        """Write the line, and give the code that reads the variable."""
        raise NotImplementedError

    def must_name(self, node: Node) -> bool:
        return False

    def pin(self, named: Mapping[str, Node]) -> None:
        """Assign these terms to these very names."""
        for name, node in named.items():
            if node not in self.hints and node.varies and node.args:
                self._wanted.setdefault(node, name)
        for name, node in named.items():
            code = self.code(node)
            if self.named.get(node) != name:
                self.assign(name, node, code)

    def code(self, root: Node) -> Code:
        known = self._known
        waiting = [root]
        while waiting:
            node = waiting[-1]
            if node not in known and (found := self._outer(node)):
                known[node] = found
            if node in known:
                waiting.pop()
            elif missing := [arg for arg in self.operands(node) if arg not in known]:
                waiting += reversed(missing)
            else:
                self._write(waiting.pop())
        return known[root]

    def variable(self, node: Node) -> Code:
        """As `code`, but never an expression."""
        code = self.code(node)
        plain = code.text.isidentifier() and not (node in self.hints or node in self._wanted)
        if not (plain or node in self.named or self._outer(node)) and node.args:
            name = self._wanted.get(node) or self.new_name(node)
            self.remember(node, name, self.assign(name, node, code))
        return self._known[node]

    def new_name(self, node: Node) -> str:
        kind = label(node)
        if node in self.hints:
            return self.names.new(self.hints[node], "" if kind == "value" else kind)
        if node.op == "output":
            loop = node.args[0].value
            return self.names.new(loop.name if isinstance(loop, Loop) else label(node.args[0]))
        source = node.args[0].args[0] if node.op == "complete" else node.args[0]
        own = source.name if source.op == "column" else self.named.get(source, "")
        of_one = sum(arg.varies for arg in node.args) == 1 or node.op in ("complete", "value_when")
        tells = (
            of_one
            and len(own) < 20
            and own.isidentifier()
            and not own.startswith(("close", "value"))
        )
        return self.names.new(f"{own}_{kind}" if tells else kind)

    def remember(self, node: Node, name: str, code: Code) -> None:
        """Note a variable that a line with several results has assigned."""
        self.named[node], self._known[node] = name, code

    def _write(self, node: Node) -> None:
        operands = self.operands(node)
        for arg in operands:
            long = len(self._known[arg].text) > _LONGEST
            if long and arg.varies and not (arg.op == node.op and arg.op in ("and", "or")):
                self.variable(arg)
        self._known[node] = self.express(node, [self._known[arg] for arg in operands])
        shared = self._reads[node] > 1 and node.op not in ("ago", "was", "not")
        wanted = node in self.hints or node in self._wanted or shared
        if node.varies and (wanted or self.must_name(node)):
            self.variable(node)


def is_shared(node: Node, main: Block) -> bool:
    """Whether the code of a trade should read this term from the series of the bars."""
    if reads_open_trade(node) or not node.varies:
        return False
    return node.op.rstrip("?") not in BAR_BY_BAR or node in main.named or node in main.hints


def helpers(file: str, code: str) -> list[str]:
    """The functions of a file in `templates` that the code calls, and those that they call."""
    needed: list[str] = []
    for name, source in reversed(functions_in(file).items()):  # none calls a later one
        if re.search(rf"(?<![\w.]){name}\(", "\n".join([code, *needed])):
            needed.insert(0, source)
    return needed


@cache
def functions_in(file: str) -> dict[str, str]:
    """The source of each function of a file in `templates`, by its name."""
    sources = re.split(r"\n\n+(?=\S)", (_TEMPLATES / file).read_text(encoding="utf-8").strip())
    return {re.findall(r"(?m)^(?:def )?(\w+)\(", source)[0]: source for source in sources}


def comment(text: str, mark: str, first: str = "", rest: str | None = None) -> list[str]:
    """Any text as comment lines. None begins with an @, which Pine would take for a directive."""
    rest = " " * len(first) if rest is None else rest
    width = WIDTH - len(mark) - 1
    lines = textwrap.wrap(one_line(text), width, initial_indent=first, subsequent_indent=rest)
    return [f"{mark} {re.sub(r'^( *)@', lambda found: found[1] + '(at)', line)}" for line in lines]


def render(template: str, **values: object) -> str:
    text = _environment().get_template(template).render(**values)
    return text.strip() + "\n"


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    def load(name: str) -> str:
        """Jinja's own line statements would swallow the blank lines after them."""
        return re.sub(r"(?m)^%% (.*)", r"{% \1 %}", (_TEMPLATES / name).read_text(encoding="utf-8"))

    environment = Environment(
        loader=FunctionLoader(load), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["quoted"] = quoted
    environment.tests["mentioning"] = lambda code, name: bool(re.search(rf"\b{name}\b", code))
    return environment
