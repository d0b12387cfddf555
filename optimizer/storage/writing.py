"""A study and a finished run, as the content of their files."""

from __future__ import annotations

import math
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from backtest.metrics import METRICS
from backtest.window import Window
from features.genes.domain import Domain
from ohlcv.instrument_tables import tables_of
from ohlcv.panel import Panel
from optimizer.evaluators.base import describe_placement
from optimizer.holdout import Part
from optimizer.objectives.custom import StoredSpec
from optimizer.options import SearchOptions, list_objectives
from optimizer.run import Run, describe_extras, describe_results
from optimizer.storage.bars import describe_bars, describe_panel
from optimizer.storage.folder import RUN
from optimizer.storage.format import FORMAT, encode_json, seal, written_now
from optimizer.storage.paths import relative_paths
from optimizer.storage.schema import RunRecord
from optimizer.storage.tables import BEST, FRONT, HISTORY, TRIALS
from optimizer.study import Study
from strategy.rules import Rules


def encode_plan(study: Study, folder: Path) -> bytes:
    specs = _objective_specs(study.options)
    return seal(_checked(_describe_study(study) | {"objectives": specs}, folder))


def run_files(
    run: Run, study: Study, folder: Path, winner_notices: Sequence[str], verdict: str | None
) -> dict[str, bytes]:
    """What a finished run adds to its folder, in the order of writing."""
    summary, document = run.to_dict(), _describe_study(replace(study, options=run.options))
    kept = (*describe_placement(run), "evaluations", "exhausted", "ended", "params", "notices")
    document |= {key: summary[key] for key in kept} | describe_results(run)
    document["versions"] = _versions(study.version, "torch" if run.fallback else run.engine)
    for name in ("require", "genes", "combine"):  # which run.json has only where they matter
        del document["settings"][name]
    document["settings"] |= describe_extras(run)
    for name, own in run.symbols.items():
        document["symbols"][name] |= describe_results(own)
    if not all(study.data_specs.values()):
        document["data"] = document["data"] | {"spec": None}
    if {*run.options.objective_names} - {*METRICS}:
        results = run.train.symbols.values() or [run.train]
        scores = scores_of(run.options, [each.metrics for each in results])
        formula = {"spec": _objective_specs(run.options), "score": scores}
        document["formula"] = {key: each if each[1:] else each[0] for key, each in formula.items()}
    if run.strategies:
        listed = (
            each.to_dict() | {"file": each.file and each.file.name} for each in run.strategies
        )
        document["strategies"] = list(listed)
    if run.front:  # another member may be shown in the winner's place
        document["winner_notices"] = list(winner_notices)

    # What the winner was found on travels with it, for when the file is copied out of its run.
    carried = ("data", "simulated", *study.costs.to_dict(), "params")
    best = {"format": FORMAT, "strategy": study.rules.name, **{k: summary[k] for k in carried}}
    best |= _describe_account(study) | _describe_instruments(study)
    # Floats seldom repeat, so a dictionary of them takes time and saves no room.
    repeating = run.trials.select_dtypes(exclude="float").columns.tolist()
    return {
        BEST: encode_json(best | ({"verdict": verdict} if verdict else {})),
        HISTORY: run.history.to_csv(lineterminator="\n").encode(),
        TRIALS: run.trials.to_parquet(write_page_checksum=True, use_dictionary=repeating),
        **({FRONT: encode_json(run.front.to_dict())} if run.front else {}),
        **{name: text for each in run.strategies for name, text in each._files().items()},
        RUN: encode_json(_checked(document, folder)),
    }


def describe_part(
    part: Part, name: str = "", specs: Mapping[str, str | None] | None = None
) -> dict[str, Any]:
    """With the keys of a `SymbolRecord`. `specs` are by traded symbol."""
    candles, specs = part.candles, specs or {}
    if isinstance(candles, Panel):
        data = describe_panel(candles, specs)
    else:
        data = describe_bars(candles, specs.get(name))

    def bounds(window: Window) -> dict[str, str]:
        return dict(zip(("from", "to"), window.bounds(candles), strict=True))

    return {
        "data": data,
        "train": bounds(part.train),
        "holdout": part.held and bounds(part.held),
    }


def constraint_digests(rules: Rules) -> list[str]:
    return sorted(constraint.node.digest.hex() for constraint in rules.constraints)


def scores_of(options: SearchOptions, figures: Sequence[Mapping[str, Any]]) -> list[float | None]:
    """The score in each objective of one candidate with these metrics on each symbol."""
    metrics = np.array(
        [[[each.get(name) for name in METRICS]] for each in figures], dtype=np.float64
    )
    scores = options.ranking.scores(metrics).ravel().tolist()
    return [None if math.isnan(score) else score for score in scores]


def _checked(document: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Through the model, so that nothing is written which could not be read."""
    return RunRecord.parse(document | relative_paths(document, folder)).to_dict()


def _describe_study(study: Study) -> dict[str, Any]:
    rules = study.rules
    symbols = {name: describe_part(p, name, study.data_specs) for name, p in study.parts.items()}
    for symbol in symbols.values() if study.other_specs else ():
        symbol["data"]["others"] = dict(study.other_specs)
    settings = study.options.to_dict() | study.costs.to_dict() | {"genes": dict(study.genes)}
    universe = {"spec": study.universe, "symbols": list(study.data_specs)}
    return {
        "format": FORMAT,
        "created": written_now(),
        "versions": {"evobt": study.version},
        "strategy": {
            "name": rules.name,
            "spec": study.strategy and study.strategy.spec,
            "digest": rules.digest,
            "genes": {gene.name: _describe_gene(gene) for gene in rules.genes},
            "constraints": constraint_digests(rules),
        },
        **next(iter(symbols.values())),
        **({"universe": universe} if study.universe else {}),
        **({"refit": study.refit} if study.refit else {}),
        "settings": settings | _describe_override(study) | _describe_instruments(study),
        "seed": study.seed,
        "params": {},
        "notices": list(study.notices),
        **({"symbols": symbols} if len(symbols) > 1 else {}),
    }


def _describe_override(study: Study) -> dict[str, int]:
    return {"max_positions": int(study.max_positions)} if study.max_positions else {}


def _describe_instruments(study: Study) -> dict[str, Any]:
    return {"instruments": dict(tables)} if (tables := tables_of(study.symbols)) else {}


def _describe_account(study: Study) -> dict[str, Any]:
    """What a backtest needs beside the parameters, to trade a portfolio as the search did."""
    panel = next(iter(study.symbols.values()))
    if not isinstance(panel, Panel):
        return {}
    return _describe_override(study) | {"warmup": panel.warmup, "symbols": list(panel.members)}


def _objective_specs(options: SearchOptions) -> list[Any]:
    """What loads each objective from any folder."""

    def spec(objective: object) -> str | None:
        if not isinstance(objective, str):
            return None
        file, _, function = objective.rpartition(":")
        if isinstance(objective, StoredSpec):  # whose path may be another system's
            return str(objective)
        return f"{Path(file).expanduser().resolve()}:{function}" if file else objective

    return list(map(spec, list_objectives(options.objective)))


def _describe_gene(gene: Domain) -> dict[str, Any]:
    if gene.options:
        options = [gene.decode(index) for index in gene.spread(len(gene.options))]
        return {"options": options, "default": gene.decode(gene.default)}
    bounds = {key: gene.decode(getattr(gene, key)) for key in ("low", "high", "default")}
    return bounds | {key: value for key in ("step", "log") if (value := getattr(gene, key))}


def _versions(version: str, engine: str) -> dict[str, str]:
    versions = {"evobt": version, "python": platform.python_version()}
    engines = {"torch", "triton"} if engine == "triton" else {engine}  # torch makes its tables
    for name in sorted({"deap", "numba", "numpy", "pandas", *engines}):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
