"""The seeds that a run has been validated with. Each is a draw at a verdict, so each is counted."""

import json
from contextlib import suppress
from pathlib import Path

from optimizer.storage.folder import replace_files
from optimizer.storage.format import DAMAGE, encode_json

SEEDS = "validation_seeds.json"


def seeds_tried(folder: Path) -> frozenset[int]:
    """With that of the stored verdict, which is all that is known if the list is lost."""
    seeds: set[int] = set()
    with suppress(*DAMAGE):
        seeds.update(map(int, json.loads((folder / SEEDS).read_bytes())["seeds"]))
    with suppress(*DAMAGE):
        seeds.add(int(json.loads((folder / "validation.json").read_bytes())["options"]["seed"]))
    return frozenset(seeds)


def remember_seed(folder: Path, seed: int) -> None:
    """Before the searches, since a validation that looks bad can be interrupted."""
    replace_files(folder, {SEEDS: encode_json({"seeds": sorted(seeds_tried(folder) | {seed})})})
