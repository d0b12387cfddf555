"""`evobt validate`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import typer
from rich.text import Text

from evobt.api.hints import command_line
from evobt.cli import options
from evobt.cli.console import Messages, print_json, print_lines, working

if TYPE_CHECKING:
    from pathlib import Path

    from evobt.config.settings import Settings
    from optimizer.run import Run
    from optimizer.study import Study
    from optimizer.validation.options import ValidationOptions
    from optimizer.validation.validate import Validation


@options.with_groups
def validate(
    context: typer.Context,
    run: options.RunFolder,
    member: options.Member = None,
    permutations: options.Permutations = None,
    folds: options.Folds = None,
    rolling: options.Rolling = False,
    seed: options.ValidationSeed = None,
    hardware: options.Hardware = None,
    inputs_again: options.InputsAgain = None,
    as_json: options.Json = False,
) -> None:
    """Edge or luck? Give a verdict on a run, and the evidence.

    It repeats the search on bars with their predictability removed, and walks it forward, so it
    takes up to a hundred times as long as the search did. The verdict is stored in the run's
    folder. The exit status is 0 whatever the verdict.
    """
    from pathlib import Path

    from evobt.api.runs import reopen
    from evobt.cli.commands.verdict import describe_validation
    from evobt.cli.locating import locate_run
    from evobt.cli.stored import given_again, run_settings
    from optimizer.validation.options import ValidationOptions

    with working() as messages:
        run = locate_run(run)
        settings = run_settings(context)
        chosen = ValidationOptions(
            permutations=permutations,
            folds=ValidationOptions.folds if folds is None else folds,
            rolling=rolling,
            seed=settings.seed,
        )
        folder = Path(run).expanduser()
        with given_again(context, settings) as again:
            study = reopen(run, member=member, **again)
        try:
            validation, stored = watch_validation(study, folder, chosen, settings, messages)
        except KeyboardInterrupt:
            messages.say("The searches that had finished are kept. To go on, repeat the command.")
            raise
    if as_json:
        print_json(validation.to_dict() | {"run": str(folder)})
    else:
        print_lines(describe_validation(validation, study, folder if stored else None))


def go_on_to_verdict(
    run: Run, settings: Settings, notices: list[str], *, as_json: bool
) -> dict[str, Any]:
    """`--validate`, after a search. It prints the page, unless the returned JSON is wanted."""
    from evobt.cli.commands.verdict import describe_validation
    from optimizer.run import study_of
    from optimizer.validation.options import ValidationOptions

    study = study_of(run)
    with working() as messages:
        messages.notices += notices  # which have been shown
        try:
            validation, stored = watch_validation(
                study, run.folder, ValidationOptions(), settings, messages
            )
        except BaseException:
            again = command_line("validate", str(run.folder))
            messages.say(f"The run itself is stored. To validate it: {again}")
            raise
    if not as_json:
        folder = run.folder if stored else None
        print_lines([Text(), *describe_validation(validation, study, folder)])
    return validation.to_dict()


def watch_validation(
    study: Study,
    folder: Path | None,
    chosen: ValidationOptions,
    settings: Settings,
    messages: Messages,
) -> tuple[Validation, bool]:
    """Validate with progress shown. Also whether the result is stored."""
    from evobt.api.validate import validate_study
    from evobt.cli.progress import showing_validation
    from evobt.reports import leave_report, report_path
    from optimizer.options import Acceleration

    acceleration = Acceleration(**settings.arguments(Acceleration))
    with showing_validation(messages) as show:
        validation, stored = validate_study(
            study, folder, chosen, acceleration, settings.runs_dir, show, messages.notices
        )
    if folder and stored and not report_path(folder, study.member).exists():  # else it is renewed
        leave_report(study, folder)
    return validation, stored
