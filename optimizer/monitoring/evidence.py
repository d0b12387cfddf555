"""What a run leads one to expect: its Sharpe ratio on bars that no choice had seen."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ohlcv.timeframes import YEAR
from optimizer.monitoring.track_record import TrackRecord
from optimizer.storage.bars import instant_of
from optimizer.storage.schema import EvidenceRecord, RunRecord, WinnerRecord
from optimizer.storage.verdicts import verdict_folder
from optimizer.validation.storage import read_validation
from optimizer.validation.verdict import BAD_PRINTS, MIN_TRADES
from strategy.grammar import Origin


def find_evidence(
    run: RunRecord, replay: Callable[[], TrackRecord], origins: Sequence[Origin]
) -> tuple[EvidenceRecord | None, list[WinnerRecord]]:
    """The best that there is, and the winners that have traded since it ended, before this run's.

    That is the run's walk-forward, or else what it inherited as a refit, or else its hold-out.
    `replay` gives the record of the run's winner. Times on which its rules were discovered, as
    its `origins` say, are no evidence.
    """
    validation = read_validation(verdict_folder(run.folder, run.member))
    about = {"run": str(run.folder.resolve()), "verdict": validation and validation.verdict}
    walk = (validation and validation.walk_forward) or {}
    sound = walk.get("sharpe") is not None and (walk.get("bad_print_share") or 0) < BAD_PRINTS
    walked = None
    if sound and not _mined(origins, walk["folds"][0]["test"]["from"], run.end):
        figures = {name: walk[name] for name in ("sharpe", "years", "trades")}
        walked = EvidenceRecord.parse({"source": "walk-forward", **figures, **about})
        if walked.trades >= MIN_TRADES // 2:
            return walked, []
    if run.refit and (inherited := run.refit.evidence):
        judged = inherited.model_copy(update={"verdict": about["verdict"] or inherited.verdict})
        return judged, list(run.refit.earlier)
    if not run.holdout_figures or _mined(origins, run.holdout_figures.start, run.end):
        return walked, []
    first, last = instant_of(run.holdout_figures.start), instant_of(run.holdout_figures.end)
    sharpe, trades = (run.holdout_figures.metrics.get(name) for name in ("sharpe", "trades"))
    if run.symbols or run.member:  # the stored figures are a mean of the symbols', or another's
        held = replay().between(first - 1, last)
        sharpe, trades = held.sharpe, len(held.entries)
    figures = {"sharpe": sharpe or 0.0, "years": (last - first) / YEAR, "trades": int(trades or 0)}
    return EvidenceRecord.parse({"source": "hold-out", **figures, **about}), []


def _mined(origins: Sequence[Origin], start: str, end: str) -> bool:
    return any(origin.overlaps(instant_of(start), instant_of(end)) for origin in origins)
