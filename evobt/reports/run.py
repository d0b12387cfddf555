"""The report of a stored run, its verdict first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from backtest.analysis import Analysis, BenchmarkSpec
from backtest.analysis.window import own_benchmark
from backtest.tables import BUY_AND_HOLD
from evobt.api.hints import command_line
from evobt.api.repeat import repeat_command
from evobt.reports.choices import keep_choices, kept_choices
from evobt.reports.render import render, write_report
from evobt.views.format import format_count
from evobt.views.report import analysis_of
from evobt.views.run import objective_facts
from ohlcv.support.notices import notify
from optimizer import plots
from optimizer.heatmap import Heatmap, score_heatmap, searched_names
from optimizer.pareto import RULE, Front, front_rows
from optimizer.run import Run, Split, candidate_notices, replay_on, solution_of
from optimizer.storage.holdout_reuse import stored_warnings
from optimizer.storage.schema import read_run
from optimizer.storage.tables import read_front, read_history
from optimizer.storage.verdicts import RECORD, describe_verdict, inherited_verdict, verdict_folder
from optimizer.study import Solution
from optimizer.summary import candidate_heading, defaults_heading, how_to_read

if TYPE_CHECKING:
    from optimizer.validation.validate import Validation

_MEMBERS = 15  # of a front, that are listed


def report_path(folder: Path, member: int | None = None) -> Path:
    """Beside the verdict that it shows."""
    return verdict_folder(folder, member) / "report.html"


def write_run_report(
    solution: Solution,
    folder: Path,
    out: Path | None = None,
    benchmark: BenchmarkSpec = None,
    heatmaps: Sequence[Heatmap] = (),
    finished: Run | None = None,
) -> tuple[Path, Analysis]:
    """Write it to `out`, or else into the run's folder.

    `finished` is the run whose winner the solution has, if it is at hand with its backtests.
    """
    path = out or report_path(folder, solution.member)
    page, analysis = _page(solution, folder, benchmark, heatmaps, finished)
    if out is None:
        path.parent.mkdir(parents=True, exist_ok=True)
    write_report(page, path)
    if out is None:
        keep_choices(path.parent, own_benchmark(analysis), heatmaps)
    return path, analysis


def leave_report_of(run: Run) -> Path | None:
    """For a search that has just finished."""
    return run.folder and leave_report(solution_of(run), run.folder, run)


def leave_report(solution: Solution, folder: Path, finished: Run | None = None) -> Path | None:
    """Write one into the run's folder. No failure here may cost the run, so it gives a notice."""
    try:
        path = report_path(folder, solution.member)
        path.unlink(missing_ok=True)  # it may have another verdict
        benchmark, wanted = kept_choices(path.parent)
        heatmaps = [score_heatmap(solution, x, y, metric) for x, y, metric in wanted]
        return write_run_report(solution, folder, None, benchmark, heatmaps, finished)[0]
    except Exception as error:
        again = command_line("report", str(folder))
        notify(f"The run is stored, but it has no report. To try again: {again}\n{error}")
        return None


def run_report(
    solution: Solution, folder: Path, benchmark: BenchmarkSpec, heatmaps: Sequence[Heatmap]
) -> bytes:
    """Of the winner, or of the chosen member of the front."""
    return _page(solution, folder, benchmark, heatmaps, None)[0]


def _page(
    solution: Solution,
    folder: Path,
    benchmark: BenchmarkSpec,
    heatmaps: Sequence[Heatmap],
    finished: Run | None,
) -> tuple[bytes, Analysis]:
    study, member, options = solution.study, solution.member, solution.study.options
    rules, run, validation = study.rules, read_run(folder), _validation(folder, member)
    if finished:
        split, at_defaults = Split(finished.train, finished.holdout), finished.defaults
        plot_data = plots.plot_data_of(rules, study.symbols, split, finished.buy_and_hold)
    else:
        split, at_defaults = replay_on(study, solution.winner), replay_on(study, rules.defaults)
        plot_data = plots.plot_data_of(rules, study.symbols, split)
    defaults = plots.plot_data_of(rules, study.symbols, at_defaults)
    baseline = defaults_heading(rules)
    columns = {
        name: {
            candidate_heading(member): own.results,
            **({baseline: defaults[name].results} if baseline else {}),
            BUY_AND_HOLD: own.benchmarks,
        }
        for name, own in plot_data.items()
    }
    seen, notices = stored_warnings(run), [*run.notices]
    if member is not None:
        notices = [text for text in notices if text not in run.winner_notices]
        notices += candidate_notices(split, member)
    notices += validation.notices if validation else ()
    generations = format_count(int(solution.trials["generation"].max()), "generation")
    search = (
        f"{format_count(len(solution.trials), 'backtest')} in {generations} of "
        f"{options.population:,}, seed {study.seed}"
    )
    history, front = read_history(folder, run.evaluations), read_front(run)
    analysis = analysis_of(plot_data, benchmark, searched=True)
    # A discovery's genes only number its conditions.
    genes, names = ((), []) if rules.grammar else (rules.genes, searched_names(solution))
    which = str(folder), *(["--member", str(member)] if member else [])
    page = render(
        "run.html",
        plot_data,
        analysis,
        columns,
        combine=options.combine,
        advice=" ".join([how_to_read(held_out=bool(run.holdout), member=member), *seen]),
        search=objective_facts(options, len(plot_data)) | {"Search": search},
        name=folder.resolve().name,
        member=member,
        notices=[text for text in notices if text not in seen],
        validation=validation,
        inherited=inherited_verdict(run) and describe_verdict(run),
        validate=command_line("validate", *which),
        expectation=validation and plots.expectation_chart(validation),
        heatmaps=[plots.heatmap_section(each) for each in heatmaps],
        add_heatmap=names[1:] and command_line("report", *which, "--heatmap", ",".join(names[:2])),
        evidence=validation and _evidence(validation, len(plot_data) > 1),
        history=plots.history_chart(history, options.objective_name),
        spread=plots.spread_chart(solution.trials, genes),
        front=front and _front(front, member),
        repeat=repeat_command(run),
    )
    return page, replace(analysis, notices=(*seen, *analysis.notices))


def _validation(folder: Path, member: int | None) -> Validation | None:
    """A run that has none is spared the import of all that a validation needs."""
    if not (verdict_folder(folder, member) / RECORD).exists():
        return None
    from optimizer.validation.storage import read_validation

    return read_validation(verdict_folder(folder, member))


def _evidence(validation: Validation, apart: bool) -> dict[str, object]:
    from optimizer.validation.summary import LEGEND, sections_of

    charts = {
        "Permutation test": plots.permutation_chart(validation),
        "Walk-forward": plots.walk_forward_chart(validation),
        "Stress tests": plots.sensitivity_chart(validation),
    }
    sections = sections_of(validation, apart=apart)
    return {"sections": [(each, charts.get(each.title)) for each in sections], "legend": LEGEND}


def _front(front: Front, member: int | None) -> dict[str, object]:
    rows = front_rows(front, _MEMBERS)
    note = f"{RULE} The table has {len(rows) - 1} of {len(front):,} members."
    return {"chart": plots.front_chart(front, member=member), "rows": rows, "note": note}
