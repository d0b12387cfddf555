"""The summary of a validation that the commands print: the verdict, and on request its evidence."""

from pathlib import Path

from rich.text import Text

from evobt.api.hints import as_flag, command_line
from evobt.views.format import format_count, format_seconds
from evobt.views.run import SIMULATED, instrument_facts
from evobt.views.terminal import facts, page, paragraph, printable, table
from optimizer.storage.verdicts import RECORD, verdict_folder
from optimizer.study import Solution
from optimizer.validation.summary import LEGEND, Section, sections_of
from optimizer.validation.validate import Validation, ValidationOptions

_COLOURS = {"edge": "green", "no edge": "red", "inconclusive": "yellow"}


def validation_summary(
    validation: Validation,
    solution: Solution,
    stored: Path | None,
    report: Path | None,
    *,
    details: bool,
) -> list[Text]:
    """`stored` is the folder that now holds it, and `report` its report, if there are any."""
    study = solution.study
    word, bars = validation.verdict, [part.candles for part in study.parts.values()]
    warnings = [line for warning in validation.warnings for line in paragraph(warning, bullet="- ")]
    setting = {
        "Strategy": study.rules.name,
        "Data": ", ".join(candles.source for candles in bars),
        "Costs": study.costs.describe(),
        **instrument_facts(study.symbols),
        "Searches": f"{validation.searches:,} of up to "
        f"{format_count(study.options.generations, 'generation')} of {study.options.population:,}, "
        f"seed {validation.options['seed']}, in {format_seconds(validation.seconds)}",
        **({"Stored": str(verdict_folder(stored, solution.member) / RECORD)} if stored else {}),
        **({"Report": str(report)} if report else {}),
    }
    verdict = (
        [Text.assemble(("Verdict: ", "bold"), (word, f"bold {_COLOURS[word]}"))],
        [line for reason in validation.reasons for line in paragraph(reason, bullet="- ")],
        paragraph(SIMULATED, "yellow") if any(candles.simulated for candles in bars) else [],
    )
    if not details:
        count = f"{format_count(len(validation.warnings), 'warning')} and " if warnings else ""
        words = [str(stored), "--details", *_chosen_flags(validation, solution)]
        again = command_line("validate", *words) if stored else "add --details"
        more = Text(printable(f"For {count}the evidence: {again}"), "dim")
        return page(*verdict, [more, *facts({"Report": str(report)} if report else {})])
    return page(
        *verdict,
        [Text("Warnings", "bold underline"), *warnings] if warnings else [],
        *map(_section, sections_of(validation, apart=len(bars) > 1)),
        paragraph(LEGEND, "dim"),
        facts(setting),
    )


def _chosen_flags(validation: Validation, solution: Solution) -> list[str]:
    """Without them the command would be another validation, and replace this verdict."""
    usual = ValidationOptions().for_study(solution.study)
    chosen = {n: value for n, value in validation.options.items() if value != getattr(usual, n)}
    if chosen.keys() & {"train", "step"}:  # which are read only together
        chosen |= {name: validation.options[name] for name in ("train", "step")}
    chosen["member"] = solution.member
    given = (as_flag(n, value) for n, value in chosen.items() if value is not None)
    return [word for each in given for word in each.split(" ", 1)]


def _section(section: Section) -> list[Text]:
    tables = (table(rows)[0 if any(rows[0]) else 1 :] for rows in section.tables)
    return page([Text(section.title, "bold underline"), *paragraph(section.text)], *tables)
