"""The routes of the Strategy screen."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from contextlib import suppress
from inspect import getdoc
from pathlib import Path
from typing import Any

from fastapi import APIRouter

from evobt.api.backtest import backtest_inputs
from evobt.api.new import write_strategy
from evobt.config.settings import read_settings
from evobt.web.figures import describe_gene, describe_setup
from evobt.web.forms import Form, Setup
from evobt.web.paths import own_code
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession
from evobt.web.wording import in_page_words, naming
from ohlcv.support.errors import InputError
from ohlcv.support.notices import withholding
from optimizer.discovery.library import FAMILIES
from optimizer.discovery.source import MOST_CONDITIONS
from optimizer.overrides import override_genes
from strategy.builtin import BUILT_IN, DEFAULT
from strategy.rules import Rules

router = APIRouter(prefix="/strategy")

_MAX_FILE_BYTES = 1 << 20  # bytes that are parsed for a listing


class NewForm(Form):
    name: str


@router.get("/choices")
@json_route
def choices(session: CurrentSession) -> object:
    paths = list(_python_files(session.folder))
    return {
        "families": FAMILIES,
        "most_conditions": MOST_CONDITIONS,
        "blocks": [
            p.relative_to(session.folder).as_posix() for p in paths if b"@block" in _text(p)
        ],
        "built_in": [_choice(name, getdoc(strategy)) for name, strategy in BUILT_IN.items()],
        "files": [each for path in paths for each in _read(path, session.folder)],
        "default": read_settings({}, only=["strategy"]).strategy or DEFAULT,
    }


@router.post("/new")
@json_route
def new(form: NewForm, session: CurrentSession) -> object:
    """Only the name is the page's. The code is the template's."""
    file = f"{form.name.strip().removesuffix('.py')}.py"
    with naming("new"):
        if Path(file).name != file or file.startswith("~"):
            raise InputError(f"{form.name!r} is not a plain name. Give one such as my_dip.")
        write_strategy(file)
    return {"name": file, "path": str(session.folder / file)}


@router.post("/load")
@json_route
def load(setup: Setup, session: CurrentSession) -> object:
    """The strategy's genes on the bars, and what is wrong with the edits. This runs its file."""
    inputs, settings = setup.inputs(session.folder)
    strategy = inputs.strategy.strategy
    if setup.discovery:
        return describe_setup(session.folder, inputs, settings) | {"faults": {}}
    return describe_setup(session.folder, inputs, settings) | {
        "description": strategy.__doc__ and getdoc(strategy),
        "genes": [describe_gene(gene) for gene in inputs.rules.genes],
        "constraints": [each.text for each in inputs.rules.constraints],
        "faults": _faults(setup, inputs.rules),
    }


@router.post("/backtest")
@json_route
def backtest(setup: Setup, session: CurrentSession) -> object:
    inputs, settings = setup.inputs(session.folder)
    values = setup.values(inputs.rules)
    result = backtest_inputs(inputs, values, settings.costs, settings.acceleration)
    return {"backtest": session.results.keep_backtest(inputs, result)}


def _faults(setup: Setup, rules: Rules) -> dict[str, str]:
    """By gene, or under an empty name if only the edits together are at fault."""
    values, ranges = setup.values(rules), setup.ranges(rules)

    def fault(names: Collection[str]) -> str | None:
        try:
            with withholding():
                rules.encode({name: values[name] for name in names if name in values})
                override_genes(rules, {name: ranges[name] for name in names if name in ranges})
        except InputError as error:
            return in_page_words(str(error))
        return None

    if not (together := fault(rules.domains)):
        return {}
    return {name: own for name in rules.domains if (own := fault([name]))} or {"": together}


def _python_files(folder: Path) -> Iterator[Path]:
    """In the working folder, and in those just below it."""
    for path in (*sorted(folder.glob("*.py")), *sorted(folder.glob("[!._]*/*.py"))):
        with suppress(InputError):  # a link that leads out
            own_code(folder, path.relative_to(folder).as_posix())
            yield path


def _text(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES:
            return path.read_bytes()
    return b""


def _read(path: Path, folder: Path) -> list[dict[str, Any]]:
    """The classes that look like strategies. The file is parsed, and never run."""
    name, source = path.relative_to(folder).as_posix(), _text(path)
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # picking it says what is wrong
        return [_choice(name, None)] if b"Strategy" in source else []
    parents = {"Strategy", *(strategy.__name__ for strategy in BUILT_IN.values())}
    found = []
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.bases:
            bases = {ast.unparse(base).rpartition(".")[2] for base in node.bases}
            if bases & parents or any(getattr(each, "name", "") == "rules" for each in node.body):
                parents.add(node.name)
                found.append(node)
    return [
        _choice(f"{name}:{node.name}" if found[1:] else name, ast.get_docstring(node))
        for node in found
    ]


def _choice(name: str, description: str | None) -> dict[str, Any]:
    return {"name": name, "summary": (description or "").partition("\n\n")[0]}
