"""`evobt strategies`"""

from __future__ import annotations

from inspect import getdoc
from typing import Any

from rich.text import Text

from evobt.cli import options
from evobt.cli.console import print_json, print_lines
from evobt.views.terminal import page, paragraph, table


def strategies(as_json: options.Json = False) -> None:
    """List the built-in strategies, with their parameters."""
    from strategy.base import declared_genes
    from strategy.builtin import BUILT_IN, DEFAULT

    listed: list[dict[str, Any]] = [
        {
            "name": name,
            "description": getdoc(strategy),
            "default": name == DEFAULT,
            "genes": [_describe(*declared) for declared in declared_genes(strategy).items()],
        }
        for name, strategy in BUILT_IN.items()
    ]
    if as_json:
        print_json({"strategies": listed})
        return
    blocks = [
        [
            Text(entry["name"] + (" (the default)" if entry["default"] else ""), "bold"),
            *paragraph(entry["description"]),
            *table(
                [["Parameter", "Type", "Range", "Default"], *map(_row, entry["genes"])], left=True
            ),
        ]
        for entry in listed
    ]
    print_lines(page(*blocks))


def _describe(name: str, gene: object) -> dict[str, Any]:
    """A gene as it is declared, since a duration has no count of bars until there are bars."""
    declared = {
        field: getattr(gene, field)
        for field in ("low", "high", "options", "default")
        if hasattr(gene, field)
    }
    return {"name": name, "type": type(gene).__name__, **declared}


def _row(gene: dict[str, Any]) -> list[str]:
    listed = ", ".join(map(str, gene.get("options", (False, True))))
    values = f"{gene['low']} to {gene['high']}" if "low" in gene else listed
    return [gene["name"], gene["type"], values, str(gene["default"])]
