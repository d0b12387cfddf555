"""The page that `evobt monitor` leaves: the status, its figures and its chart."""

from pathlib import Path

from evobt.api.monitor import Monitor
from evobt.reports.render import render_page, shorten_paths, write_report
from evobt.views.monitor import monitor_facts, symbol_table
from evobt.views.run import NOT_A_MARKET
from ohlcv.support.errors import InputError
from ohlcv.support.notices import notify
from optimizer.monitoring.status import LEGEND, figure_table
from optimizer.plots import monitor_chart
from optimizer.storage.verdicts import MONITOR, verdict_folder


def write_monitor_page(found: Monitor, path: Path) -> Path:
    page = render_page(
        "monitor.html",
        title=f"{found.strategy} since its run",
        found=found,
        notices=shorten_paths(found.notices, found.source.split(", ")),
        simulated=found.simulated and NOT_A_MARKET,
        figures=figure_table(found),
        legend=LEGEND,
        course=monitor_chart(found),
        symbols=symbol_table(found),
        facts=monitor_facts(found),
    )
    write_report(page, path)
    return path


def leave_monitor_page(found: Monitor) -> Path | None:
    """In the run's folder. If that cannot be written to, the status is given all the same."""
    folder = verdict_folder(found.run, found.member)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return write_monitor_page(found, folder / MONITOR)
    except (OSError, InputError):
        notify(f"There is no chart, as {folder} cannot be written to. Name a file with --out.")
        return None
