"""The command that repeats a stored run's search."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from evobt.views.hints import command_line
from optimizer.options import SearchOptions
from optimizer.storage.code import repeating_specs
from optimizer.storage.reading import StoredRun
from optimizer.storage.tables import generations_made


def repeat_command(run: StoredRun) -> str | None:
    """Quoted for the user's shell. None if part of the run was only ever in Python's memory."""
    words = repeat_words(run)
    return None if words is None else command_line(*words)


def repeat_words(run: StoredRun) -> list[str] | None:
    """The arguments. Defaults are spelled out, since the environment may have others by now."""
    try:
        strategy, aims = repeating_specs(run)
        flags = [("strategy", strategy), *_inputs(run), *_search(run, aims)]
    except (AttributeError, LookupError, OSError, TypeError):  # in what `read_run` does not check
        return None
    words = ["optimize"]
    for name, value in flags:
        if value is None:
            return None
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return words


def _inputs(run: StoredRun) -> Iterator[tuple[str, object]]:
    if "ticker" not in run.data_options:
        for each in run.symbols.values() or [run]:
            yield "data", each.data
    for name, spec in run.others.items():
        yield "with", spec and f"{name}={spec}"
    for name, value in run.data_options.items():
        if name == "columns":
            yield name, ",".join(f"{column}={header}" for column, header in value.items())
        elif name not in ("data_dir", "legacy"):  # which have no flag
            yield name, value
    # The end is given, so that bars which were appended since do not move the hold-out.
    yield "from", min(each.train[0] for each in run.symbols.values() or [run])
    yield "to", max((each.holdout or each.train)[1] for each in run.symbols.values() or [run])
    for name in run.genes:
        yield "set", f"{name}={_range(run.record['strategy']['genes'][name])}"
    yield from ((name, cost) for name, cost in run.costs.to_dict().items() if cost is not None)


def _search(run: StoredRun, aims: list[str | None]) -> Iterator[tuple[str, object]]:
    names = {field.name for field in fields(SearchOptions)} - {"time_limit"}
    settings = {name: value for name, value in run.record["settings"].items() if name in names}
    if run.record.get("ended") == "time_limit":
        settings["generations"] = [generations_made(run)]
    settings["objective"] = aims
    settings["warm_start"] = [start["source"] for start in settings.get("warm_start", ())]
    yield "seed", run.seed
    for name, value in settings.items():
        if value is not None:
            yield from ((name, each) for each in (value if isinstance(value, list) else [value]))


def _range(gene: Mapping[str, Any]) -> str:
    if "options" in gene:
        return ",".join(map(str, gene["options"]))
    return str(gene["low"]) if gene["low"] == gene["high"] else f"{gene['low']}..{gene['high']}"
