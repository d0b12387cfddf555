"""A validation, for people to read: the verdict, its reasons, and then the evidence."""

from pathlib import Path

from rich.text import Text

from evobt.reports import report_path
from evobt.views.format import facts, format_count, format_seconds, page, paragraph, table
from evobt.views.run import SIMULATED
from optimizer.pareto import verdict_folder
from optimizer.study import Study
from optimizer.validation.storage import RECORD
from optimizer.validation.summary import LEGEND, Section, sections_of
from optimizer.validation.validate import Validation

_COLOURS = {"edge": "green", "no edge": "red", "inconclusive": "yellow"}


def describe_validation(validation: Validation, study: Study, stored: Path | None) -> list[Text]:
    """`stored` is the folder that now holds it, if one does."""
    word, bars = validation.verdict, [part.candles for part in study.parts.values()]
    warnings = [line for warning in validation.warnings for line in paragraph(warning, bullet="- ")]
    setting = {
        "Strategy": study.rules.name,
        "Data": ", ".join(candles.source for candles in bars),
        "Costs": study.costs.describe(),
        "Searches": f"{validation.searches:,} of up to "
        f"{format_count(study.options.generations, 'generation')} of {study.options.population:,}, "
        f"seed {validation.options['seed']}, in {format_seconds(validation.seconds)}",
        **({"Stored": str(verdict_folder(stored, study.member) / RECORD)} if stored else {}),
    }
    if stored and (report := report_path(stored, study.member)).is_file():
        setting["Report"] = str(report)
    return page(
        [Text.assemble(("Verdict: ", "bold"), (word, f"bold {_COLOURS[word]}"))],
        paragraph(" ".join(validation.reasons), "bold"),
        paragraph(SIMULATED, "yellow") * any(candles.simulated for candles in bars),
        [Text("Warnings", "bold underline"), *warnings] if warnings else [],
        *map(_section, sections_of(validation)),
        paragraph(LEGEND, "dim"),
        facts(setting),
    )


def _section(section: Section) -> list[Text]:
    tables = (table(rows)[0 if any(rows[0]) else 1 :] for rows in section.tables)
    return page([Text(section.title, "bold underline"), *paragraph(section.text)], *tables)
