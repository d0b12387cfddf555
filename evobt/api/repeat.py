"""The command that repeats a stored run's search."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields

from evobt.api.hints import command_line
from ohlcv.instrument_tables import ALL
from optimizer.options import SearchOptions
from optimizer.storage.code import INSTRUMENTS, repeating_specs
from optimizer.storage.schema import GeneRecord, RunRecord
from optimizer.storage.tables import generations_made


def repeat_command(run: RunRecord) -> str | None:
    """Quoted for the user's shell. None if no command can say all that the run was given."""
    words = repeat_words(run)
    return None if words is None else command_line(*words)


def repeat_words(run: RunRecord) -> list[str] | None:
    """Its arguments, or None if part of the run was only ever in Python's memory.

    Defaults are spelled out, since the environment may have others by now.
    """
    if run.symbol_options or run.other_options:  # the flags read all files alike
        return None
    strategy, objectives = repeating_specs(run)
    flags = [("strategy", strategy), *_inputs(run), *_search(run, objectives)]
    flags += [("engine", run.engine), ("device", run.device)]  # for `auto` may choose otherwise
    words = ["optimize"]
    for name, value in flags:
        if value is None:
            return None
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return words


def _inputs(run: RunRecord) -> Iterator[tuple[str, object]]:
    if "ticker" not in run.data_options:
        for spec in run.data_specs:
            yield "universe" if run.universe else "data", spec
    if run.settings.max_positions:
        yield "max_positions", run.settings.max_positions
    if ALL in (tables := run.settings.instruments):
        yield from tables[ALL].items()
    elif tables:
        yield "instruments", (run.folder / INSTRUMENTS).resolve()
    for name, spec in run.bars.others.items():
        yield "with", spec and f"{name}={spec}"
    for name, value in run.data_options.items():
        if name == "columns":
            yield name, ",".join(f"{column}={header}" for column, header in value.items())
        elif name not in ("data_dir", "legacy"):  # which have no flag
            yield name, value
    # The end is given, so that bars which were appended since do not move the hold-out.
    yield "from", run.start
    yield "to", run.end
    for name in run.settings.genes:
        yield "set", f"{name}={_range(run.rules.genes[name])}"
    yield from ((name, cost) for name, cost in run.costs.to_dict().items() if cost is not None)


def _search(run: RunRecord, objectives: list[str | None]) -> Iterator[tuple[str, object]]:
    names = {field.name for field in fields(SearchOptions)} - {"time_limit"}
    settings = run.settings.model_dump(include=names, exclude_unset=True)
    if run.ended == "time_limit":
        settings["generations"] = [generations_made(run)]
    settings["objective"] = objectives
    settings["warm_start"] = [start.source for start in run.settings.warm_start]
    yield "seed", run.seed
    for name, value in settings.items():
        if value is not None:
            yield from ((name, each) for each in (value if isinstance(value, list) else [value]))


def _range(gene: GeneRecord) -> str:
    if gene.options:
        return ",".join(map(str, gene.options))
    return str(gene.low) if gene.low == gene.high else f"{gene.low}..{gene.high}"
