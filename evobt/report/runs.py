"""The report of a stored run, its verdict first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from backtest.charts import Exhibit
from evobt.commands.layout import format_count
from evobt.commands.shell import command_line
from evobt.repeating import repeat_command
from evobt.report import page, trading
from optimizer import charts
from optimizer.front import RULE, front_rows, read_front
from optimizer.members import verdict_folder
from optimizer.run import candidate_notices, how_to_read, replay_on
from optimizer.store.reading import StoredRun, read_run
from optimizer.store.tables import read_history
from optimizer.study import Study
from optimizer.validation.looks import stored_warnings
from optimizer.validation.sections import LEGEND, sections_of
from optimizer.validation.stored import read_validation
from optimizer.validation.validation import Validation

_TONES = {"edge": "edge", "no edge": "no-edge", "inconclusive": "unsettled"}
_MEMBERS = 15  # of a front, that are listed


def run_report(study: Study, folder: Path, exhibits: Mapping[str, Exhibit] | None = None) -> str:
    """Of the winner, or of the member that stands in the study. `exhibits` spares their replay."""
    run, validation = read_run(folder), read_validation(verdict_folder(folder, study.member))
    exhibits = exhibits or charts.exhibits_of(study)
    first = next(iter(exhibits.values()))
    who = "Winner" if study.member is None else f"Member {study.member}"
    defaults = charts.exhibits_of(replace(study, winner=study.rules.defaults))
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
    return page.document(trading.title_of(exhibits), lead, body)


def _verdict(validation: Validation | None, study: Study, folder: Path, simulated: str) -> str:
    if validation is None:
        member = () if study.member is None else ("--member", str(study.member))
        return page.card(
            "Not validated",
            page.text("Nothing here says yet whether this is an edge or luck. To find out:"),
            page.command(command_line("validate", str(folder), *member)),
            simulated,
            kind="judgement",
        )
    return page.card(
        f"Verdict: {validation.verdict}",
        page.text(" ".join(validation.reasons)),
        simulated,
        *(page.text(f"Warning: {warning}", "warn") for warning in validation.warnings),
        kind=f"judgement {_TONES.get(validation.verdict, '')}",
    )


def _evidence(validation: Validation) -> str:
    pictures = {
        "Luck test": charts.luck_chart(validation),
        "Walk-forward": charts.folds_chart(validation),
        "Fragility": charts.plateau_chart(validation),
    }
    cards = (
        page.card(
            title,
            page.note(text),
            page.figure(title, pictures.get(title)),
            page.columns(*map(page.table, tables)),
        )
        for title, text, tables in sections_of(validation)
    )
    return "".join(cards) + page.note(LEGEND)


def _search(study: Study, run: StoredRun) -> list[str]:
    scores = read_history(run.folder, run.record["evaluations"])
    history = charts.history_chart(scores, study.options.objective_name)
    spread = charts.spread_chart(study.trials, study.rules.genes)
    cards = [
        page.card("The search, on the training bars", page.figure("Scores", history)),
        page.card("Each gene's spread", page.figure("Genes", spread)) * bool(spread["data"]),
    ]
    if front := read_front(run.folder, run.record):
        rows = front_rows(front, _MEMBERS)
        shown = page.figure("The front", charts.front_chart(front, member=study.member))
        listed = page.note(f"{RULE} The table has {len(rows) - 1} of {len(front):,} members.")
        title = "The front, on the training bars"
        cards.append(page.card(title, page.columns(shown, page.table(rows)), listed))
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
    only_python = page.note("No command repeats it, as some of its inputs were given in Python.")
    return page.card("To repeat this run", page.command(line) if line else only_python)
