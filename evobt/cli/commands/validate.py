"""`evobt validate`"""

from pathlib import Path
from typing import Annotated

import typer

from evobt.cli import options
from evobt.cli.console import print_json, print_lines, working
from evobt.cli.flags import Flags, locate_run, takes
from evobt.cli.options import flag

Permutations = Annotated[
    int | None,
    flag(
        "--permutations",
        "N",
        "How often the permutation test flips the returns at random.",
        "999, or more after many attempts",
    ),
]
Folds = Annotated[int | None, flag("--folds", "N", "Test windows of the walk-forward.", "5")]
Rolling = Annotated[
    bool,
    typer.Option("--rolling", help="Give each fold equally many in-sample bars, not all."),
]
Step = Annotated[
    str | None,
    flag("--step", "LENGTH", "Test refitting this often, such as 1mo, in place of folds."),
]
Train = Annotated[
    str | None,
    flag(
        "--train", "LENGTH", "With --step, how far back each refit looks, such as 2y.", "all bars"
    ),
]
Details = Annotated[bool, typer.Option("--details", help="Show the warnings and all the evidence.")]
Seed = Annotated[str | None, flag("--seed", "N", "One seed gives one verdict.", "the run's")]


@takes(last=[*options.HARDWARE, options.run_inputs, options.reading])
def validate(
    flags: Flags,
    run: options.RunFolder,
    member: options.Member = None,
    permutations: Permutations = None,
    folds: Folds = None,
    rolling: Rolling = False,
    train: Train = None,
    step: Step = None,
    seed: Seed = None,
    details: Details = False,
    as_json: options.Json = False,
) -> None:
    """Edge or luck? Give a verdict on a run, and the Sharpe ratio to expect.

    It runs a permutation test and a walk-forward analysis, which take about as long as five
    searches. The verdict is stored in the run's folder. The exit status is 0 whatever the verdict.
    """
    from evobt.api.runs import open_solution
    from evobt.cli.validating import run_validation
    from optimizer.validation.validate import ValidationOptions

    with working() as messages:
        folder, settings = Path(locate_run(run)).expanduser(), flags.run_settings()
        chosen = ValidationOptions(
            permutations=permutations,
            folds=ValidationOptions.folds if folds is None else folds,
            rolling=rolling,
            train=train,
            step=step,
            seed=settings.seed,
        )
        given = flags.sources(settings)
        solution = open_solution(folder, given, objective=settings.objective, member=member)
        try:
            validation, summary = run_validation(
                solution, folder, chosen, settings, messages, details=details
            )
        except KeyboardInterrupt:
            messages.say("The searches that had finished are kept. To go on, repeat the command.")
            raise
    if as_json:
        print_json(validation.to_dict() | {"run": str(folder)})
    else:
        print_lines(summary)
