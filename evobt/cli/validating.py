"""Running a validation in the terminal: its progress and its summary."""

from pathlib import Path

from rich.text import Text

from evobt.api.validate import validate_solution
from evobt.cli.console import Messages
from evobt.config.settings import Settings
from evobt.reports.run import report_path
from evobt.views.format import format_seconds, format_step
from evobt.views.validation import validation_summary
from optimizer.study import Solution
from optimizer.validation.validate import Validation, ValidationOptions, ValidationProgress


def run_validation(
    solution: Solution,
    folder: Path | None,
    options: ValidationOptions,
    settings: Settings,
    messages: Messages,
    *,
    details: bool = False,
) -> tuple[Validation, list[Text]]:
    """The validation, and its summary."""
    began = 0.0  # of the current step

    def report(progress: ValidationProgress) -> None:
        nonlocal began
        text = format_step(progress.step)
        text += f"  {progress.done:,}/{progress.planned:,}" if progress.planned > 1 else "..."
        if not progress.done:
            began = progress.seconds
        elif left := progress.planned - progress.done:
            seconds = (progress.seconds - began) / progress.done * left
            text += f"  at most about {format_seconds(seconds)} left"
        show(text, not progress.done)

    with messages.progress() as show:
        validation, stored = validate_solution(
            solution,
            folder,
            options=options,
            acceleration=settings.acceleration,
            runs_dir=settings.runs_dir,
            notices=messages.notices,
            progress=report,
            report=True,
        )
    folder = folder if stored else None
    html = folder and report_path(folder, solution.member)
    html = html if html and html.is_file() else None
    return validation, validation_summary(validation, solution, folder, html, details=details)
