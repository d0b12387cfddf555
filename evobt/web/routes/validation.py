"""A run's verdict on the Result screen, and the task that makes one."""

from dataclasses import asdict, fields

from fastapi import APIRouter
from pydantic import BaseModel

from evobt.api.validate import validate_study
from evobt.config.settings import Settings, read_settings
from evobt.reports import leave_report, report_path
from evobt.web.responses import answering
from evobt.web.session import Space
from evobt.web.stored import check_sources, reopen_own, run_folder
from evobt.web.tasks import Task
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.options import Acceleration
from optimizer.pareto import stored_member, verdict_folder
from optimizer.plots import folds_chart, luck_chart, plateau_chart
from optimizer.storage.reading import read_run
from optimizer.validation.options import ValidationOptions, ValidationProgress
from optimizer.validation.storage import read_validation
from optimizer.validation.summary import LEGEND, sections_of
from optimizer.validation.validate import Validation

router = APIRouter()

_KIND = "validation"


class Asked(BaseModel):
    run: str
    member: int | None = None
    permutations: int | None = None
    folds: int = ValidationOptions.folds
    rolling: bool = False


@router.get("/validation")
@answering
def verdict(space: Space, run: str, member: int | None = None) -> object:
    stored = stored_member(read_run(run_folder(run)), member)
    task = space.tasks.latest(_KIND)
    own = task.describe() if task and task.subject == _subject(run, stored.member) else {}
    found, problem = None, own.get("error")
    try:
        found = read_validation(verdict_folder(stored.folder, stored.member))
    except InputError as error:
        problem = problem or str(error)
    return {
        "validation": found and _described(found),
        "options": found.options if found else asdict(ValidationOptions()),
        "problem": problem,
        "running": own.get("running", False),
    }


@router.post("/validate")
@answering
def validate(asked: Asked, space: Space) -> object:
    options = ValidationOptions(**asked.model_dump(exclude={"run", "member"}))
    run = stored_member(read_run(run_folder(asked.run)), asked.member)
    check_sources(space, run, "validate")
    # As for the command, the run settles all that the settings could say of the search.
    open_to_it = {"runs_dir", *(field.name for field in fields(Acceleration))}
    settings = read_settings({}, stored=dict.fromkeys(Settings.model_fields.keys() - open_to_it))
    acceleration = Acceleration(**settings.arguments(Acceleration))

    def work(task: Task) -> object:
        def progress(step: ValidationProgress) -> None:
            task.report(**asdict(step))

        with collecting() as notices:
            study = reopen_own(space, run, "validate")
        found, stored = validate_study(
            study, run.folder, options, acceleration, settings.runs_dir, progress, notices
        )
        if stored and not report_path(run.folder, run.member).exists():  # else it is renewed
            leave_report(study, run.folder)
        return found.verdict

    space.tasks.start(_KIND, _subject(asked.run, run.member), work)
    return None


def _subject(run: str, member: int | None) -> str:
    return f"member {member} of {run}" if member else run


def _described(validation: Validation) -> dict[str, object]:
    pictures = {
        "The real score among the lucky ones": luck_chart(validation),
        "The walk-forward folds": folds_chart(validation),
        "Each gene's plateau": plateau_chart(validation),
    }
    return {
        "verdict": validation.verdict,
        "reasons": validation.reasons,
        "warnings": validation.warnings,
        "pictures": {title: figure for title, figure in pictures.items() if figure},
        "sections": [section._asdict() for section in sections_of(validation)],
        "legend": LEGEND,
        "notices": validation.notices,
    }
