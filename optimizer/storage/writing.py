"""A plan and a finished run, as the content of their files."""

from __future__ import annotations

import math
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from backtest.metrics import METRICS
from backtest.window import Window
from features.genes.domain import Domain
from ohlcv.candles import Candles
from ohlcv.timeframes import format_duration
from optimizer.evaluators.placement import describe_placement
from optimizer.objectives.custom import Recalled
from optimizer.options import SearchOptions, list_aims
from optimizer.pareto import FILE as FRONT
from optimizer.plan import Origin, Plan
from optimizer.run import Run, describe_aims, describe_results
from optimizer.storage.bars import describe_series
from optimizer.storage.fingerprint import sample_closes
from optimizer.storage.format import FORMAT, encode_json, seal, written_now
from optimizer.storage.paths import relative_paths
from strategy.rules import Rules


def run_files(
    run: Run, origin: Origin, folder: Path, winner_notices: Sequence[str], verdict: str | None
) -> dict[str, bytes]:
    """What a finished run adds to its folder, in the order of writing."""
    # What the winner was found on travels with it, for when the file is copied out of its run.
    summary, kept = run.to_dict(), ("data", "simulated", *run.train.costs.to_dict(), "params")
    best = {"format": FORMAT, "strategy": origin.rules.name, **{key: summary[key] for key in kept}}
    record = _describe(run, origin)
    if run.front:  # another member may be shown in the winner's place
        record["winner_notices"] = list(winner_notices)
    return {
        "best.json": encode_json(best | ({"verdict": verdict} if verdict else {})),
        "history.csv": run.history.to_csv(lineterminator="\n").encode(),
        "trials.parquet": run.trials.to_parquet(write_page_checksum=True),
        **({FRONT: encode_json(run.front.to_dict())} if run.front else {}),
        # Last, because it marks a whole run.
        "run.json": encode_json(record | relative_paths(record, folder)),
    }


def encode_plan(plan: Plan, folder: Path) -> bytes:
    """In the shape of run.json, with no results."""
    origin, options = plan.origin, plan.options
    each = {
        name: {
            "data": _describe_data(origin, name),
            "train": _describe_window(part.candles, part.train),
            "holdout": part.held and _describe_window(part.candles, part.held),
        }
        for name, part in plan.parts.items()
    }
    first, specs = next(iter(each.values())), objective_spec(options)
    record = {
        "created": written_now(),
        "versions": {"evobt": origin.version},
        "strategy": _describe_strategy(origin),
        **first,
        "settings": options.to_dict() | plan.costs.to_dict() | {"genes": dict(plan.genes)},
        "objectives": specs if isinstance(specs, list) else [specs],
        "seed": plan.seed,
        "params": {},
        "notices": plan.notices,
        **({"symbols": each} if len(each) > 1 else {}),
    }
    return seal(record | relative_paths(record, folder))


def constraint_digests(rules: Rules) -> list[str]:
    return sorted(constraint.node.digest.hex() for constraint in rules.constraints)


def scores_of(options: SearchOptions, figures: Sequence[Mapping[str, Any]]) -> list[float | None]:
    """The score in each aim of one candidate with these metrics on each symbol."""
    metrics = np.array([[[each[name] for name in METRICS]] for each in figures], dtype=np.float64)
    scores = options.aims.scores(metrics).ravel().tolist()
    return [None if math.isnan(score) else score for score in scores]


def objective_spec(options: SearchOptions) -> str | list[str | None] | None:
    """What loads the objective from any folder, or a list with that for each of several."""

    def spec(aim: object) -> str | None:
        if not isinstance(aim, str):
            return None
        file, _, function = aim.rpartition(":")
        if isinstance(aim, Recalled):  # whose path may be another system's
            return str(aim)
        return f"{Path(file).expanduser().resolve()}:{function}" if file else aim

    specs = [spec(aim) for aim in list_aims(options.objective)]
    return specs if specs[1:] else specs[0]


def _describe(run: Run, origin: Origin) -> dict[str, Any]:
    summary = run.to_dict()
    data = {name: _describe_data(origin, name) for name in origin.symbols}
    first = next(iter(data.values()))
    each = {
        name: {"data": data[name], **describe_results(own)} for name, own in run.symbols.items()
    }
    options = run.options.to_dict()
    usual = {name: value for name, value in options.items() if name not in ("require", "combine")}
    settings = usual | describe_aims(run)
    kept = ("seed", *describe_placement(run), "evaluations", "exhausted", "ended", "params")
    results = ("train", "holdout", "defaults", "buy_and_hold", "notices")
    return {
        "format": FORMAT,
        "created": written_now(),
        "versions": _versions(origin.version, "torch" if run.fallback else run.engine),
        "strategy": _describe_strategy(origin),
        "data": first if all(origin.data_specs.values()) else first | {"spec": None},
        "settings": settings | run.train.costs.to_dict(),
        **({"formula": _describe_formula(run)} if {*run.options.aim_names} - {*METRICS} else {}),
        **{key: summary[key] for key in (*kept, *results)},
        **({"symbols": each} if each else {}),
    }


def _describe_formula(run: Run) -> dict[str, Any]:
    """What loads the user's objective from any folder, and a score by which a change shows."""
    results = run.train.symbols.values() or [run.train]
    scores = scores_of(run.options, [each.metrics for each in results])
    return {"spec": objective_spec(run.options), "score": scores if scores[1:] else scores[0]}


def _describe_strategy(origin: Origin) -> dict[str, Any]:
    rules = origin.rules
    return {
        "name": rules.name,
        "spec": origin.strategy_spec,
        "digest": rules.digest,
        "genes": {gene.name: _describe_gene(gene) for gene in rules.genes},
        "constraints": constraint_digests(rules),
    }


def _describe_window(candles: Candles, window: Window) -> dict[str, str]:
    return dict(zip(("from", "to"), window.bounds(candles), strict=True))


def _describe_data(origin: Origin, symbol: str) -> dict[str, Any]:
    candles = origin.symbols[symbol]
    others = {name: describe_series(other) for name, other in candles.others.items() if len(other)}
    return {
        "source": candles.source,
        "spec": origin.data_specs[symbol],
        "options": dict(candles.options),
        "simulated": candles.simulated,
        "timeframe": format_duration(candles.bar_length),
        **describe_series(candles),
        "fingerprint": candles.fingerprint,
        "sample": sample_closes(candles),
        **({"others": dict(origin.other_specs)} if origin.other_specs else {}),
        **({"other_bars": others} if others else {}),
    }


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
