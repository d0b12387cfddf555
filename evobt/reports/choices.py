"""The benchmark and the heatmaps of the report in a run's folder, which a renewed one keeps."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from backtest.analysis.benchmark import Curve
from optimizer.heatmap import Heatmap
from optimizer.storage.folder import replace_files
from optimizer.storage.format import Record, encode_json

CHOICES = "report.json"


class _CurveRecord(Record):
    """The closes themselves, since they may have come from memory."""

    name: str
    ends: list[int] = Field(min_length=1)
    values: list[float]
    length: int

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.ends) != len(self.values):
            raise ValueError("it has not a value for each end")
        return self


class _Choices(Record):
    benchmark: _CurveRecord | None = None
    heatmaps: list[Annotated[list[str], Field(min_length=3, max_length=3)]] = Field(default=[])


def keep_choices(folder: Path, benchmark: Curve | None, heatmaps: Sequence[Heatmap]) -> None:
    if not (benchmark or heatmaps):
        (folder / CHOICES).unlink(missing_ok=True)
        return
    curve = benchmark and {n: np.asarray(each).tolist() for n, each in benchmark._asdict().items()}
    maps = [[each.x, each.y, each.metric] for each in heatmaps]
    replace_files(folder, {CHOICES: encode_json({"benchmark": curve, "heatmaps": maps})})


def kept_choices(folder: Path) -> tuple[Curve | None, list[list[str]]]:
    """Each heatmap is its two parameters and its metric."""
    kept = _Choices.read_if_valid(folder / CHOICES) or _Choices()
    if not (own := kept.benchmark):
        return None, kept.heatmaps
    return Curve(own.name, np.array(own.ends), np.array(own.values), own.length), kept.heatmaps
