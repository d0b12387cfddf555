"""The statements of a user's file that a class or a function needs, to go into another file."""

from __future__ import annotations

import ast
import sys
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.util import decode_source
from itertools import groupby, islice

from ohlcv.support.errors import InputError
from strategy.sources import OURS, Source, bound_by, lines_of, statements_for

WIDTH = 88  # ruff's own


@dataclass(frozen=True)
class Excerpt:
    imports: frozenset[tuple[str, str, str]] = frozenset()  # from where, what, and as what
    statements: tuple[str, ...] = ()
    modules: Mapping[str, Source] = field(default_factory=dict)  # beside the file, that it imports

    @classmethod
    def of(cls, text: str | bytes, names: Iterable[str], modules: Mapping[str, Source]) -> Excerpt:
        """Whatever else a script does is left out. A name may be defined inside a function."""
        tree = ast.parse(text)
        lines = (text if isinstance(text, str) else decode_source(text)).split("\n")
        own: list[ast.stmt] = []
        for name in names:
            found = [node for node in tree.body if name in bound_by(node)]
            inner = (n for n in ast.walk(tree) if isinstance(n, ast.stmt) and name in bound_by(n))
            own += [node for node in found or islice(inner, 1) if node not in own]
        imports, statements = set(), []
        for node in statements_for(tree, own):
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = getattr(node, "module", None) or ""
                origin = "evobt" if origin.partition(".")[0] in OURS else origin
                imports |= {(origin, each.name, each.asname or "") for each in node.names}
                if ("evobt", "*", "") in imports:  # of which only those in use are written
                    imports |= {("evobt", name, "") for name in sys.modules["evobt"].__all__}
                    imports.remove(("evobt", "*", ""))
            else:
                statements.append(textwrap.dedent("\n".join(lines[n - 1] for n in lines_of(node))))
        imported = {(origin or name).partition(".")[0] for origin, name, _ in imports}
        needs_modules = any(name.partition(".")[0] in imported for name in modules)
        return cls(frozenset(imports), tuple(statements), modules if needs_modules else {})

    @property
    def names(self) -> set[str]:
        """Those that it defines or imports."""
        return {_bound(each) for each in self.imports}.union(*map(_defined, self.statements))

    def __or__(self, other: Excerpt) -> Excerpt:
        further = [each for each in other.statements if each not in self.statements]
        if shared := sorted(self.names & set().union(*map(_defined, further))):
            raise InputError(
                f"The strategy and the blocks each define {shared[0]}, and a discovery puts them "
                "in one file. Rename one of the two."
            )
        return Excerpt(
            self.imports | other.imports,
            (*self.statements, *further),
            {**self.modules, **other.modules},
        )

    def file(self, docstring: str, ending: str, imports: Iterable[tuple[str, str]]) -> str:
        """With more code at its end. Of all the imports, those that are used are written."""
        body = "\n\n\n".join([*self.statements, ending])
        used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
        every = self.imports | {(origin, name, "") for origin, name in imports}
        kept = [each for each in every if _bound(each) in {*used, "*", "annotations"}]
        sections = groupby(sorted(kept, key=_order), key=lambda each: _order(each)[0])
        heading = "\n\n".join("\n".join(_import_lines(list(own))) for _, own in sections)
        gap = "\n" * (3 if body.startswith(("class ", "def ", "@")) else 2)
        return f'"""{docstring}"""\n\n{heading}{gap}{body}\n'


def _defined(statement: str) -> set[str]:
    return bound_by(ast.parse(statement).body[0])


def _bound(imported: tuple[str, str, str]) -> str:
    _, name, alias = imported
    return alias or name.partition(".")[0]


def _order(imported: tuple[str, str, str]) -> tuple[object, ...]:
    """As isort has it."""
    origin, name, alias = imported
    top = (origin or name).partition(".")[0]
    section = {"__future__": 0, "evobt": 3}.get(top, 1 if top in sys.stdlib_module_names else 2)
    kind = 0 if name.isupper() and name[1:] else 1 if name[0].isupper() else 2
    return section, bool(origin), origin.lower(), bool(origin and alias), kind, name.lower()


def _import_lines(imports: list[tuple[str, str, str]]) -> Iterable[str]:
    for (origin, alone), own in groupby(imports, lambda e: (e[0], (e[2] or e[1] == "*") and e)):
        names = [f"{name} as {alias}" if alias else name for _, name, alias in own]
        if not origin:
            yield from (f"import {name}" for name in names)
        elif len(line := f"from {origin} import {', '.join(names)}") <= WIDTH or alone:
            yield line
        else:
            yield f"from {origin} import (\n" + "".join(f"    {name},\n" for name in names) + ")"
