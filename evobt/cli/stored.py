"""From the flags of a command on a stored run to its settings and what it gives again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import typer

from evobt.cli.inputs import given_flags, given_sources, guarding_load
from evobt.cli.selection import given_data_options
from evobt.config.settings import Settings, read_settings
from optimizer.options import Acceleration

_FOR_WORK = ("runs_dir", "data_dir", *(field.name for field in fields(Acceleration)))


def run_settings(context: typer.Context, ambient: Iterable[str] = _FOR_WORK) -> Settings:
    """The environment may set only the `ambient` ones. The run settles all the rest."""
    settled = dict.fromkeys(Settings.model_fields.keys() - set(ambient))
    return read_settings(given_flags(context), stored=settled)


@contextmanager
def given_again(context: typer.Context, settings: Settings) -> Iterator[dict[str, Any]]:
    """The keywords for `reopen` or `reopen_search`, which load the user's code under this guard."""
    sources, strategy = given_sources(context), context.params["strategy"]
    with guarding_load(strategy or f"The strategy of {context.params['run']}"):
        yield {
            "strategy": strategy,
            "data": sources.data or None,
            "others": sources.others,
            "objective": settings.objective,
            "reading": given_data_options(context),
            "data_dir": settings.data_dir,
        }
