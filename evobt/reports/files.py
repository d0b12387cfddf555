"""Where a report is written: whole or not at all."""

from __future__ import annotations

from pathlib import Path

from evobt.outfile import replacing
from evobt.reports.run import run_report
from evobt.views.hints import command_line
from ohlcv.support.notices import notify
from optimizer.pareto import verdict_folder
from optimizer.study import Study

FILE = "report.html"


def report_path(folder: Path, member: int | None = None) -> Path:
    """Beside the verdict that it shows."""
    return verdict_folder(folder, member) / FILE


def write_report(page: str, path: Path) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(page.encode(errors="replace"))  # a file's name may not be Unicode


def leave_report(study: Study, folder: Path | None) -> Path | None:
    """Write one into the run's folder. No failure here may cost the run, so it gives a notice."""
    if folder is None:
        return None
    path = report_path(folder, study.member)
    try:
        path.unlink(missing_ok=True)  # an older one may have another verdict
        write_report(run_report(study, folder), path)
    except Exception as error:
        again = command_line("report", str(folder))
        notify(f"The run is stored, but it has no report. To try again: {again}\n{error}")
        return None
    return path
