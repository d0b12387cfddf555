"""A strategy that a discovery has written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from features.genes.domain import Param
from strategy.loader import Loaded, load_source
from strategy.sources import COPY, Source

FILE = "discovered.py"  # the winner's, in the run's folder
OTHERS = "discovered_[0-9].py"


@dataclass(frozen=True, eq=False, kw_only=True)
class Discovered:
    rule: str  # in words
    params: Mapping[str, Param]  # of its code, which has them as defaults
    code: str = field(repr=False)
    metrics: Mapping[str, float | None] = field(repr=False)  # on the training bars
    file: Path | None  # in the run's folder, if it has one
    _modules: Mapping[str, Source] = field(repr=False)  # the user's, that the code imports

    @cached_property
    def strategy(self) -> Loaded:
        """The code, loaded, for any function that takes a strategy."""
        source = Source(Path(FILE).with_suffix(COPY), self.code.encode(), self._modules)
        loaded = load_source(source, None)
        return Loaded(loaded.strategy, loaded.name, None, source)

    def to_dict(self) -> dict[str, Any]:
        file = self.file and str(self.file)
        return {
            "rule": self.rule,
            "params": dict(self.params),
            "file": file,
            "metrics": dict(self.metrics),
        }

    def _files(self) -> dict[str, bytes]:
        """Its own, and the modules that must lie beside it."""
        modules = {f"{name.replace('.', '/')}.py": s.text for name, s in self._modules.items()}
        return modules | ({self.file.name: self.code.encode()} if self.file else {})
