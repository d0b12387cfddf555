"""A stored run on the bars since: the monitor, and the task that refits it."""

from typing import Any

from fastapi import APIRouter

from evobt.api.monitor import find_status
from evobt.api.refit import Refit, start_refit
from evobt.reports.run import leave_report_of
from evobt.views import monitor as views
from evobt.views.run import NOT_A_MARKET
from evobt.views.signal import NO_ORDERS, signal_blocks
from evobt.web.figures import text_table
from evobt.web.forms import Form, machine_settings
from evobt.web.paths import checked_run, run_sources
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession
from evobt.web.tasks import Task
from evobt.web.wording import in_page_words, naming
from optimizer.monitoring.status import LEGEND, figure_table
from optimizer.plots import monitor_chart
from optimizer.search import Progress
from optimizer.storage.folder import check_folder, fresh_folder
from optimizer.validation.schedule import period

router = APIRouter()


class RefitForm(Form):
    run: str
    train: str = ""
    closed: bool = False  # whether the last bar has, whatever the clock says


@router.get("/monitor")
@json_route
def monitor(
    run: str, session: CurrentSession, member: int | None = None, closed: bool = False
) -> object:
    record = checked_run(session.folder, run, "monitor")
    found = find_status(record, run_sources(), member=member, closed=closed)
    return {
        "status": found.status,
        "reasons": [*map(in_page_words, found.reasons), *[NOT_A_MARKET] * found.simulated],
        "facts": list(views.monitor_facts(found).items()),
        "figures": figure_table(found) if found.days else None,
        "symbols": views.symbol_table(found) if found.days and found.symbols else None,
        "chart": monitor_chart(found) if found.days else None,
        "legend": LEGEND,
    }


@router.post("/refit")
@json_route
def refit(form: RefitForm, session: CurrentSession) -> object:
    record, settings = checked_run(session.folder, form.run, "refit"), machine_settings()
    with naming("train"):
        train = period("train", form.train) if form.train.strip() else None

    def work(task: Task) -> object:
        def progress(step: Progress) -> None:
            task.report(done=step.generation, planned=step.generations)

        started = start_refit(
            record,
            run_sources(),
            settings.acceleration,
            train=train,
            closed=form.closed,
            out=check_folder(fresh_folder(settings.runs_dir, record.rules.name)),
            runs_dir=settings.runs_dir,
            progress=progress,
        )
        with started.search as search:
            run = search.run()
        leave_report_of(run)
        return _described(started.conclude(run))

    return session.tasks.start("refit", form.run, ["result", form.run, "", "Monitor"], work)


def _described(found: Refit) -> dict[str, Any]:
    assert found.run.folder
    heading, *orders = signal_blocks(found.signal)
    heading.pop("Strategy")
    return {
        "said": f"The new run is {found.run.folder.name}.",
        "run": found.run.folder.name,
        "facts": list(views.refit_facts(found).items()),
        "changes": text_table(views.change_table(found)),
        "comparison": text_table(views.comparison_table(found)),
        "caution": views.IN_SAMPLE,
        "positions": views.describe_positions(found),
        "orders": [list(block.items()) for block in (heading, *orders) if block],
        "no_orders": NO_ORDERS,
    }
