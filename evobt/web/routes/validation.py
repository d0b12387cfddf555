"""A run's verdict on the Result screen, and the task that makes one."""

from dataclasses import asdict, fields

from fastapi import APIRouter
from pydantic import BaseModel

from evobt.api.validate import validate_solution
from evobt.config.settings import read_settings
from evobt.web.paths import check_sources, open_own, run_folder
from evobt.web.responses import json_route
from evobt.web.session import CurrentSession
from evobt.web.tasks import Task
from ohlcv.support.errors import InputError
from ohlcv.support.notices import collecting
from optimizer.options import Acceleration
from optimizer.plots import permutation_chart, sensitivity_chart, walk_forward_chart
from optimizer.storage.schema import read_run
from optimizer.storage.tables import stored_member
from optimizer.storage.verdicts import verdict_folder
from optimizer.validation.storage import read_validation
from optimizer.validation.summary import LEGEND, sections_of
from optimizer.validation.validate import Validation, ValidationOptions, ValidationProgress

router = APIRouter()

_KIND = "validation"


class ValidationForm(BaseModel):
    run: str
    member: int | None = None
    permutations: int | None = None
    folds: int = ValidationOptions.folds
    rolling: bool = False


@router.get("/validation")
@json_route
def verdict(session: CurrentSession, run: str, member: int | None = None) -> object:
    stored = stored_member(read_run(run_folder(run)), member)
    task = session.tasks.latest(_KIND)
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
@json_route
def validate(form: ValidationForm, session: CurrentSession) -> object:
    options = ValidationOptions(**form.model_dump(exclude={"run", "member"}))
    run = stored_member(read_run(run_folder(form.run)), form.member)
    check_sources(session.folder, run, "validate")
    # As for the command, the run settles all that the settings could say of the search.
    machine = ["runs_dir", *(field.name for field in fields(Acceleration))]
    settings = read_settings({}, only=machine)

    def work(task: Task) -> object:
        def progress(step: ValidationProgress) -> None:
            task.report(**asdict(step))

        with collecting() as notices:
            solution = open_own(session.folder, run, "validate")
        found, _ = validate_solution(
            solution,
            run.folder,
            options=options,
            acceleration=settings.acceleration,
            runs_dir=settings.runs_dir,
            notices=notices,
            progress=progress,
            report=True,
        )
        return found.verdict

    session.tasks.start(_KIND, _subject(form.run, run.member), work)
    return None


def _subject(run: str, member: int | None) -> str:
    return f"member {member} of {run}" if member else run


def _described(validation: Validation) -> dict[str, object]:
    pictures = {
        "The real score among the lucky ones": permutation_chart(validation),
        "The walk-forward folds": walk_forward_chart(validation),
        "Each gene's plateau": sensitivity_chart(validation),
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
