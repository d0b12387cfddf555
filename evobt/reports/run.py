"""The report of a stored run, its verdict first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from backtest.plots import PlotData
from evobt.api.repeat import repeat_command
from evobt.reports import render, trading
from evobt.views.format import format_count
from evobt.views.hints import command_line
from optimizer import plots
from optimizer.pareto import RULE, front_rows, read_front, verdict_folder
from optimizer.run import candidate_notices, how_to_read, replay_on
from optimizer.storage.reading import StoredRun, read_run
from optimizer.storage.tables import read_history
from optimizer.study import Study
from optimizer.validation.multiple_testing import stored_warnings
from optimizer.validation.storage import read_validation
from optimizer.validation.summary import LEGEND, sections_of
from optimizer.validation.validate import Validation

_TONES = {"edge": "edge", "no edge": "no-edge", "inconclusive": "unsettled"}
_MEMBERS = 15  # of a front, that are listed


def run_report(study: Study, folder: Path, exhibits: Mapping[str, PlotData] | None = None) -> str:
    """Of the winner, or of the member that stands in the study. `exhibits` spares their replay."""
    run, validation = read_run(folder), read_validation(verdict_folder(folder, study.member))
    exhibits = exhibits or plots.plot_data_of(study)
    first = next(iter(exhibits.values()))
    who = "Winner" if study.member is None else f"Member {study.member}"
    defaults = plots.plot_data_of(replace(study, winner=study.rules.defaults))
    rivals = {
        name: {who: own[who], "Defaults": defaults[name].results, **own}
        for name, own in trading.rivals_of(exhibits, who).items()
    }
    lead, seen, said = f"Run {folder.resolve().name}", stored_warnings(run), [*run.notices]
    reading = " ".join([how_to_read(held_out=bool(first.holdout), member=study.member), *seen])
    if study.member is not None:
        lead += f", with member {study.member} of the front in the winner's place"
        said = [text for text in said if text not in run.winner_notices]
        said += candidate_notices(replay_on(study, study.winner), study.member)
    said += validation.notices if validation else ()
    body = [
        _verdict(validation, study, folder, trading.simulated(exhibits)),
        trading.notices(text for text in said if text not in seen),
        *trading.results(exhibits, rivals, study.options.combine, reading),
        _evidence(validation) if validation else "",
        *_search(study, run),
        trading.parameters(first, searched=True),
        trading.assumptions(exhibits, _asked(study)),
        _repeat(run),
    ]
    return render.document(trading.title_of(exhibits), lead, body)


def _verdict(validation: Validation | None, study: Study, folder: Path, simulated: str) -> str:
    if validation is None:
        member = () if study.member is None else ("--member", str(study.member))
        return render.card(
            "Not validated",
            render.text("Nothing here says yet whether this is an edge or luck. To find out:"),
            render.command(command_line("validate", str(folder), *member)),
            simulated,
            kind="judgement",
        )
    return render.card(
        f"Verdict: {validation.verdict}",
        render.text(" ".join(validation.reasons)),
        simulated,
        *(render.text(f"Warning: {warning}", "warn") for warning in validation.warnings),
        kind=f"judgement {_TONES.get(validation.verdict, '')}",
    )


def _evidence(validation: Validation) -> str:
    pictures = {
        "Luck test": plots.luck_chart(validation),
        "Walk-forward": plots.folds_chart(validation),
        "Fragility": plots.plateau_chart(validation),
    }
    cards = (
        render.card(
            title,
            render.note(text),
            render.figure(title, pictures.get(title)),
            render.columns(*map(render.table, tables)),
        )
        for title, text, tables in sections_of(validation)
    )
    return "".join(cards) + render.note(LEGEND)


def _search(study: Study, run: StoredRun) -> list[str]:
    scores = read_history(run.folder, run.record["evaluations"])
    history = plots.history_chart(scores, study.options.objective_name)
    spread = plots.spread_chart(study.trials, study.rules.genes)
    cards = [
        render.card("The search, on the training bars", render.figure("Scores", history)),
        render.card("Each gene's spread", render.figure("Genes", spread)) * bool(spread["data"]),
    ]
    if front := read_front(run.folder, run.record):
        rows = front_rows(front, _MEMBERS)
        shown = render.figure("The front", plots.front_chart(front, member=study.member))
        listed = render.note(f"{RULE} The table has {len(rows) - 1} of {len(front):,} members.")
        title = "The front, on the training bars"
        cards.append(render.card(title, render.columns(shown, render.table(rows)), listed))
    return cards


def _asked(study: Study) -> dict[str, str]:
    options, generations = study.options, int(study.trials["generation"].max())
    return {
        "Aim": f"best {' against '.join(options.aim_names)} with at least "
        f"{format_count(options.min_trades, 'trade')} in training",
        "Require": ", ".join(options.require),
        "Search": f"{format_count(len(study.trials), 'backtest')} in "
        f"{format_count(generations, 'generation')} of {options.population:,}, seed {study.seed}",
    }


def _repeat(run: StoredRun) -> str:
    line = repeat_command(run)
    only_python = render.note("No command repeats it, as some of its inputs were given in Python.")
    return render.card("To repeat this run", render.command(line) if line else only_python)
