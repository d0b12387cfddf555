"""The routes of the Strategy screen."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from inspect import getdoc
from pathlib import Path
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from evobt.api.backtest import backtest_inputs
from evobt.web.figures import describe_gene
from evobt.web.paths import own_code
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession
from ohlcv.support.errors import InputError
from optimizer.overrides import override_genes
from strategy.builtin import BUILT_IN

router = APIRouter(prefix="/strategy")

_MAX_FILE_BYTES = 1 << 20  # bytes that are parsed for a listing


class StrategyForm(BaseModel):
    name: str


class GenesForm(BaseModel):
    """What differs from the strategy's own, as text."""

    values: dict[str, str] = {}
    genes: dict[str, str] = {}


@router.get("/choices")
@json_route
def choices(session: CurrentSession) -> object:
    return {
        "built_in": [_choice(name, getdoc(strategy)) for name, strategy in BUILT_IN.items()],
        "files": [
            each for path in _python_files(session.folder) for each in _read(path, session.folder)
        ],
        "draft": session.draft.describe(),
    }


@router.post("/pick")
@json_route
def pick(form: StrategyForm, session: CurrentSession) -> object:
    session.draft.choose_strategy(form.name)
    return None


@router.post("/load")
@json_route
def load(session: CurrentSession) -> object:
    """The chosen strategy's genes on the chosen bars. This runs its file."""
    draft = session.draft
    inputs = draft.inputs(draft.settings())
    known = inputs.rules.domains  # a file may have lost a gene since it was edited here
    draft.values = {name: text for name, text in draft.values.items() if name in known}
    draft.genes = {name: text for name, text in draft.genes.items() if name in known}
    return {
        "name": inputs.strategy.name,
        "description": inputs.strategy.strategy.__doc__ and getdoc(inputs.strategy.strategy),
        "genes": [describe_gene(gene) for gene in inputs.rules.genes],
        "constraints": [each.text for each in inputs.rules.constraints],
        "draft": draft.describe(),
    }


@router.post("/edit")
@json_route
def edit(form: GenesForm, session: CurrentSession) -> object:
    """Keep the edits, sound or not, so that no backtest or search quietly uses earlier ones."""
    draft = session.draft
    draft.values, draft.genes = form.values, form.genes
    rules = draft.inputs(draft.settings()).rules
    rules.encode(draft.values)
    override_genes(rules, draft.genes)
    return None


@router.post("/backtest")
@json_route
def backtest(session: CurrentSession) -> object:
    draft = session.draft
    settings = draft.settings()
    inputs = draft.inputs(settings)
    result = backtest_inputs(inputs, draft.values, settings.costs, settings.acceleration)
    session.results.show_backtest(inputs, result)
    return None


def _python_files(folder: Path) -> Iterator[Path]:
    """In the working folder, and in those just below it."""
    for path in (*sorted(folder.glob("*.py")), *sorted(folder.glob("[!._]*/*.py"))):
        with suppress(InputError):  # a link that leads out
            own_code(folder, path.relative_to(folder).as_posix())
            yield path


def _read(path: Path, folder: Path) -> list[dict[str, Any]]:
    """The classes that look like strategies. The file is parsed, and never run."""
    name = path.relative_to(folder).as_posix()
    try:
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            return []
        source = path.read_bytes()
        tree = ast.parse(source)
    except OSError:
        return []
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
